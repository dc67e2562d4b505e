import logging
import pickle
import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy as sch
import scipy.spatial.distance as ssd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph

import gpuclust
from gpuclust.pairs.source import Pairs
from gpuclust.patching import functions

X = np.random.default_rng(0).normal(size=(50, 3)) + np.arange(50)[:, None] // 25 * 5
HOLED = np.where(np.arange(50)[:, None] == 4, np.nan, X)
Y, SQUARE = ssd.pdist(X), ssd.cdist(X, X)


@pytest.fixture
def jobs(monkeypatch):
    """Grows whenever ours starts work."""
    started, making = [], Pairs.__init__
    monkeypatch.setattr(Pairs, "__init__", lambda *arguments: started.append(None) or making(*arguments))
    return started


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(functions, "LEAST_CELLS", 0)
    monkeypatch.setattr(functions, "LEAST_PAIRS_A_ROW", 0)


def handed_over(caplog):
    return [record for record in caplog.records if "runs its own code" in record.getMessage()]


def module_with(monkeypatch, name, source):
    monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
    exec(source, vars(module))
    return module


def test_imports_before_and_after_are_patched_and_then_restored(monkeypatch, jobs):
    source = "from scipy.cluster.hierarchy import linkage as tree"
    original, fit, before = sch.linkage, cluster.AgglomerativeClustering.fit, module_with(monkeypatch, "before", source)
    with gpuclust.patch():
        after, kept = module_with(monkeypatch, "after", source), sch.linkage
        with gpuclust.patch():
            before.tree(X)
        after.tree(X)
        assert (len(jobs), kept.__name__, kept.__doc__) == (2, "linkage", original.__doc__)
    assert before.tree is after.tree is sch.linkage is original
    assert cluster.AgglomerativeClustering.fit is fit
    assert_array_equal(kept(X), original(X))
    assert len(jobs) == 2


OURS = {
    "linkage": lambda: sch.linkage(y=X, method="average", metric="cosine"),
    "condensed": lambda: sch.ward(Y.tolist()),
    "masked": lambda: sch.linkage(np.ma.masked_less(X, 0)),
    "frame": lambda: ssd.pdist(pd.DataFrame(X, columns=[*"abc"]), w=pd.Series([1, 2, 3], [*"cba"])),
    "fclusterdata": lambda: sch.fclusterdata(X, 3, "maxclust", method="ward"),
    "ordering": lambda: sch.optimal_leaf_ordering(sch.linkage(X[:3]), X[:3])[:, 2:],
    "pdist": lambda: ssd.pdist(X, "minkowski", p=3, w=None, out=np.empty(len(Y))),
    "cdist": lambda: ssd.cdist(X[:9], X, "mahalanobis", VI=np.diag([1, 2, 3])),
    "scikit-learn's distances": lambda: pairwise_distances(X, metric="chebyshev"),
    "agglomerative": lambda: cluster.AgglomerativeClustering(4, metric="l1", linkage="average").fit_predict(X),
    "threshold": lambda: cluster.AgglomerativeClustering(None, distance_threshold=3).fit(X).distances_,
    "connectivity": lambda: cluster.AgglomerativeClustering(4, connectivity=kneighbors_graph(X, 26)).fit(X).children_,
    "features": lambda: cluster.FeatureAgglomeration(5).fit_transform(X.T),
    "birch": lambda: cluster.Birch().fit_predict(X),
    "hdbscan": lambda: cluster.HDBSCAN(10, copy=True).fit(HOLED).probabilities_,
    "dbscan": lambda: cluster.HDBSCAN(copy=True).fit(HOLED).dbscan_clustering(1.5).clip(max=0),
}


@pytest.mark.parametrize("case", OURS)
def test_ours_gives_what_the_original_does(case, jobs, any_size, caplog):
    expected = OURS[case]()
    with gpuclust.patch(), caplog.at_level(logging.INFO, "gpuclust"):
        assert_allclose(OURS[case](), expected, rtol=1e-9)
    assert jobs
    assert not handed_over(caplog)


def fit(table, **parameters):
    return cluster.AgglomerativeClustering(3, linkage="average", **parameters).fit_predict(table)


