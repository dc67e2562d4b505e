import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gpuclust import DataError, cut, linkage
from gpuclust.core.ties import row_keys
from gpuclust.engine.graphs import closest
from gpuclust.pairs.listed import Edges
from gpuclust.rules import RULES
from tests.support.naive import assert_same_tree, depth
from tests.support.naive_graphs import naive_forest, random_links

METHODS = ("single", "complete", "average", "weighted")


def listing(square, links):
    return sparse.coo_array((square[links], np.nonzero(links)), shape=square.shape)


def of_pairs(*triples, n=4):
    rows, columns, values = zip(*triples, strict=True)
    return sparse.coo_array((values, (rows, columns)), shape=(n, n))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(24))
def test_the_tree_is_that_of_the_filled_matrix(method, seed):
    rng = np.random.default_rng(seed)
    n, hubs = (150, 1 + seed // 4 % 3) if seed % 4 == 3 else (rng.integers(2, 40), 0)
    values = rng.random(n * (n - 1) // 2)
    square = squareform([values, values.round(1), np.ceil(values * 2) / 4][seed % 3])
    links, absent = random_links(rng, n, hubs), [1.0, 1.0, 1e7, 1.5, np.inf][seed % 5]
    if hubs:  # so that they take in their neighbours one by one
        square[links & (links.sum(axis=0) < 99) & (links.sum(axis=0) < 99)[:, None]] = 0.9
    weights, height = rng.integers(1, 4, n) / 3 if seed % 7 < 3 else None, 0.7 if seed % 6 == 4 else np.inf
    given = listing(square, [links, np.triu(links), np.tril(links)][seed // 2 % 3])
    z = linkage(given, method, "precomputed", absent=absent, sample_weight=weights, max_height=height)
    assert_same_tree(z, naive_forest(np.where(links, square, absent), method, weights, max_height=height))
    filled = squareform(np.where(links, square, absent), checks=False)
    assert_same_tree(z, linkage(filled, method, sample_weight=weights, max_height=height))


@pytest.mark.parametrize("method", METHODS)
def test_untied_pairs_give_scipys_merges(method):
    rng = np.random.default_rng(0)
    square, links = squareform(rng.random(60 * 59 // 2)), random_links(rng, 60, 2)
    z = linkage(listing(square, links).tocsr(), method, "precomputed", absent=1)
    expected = hierarchy.linkage(squareform(np.where(links, square, 1), checks=False), method)
    assert_same_tree(z[z[:, 2] < 0.999], expected[expected[:, 2] < 0.999])


@pytest.mark.parametrize("form", [sparse.coo_matrix, sparse.csr_array, sparse.csc_matrix, sparse.lil_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_stored_zero_is_a_distance(form, dtype):
    given = form(of_pairs((0, 0, 0), (2, 0, 0), (1, 2, 3)).astype(dtype))
    assert linkage(given, metric="precomputed").tolist() == [[0, 2, 0, 2], [1, 4, 3, 3], [3, 5, np.inf, 4]]


def test_rows_that_nothing_joins_make_a_shallow_forest():
    z = linkage(sparse.csr_array((1000, 1000)), "complete", "precomputed")
    assert depth(z) == 10
    assert hierarchy.fcluster(z, 1e300, "distance").max() == 1000
    assert linkage(sparse.csr_array((1, 1)), "average", "precomputed", absent=1).shape == (0, 4)


@pytest.mark.parametrize("method", METHODS)
def test_a_listed_infinity_never_joins(method):
    z = linkage(of_pairs((0, 1, np.inf), (1, 0, np.inf), (2, 3, 1)), method, "precomputed", absent=np.inf)
    assert cut(z, height=1e308).tolist() == [0, 1, 2, 2]


def test_rounding_is_no_conflict():
    given = of_pairs((0, 1, 0.2), (1, 0, 1 - 0.8), (2, 3, -1e-17))
    assert linkage(given, "average", "precomputed", absent=0.3)[:, 2] == pytest.approx([0, 0.2, 0.3])
    assert linkage(of_pairs((0, 1, 0.3)).astype(np.float32), metric="precomputed", absent=0.3)[:, 2].max() == 0.3


@pytest.mark.parametrize(
    ("triples", "message", "rows"),
    [
        ([(0, 1, 1), (3, 2, 0.25), (2, 3, 0.5)], "rows 2 and 3 are listed more than once, 0.25 and 0.5", [2, 3]),
        ([(1, 3, 0), (1, 3, 0.5)], "more than once", [1, 3]),
        ([(0, 1, 0.5), (1, 2, 1.5)], "absent=1 may not be below.*rows 1 and 2 are listed 1.5 apart", [1, 2]),
        ([(0, 1, np.inf)], "absent=1 may not be below", [0, 1]),
        ([(0, 2, -0.5)], "negative", [0, 2]),
        ([(0, 2, np.nan)], "NaN", [0, 2]),
        ([(2, 2, 1)], "similarities", [2]),
    ],
)
def test_bad_pairs_are_named(triples, message, rows):
    with pytest.raises(DataError, match=message) as caught:
        linkage(of_pairs(*triples), "average", "precomputed", absent=1)
    assert caught.value.rows == rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "average"}, "needs absent="),
        ({"method": "ward"}, "every pair"),
        ({"method": "flexible", "absent": 1}, "every pair"),
        ({"absent": -1}, "absent must be"),
        ({"absent": np.nan}, "absent must be"),
        ({"max_height": "1"}, "max_height must be"),
        ({"optimal_ordering": True}, "optimal_ordering"),
        ({"y": sparse.csr_array((3, 4))}, "square"),
        ({"y": np.zeros((3, 3)), "absent": 1}, "absent is for a sparse"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(**{"y": of_pairs((0, 1, 1)), "metric": "precomputed", **arguments})


def test_a_job_that_cannot_fit_is_refused_unread():
    with pytest.raises(MemoryError, match="working memory"):
        linkage(of_pairs((0, 1, np.nan), n=10**6), metric="precomputed", memory_limit="10MB")
    with pytest.raises(MemoryError, match="working memory"):
        linkage(of_pairs((0, 1, 1), n=10**11), metric="precomputed")
    with pytest.raises(MemoryError, match="working memory"):
        linkage(np.broadcast_to(1.0, (10**11, 2)), max_height=1)


@pytest.mark.parametrize("absent", [None, 2.0])
@pytest.mark.parametrize("method", ["complete", "average", "weighted"])
@pytest.mark.parametrize("shape", ["star", "tied star", "two hubs", "pairs round a hub"])
def test_a_hub_does_not_cost_its_degree_squared(shape, method, absent):
    n, rng = 20_000, np.random.default_rng(0)
    first, second, distances = np.full(n - 2, n - 1), np.arange(n - 2), rng.random(n - 2)
    if shape == "two hubs":
        first, second = np.append(first, first - 1), np.append(second, second)
        distances = np.append(distances, rng.random(n - 2))
    elif shape == "pairs round a hub":  # each pair joins just before the hub could take one of them
        first, second = np.append(first, second[::2]), np.append(second, second[1::2])
        distances = np.append(np.where(np.arange(n - 2) % 2, 1.9, distances), distances[::2] - 1e-9).clip(0)
    elif shape == "tied star":
        distances[:] = 0.3
    edges = Edges(first.astype(np.int32), second.astype(np.int32), distances)
    job = closest.Agglomeration(RULES[method], edges, np.ones(n), row_keys(np.arange(n)), absent)
    assert sum(len(batch.kept) for batch in job.batches()) > 0
    assert job.visits < n * n / 20


def test_progress_counts_up_and_can_stop_the_job(monkeypatch):
    monkeypatch.setattr(closest, "_CALL_EDGES", 64)
    given, seen = sparse.diags_array(np.random.default_rng(0).random(499), offsets=1), []
    z = linkage(given, "average", "precomputed", absent=1, progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen)
    assert len(set(seen)) > 10
    assert seen[-1] == (499, 499)
    assert_same_tree(z, linkage(given, "average", "precomputed", absent=1))

    def interrupt(done, total):
        if 0 < done < total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        linkage(given, "average", "precomputed", absent=1, progress=interrupt)
