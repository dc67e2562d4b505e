"""Differences relative to the values themselves: for counts, abundances and shares."""

from typing import Any

import numpy as np

from gpuclust.inputs.arrays import Array, Device, refuse_cells, require_finite
from gpuclust.measures.doubled import Doubled
from gpuclust.measures.formulas import BRAYCURTIS, CANBERRA, JENSENSHANNON, JENSENSHANNON_OF_COUNTS, Metric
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
from gpuclust.measures.quantitative import in_range
from gpuclust.measures.rounding import lengths

ZERO_SUM = "have no Bray-Curtis distance: they add up to zero in every column"
NEGATIVE_CELLS = "jensenshannon compares distributions, but the table has negative cells"
EMPTY_ROWS = "jensenshannon is undefined for all-zero rows"


def canberra(device: Device, table: Array, w: Any = None) -> Prepared:
    points, _ = in_range(device, table, p=1)
    weights = column_weights(device, w, table.shape[1], some=False)
    return Prepared(points, make_metric(device, CANBERRA, points, weights=weights))


def opposed(xp: Any, sums: Array) -> Array:
    """Which rows may be the negative of another, given the same linear function of each."""
    ascending = xp.sort(sums)
    return ascending[xp.minimum(xp.searchsorted(ascending, -sums), len(sums) - 1)] == -sums


def braycurtis(device: Device, table: Array, w: Any = None) -> Prepared:
    points, _ = in_range(device, table, p=1)
    metric = make_metric(device, BRAYCURTIS, points, weights=column_weights(device, w, table.shape[1]))
    # Uneven factors keep centred rows from all summing to zero.
    factors = (metric.columns > 0) * device.xp.sqrt(2.0 + device.xp.arange(table.shape[1]))
    sums = by_pieces(device, lambda rows: device.xp.cumsum(rows * factors, axis=1)[:, -1].copy(), points)
    return Prepared(points, metric, checks=(PairCheck(opposed(device.xp, sums), points, metric, ZERO_SUM),))


def jensenshannon(device: Device, table: Array) -> Prepared:
    xp = device.xp
    require_finite(device, table)
    refuse_cells(device, table, lambda rows: rows < 0, NEGATIVE_CELLS)
    largest = table.max(axis=1)
    refuse(device, largest == 0, EMPTY_ROWS)
    points = xp.multiply(table, row_scales(xp, largest))
    points /= points.sum(axis=1, keepdims=True)
    metric = make_metric(device, JENSENSHANNON, points)

    def of_counts() -> tuple[Array, Metric]:
        return xp.multiply(table, row_scales(xp, largest), out=points), metric._replace(formula=JENSENSHANNON_OF_COUNTS)

    return Prepared(points, metric, rounding=Rounding(table, lengths(xp, points), _exact_shares, of_counts))


def _exact_shares(rows: np.ndarray) -> Doubled:
    """Multiples of one row give equal bits."""
    rows = rows * row_scales(np, rows.max(axis=1))
    shares = Doubled.of(rows) / rows.max(axis=1, keepdims=True)
    return shares / shares.row_sums()
