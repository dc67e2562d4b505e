import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from gpuclust import cut, linkage, pairs_within
from gpuclust.backends.cpu import CpuBackend
from gpuclust.pairs import boxes
from tests.support.memory import peak_of


def assert_lists(found, condensed, radius):
    square = squareform(condensed)
    rows, columns = np.nonzero(np.triu(square <= radius * (1 + 1e-12), 1))
    found = found.tocoo()
    assert found.shape == square.shape
    assert (found.row.tolist(), found.col.tolist()) == (rows.tolist(), columns.tolist())
    np.testing.assert_allclose(found.data, square[rows, columns], atol=1e-14)


@pytest.mark.parametrize("memory_limit", [None, "3MB"])
@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 0.1), ("euclidean", 0), ("cityblock", 0.3 - 0.2)])
def test_tenths_with_copies_and_ties_at_the_radius(metric, radius, memory_limit):
    x = np.random.default_rng(0).integers(1, 7, (1100, 4)) / 10
    assert_lists(pairs_within(x, radius, metric, memory_limit=memory_limit), pdist(x, metric), radius)


def test_every_kind_of_input():
    x = np.random.default_rng(0).normal(size=(90, 5))
    for y, metric in [(pdist(x), "euclidean"), (squareform(pdist(x)), "precomputed"), (sparse.csr_array(x), "l2")]:
        assert_lists(pairs_within(y, 2, metric), pdist(x), 2)
    assert_lists(pairs_within(x, 2, lambda a, b: np.linalg.norm(a - b)), pdist(x), 2)
    assert_lists(pairs_within(x, 0.2, "cosine"), pdist(x, "cosine"), 0.2)
    assert_lists(pairs_within(x > 0, 1 - 0.8, "jaccard"), pdist(x > 0, "jaccard"), 0.2)
    assert_lists(pairs_within(x * 1e200, 2e200), pdist(x) * 1e200, 2e200)
    assert pairs_within(x, np.inf).nnz == 90 * 89 // 2
    assert pairs_within(x[:1], 1).nnz == pairs_within(x, 1e-9).nnz == 0


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine"])
def test_boxes_skip_tiles_and_lose_no_pair(metric, monkeypatch):
    x, measured, seen = np.random.default_rng(0).integers(1, 200, (3000, 2)) / 10, [], []
    cross, radius = CpuBackend.cross, 1e-5 if metric == "cosine" else 0.3

    def counting(backend, view, rows, columns, *rest):
        measured.append(len(rows) * len(columns))
        return cross(backend, view, rows, columns, *rest)

    monkeypatch.setattr(CpuBackend, "cross", counting)
    found = pairs_within(x, radius, metric, memory_limit="5MB", progress=lambda done, total: seen.append(total - done))
    assert_lists(found, pdist(x, metric), radius)
    assert sum(measured) < 3000 * 3000 / 2 / 3
    assert seen[-1] == min(seen) == 0


def test_every_back_end(backend, monkeypatch):
    x = np.random.default_rng(0).integers(1, 20, (300, 2)) / 10
    assert_lists(pairs_within(x, 0.2, backend=backend), pdist(x), 0.2)
    assert_lists(pairs_within(pdist(x), 0.2, backend=backend), pdist(x), 0.2)
    monkeypatch.setattr(boxes, "_LEAST_RUNS", 0)
    assert_lists(pairs_within(x, 0.2, backend=backend, memory_limit="1MB"), pdist(x), 0.2)


def test_linkage_takes_the_result():
    x = np.random.default_rng(0).normal(size=(200, 2))
    z = linkage(pairs_within(x, 0.3), "complete", "precomputed")
    assert (cut(z, height=0.3) == cut(linkage(x, "complete"), height=0.3)).all()


def test_too_many_pairs_are_refused_within_the_limit():
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    with pytest.raises(MemoryError, match=r"by a sample.*smaller radius"):
        pairs_within(x, 3, memory_limit="50MB")

    def nearly_fitting():
        with pytest.raises(MemoryError, match=r"^listing.*smaller radius"):
            pairs_within(x[:700], 9, memory_limit="8MB")

    assert peak_of(nearly_fitting)[1] < 8e6


@pytest.mark.parametrize("radius", [-1, np.nan, "1", None, True, [1]])
def test_a_bad_radius_is_refused(radius):
    with pytest.raises(ValueError, match="radius must be"):
        pairs_within([[0], [1]], radius)
