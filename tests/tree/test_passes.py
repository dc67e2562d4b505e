"""The functions that take a tree or labels and pass over the pairs."""

import itertools
from functools import partial

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import silhouette_score

from gpuclust import cophenetic_correlation, cut, linkage, medoids, optimal_leaf_ordering, silhouettes
from gpuclust.backends.cpu import CpuBackend
from tests.support.memory import peak_of
from tests.support.trees import shaped

SHAPES = ["chain", "balanced", "random"]
TIGHT = "200kB"  # makes several tiles, and several bands, of 100 rows


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 4)) + 3 * rng.integers(3, size=(n, 1))


def given(form, x):
    """(y, metric, the square matrix) for a metric's name or a way to pass distances."""
    if form in ("condensed", "square", "float32"):
        y = pdist(x).astype(np.float32 if form == "float32" else np.float64)
        return squareform(y) if form == "square" else y, "precomputed", squareform(y).astype(np.float64)
    return x, form, squareform(pdist(x, form))


FORMS = ["euclidean", "cosine", "condensed", "square", "float32"]


def naive_medoids(labels, square):
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels[labels >= 0])]
    return [rows[square[np.ix_(rows, rows)].sum(axis=1).argmin()] for rows in groups]


def path_length(z, square):
    order = hierarchy.leaves_list(z)
    return square[order[:-1], order[1:]].sum()


def shortest_path(z, square):
    """By the recurrence, with a matrix of paths between every two ends for each node."""
    n = len(square)
    nodes = [([leaf], np.zeros((1, 1))) for leaf in range(n)]
    for (left, first), (right, last) in ((nodes[a], nodes[b]) for a, b in z[:, :2].astype(int)):
        arrived = (first[:, :, None] + square[np.ix_(left, right)]).min(axis=1)
        across = (arrived[:, :, None] + last).min(axis=1)
        nodes.append((left + right, np.block([[first + np.inf, across], [across.T, last + np.inf]])))
    return nodes[-1][1].min()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("limit", [None, TIGHT])
def test_silhouettes_agree_with_scikit_learn(backend, form, limit):
    y, metric, square = given(form, table(100))
    z = hierarchy.linkage(squareform(square), "average")
    for counts in ([7, 2, 20, 3, 7], [2, 50, 99]):
        expected = [silhouette_score(square, cut(z, k), metric="precomputed") for k in counts]
        np.testing.assert_allclose(silhouettes(z, y, counts, metric, backend=backend, memory_limit=limit), expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_silhouettes_of_every_cut(shape):
    z, x = shaped(shape, 40), table(40)
    expected = [silhouette_score(x, cut(z, k)) for k in range(2, 40)]
    np.testing.assert_allclose(silhouettes(z, x, range(2, 41)), [*expected, 0])
    assert silhouettes(z, x, 5) == pytest.approx(expected[3])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_copies_split_between_clusters_score_zero(metric):
    x = np.repeat([[0.1, 0.7], [0.3, 0.2]], 30, axis=0)
    assert silhouettes(hierarchy.linkage(x), x, [2, 3], metric).tolist() == [1, 0.5]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("method", "limit"), [("centroid", TIGHT), ("single", None)])
def test_cophenetic_correlation_agrees_with_scipy(backend, form, method, limit):
    y, metric, square = given(form, table(100))
    z = hierarchy.linkage(squareform(square), method)
    found = cophenetic_correlation(z, y, metric, backend=backend, memory_limit=limit)
    assert found == pytest.approx(hierarchy.cophenet(z, squareform(square))[0], rel=1e-12)


def test_tiles_on_the_diagonal_in_parts(backend, monkeypatch):
    monkeypatch.setattr("gpuclust.tree.cophenetic._HOST_SIDE", 40)
    monkeypatch.setattr("gpuclust.pairs.tiling._BAND_CHUNKS", 1e-6)
    x = table(150)
    z = hierarchy.linkage(x, "average")
    assert cophenetic_correlation(z, x, backend=backend) == pytest.approx(hierarchy.cophenet(z, pdist(x))[0], rel=1e-12)


def test_cophenetic_correlation_keeps_its_digits_and_knows_when_it_is_undefined():
    y = pdist(table(30))
    z = hierarchy.linkage(y, "average")
    assert cophenetic_correlation(z, y + 1e7) == pytest.approx(cophenetic_correlation(z, y), rel=1e-7)
    assert np.isnan(cophenetic_correlation(z, np.full_like(y, 0.1)))
    assert np.isnan(cophenetic_correlation(hierarchy.linkage([[0], [1], [2]]), [[0], [1], [2]]))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("limit", [None, TIGHT])
def test_medoids_are_the_most_central_rows(backend, form, limit):
    y, metric, square = given(form, table(100))
    labels = np.random.default_rng(0).permutation(
        np.repeat([9, -1, 0, 4, 5, 2, 30, 7, 8], [1, 5, 70, 3, 2, 3, 4, 9, 3])
    )
    assert medoids(labels, y, metric, backend=backend, memory_limit=limit).tolist() == naive_medoids(labels, square)


def test_medoids_take_names_and_break_ties_by_row():
    x = np.tile(table(7), (40, 1))
    assert medoids(np.zeros(280), x, memory_limit=TIGHT) == medoids(np.zeros(7), x[:7])
    assert medoids(["b", "a", "b", "b"], [[0], [5], [9], [8]]).tolist() == [1, 3]
    assert medoids([-1, -1], [[0], [5]]).tolist() == []


