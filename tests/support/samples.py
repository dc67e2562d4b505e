import numpy as np
from scipy.cluster import hierarchy

NUMBERS = """\
id,length,mass
007,1.5,1200.5
008,2.25,1310
010,1.75,1150.25
011,9.5,-300
012,8.25,-420.5
013,9,-350
"""

MIXED = """\
name,age,city,pet,member
Ash,23,Leeds,None,yes
Birch,25,Leeds,None,yes
Cedar,27,Leeds,cat,yes
Elm,61,York,dog,no
Fir,64,York,dog,no
Oak,70,York,cat,no
"""


def blobs(n, k, d=3):
    """Well-separated groups, numbered by first appearance."""
    rng = np.random.default_rng(0)
    groups = np.arange(n) % k
    return 30 * rng.normal(size=(k, d))[groups] + 0.3 * rng.normal(size=(n, d)), groups.tolist()


def as_csv(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]) + "\n"


def assert_tree(y, method, metric="euclidean"):
    """The command's --tree z.npy is SciPy's tree of y."""
    ours, theirs = np.load("z.npy"), hierarchy.linkage(y, method, metric)
    np.testing.assert_allclose(hierarchy.cophenet(ours), hierarchy.cophenet(theirs), rtol=1e-9)
