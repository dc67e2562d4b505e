"""Ward linkage of tables that have no means is Lance and Williams' update on the squares, as R's ward.D2 is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from gpuclust import AgglomerativeClustering, cdist, linkage, pdist
from tests.support.naive import assert_same_tree


def mixed(form, n=90):
    """A table and Gower's parameters, for each formula that the coefficient can take."""
    rng = np.random.default_rng(0)
    table = np.c_[rng.normal(size=(n, 3)), rng.integers(2 if form == "norm" else 5, size=n)]
    if form != "norm":
        table[::7, 1] = np.nan
    return table, {"types": {3: "nominal"}, "w": [3, 1, 2, 1] if form == "weighted" else None}


@pytest.mark.parametrize("form", ["norm", "even", "weighted"])
def test_gower(backend, form):
    table, params = mixed(form)
    wanted = hierarchy.linkage(pdist(table, "gower", **params), "ward")
    assert_same_tree(linkage(table, "ward", "gower", backend=backend, **params), wanted)
    low = linkage(table, "ward", "gower", backend=backend, max_height=wanted[20:22, 2].mean(), **params)
    assert_allclose(low[:, 2], np.r_[wanted[:21, 2], [np.inf] * (len(wanted) - 21)], rtol=1e-9)


def test_predict_under_gower():
    table, params = mixed("even")
    new = table[::3] * [0.5, 0.5, 0.5, 1]
    model = AgglomerativeClustering(4, metric="gower", metric_params=params).fit(table)
    stored = AgglomerativeClustering(4, metric="precomputed").fit(cdist(table, table, "gower", **params))
    assert_array_equal(model.predict(new), stored.predict(cdist(new, table, "gower", **params)))


@pytest.mark.parametrize(("method", "metric"), [("ward", "cosine"), ("ward", "cityblock"), ("centroid", "gower")])
def test_other_metrics_are_refused(method, metric):
    with pytest.raises(ValueError, match="needs the Euclidean metric"):
        linkage(np.eye(3), method, metric)
