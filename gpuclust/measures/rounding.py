"""Give back the digits that preparing a table took from rows that lie close together.

Scaling, whitening or normalising a row rounds it by about 1e-16 of its length. That ruins the distance of two rows
which are within a millionth of that length: near-duplicates, or members of a group far from the origin. No choice of
origin helps two such groups. So those rows are found, by sorting a few projections, and prepared again in doubled
precision. What rounding then takes from them goes into `Prepared.residues`. Most tables have no such rows.
"""

from functools import lru_cache

import numba
import numpy as np

from gpuclust.core.jit import OPTIONS, frozen, helper, kernel
from gpuclust.core.lazy_table import LazyTable
from gpuclust.core.sorting import rough_argsort
from gpuclust.core.threads import spans
from gpuclust.inputs.arrays import Array, Device
from gpuclust.measures.columns import exact_origin
from gpuclust.measures.measure import Prepared, Rounding, by_pieces

# Shares of a row's length. Rows farther apart keep 1e-9 of their squared distance,
CLOSE = 2.0**-19  # after the few roundings of the usual preparation,
_CLOSE_IF_ROUNDED_ONCE = 2.0**-21  # and after correct rounding
_DIRECTIONS = 4  # rows that are close along this many are taken to be close
_MOST_LOOKS = 1024  # and so is a row with more others than this close along the first
_FEW = 128  # rows that are cheaper to compare with every other than to sort among them
_TASK_ROWS = 1 << 13
TEMPORARIES = 16  # arrays alive at once in doubled arithmetic


def with_digits_restored(device: Device, data: Prepared, split: int | None = None) -> Prepared:
    """Act on `data.rounding`. With `split`, only pairs across that row matter."""
    if (rounding := data.rounding) is None:
        return data
    xp, points, data = device.xp, data.points, data._replace(rounding=None)
    radii = CLOSE * rounding.lengths
    if not len(close := close_among(device, points, radii, _in_question(device, points, radii, split))):
        return data
    firsts = close[device.to_host(device.duplicates(rounding.table[device.asarray(close)]))]
    distinct, repeated = close_among(device, points, radii, close[firsts == close]), firsts != close
    residues = xp.zeros(points.shape) if len(distinct) else None
    _prepare_again(device, rounding, points, residues, distinct)
    for part in (points,) if residues is None else (points, residues):  # a matrix product may round copies differently
        _copy_rows(device, part, firsts[repeated], close[repeated])
    if residues is None or not _still_close(device, points, residues, distinct):
        return data
    if rounding.instead is not None:
        points, metric = rounding.instead()
        return data._replace(points=points, metric=metric)
    if len(close) == len(points):
        _move_to_origin(device, points, residues)
    return data._replace(residues=residues)


def lengths(xp: Array, points: Array) -> Array:
    return xp.sqrt(xp.einsum("ij,ij->i", points, points))


def _prepare_again(device: Device, rounding: Rounding, points: Array, residues: Array, rows: np.ndarray) -> None:
    """Round these rows of `points` correctly, and fill in their residues."""

    def prepare(part: Array) -> None:
        exact = rounding.exact(device.to_host(rounding.table[part]))
        points[part], residues[part] = (device.asarray(x + 0.0) for x in (exact.high, exact.low))  # no negative zeros

    if len(rows):
        by_pieces(device, prepare, device.asarray(rows), cells=TEMPORARIES * points.shape[1])


def _copy_rows(device: Device, table: Array, sources: np.ndarray, targets: np.ndarray) -> None:
    def copy(source: Array, target: Array) -> None:
        table[target] = table[source]

    by_pieces(device, copy, device.asarray(sources), device.asarray(targets), cells=table.shape[1])


def _still_close(device: Device, points: Array, residues: Array, rows: np.ndarray) -> bool:
    """Whether any of these rows are too close to do without their residues. Rows that became identical are not."""
    rows = np.unique(device.to_host(first_copies(device, points, residues))[rows])
    return bool(len(close_among(device, points, _CLOSE_IF_ROUNDED_ONCE * lengths(device.xp, points), rows)))


def first_copies(device: Device, points: Array, residues: Array | None) -> Array:
    """`Device.duplicates` for points that may have residues."""
    if isinstance(points, LazyTable):
        return device.duplicates(points.picks[:, None])
    firsts = device.duplicates(points)
    if residues is None:
        return firsts
    return device.duplicates(device.xp.stack([firsts, device.duplicates(residues)], axis=1).astype(np.float64))


