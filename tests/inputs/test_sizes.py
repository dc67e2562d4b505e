"""An input costs memory for what it holds, and that cost counts towards the limit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from gpuclust import DataError, linkage, pdist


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
