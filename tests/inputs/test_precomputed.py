"""Stored distances may be off by rounding, and by nothing more."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpuclust import DataError, diana, linkage
from gpuclust.backends.cpu import CpuBackend
from gpuclust.inputs.precomputed import check_new_distances, looks_like_distances, read_distances

HOST = CpuBackend(1)


def read(y, infinite=True):
    return read_distances(HOST, y, len(y) if y.ndim == 2 else len(squareform(y)), infinite)


def marked(n, share, marker, dtype, scale=1.0):
    """Distances, of which a share, but none among the first four rows, are marked as never to join."""
    rng = np.random.default_rng(n)
    square = squareform(pdist(rng.random((n, 3)))) * scale
    far = squareform(rng.random(n * (n - 1) // 2) < share)
    far[:4, :4], far[[0, -1], [-1, 0]] = False, True
    markers = {"added": square + 1e6, "two": np.where(square > 0.6 * scale, 1e6, 1e9)}.get(marker, marker)
    return np.where(far, markers, square).astype(dtype), far


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("marker", [1e6, 1e30, np.inf, "added", "two"])
@pytest.mark.parametrize(("n", "share", "scale"), [(5, 0, 1), (30, 0.9, 1e-3), (400, 1, 1), (400, 0.3, 1e3)])
def test_a_marker_hides_no_fault(n, share, scale, marker, dtype):
    square, far = marked(n, share, marker, dtype, scale)
    assert read(square).infinite == (marker == np.inf)
    assert read(square).largest == square[np.isfinite(square)].max()
    for cells, value, message in [
        (([1, 2], [2, 1]), -0.01, "negative, but that between rows 1 and 2"),
        ((1, 2), square[1, 2] / scale * 1.01, "not symmetric: rows 1 and 2"),
        ((0, n - 1), 0.5, f"not symmetric: rows 0 and {n - 1}"),
        ((3, 3), 0.3, "diagonal .* row 3"),
        ((3, 3), np.inf, "diagonal .* row 3"),
        (([1, 2], [2, 1]), np.nan, "NaN .* rows 1 and 2"),
    ]:
        faulty = square.copy()
        faulty[cells] = value * scale
        with pytest.raises(DataError, match=message):
            read(faulty)
    for order in "CF":
        with pytest.raises(ValueError, match="one triangle"):
            read(np.asarray(np.where(far, square, np.triu(square)), order=order))


@pytest.mark.parametrize(
    "y",
    [
        np.float32([-3, 0.4, 1e6]),
        np.float32([-3, 1e6, 1e6]),
        np.array([-1.0, 2e6, 3e6, 4e6, 5e6, 6e6]),
        np.array([-1, 10**15, 10**16]),
        np.array([-3e-7, 4e-7, 1e6]),
        np.array([-1e-4, 0.4, 0.5]),
        np.array([-np.inf, 1, 2]),
    ],
)
def test_negatives_beyond_rounding(y):
    with pytest.raises(DataError, match="negative, but that between rows 0 and 1"):
        read(y)
    with pytest.raises(DataError, match="negative, but that between new row 0 and fitted row 0"):
        check_new_distances(HOST, y[None])


def as_text(square):
    np.savetxt(file := io.StringIO(), square, "%.7g")
    return np.loadtxt(io.StringIO(file.getvalue()))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("form", "scale"), [("cosine", 1), ("squares", 300), ("roots", 1), ("roots", 300)])
@pytest.mark.parametrize("n", [12, 150])
def test_rounding_is_accepted_however_it_arrives(n, form, scale, dtype):
    rows = np.random.default_rng(n).normal(size=(n, 50))
    rows[1] = rows[0]
    rows = (scale * rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(dtype)
    products, lengths = rows @ rows.T, (rows * rows).sum(axis=1)
    square = 1 - products if form == "cosine" else lengths[:, None] - 2 * products + lengths
    square = np.sqrt(abs(square)) if form == "roots" else square
    assert square.diagonal().any()
    for y in (square, square.astype(float), as_text(square), np.asfortranarray(square)):
        wanted = hierarchy.linkage(squareform(y, checks=False).clip(0), "average")
        assert_allclose(linkage(y, "average", "precomputed")[:, 2], wanted[:, 2], rtol=1e-12)
        assert looks_like_distances(HOST, np.ascontiguousarray(y, float))
        assert check_new_distances(HOST, y[:3]) == y[:3].max()
    square[2, 3] = square[3, 2] = np.inf
    assert read(square).infinite


def test_noise_among_copies_alone():
    assert_array_equal(linkage(np.float32([-1.2e-7, 0, 0]))[:, 2], [0, 0])
    assert_array_equal(linkage([-1.2e-7, 0.5, 0.5])[:, 2], [0, 0.5])


def test_functions_that_cannot_take_infinity_say_so():
    with pytest.raises(DataError, match="finite here, but are infinite, first between rows 0 and 2"):
        diana([1, np.inf, 2])


def test_checks_on_every_back_end(backend):
    square, _ = marked(30, 0.5, 1e6, "f4")
    square[1, 2] += 1e-7
    assert_array_equal(
        linkage(square.T, metric="precomputed", backend=backend), linkage(squareform(square.T, checks=False))
    )
    with pytest.raises(ValueError, match="one triangle"):
        linkage(np.triu(square), metric="precomputed", backend=backend)
