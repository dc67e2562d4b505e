"""Euclidean and cosine distances of a float32 table, prepared with no float64 copy of it.

Squares of float32 values neither overflow nor vanish in float64, so nothing is rescaled. Equal rows share their cells.
"""

import math

import numpy as np

from gpuclust.core.lazy_table import LazyTable
from gpuclust.inputs.arrays import Array, Device, extremes, require_finite
from gpuclust.measures import incomplete
from gpuclust.measures.angles import ZERO_ROWS, exact_unit_rows
from gpuclust.measures.formulas import EUCLIDEAN, SQEUCLIDEAN
from gpuclust.measures.measure import Prepared, by_pieces, make_metric, refuse
from gpuclust.measures.rounding import CLOSE, TEMPORARIES, close_among, first_copies


def euclidean(device: Device, table: Array) -> Prepared:
    _require_finite(device, table)
    points = LazyTable(table, device.duplicates(table), device.xp.ones(len(table)))
    return Prepared(points, make_metric(device, EUCLIDEAN, points, 2, table.shape[1]), floor=1.0)


def cosine(device: Device, table: Array) -> Prepared:
    """As `angles.angular`, followed by `rounding.with_digits_restored`."""
    xp, n, cells = device.xp, len(table), TEMPORARIES * table.shape[1]
    squares = by_pieces(device, lambda rows: xp.einsum("ij,ij->i", rows, rows, dtype=np.float64), table)
    if not math.isfinite(squares.max()):
        _require_finite(device, table)
    refuse(device, squares == 0, ZERO_ROWS)
    points = LazyTable(table, device.duplicates(table), 1 / xp.sqrt(squares))
    data = Prepared(points, make_metric(device, SQEUCLIDEAN, points), -1)
    distinct = np.flatnonzero(device.to_host(points.picks) == np.arange(n))
    if not len(close := device.asarray(close_among(device, points, CLOSE, distinct))):
        return data
    residues = LazyTable.zeros(xp, table.shape, close)
    rounded, lost = xp.empty_like(residues.cells[1:]), residues.cells[1:]

    def prepare_again(rows: Array, high: Array, low: Array) -> None:
        exact = exact_unit_rows(device.to_host(table[rows]).astype(np.float64), None, centred=False)
        high[...], low[...] = (device.asarray(x + 0.0) for x in (exact.high, exact.low))  # no negative zeros

    def leave_residues(rows: Array, high: Array, low: Array) -> None:
        low += high - points[rows]

    by_pieces(device, prepare_again, close, rounded, lost, cells=cells)
    firsts = xp.arange(n, dtype=np.int32)
    firsts[close] = close[first_copies(device, rounded, lost)]  # multiples of one row become copies
    by_pieces(device, leave_residues, close, rounded, lost, cells=table.shape[1])
    return data._replace(residues=residues).take(firsts[points.picks])


def _require_finite(device: Device, table: Array) -> None:
    if not all(map(math.isfinite, ends := extremes(device, table))):
        require_finite(device, table, incomplete.ADVICE if math.isnan(ends[0]) else "")