THEIRS = {
    "negative": lambda: sch.linkage(Y - 1, "average"),
    "ward by cosine": lambda: sch.fclusterdata(X, 3, "maxclust", "cosine", method="ward"),
    "function": lambda: sch.linkage(X, metric=lambda u, v: u[0] - v[0]),
    "NaN": lambda: ssd.pdist(HOLED),
    "zero row": lambda: ssd.cdist(X * 0, X, "cosine"),
    "constant column": lambda: ssd.pdist(X * [1, 1, 0], "seuclidean"),
    "no rows": lambda: ssd.pdist(X[:0]),
    "not binary": lambda: ssd.pdist(X, "dice"),
    "matching": lambda: ssd.pdist(X.round(), "matching"),
    "text": lambda: ssd.pdist([["a"], ["b"]], lambda u, v: u[0] != v[0]),
    "no weight": lambda: ssd.pdist(X, w=[0, 0, 0]),
    "indefinite": lambda: ssd.pdist(X, "mahalanobis", VI=np.diag([1, 1, -1])),
    "overflow": lambda: ssd.pdist(X * 1e300, "sqeuclidean"),
    "triangle": lambda: fit(np.triu(SQUARE), metric="precomputed"),
    "diagonal": lambda: fit(SQUARE + np.eye(50), metric="precomputed"),
    "callable": lambda: fit(X, metric=pairwise_distances),
    "parts": lambda: fit(X, connectivity=kneighbors_graph(X, 3)),
}


@pytest.mark.filterwarnings("ignore:the number of connected components")
@pytest.mark.parametrize("case", THEIRS)
def test_the_original_gets_what_ours_cannot_do(case, any_size, caplog):
    expected = THEIRS[case]()
    with gpuclust.patch(), caplog.at_level(logging.INFO, "gpuclust"):
        assert_allclose(THEIRS[case](), expected)
    assert handed_over(caplog)


@pytest.mark.parametrize(
    "call",
    [
        lambda: sch.linkage(HOLED),
        lambda: sch.linkage([1, np.inf, 2]),
        lambda: sch.linkage(X[:1]),
        lambda: sch.linkage(X, "flexible"),
        lambda: sch.linkage(X, "ward", "cosine"),
        lambda: sch.linkage(X, n_jobs=1),
        lambda: ssd.pdist(X, out=np.empty(3)),
        lambda: ssd.cdist(X, X[:, :2]),
        lambda: cluster.AgglomerativeClustering(0).fit(X),
        lambda: cluster.AgglomerativeClustering(51).fit(X),
        lambda: cluster.HDBSCAN(metric="cosine", algorithm="kd_tree", copy=True).fit(X),
    ],
)
def test_the_originals_errors_stay(call, any_size):
    with pytest.raises((ValueError, TypeError)) as expected:
        call()
    with gpuclust.patch(), pytest.raises(expected.type) as found:
        call()
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("kind", [ValueError, TypeError, RuntimeError, MemoryError])
@pytest.mark.parametrize("case", ["linkage", "pdist", "agglomerative", "hdbscan"])
def test_a_failure_of_ours_is_raised(kind, case, any_size, monkeypatch):
    def fail(*_):
        raise kind("ours broke")

    monkeypatch.setattr(Pairs, "__init__", fail)
    with gpuclust.patch(), pytest.raises(kind, match="ours broke"):
        OURS[case]()


def test_only_large_matrices_are_worth_taking(jobs):
    many = np.zeros((100_000, 3))
    with gpuclust.patch():
        ssd.pdist(X), ssd.cdist(X[:1], many)
        assert not jobs
        ssd.pdist(many[:500])
    assert jobs


def test_a_model_fitted_under_the_patch_is_scikit_learns_alone():
    frame, plain = pd.DataFrame(X, columns=[*"abc"]), cluster.AgglomerativeClustering(4, linkage="single")
    with gpuclust.patch():
        stored = pickle.dumps(cluster.AgglomerativeClustering(4, linkage="single").fit(frame))
    assert b"gpuclust" not in stored
    assert vars(pickle.loads(stored)).keys() == vars(plain.fit(frame)).keys()
    assert adjusted_rand_score(pickle.loads(stored).labels_, plain.labels_) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("method", "with_fastcluster"), [("average", False), ("average", True), ("ward", True)])
def test_seaborns_clustermap(method, with_fastcluster, jobs, monkeypatch):
    seaborn = pytest.importorskip("seaborn")
    from matplotlib import pyplot

    if with_fastcluster:
        pytest.importorskip("fastcluster")
    else:
        monkeypatch.setitem(sys.modules, "fastcluster", None)
    pyplot.switch_backend("agg")
    with gpuclust.patch():
        grid = seaborn.clustermap(pd.DataFrame(X), method=method, xticklabels=False, yticklabels=False)
    pyplot.close(grid.figure)
    assert len(jobs) == 2
    assert grid.dendrogram_row.reordered_ind == sch.leaves_list(sch.linkage(X, method)).tolist()
