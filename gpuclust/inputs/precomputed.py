"""Check distances that the user has computed: a condensed vector or a square matrix."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.inputs.arrays import Array, Device, extremes, first_cells, read_raw, warn
from gpuclust.inputs.errors import (
    DataError,
    Place,
    at_pair,
    at_row,
)

_SAFE_EXPONENT = 300


class Distances(NamedTuple):
    """Checked distances: a condensed vector or a square matrix, flat. Negatives are rounding noise."""

    values: Array
    n: int
    square: bool
    largest: float

    @property
    def exponent(self) -> int:
        """Divided by 2 to this power, they can be squared and summed. It is 0 for all but extreme values."""
        magnitude = math.frexp(self.largest)[1]
        return max(magnitude - _SAFE_EXPONENT, -1000) if abs(magnitude) > _SAFE_EXPONENT else 0


def noise_level(dtype: np.dtype, largest: float) -> float:
    """How far rounding may have moved a stored distance."""
    rounding = float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)
    # Noise is relative to 1 as well as to the distances, which are often 1 minus a similarity, unless they are too
    # small to have come about that way.
    return rounding**0.75 * (largest if 0 < largest < rounding / 8 else max(largest, 1.0))


def read_distances(device: Device, y: Array, n: int) -> Distances:
    xp, values = device.xp, read_raw(device, y)
    dtype = values.dtype
    values = values.T if values.flags.f_contiguous else values
    values = xp.ascontiguousarray(values, dtype=np.float32 if values.dtype == np.float32 else np.float64)
    least, largest = extremes(device, values)
    if not (math.isfinite(least) and math.isfinite(largest)):
        cells = first_cells(device, values, lambda piece: ~xp.isfinite(piece))
        pairs = [part for cell in cells for part in ("; ", _pair(cell, n))][1:]
        raise DataError("distances must be finite, but are NaN, infinite or masked, first between ", *pairs)
    noise = noise_level(dtype, largest)
    if least < -noise:
        cell = first_cells(device, values, lambda piece: piece < -noise)[0]
        raise DataError(
            "distances cannot be negative, but that between ", _pair(cell, n), f" is {float(values[cell]):g}"
        )
    if values.ndim == 2:
        _check_square(device, values, noise, largest)
    return Distances(values.reshape(-1), n, values.ndim == 2, max(largest, 0.0))


def _check_square(device: Device, matrix: Array, noise: float, largest: float) -> None:
    diagonal = device.to_host(matrix.diagonal())
    if diagonal.max() > noise:
        if np.allclose(diagonal, 1, atol=1e-3):
            raise ValueError("the matrix has ones on its diagonal, like similarities: pass distances, such as 1 - y")
        row = int(diagonal.argmax())
        raise DataError(f"the diagonal of a distance matrix must be zero, but is {diagonal[row]:g} in ", at_row(row))
    if pair := _asymmetry(device, matrix, min(noise, largest / 100) if largest > 0 else noise):
        i, j = pair
        if any(not any(bool(side[row, row + 1 :].any()) for row in range(len(side))) for side in (matrix, matrix.T)):
            raise ValueError("only one triangle of the distance matrix is filled: pass y + y.T")
        raise DataError(
            "the distance matrix is not symmetric: ",
            at_pair(i, j),
            f" are {float(matrix[i, j]):.9g} apart one way and "
            f"{float(matrix[j, i]):.9g} the other; to average the two, pass (y + y.T) / 2",
        )


def _asymmetry(device: Device, matrix: Array, noise: float) -> tuple[int, int] | None:
    """A pair whose two entries differ by more than `noise`."""
    side = math.isqrt(device.chunk // 4) | 1

    def band(top: int) -> tuple[int, int] | None:
        for left in range(top, len(matrix), side):
            down, across = slice(top, top + side), slice(left, left + side)
            gaps = device.xp.abs(matrix[down, across] - matrix[across, down].T)
            if float(gaps.max()) > noise:
                row, column = divmod(int(gaps.argmax()), gaps.shape[1])
                return top + row, left + column
        return None

    return next(filter(None, device.each(band, range(0, len(matrix), side))), None)


def _pair(cell: tuple[int, ...], n: int) -> Place:
    if len(cell) == 1:
        later = n * (n - 1) // 2 - 1 - cell[0]
        rows_after = (math.isqrt(1 + 8 * later) - 1) // 2
        cell = (n - 2 - rows_after, n - 1 - (later - rows_after * (rows_after + 1) // 2))
    return at_pair(*cell)


def looks_like_distances(device: Device, table: Array) -> bool:
    """Whether a float64 table is square, symmetric and not negative, with a zero diagonal, up to rounding."""
    if not 1 < table.shape[0] == table.shape[1]:
        return False
    least, greatest = extremes(device, table)
    noise = 1e-5 * greatest
    hollow = least >= -noise > -math.inf and float(abs(table.diagonal()).max()) <= noise
    return hollow and _asymmetry(device, table, noise) is None


def warn_if_distances(device: Device, table: Array) -> None:
    """A distance matrix clustered as if its rows were observations is a classic mistake."""
    if looks_like_distances(device, table):
        from scipy.cluster.hierarchy import ClusterWarning

        message = (
            "the table is symmetric and non-negative with a zero diagonal, like a distance matrix, but its rows are "
            "being clustered as observations; if it holds distances, pass metric='precomputed'"
        )
        warn(message, ClusterWarning)
