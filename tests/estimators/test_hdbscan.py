import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust import HDBSCAN
from tests.support.memory import peak_of

X = make_blobs(400, 3, centers=4, cluster_std=[0.4, 0.6, 0.8, 1.0], random_state=3)[0]


def both(table, **parameters):
    return HDBSCAN(**parameters).fit(table), cluster.HDBSCAN(copy=True, **parameters).fit(table)


def assert_same(ours, theirs):
    assert_allclose(ours.linkage_matrix_[:, 2], theirs._single_linkage_tree_["value"], rtol=1e-7)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.probabilities_, theirs.probabilities_, rtol=1e-7)


def by_definition(distances, min_samples):
    square = squareform(distances)
    cores = np.sort(square)[:, min_samples - 1]
    return hierarchy.linkage(squareform(np.maximum(square, np.maximum.outer(cores, cores)), checks=False))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(HDBSCAN())


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"min_samples": 1},
        {"min_samples": 1, "min_cluster_size": 8, "cluster_selection_method": "leaf"},
        {"min_samples": 1, "max_cluster_size": 60},
        {"min_samples": 1, "min_cluster_size": 250, "allow_single_cluster": True},
        {"min_samples": 60},
        {"alpha": 0.6},
        {"alpha": 1.5, "algorithm": "brute"},
        {"alpha": 1.5, "metric": "cosine"},
        {"metric": "manhattan"},
        {"metric": "minkowski", "metric_params": {"p": 3}},
    ],
)
def test_results_are_scikit_learns(parameters):
    assert_same(*both(X, **{"min_cluster_size": 25} | parameters))


@pytest.mark.parametrize("min_samples", [1, 7, 90])
def test_ties_give_one_tree_on_any_back_end_and_memory(backend, min_samples):
    table = np.random.default_rng(0).integers(0, 6, (90, 3))
    z = HDBSCAN(min_samples=min_samples, backend=backend, memory_limit="300kB").fit(table).linkage_matrix_
    assert_allclose(hierarchy.cophenet(z), hierarchy.cophenet(by_definition(gpuclust.pdist(table), min_samples)))
    assert_allclose(z, HDBSCAN(min_samples=min_samples).fit(table).linkage_matrix_)


KINDS = {
    "bits": ("russellrao", {}, np.sin(X[:80] @ np.arange(60.0).reshape(3, 20)) > 0),
    "missing": ("euclidean", {"missing": "pairwise"}, np.where(np.arange(240).reshape(80, 3) % 7, X[:80], np.nan)),
    "sparse": ("euclidean", {}, sparse.csr_array(X[:80].clip(0))),
    "function": (lambda u, v: abs(u - v).max(), {}, X[:80]),
    "frame": ("gower", {}, pd.DataFrame({"size": X[:80, 0], "town": np.where(X[:80, 1] > 0, "A", "B")})),
    "huge": ("euclidean", {}, X[:80] * 1e200),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_input_is_its_distances(kind):
    metric, params, table = KINDS[kind]
    model = HDBSCAN(metric=metric, metric_params=params, store_centers="medoid").fit(table)
    distances = gpuclust.pdist(table, metric, **params)
    assert_allclose(hierarchy.cophenet(model.linkage_matrix_), hierarchy.cophenet(by_definition(distances, 5)))
    assert_array_equal(model.labels_, HDBSCAN(metric="precomputed").fit_predict(squareform(distances)))
    assert model.medoids_.shape == (model.labels_.max() + 1, table.shape[1])


def test_infinite_distances_leave_parts_apart():
    square = squareform(gpuclust.pdist(X[:60]))
    square[:30, 30:] = square[30:, :30] = square[0, 1:] = square[1:, 0] = np.inf
    model = HDBSCAN(20, 3, metric="precomputed").fit(square)
    assert np.isinf(model.linkage_matrix_[:, 2]).sum() == 2
    assert adjusted_rand_score(model.labels_, [-1] + [0] * 29 + [1] * 30) == 1


@pytest.mark.parametrize("make", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_rows_that_are_not_finite_get_labels_of_their_own(make):
    table = X.copy()
    table[[3, 70], 1], table[[0, 399], 2] = np.nan, [np.inf, -np.inf]
    ours = HDBSCAN(25, store_centers="both").fit(make(table))
    theirs = cluster.HDBSCAN(25, copy=True).fit(table)
    assert ours.labels_[[0, 3, 70, 399]].tolist() == [-2, -3, -3, -2]
    assert_same(ours, theirs)
    assert hierarchy.is_valid_linkage(ours.linkage_matrix_)
    assert np.isfinite([ours.centroids_, ours.medoids_]).all()
    for size in (1, 5):
        labels, expected = ours.dbscan_clustering(1.0, size), theirs.dbscan_clustering(1.0, size)
        assert adjusted_rand_score(labels, expected) == 1
        assert_array_equal(labels.clip(max=0), expected.clip(max=0))
        assert labels.max() + 1 == len(set(labels[labels >= 0]))


def test_a_sparse_matrix_lists_distances():
    graph = kneighbors_graph(X, 120, mode="distance")
    ours, theirs = both(graph.maximum(graph.T), min_cluster_size=25, metric="precomputed")
    assert_allclose(ours.linkage_matrix_[:, 2], theirs._single_linkage_tree_["value"])
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    with pytest.raises(ValueError, match="fewer than min_samples=121"):
        HDBSCAN(121, metric="precomputed").fit(graph)


def test_errors_count_rows_as_the_user_does():
    table = X.copy()
    table[3], table[9] = np.nan, 0
    with pytest.raises(ValueError, match="row 9"):
        HDBSCAN(metric="cosine").fit(table)


def test_centres_are_scikit_learns():
    ours, theirs = both(X, min_cluster_size=25, store_centers="both")
    assert_allclose(ours.centroids_, theirs.centroids_)
    assert_array_equal(ours.medoids_, theirs.medoids_)
    ours.set_params(min_cluster_size=300).fit(X)
    assert ours.centroids_.shape == ours.medoids_.shape == (0, 3)


def test_no_matrix_is_stored():
    table = np.random.default_rng(0).normal(size=(2000, 3))
    HDBSCAN().fit(X)
    assert peak_of(lambda: HDBSCAN(memory_limit="2MB").fit(table))[1] < 2e6
    with pytest.raises(MemoryError, match="memory_limit"):
        HDBSCAN(memory_limit="50kB").fit(table)
    with pytest.raises(MemoryError, match="HDBSCAN of 100,000,000,000 rows"):
        HDBSCAN().fit(np.broadcast_to(np.nan, (10**11, 2)))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_cluster_size": 1}, "min_cluster_size"),
        ({"min_samples": 401}, r"min_samples \(401\)"),
        ({"metric": "precomputed", "store_centers": "medoid"}, "store_centers"),
        ({"metric": "precomputed"}, "square"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        HDBSCAN(**parameters).fit(X)
