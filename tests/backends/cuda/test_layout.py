"""`duplicates`, `arrange` and `load` against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.backends.views import Stored
from tests.backends.cuda.helpers import make_view, upload


@pytest.mark.parametrize(("n", "d"), [(1, 1), (500, 1), (500, 7)])
def test_duplicates(cuda, n, d):
    points = np.random.default_rng(0).choice([0.0, -0.0, 1.0], (n, d))
    _, first, inverse = np.unique(points.view(np.int64), axis=0, return_index=True, return_inverse=True)
    found = cuda.duplicates(upload(cuda, points)).get()
    assert found.dtype == np.int32
    assert_array_equal(found, first[inverse.ravel()])


def check_splits(points):
    if len(points) > 16:
        half = 1 << ((len(points) - 1).bit_length() - 1)
        column = points[:, np.ptp(points, axis=0).argmax()]
        assert column[:half].max() <= column[half:].min()
        check_splits(points[:half])
        check_splits(points[half:])


@pytest.mark.parametrize("n", [1, 16, 17, 256, 700])
def test_arrange(cuda, n):
    points = np.random.default_rng(0).normal(size=(n, 3)) * [1, 2, 3]
    order = cuda.arrange(upload(cuda, points)).get()
    assert order.dtype == np.int32
    assert_array_equal(np.sort(order), np.arange(n))
    check_splits(points[order])


@pytest.mark.parametrize("kind", ["condensed", "square"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("ward", [False, True])
def test_load(cuda, kind, dtype, ward):
    n = 270
    values, starts = make_view(kind, n)
    values = values.astype(dtype)
    values[starts[0] + 1 : starts[0] + 4] = -1e-16, 1e-42, -0.0
    divisor = np.linspace(1, 2, n) if ward else None
    found = cuda.load(upload(cuda, Stored(values, starts)), 0.25, ward, upload(cuda, divisor)).get()
    i, j = np.triu_indices(n, 1)
    expected = np.maximum(values[starts[i] + j].astype(float), 0) * 0.25
    assert_array_equal(found, expected**2 / (divisor[i] + divisor[j]) if ward else expected)
    assert not np.signbit(found).any()
