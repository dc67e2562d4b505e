"""Cosine and the correlations."""

import math
from functools import partial
from typing import Any

import numba
import numpy as np

from gpuclust.core.jit import OPTIONS, frozen, kernel
from gpuclust.inputs.arrays import Array, Device
from gpuclust.measures import incomplete
from gpuclust.measures.doubled import Doubled
from gpuclust.measures.formulas import (
    INCOMPLETE_CORRELATION,
    INCOMPLETE_COSINE,
    INCOMPLETE_RANKS,
    SQEUCLIDEAN,
    WEIGHTED_INCOMPLETE_COSINE,
    Metric,
)
from gpuclust.measures.keys import row_keys
from gpuclust.measures.measure import (
    PairCheck,
    Prepared,
    Rounding,
    by_pieces,
    column_weights,
    make_metric,
    refuse,
    row_scales,
)
from gpuclust.measures.quantitative import is_moderate

CONSTANT_ROWS = "correlation is undefined for constant rows"
ZERO_ROWS = "cosine is undefined for all-zero rows"
_CORRELATION_OVERLAP = 3  # two shared values always correlate perfectly
_NO_CORRELATION = "have no correlation: one of them is constant on the columns that they share"
_NARROW = 2.0**-12
_VANISHING = 1e-75  # the fourth power of anything smaller may underflow


def flatness(d: int) -> float:
    """The share of a sum of d squares that rounding can leave behind when the mean is taken out."""
    return 4 * d * float(np.finfo(np.float64).eps)


@numba.njit(**OPTIONS, fastmath={"reassoc"})
def _sums(row: np.ndarray) -> tuple[float, float]:
    """In vectors, so in an order that depends on the length alone."""
    total = squares = 0.0
    for c in range(len(row)):
        total, squares = total + row[c], squares + row[c] * row[c]
    return total, squares


@kernel
def _unit_rows(rows: np.ndarray, centred: bool, out: np.ndarray, flat: np.ndarray) -> None:
    """`normalise` for a moderate host table without weights. NumPy pays more for a short row than for its cells."""
    for i in range(len(rows)):
        row = out[i]
        for c in range(len(row)):
            row[c] = rows[i, c]
        for left in range(2 * centred, -1, -1):
            total, squares = _sums(row)
            for c in range(len(row) if left else 0):
                row[c] -= total / len(row)
        flat[i], length = squares == 0, math.sqrt(squares)
        for c in range(len(row)):
            row[c] /= length


def angular(device: Device, table: Array, w: Any = None, centred: bool = False, **options: Any) -> Prepared:
    """1 - cos is half the squared distance between unit vectors, which keeps its digits when they nearly agree."""
    xp = device.xp
    span, overlap = incomplete.inspect(device, table, usual=_CORRELATION_OVERLAP if centred else 1, **options)
    weights = None
    if w is not None:
        if overlap and centred:
            raise ValueError("w cannot be used for the correlation of a table with missing values")
        weights = device.asarray(column_weights(device, w, table.shape[1]))
        table, weights = xp.ascontiguousarray(table[:, weights > 0]), weights[weights > 0] / weights.max()
    if overlap:
        return _incomplete(device, table, weights, centred, overlap)
    points, moderate = xp.empty(table.shape), weights is None and is_moderate(span)
    total = table.shape[1] if weights is None else weights.sum()

    def normalise(rows: Array, out: Array) -> Array:
        """Returns which rows have no direction."""
        if moderate and device.on_host:
            _unit_rows(frozen(rows), centred, out, flat := np.empty(len(rows), bool))
            return flat
        if centred and bool((flat := (rows == rows[:, :1]).all(axis=1)).any()):
            return flat
        if not moderate:
            rows = xp.multiply(rows, row_scales(xp, abs(rows).max(axis=1)), out=out)
        for _ in range(2 if centred else 0):  # the second pass removes the rounding of the first mean
            sums = (rows if weights is None else rows * weights).sum(axis=1, keepdims=True)
            rows = xp.subtract(rows, sums / total, out=out)
        if weights is not None:
            rows = xp.multiply(rows, xp.sqrt(weights), out=out)
        lengths = xp.sqrt((rows * rows).sum(axis=1))
        if not xp.count_nonzero(flat := lengths == 0):
            xp.divide(rows, lengths[:, None], out=out)
        return flat

    refuse(device, by_pieces(device, normalise, table, points), CONSTANT_ROWS if centred else ZERO_ROWS)
    exact = partial(exact_unit_rows, weights=None if weights is None else device.to_host(weights), centred=centred)
    return Prepared(points, make_metric(device, SQEUCLIDEAN, points), -1, rounding=Rounding(table, 1.0, exact))


def exact_unit_rows(rows: np.ndarray, weights: np.ndarray | None, centred: bool) -> Doubled:
    """Each row first becomes shares of its largest value, or of its range, which are equal bits if it is a multiple."""
    rows = rows * row_scales(np, abs(rows).max(axis=1))
    if centred:
        least = rows.min(axis=1, keepdims=True)
        shares = (Doubled.of(rows) - least) / (Doubled.of(rows.max(axis=1, keepdims=True)) - least)
        if weights is None:
            shares -= shares.row_sums() / rows.shape[1]
        else:
            shares -= (shares * weights).row_sums() / Doubled.of(weights[None]).row_sums()
    else:
        shares = Doubled.of(rows) / abs(rows).max(axis=1, keepdims=True)
    if weights is not None:
        shares *= np.sqrt(weights)
    return shares * (Doubled.of(1.0) / (shares * shares).row_sums().sqrt())