def _move_to_origin(device: Device, points: Array, residues: Array) -> None:
    """Searches take the extent of the points for the table's, but if all nearly agree the residues may be larger."""
    origin = device.asarray(exact_origin(device, points))

    def move(rows: Array, lost: Array) -> None:
        rows -= origin
        rounded = rows + lost
        lost -= rounded - rows
        rows[...] = rounded

    by_pieces(device, move, points, residues, cells=TEMPORARIES * points.shape[1])


def _in_question(device: Device, points: Array, radii: Array, split: int | None) -> np.ndarray | None:
    """Where a few rows are measured against many: the few, and the others that one column leaves close to them."""
    n = len(points)
    if split is None or not device.on_host or min(split, n - split) > _FEW:
        return None
    few = slice(split) if 2 * split <= n else slice(split, n)
    column, near = int(abs(points[few][0]).argmax()), np.empty(n, bool)
    _mark_near(frozen(points), column, points[few, column].copy(), _by_row(device, radii, n, few), near)
    rows = near.nonzero()[0]
    return rows if len(rows) > min(split, n - split) else rows[:0]


def _by_row(device: Device, radii: Array, n: int, rows: Array) -> np.ndarray:
    return np.array(np.broadcast_to(radii, n)[rows] if isinstance(radii, float) else device.to_host(radii)[rows])


@kernel
def _mark_near(points: np.ndarray, column: int, values: np.ndarray, radii: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(points)):
        near = False
        for t in range(len(values)):
            near |= abs(points[i, column] - values[t]) <= radii[t]
        out[i] = near


def close_among(device: Device, points: Array, radii: Array, rows: np.ndarray | None) -> np.ndarray:
    """Those of these rows, or of all, that may be within their radius of another of them. They ascend."""
    if rows is None:
        return _close_in_projection(
            device, _projected(device, points), _by_row(device, radii, len(points), slice(None))
        )
    if len(rows) < 2:
        return rows[:0]
    parts = device.asarray(rows)
    pieces = spans(len(rows), max(device.chunk // points.shape[1], 1))
    projections = np.concatenate(device.each(lambda at: _projected(device, points[parts[at]]), pieces))
    return rows[_close_in_projection(device, projections, _by_row(device, radii, len(points), rows))]


def close_rows(device: Device, points: Array) -> np.ndarray:
    """The rows that may be too close to another, for their length, to be rounded."""
    return close_among(device, points, CLOSE * lengths(device.xp, points), None)


def _close_in_projection(device: Device, projections: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The rows that are within their radius of another in each of the projections."""
    order, close = rough_argsort(projections[:, 0]), np.empty(len(radii), bool)  # the radii are wider than it is rough
    projections, radii = projections.take(order, axis=0), radii.take(order)
    device.each(lambda at: _mark_close(projections, radii, at.start, at.stop, close), spans(len(close), _TASK_ROWS))
    return np.sort(order[close])


@helper
def _within(projections: np.ndarray, i: int, j: int, radius: float) -> bool:
    within = True
    for k in range(1, projections.shape[1]):
        within &= abs(projections[i, k] - projections[j, k]) <= radius
    return within


@kernel
def _mark_close(projections: np.ndarray, radii: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """The rows ascend in the first projection."""
    for i in range(start, stop):
        close = False
        for step in (-1, 1):
            j = i + step
            while not close and 0 <= j < len(out) and abs(projections[j, 0] - projections[i, 0]) <= radii[i]:
                close = abs(j - i) > _MOST_LOOKS or _within(projections, i, j, radii[i])
                j += step
        out[i] = close


@lru_cache(maxsize=4)
def _directions(d: int) -> np.ndarray:
    """Orthonormal rows with no pattern that a table might share."""
    waves = np.sin(np.outer(np.arange(1.0, d + 1) ** 1.5, np.sqrt(np.arange(2.0, 2 + min(d, _DIRECTIONS)) + 0.3)))
    return np.ascontiguousarray(np.linalg.qr(waves)[0].T)


@numba.njit(**OPTIONS, fastmath={"reassoc", "contract"})
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    total = 0.0
    for c in range(len(x)):
        total += x[c] * y[c]
    return total


@kernel
def _project(points: np.ndarray, directions: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(points)):
        for k in range(len(directions)):
            out[i, k] = _dot(points[i], directions[k])


def _projected(device: Device, points: Array) -> np.ndarray:
    """On the host, where a matrix product would wake threads that `n_jobs` has not allowed."""
    directions = _directions(points.shape[1])
    if not device.on_host:
        return device.to_host(points @ device.asarray(directions.T.copy()))
    out = np.empty((len(points), len(directions)))
    by_pieces(device, lambda rows, part: _project(frozen(rows), directions, part), points, out)
    return out
