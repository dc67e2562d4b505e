from functools import partial

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

from gpuclust import cut, linkage
from gpuclust.backends.views import Centres
from gpuclust.core.ties import row_keys
from gpuclust.engine.graphs.closest import Agglomeration
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from gpuclust.pairs.listed import read_links
from gpuclust.rules import RULES
from tests.support.memory import peak_of
from tests.support.naive import assert_same_tree
from tests.support.naive_graphs import naive_forest, random_links

METHODS = ("single", "complete", "average", "ward")


@pytest.mark.parametrize(
    ("method", "metric"), [*((method, "euclidean") for method in METHODS), ("average", "cosine"), ("single", "l1")]
)
def test_the_merges_are_scikit_learns(method, metric):
    x = np.random.default_rng(0).normal(size=(400, 5))
    graph = kneighbors_graph(x, 4)
    model = AgglomerativeClustering(linkage=method, metric=metric, connectivity=graph, compute_distances=True).fit(x)
    z = linkage(x, method, metric, connectivity=graph)
    assert z[:, :2].tolist() == np.sort(model.children_).tolist()
    np.testing.assert_allclose(z[:, 2], model.distances_)


@pytest.mark.parametrize("method", [*METHODS, "weighted"])
@pytest.mark.parametrize("seed", range(18))
def test_the_tree_is_the_naive_one(method, seed):
    rng = np.random.default_rng(seed)
    n, hubs = (160, 1 + seed // 3 % 2) if seed % 3 == 2 else (rng.integers(4, 40), 0)
    x, links = rng.normal(size=(n, 3)), random_links(rng, n, hubs)
    x = x.round() / 10 if seed % 2 else x
    if seed % 6 == 5 or seed == 2:  # nothing but the hubs' edges
        links &= (links.sum(axis=0) > 99) | (links.sum(axis=0) > 99)[:, None]
    weights, height = rng.integers(1, 4, n) / 3 if seed % 4 < 2 else None, 2 * x.std() if seed % 5 == 4 else np.inf
    z = linkage(x, method, connectivity=np.triu(links), sample_weight=weights, max_height=height)
    assert_same_tree(z, naive_forest(squareform(pdist(x)), method, weights, links, x, height), atol=1e-14)


@pytest.mark.parametrize("method", METHODS)
def test_every_cluster_of_a_flat_picture_is_connected(method):
    picture, graph = np.zeros((20, 20)), grid_to_graph(20, 20).tocsr()
    picture[:, 7], picture[3, 15] = 1, 2
    x = picture.reshape(-1, 1)
    z = linkage(x, method, connectivity=graph)
    assert_same_tree(z, naive_forest(squareform(pdist(x)), method, links=graph.toarray() > 0, x=x))
    for labels in cut(z, [3, 4, 30, 200]).T:
        assert connected_components(graph.multiply(labels[:, None] == labels) > 0)[0] == labels.max() + 1


@pytest.mark.parametrize("seed", range(6))
def test_ward_round_hubs_with_identical_neighbours(seed):
    rng = np.random.default_rng(seed)
    n, hubs = 400, 1 + seed % 2
    x, links = rng.choice([-1.0, 1.0, 1.1], (n, 1)), random_links(rng, n) & (rng.random((n, n)) < 0.05 * (seed % 3))
    x[:hubs], links[:hubs] = 0, rng.random((hubs, n)) < 0.8
    weights = np.where(np.arange(n) < hubs, 1000.0, rng.choice([1, 2], n, p=[0.9, 0.1]))
    z = linkage(x, "ward", connectivity=links, sample_weight=weights)
    assert_same_tree(z, naive_forest(np.zeros((n, n)), "ward", weights, links | links.T, x), atol=1e-14)


def test_ward_keeps_its_digits_far_from_the_origin():
    x, graph = np.random.default_rng(0).integers(0, 50, (100, 2)).astype(float), grid_to_graph(10, 10)
    expected = linkage(x, "ward", connectivity=graph)
    assert_same_tree(linkage(x + 1e12, "ward", connectivity=graph), expected)
    assert_same_tree(linkage(x * 2.0**600, "ward", connectivity=graph), expected * [1, 1, 2.0**600, 1])


def test_any_form_of_the_distances_gives_one_tree():
    x, graph = np.random.default_rng(0).random((30, 4)), grid_to_graph(5, 6)
    expected, square = linkage(x, "average", connectivity=graph), squareform(pdist(x))
    for y, metric, extra in [
        (square, "precomputed", {}),
        (pdist(x), "euclidean", {}),
        (sparse.csr_array(square * graph.toarray()), "precomputed", {"absent": 9}),
        (sparse.csr_array(x), "euclidean", {}),
        (x, lambda a, b: np.linalg.norm(a - b), {}),
    ]:
        assert_same_tree(linkage(y, "average", metric, connectivity=graph, **extra), expected)


def test_unlinked_parts_stay_apart_and_a_stored_zero_is_no_link():
    graph = sparse.coo_array(([1, 0, -2], ([0, 1, 3], [1, 2, 2])), shape=(4, 4))
    z = linkage([[0], [5], [5], [7]], "ward", connectivity=graph)
    assert z.tolist() == [[2, 3, 2, 2], [0, 1, 5, 2], [4, 5, np.inf, 4]]


@pytest.mark.parametrize("shape", ["star", "flat picture", "specks"])
def test_ward_round_a_hub_does_not_cost_its_degree_squared(shape):
    n = 200 * 200
    if shape == "star":
        graph = sparse.coo_array((np.ones(n), (np.zeros(n, int), np.arange(n))), shape=(n, n))
        x = np.random.default_rng(0).normal(size=(n, 3))
    else:
        graph, x = grid_to_graph(200, 200), np.zeros((n, 3))
        x[np.random.default_rng(0).random(n) < 0.2 * (shape == "specks")] = 1
    centres = Centres(x, Metric(SQEUCLIDEAN, np.ones(3)))
    job = Agglomeration(RULES["ward"], read_links(graph, n), np.ones(n), row_keys(np.arange(n)), None, centres)
    assert sum(len(batch.kept) for batch in job.batches()) == n - 1
    assert job.visits < n * n / 40


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"connectivity": np.ones((2, 2))}, r"shape \(3, 3\)"),
        ({"connectivity": np.full((3, 3), np.nan)}, "NaN between rows"),
        ({"method": "centroid"}, "not centroid"),
        ({"method": "ward", "y": [1, 2, 3]}, "table itself"),
        ({"method": "ward", "y": sparse.csr_array(np.eye(3))}, "dense Euclidean table"),
        ({"method": "ward", "metric": "cosine"}, "Euclidean"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(**{"y": [[1], [2], [4]], "connectivity": np.ones((3, 3)), **arguments})


@pytest.mark.parametrize("method", ["single", "average", "ward"])
@pytest.mark.parametrize("links", [1, 30])
def test_a_limit_below_the_peak_is_refused(method, links):
    x, rng = np.random.default_rng(0).normal(size=(5000, 4)), np.random.default_rng(1)
    graph = sparse.csr_array((np.ones(5000 * links), rng.integers(5000, size=(2, 5000 * links))), shape=(5000, 5000))
    graph = sparse.triu(graph, 1, "csr")
    jobs = [lambda limit: linkage(x, method, connectivity=graph, memory_limit=limit)]
    if method != "ward":
        jobs.append(lambda limit: linkage(graph, method, "precomputed", absent=9, memory_limit=limit))
    for job in jobs:
        _, peak = peak_of(partial(job, None))
        with pytest.raises(MemoryError, match="working memory"):
            job(peak - 1)
        job(2 * peak)