def _incomplete(device: Device, table: Array, weights: Array | None, centred: bool, overlap: int) -> Prepared:
    """Each pair has its own means and lengths, so the formula totals them."""
    xp, d = device.xp, table.shape[1]
    points = xp.empty(table.shape)

    def rescale(rows: Array, shared: Array, out: Array) -> Array:
        """Returns which rows may have no direction on the columns that they share with another."""
        xp.multiply(rows, row_scales(xp, incomplete.known_magnitudes(xp, rows).max(axis=1)), out=out)
        if not centred:
            return (abs(out if weights is None else out * xp.sqrt(weights)) < _VANISHING).sum(axis=1) >= shared
        ascending = xp.sort(out, axis=1)
        origin = _row_origins(xp, ascending)
        out -= origin
        return _has_level_run(xp, ascending - origin, shared, (8 * d * flatness(d)) ** 0.5)

    suspects = by_pieces(device, rescale, table, incomplete.surely_shared(device, table, overlap), points)
    cosine = INCOMPLETE_COSINE if weights is None else WEIGHTED_INCOMPLETE_COSINE
    metric = make_metric(device, INCOMPLETE_CORRELATION if centred else cosine, points, flatness(d), weights=weights)
    reason = _NO_CORRELATION if centred else "have no cosine: one of them is zero on the columns that they share"
    checks = incomplete.too_few(device, table, overlap), PairCheck(suspects, points, metric, reason)
    return Prepared(points, metric, zeros="some", checks=checks)


def _row_origins(xp: Any, ascending: Array) -> Array:
    """About its median a row loses few digits to the mean of any part of it, even if it has outliers.

    Subtracting the median may round the row, though. So the origin is 0 unless that is exact, or the row's middle half
    lies so near the median that it would hide their spread.
    """
    last = (ascending == ascending).sum(axis=1, keepdims=True) - 1
    least, low, median, high, most = (
        xp.take_along_axis(ascending, xp.maximum((last * quarter + 2) // 4, 0), axis=1) for quarter in range(5)
    )
    exact = xp.maximum(most - median, median - least) <= abs(median) / 2
    return xp.where(exact | (high - low < _NARROW * abs(median)), median, 0.0)


def _has_level_run(xp: Any, ascending: Array, lengths: Array, tolerance: float) -> Array:
    """Which rows have `lengths` consecutive values that agree to the tolerance. Missing values come last."""
    d = ascending.shape[1]
    lasts = xp.arange(d) + (lengths - 1)[:, None]
    ends = xp.take_along_axis(ascending, xp.minimum(lasts, d - 1), axis=1)
    return ((lasts < d) & (ends - ascending <= tolerance * (abs(ends) + abs(ascending)) + _VANISHING)).any(axis=1)


def halved(data: Prepared) -> Prepared:
    """(1 - r) / 2, from 1 - r."""
    return data._replace(exponent=data.exponent - 1)


def _tie_runs(xp: Any, rows: Array) -> tuple[Array, Array, Array]:
    """Each row's columns by ascending value, and for each cell the start and end in that order of its equals."""
    n, d = rows.shape
    order = xp.argsort(rows, axis=1)
    cells = (order + d * xp.arange(n)[:, None]).ravel()
    ascending = rows.ravel()[cells]
    first = xp.ones(n * d + 1, bool)
    first[1:-1] = ascending[1:] != ascending[:-1]
    first[::d] = True
    bounds, runs = xp.flatnonzero(first), xp.empty(n * d, np.int64)
    runs[cells] = xp.cumsum(first[:-1])
    starts, ends = (bounds[run].reshape(n, d) - d * xp.arange(n)[:, None] for run in (runs - 1, runs))
    return order, starts, ends


def spearman(device: Device, table: Array, **options: Any) -> Prepared:
    xp = device.xp
    _, overlap = incomplete.inspect(device, table, usual=_CORRELATION_OVERLAP, **options)
    if overlap:
        return halved(_incomplete_ranks(device, table, overlap))
    ranks = xp.empty(table.shape)

    def rank(rows: Array, out: Array) -> None:
        _, starts, ends = _tie_runs(xp, rows)
        out[...] = starts + ends

    by_pieces(device, rank, table, ranks, cells=8 * table.shape[1])
    return halved(angular(device, ranks, centred=True))


def _incomplete_ranks(device: Device, table: Array, overlap: int) -> Prepared:
    """As in R, each pair ranks the columns that it shares afresh. No formula per column can do that."""
    runs = np.empty((len(table), 3, table.shape[1]), np.int32)

    def rank(rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Returns the most equal values in each row. A missing value's run starts and ends at 0."""
        order, starts, ends = _tie_runs(np, rows)
        out[:, 0], out[:, 1], out[:, 2] = order, starts * (rows == rows), ends * (rows == rows)
        return (out[:, 2] - out[:, 1]).max(axis=1)

    suspects = by_pieces(device, rank, table, runs, cells=8 * table.shape[1])
    points, metric = row_keys(runs.reshape(len(runs), -1)), Metric(INCOMPLETE_RANKS, runs)
    level = PairCheck(suspects >= incomplete.surely_shared(device, table, overlap), points, metric, _NO_CORRELATION)
    return Prepared(points, metric, zeros="some", checks=(incomplete.too_few(device, table, overlap), level))
