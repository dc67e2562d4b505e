import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from gpuclust import cut, linkage, pairs_within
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
