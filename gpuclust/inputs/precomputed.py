"""Check distances that the user has computed: a condensed vector or a square matrix."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from gpuclust.inputs.arrays import Array, Device, extremes, first_cells, pieces, read_raw, warn
from gpuclust.inputs.errors import (
    DataError,
    Part,
    Place,
    at_pair,
    at_row,
)
from gpuclust.inputs.tolerance import Tolerance, find_tolerance

_SAFE_EXPONENT = 300
_ONES = 1e-3  # how far a diagonal of similarities may be from 1


class Distances(NamedTuple):
    """Checked distances: a condensed vector or a square matrix, flat. Negatives are rounding noise."""

    values: Array
    n: int
    square: bool
    largest: float  # of the finite ones
    infinite: bool = False  # some are: those pairs never join

    @property
    def exponent(self) -> int:
        """Divided by 2 to this power, they can be squared and summed. It is 0 for all but extreme values."""
        magnitude = math.frexp(self.largest)[1]
        return max(magnitude - _SAFE_EXPONENT, -1000) if abs(magnitude) > _SAFE_EXPONENT else 0


class Checked(NamedTuple):
    largest: float  # finite, and at least 0
    infinite: bool
    tolerance: Callable[[], Tolerance]  # found when first asked for, since exact distances need none


def read_distances(device: Device, y: Array, n: int, infinite: bool = False) -> Distances:
    """Infinite distances are refused unless the caller can take them. Of a matrix, the upper triangle counts."""
    xp, given = device.xp, read_raw(device, y)
    dtype = np.float32 if given.dtype == np.float32 else np.float64
    flipped = given.ndim == 2 and given.flags.f_contiguous and given.dtype == dtype  # and so, if symmetric, not copied
    values = xp.ascontiguousarray(given.T if flipped else given, dtype)
    if values.ndim == 1:
        checked = check_values(device, values[:, None], given.dtype, lambda at, _: [_condensed_pair(at, n)], infinite)
    else:
        checked, exact = _check_square(device, values, given.dtype, infinite)
        if flipped and not exact:
            values = xp.ascontiguousarray(given)
    return Distances(values.reshape(-1), n, values.ndim == 2, checked.largest, checked.infinite)


def check_new_distances(device: Device, table: Array) -> float:
    """Of each new row to each fitted one. They may be infinite; returns the largest that is not."""

    def between(row: int, column: int) -> list[Part]:
        return ["new ", at_row(row), f" and fitted row {column}"]

    return check_values(device, table, table.dtype, between, infinite=True).largest


def check_values(
    device: Device, cells: Array, dtype: np.dtype, between: Callable[[int, int], Sequence[Part]], infinite: bool
) -> Checked:
    """Refuse NaN, and negatives beyond rounding, in a 2-D array. `between` words the pair that a cell is for."""
    xp = device.xp
    least, largest = extremes(device, cells) if cells.size else (0.0, 0.0)

    def refuse(test: Callable[[Array], Array], problem: str, advice: str = "") -> NoReturn:
        places = [part for cell in first_cells(device, cells, test) for part in ("; ", *between(*cell))]
        raise DataError(problem, ", first between ", *places[1:], advice)

    if math.isnan(least):
        refuse(xp.isnan, "distances cannot be missing, but are NaN or masked")
    if found_infinite := largest == math.inf:
        if not infinite:
            advice = "; this function has no use for pairs that never join, so give them a large distance instead"
            refuse(lambda piece: piece == math.inf, "distances must be finite here, but are infinite", advice)
        tops = device.each(lambda piece: float(xp.where(piece < math.inf, piece, 0).max()), pieces(device, cells))
        largest = max(tops)
    tolerance = cache(partial(find_tolerance, device, cells, dtype, largest))
    if least < 0 and least < (floor := -tolerance().below_zero):
        cell = first_cells(device, cells, lambda piece: piece.astype(np.float64) < floor)[0]
        raise DataError(
            "distances cannot be negative, but that between ", *between(*cell), f" is {float(cells[cell]):g}"
        )
    return Checked(max(largest, 0.0), found_infinite, tolerance)


def _check_square(device: Device, matrix: Array, dtype: np.dtype, infinite: bool) -> tuple[Checked, bool]:
    """Of a C-contiguous matrix. Also returns whether it is exactly symmetric."""
    n, diagonal = len(matrix), device.to_host(matrix.diagonal())
    if abs(diagonal - 1).max() <= _ONES:
        raise DataError("the matrix has ones on its diagonal, like similarities: pass distances, such as 1 - y")
    off_diagonal = matrix.reshape(-1)[1:].reshape(n - 1, n + 1)[:, :n]

    def between(row: int, column: int) -> list[Part]:
        return [at_pair(*sorted(divmod(1 + row * (n + 1) + column, n)))]

    checked = check_values(device, off_diagonal, dtype, between, infinite)
    if diagonal.any() and (wrong := ~(abs(diagonal) <= checked.tolerance().diagonal)).any():
        row = int(wrong.argmax())
        raise DataError(f"the diagonal of a distance matrix must be zero, but is {diagonal[row]:g} in ", at_row(row))
    return checked, _check_symmetry(device, matrix, checked)


def _check_symmetry(device: Device, matrix: Array, checked: Checked) -> bool:
    """Returns whether it is exact."""
    xp, side = device.xp, math.isqrt(device.chunk // 4) | 1

    def band(top: int) -> bool:
        exact = True
        for left in range(top, len(matrix), side):
            down, across = slice(top, top + side), slice(left, left + side)
            upper, lower = matrix[down, across], xp.ascontiguousarray(matrix[across, down].T)
            if not bool((upper != lower).any()):
                continue
            exact = False
            if (at := _first_unlike(xp, upper, lower, checked.tolerance())) is not None:
                row, column = divmod(at, upper.shape[1])
                raise _asymmetry_error(matrix, top + row, left + column)
        return exact

    return all(device.each(band, range(0, len(matrix), side)))


def _first_unlike(xp: Any, first: Array, second: Array, tolerance: Tolerance) -> int | None:
    """The flat position of two entries that differ by more than rounding."""
    with np.errstate(invalid="ignore", over="ignore"):
        differences = abs(first - second)  # NaN where both are infinite
        if float(differences.max()) <= tolerance.absolute:
            return None
        unlike = differences > tolerance.absolute + tolerance.relative * xp.minimum(first, second)
        unlike &= ~(xp.sqrt(differences) * xp.sqrt(abs(first + second)) <= tolerance.squares)
    return int(unlike.argmax()) if bool(unlike.any()) else None


def _asymmetry_error(matrix: Array, i: int, j: int) -> DataError:
    larger = max(float(matrix[i, j]), float(matrix[j, i]))

    def is_blank(triangle: Array) -> bool:
        """But for pairs that are marked, by a large value on both sides."""
        rows = ((triangle[row, row + 1 :], triangle[row + 1 :, row]) for row in range(len(triangle)))
        return not any(bool(((own != 0) & ((own != other) | (own <= larger))).any()) for own, other in rows)

    if is_blank(matrix) or is_blank(matrix.T):
        return DataError("only one triangle of the distance matrix is filled: pass np.maximum(y, y.T)")
    return DataError(
        "the distance matrix is not symmetric: ",
        at_pair(i, j),
        f" are {float(matrix[i, j]):.9g} apart one way and {float(matrix[j, i]):.9g} the other; to average the two, "
        "pass (y + y.T) / 2",
    )


def _condensed_pair(at: int, n: int) -> Place:
    later = n * (n - 1) // 2 - 1 - at
    rows_after = (math.isqrt(1 + 8 * later) - 1) // 2
    return at_pair(n - 2 - rows_after, n - 1 - (later - rows_after * (rows_after + 1) // 2))


def looks_like_distances(device: Device, table: Array) -> bool:
    """Whether a C-contiguous float64 table would pass as a matrix of distances."""
    if not 1 < table.shape[0] == table.shape[1]:
        return False
    try:
        _check_square(device, table, table.dtype, infinite=True)
    except DataError:
        return False
    return True


def warn_if_distances(device: Device, table: Array) -> None:
    """A distance matrix clustered as if its rows were observations is a classic mistake."""
    if looks_like_distances(device, table):
        from scipy.cluster.hierarchy import ClusterWarning

        message = (
            "the table is symmetric and non-negative with a zero diagonal, like a distance matrix, but its rows are "
            "being clustered as observations; if it holds distances, pass metric='precomputed'"
        )
        warn(message, ClusterWarning)