@pytest.mark.parametrize("seed", range(24))
def test_leaf_order_is_the_best_of_all_flips(seed):
    n = 2 + seed % 8
    x = table(n, seed).round(0 if seed % 5 == 0 else 9)
    z, square = shaped(SHAPES[seed % 3], n, seed), squareform(pdist(x))
    flips = (np.array(flip)[:, None] for flip in itertools.product([False, True], repeat=n - 1))
    best = min(path_length(np.where(flip, z[:, [1, 0, 2, 3]], z), square) for flip in flips)
    found = optimal_leaf_ordering(z, pdist(x))
    assert path_length(found, square) == pytest.approx(best)
    assert np.array_equal(np.sort(found[:, :2]), z[:, :2])
    assert np.array_equal(found[:, 2:], z[:, 2:])
    assert np.array_equal(found[-1], z[-1])


@pytest.mark.parametrize("form", FORMS)
def test_linkage_orders_the_leaves(backend, form):
    y, metric, square = given(form, table(70))
    z = linkage(y, "average", metric, optimal_ordering=True, backend=backend)
    assert path_length(z, square) == pytest.approx(shortest_path(z, square))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("light", [0, 3000])
def test_leaf_order_by_products_in_bands(monkeypatch, shape, light):
    monkeypatch.setattr("gpuclust.tree.ordering._LIGHT", light)
    monkeypatch.setattr("gpuclust.tree.ordering._BAND", 5)
    x = table(200)
    z, square = shaped(shape, 200), squareform(pdist(x))
    assert path_length(optimal_leaf_ordering(z, x), square) == pytest.approx(shortest_path(z, square))


@pytest.mark.parametrize(("rows", "inner", "columns"), [(250, 243, 257), (3, 900, 70), (30_000, 2, 1), (1, 1, 60_000)])
def test_min_plus_product_across_blocks(rows, inner, columns):
    rng = np.random.default_rng(0)
    a, b, out = rng.random((inner, rows)).T, rng.random((inner, columns)), np.zeros((columns, rows)).T
    with CpuBackend(2) as host:
        host.min_plus(a, b, out, 3)
    assert np.array_equal(out, [(row[:, None] + b).min(axis=0) for row in a])


def test_leaf_order_where_scipy_misses_the_optimum():
    z = linkage([[8, 2], [6, 9], [1, 5], [5, 5]], "average", optimal_ordering=True)
    assert hierarchy.leaves_list(z).tolist() in ([1, 2, 3, 0], [0, 3, 2, 1])
    assert linkage([[1, 2]], optimal_ordering=True).shape == (0, 4)


@pytest.mark.parametrize(("n", "limit", "message"), [(30_001, None, "limited to 30,000"), (5000, "100MB", "needs")])
def test_leaf_order_is_refused_before_any_clustering(n, limit, message):
    with pytest.raises(MemoryError, match=message):
        linkage(np.full((n, 2), np.nan), optimal_ordering=True, memory_limit=limit)


def calls(z):
    return {
        "silhouettes": partial(silhouettes, z, n_clusters=[2, 5, len(z) // 5]),
        "cophenetic": partial(cophenetic_correlation, z),
        "medoids": partial(medoids, cut(z, 2)),
        "ordering": partial(optimal_leaf_ordering, z),
    }


each_function = pytest.mark.parametrize("name", ["silhouettes", "cophenetic", "medoids", "ordering"])


@each_function
@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**1018])
def test_the_scale_of_the_distances_does_not_matter(name, scale):
    x = table(60)
    call = calls(hierarchy.linkage(x, "ward"))[name]
    np.testing.assert_allclose(call(x * scale), call(x))
    np.testing.assert_allclose(call(pdist(x) * scale), call(x))


@each_function
def test_results_do_not_depend_on_threads_and_progress_ends_full(name):
    x, reports = table(1200), []
    call = calls(hierarchy.linkage(x, "ward"))[name]
    assert np.array_equal(call(x, n_jobs=1), call(x, n_jobs=3, progress=lambda *report: reports.append(report)))
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1] > 0


@each_function
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_memory_limit_holds(name, metric):
    x = table(1000)
    call, limit = calls(hierarchy.linkage(x, "ward"))[name], 13_000_000 if name == "ordering" else 700_000
    expected = call(x, metric=metric)
    found, peak = peak_of(lambda: call(x, metric=metric, memory_limit=limit))
    assert peak <= limit
    np.testing.assert_allclose(found, expected)
    with pytest.raises(MemoryError, match="memory_limit"):
        call(x, metric=metric, memory_limit="100kB")


@each_function
def test_bad_input_is_refused(name):
    call = calls(shaped("random", 12))[name]
    with pytest.raises(ValueError, match="for 12 rows, but y is for 11"):
        call(table(11))
    with pytest.raises(ValueError, match="finite"):
        call(np.full((12, 2), np.inf))
    with pytest.raises(TypeError, match="'q'"):
        call(table(12), q=3)


@pytest.mark.parametrize("labels", [[[0, 1, 1]], [0, np.nan, 1], ["a", None, "b"]])
def test_bad_labels_are_refused(labels):
    with pytest.raises(ValueError, match="labels"):
        medoids(labels, table(3))


def test_one_cluster_has_no_silhouette():
    with pytest.raises(ValueError, match="at least 2"):
        silhouettes(shaped("chain", 5), table(5), [1, 2])
