"""An input costs memory for what it holds, and that cost counts towards the limit."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from gpuclust import DataError, linkage, pdist
from tests.support.memory import peak_of


def three_cells(columns):
    return csr_array(([1.0, 1.0, 1.0], [0, columns - 1, columns - 1], [0, 2, 3, 3]), shape=(3, columns))


@pytest.mark.parametrize("columns", [2**31, 2**50])
def test_empty_sparse_columns_cost_nothing(columns):
    wide, narrow = three_cells(columns), three_cells(2).toarray()
    for metric in ("euclidean", "jaccard", "canberra"):
        assert_allclose(linkage(wide, "average", metric, memory_limit="2MB"), linkage(narrow, "average", metric))
    for metric in ("hamming", "matching"):
        assert_allclose(pdist(wide, metric), np.array([1, 2, 1]) / columns)
    assert_allclose(pdist(wide[:2], "correlation"), [1 - 0.5**0.5])
    with pytest.raises(DataError, match="such as columns 1, 2"):
        pdist(wide, "seuclidean")


@pytest.mark.parametrize("shape", [(300, 1000), (800 * 799 // 2,)])
def test_the_array_made_from_a_list_counts(shape):
    cells = np.random.default_rng(0).random(shape)
    limit = 1.2 * cells.nbytes
    while True:
        try:
            peak = peak_of(partial(linkage, cells.tolist(), "average", memory_limit=limit))[1]
            break
        except MemoryError:
            limit *= 1.1
    assert peak <= limit < 5 * cells.nbytes
