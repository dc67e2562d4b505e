"""`pdist` under each metric beside SciPy, R and pandas, and the clustering of chemical fingerprints."""

from dataclasses import replace
from functools import partial

import numpy as np

from bench import data
from bench.job import Job, Peer, Verdict, faster, peak_under
from bench.linkage import linkage_job
from bench.r import in_r

DENSE = "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation seuclidean canberra braycurtis hamming"
BINARY = "dice rogerstanimoto russellrao sokalsneath yule"
DAISY_SETUP = """library(cluster); x <- as.data.frame(x)
x$V4 <- factor(x$V4); x$V5 <- factor(x$V5); x$V6 <- ordered(x$V6)"""


def ours(X, backend, metric, **params):
    import gpuclust

    return gpuclust.pdist(X, metric, backend=backend, progress=False, **params)


def scipy_pdist(X, metric, **params):
    from scipy.spatial.distance import pdist

    return pdist(X, metric, **params)


def pandas_corr(X, method):
    import pandas as pd
    from scipy.spatial.distance import squareform

    return (1 - squareform(pd.DataFrame(X.T).corr(method).to_numpy(), checks=False)) / 2


def sklearn_cosine(X):
    from scipy.spatial.distance import squareform
    from sklearn.metrics.pairwise import cosine_distances

    return squareform(cosine_distances(X), checks=False)


def same_values(a, b):
    same = a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=1e-12)
    return Verdict(same, "same" if same else "differs")


def with_missing(n, d, name="normal"):
    """8% of the cells are missing, as in a table of gene expression."""
    X = data.load(name, n, d).astype(np.float64)
    X[np.random.default_rng(1).random(X.shape) < 0.08] = np.nan
    return X


def mixed(n):
    """Three columns of measurements with missing values, two of categories and one of grades."""
    return np.c_[with_missing(n, 3), np.random.default_rng(2).integers([2, 7, 5], size=(n, 3))]


def documents(n, words=50_000, length=130):
    """Sparse counts of words whose frequencies follow Zipf's law."""
    from scipy.sparse import csr_array

    columns = (words ** np.random.default_rng(3).random(n * length)).astype(int)
    return csr_array((np.ones(n * length), (np.arange(n * length) // length, columns)), shape=(n, words))


def pdist_job(metric, name, n, d, *goals, table=None, peer=None, **params):
    peer = peer or Peer("scipy", partial(scipy_pdist, metric=metric, **params), "scipy", max_n=10_000)
    table, run = table or partial(data.load, name, d=d), partial(ours, metric=metric, **params)
    return Job(f"pdist-{metric}-{name}-{n}x{d}", n, table, run, (peer,), same_values, goals)


def gower_job(n, *goals):
    daisy = partial(in_r, DAISY_SETUP, 'daisy(x, "gower")', "fit")
    peer, types = Peer("R daisy", daisy, program="Rscript", max_n=5000), {3: "nominal", 4: "nominal", 5: "ordinal"}
    return pdist_job("gower", "mixed", n, 6, *goals, table=mixed, peer=peer, types=types)


def incomplete_job(method, n, d, *goals):
    peer = Peer("pandas", partial(pandas_corr, method=method), "pandas", max_n=5000)
    return pdist_job(method, "missing", n, d, *goals, table=partial(with_missing, d=d), peer=peer, missing="pairwise")


def fingerprint_job(n, *goals, **options):
    return replace(linkage_job("average", "fingerprints", n, 2048, *goals, metric="jaccard", **options), peers=())


def _p(metric):
    return {"p": 3.5} if metric == "minkowski" else {}


JOBS = [
    *(pdist_job(metric, "normal", 5000, 128, faster(4), **_p(metric)) for metric in DENSE.split()),
    *(pdist_job(metric, "patches", 5000, 192, faster(4)) for metric in ("euclidean", "canberra", "jensenshannon")),
    *(pdist_job(metric, "fingerprints", 5000, 1024, faster(4)) for metric in BINARY.split()),
    pdist_job("mahalanobis", "normal", 2000, 128, faster(50)),
    pdist_job("jaccard", "fingerprints", 5000, 1024, faster(100)),
    gower_job(5000, faster(50)),
    incomplete_job("pearson", 3000, 128, faster(10)),
    incomplete_job("spearman", 1000, 128, faster(10)),
    pdist_job("cosine", "documents", 5000, 50_000, table=documents, peer=Peer("sklearn", sklearn_cosine, "sklearn")),
    fingerprint_job(100_000, peak_under(4.5), memory_limit="4GB"),
]
GPU_JOBS = [
    replace(job, backends=("cuda", "cpu"))
    for job in (
        pdist_job("cityblock", "normal", 10_000, 128),
        pdist_job("jaccard", "fingerprints", 20_000, 2048),
        gower_job(20_000),
        incomplete_job("pearson", 20_000, 128),
    )
] + [replace(fingerprint_job(100_000, memory_limit="4GB"), backends=("cuda",))]
