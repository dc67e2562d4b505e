"""Columns brought to one scale: standard scores, and the Euclidean distance in units of each column's spread."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.inputs.arrays import Array, Device, host_reals, read_table, require_finite
from gpuclust.measures import incomplete
from gpuclust.measures.columns import by_column, exact_origin
from gpuclust.measures.magnitudes import magnitudes
from gpuclust.measures.measure import Prepared, refuse, row_scales
from gpuclust.measures.quantitative import minkowski, scaled_norm
from gpuclust.measures.scores import usual_scores

CONSTANT_COLUMNS = "constant or empty columns have no spread to scale by"


def standardize(device: Device, table: Array, q: Any) -> Array:
    """A new table of (x - mean) / mean(|x - mean|**q)**(1/q) by column. Missing values stay."""
    if not isinstance(q, Real) or not float(q) > 0:
        raise ValueError(f"q must be a positive number, not {q!r}")
    xp, q = device.xp, float(q)
    if q in (1, 2) and device.on_host and (scores := usual_scores(device, table, q, 0.0)) is not None:
        return scores.values(device).reshape(table.shape)
    table = read_table(device, table)
    if not (complete := math.isfinite(magnitudes(device, table)[1])):
        incomplete.inspect(device, table, missing="pairwise")

    def down(source: Array, reduce: str, function: Any = lambda rows: rows, blank: float = 0.0) -> Array:
        """Reduce the known cells of each column, or a function of them."""
        known = function if complete else lambda rows: xp.where(xp.isnan(rows), blank, function(rows))
        return by_column(device, source, reduce, known)

    ends = xp.stack([down(table, "min", blank=np.inf), down(table, "max", blank=-np.inf)])
    refuse(device, ends[0] >= ends[1], CONSTANT_COLUMNS, "column")
    known = len(table) if complete else down(table, "sum", xp.ones_like)
    scales = row_scales(xp, abs(ends).max(axis=0)).T
    out, ends = xp.multiply(table, scales, out=xp.empty(table.shape)), ends * scales
    for _ in range(2):  # the second pass removes the rounding of the first mean
        mean = down(out, "sum") / known
        out -= mean
        ends -= mean
    if q == 2:  # no square of these differences can overflow, nor the largest vanish
        out /= xp.sqrt(down(out, "sum", xp.square) / known)
        return out
    out /= abs(ends).max(axis=0)
    if q != math.inf:
        out /= (down(out, "sum", lambda rows: abs(rows) ** q) / known) ** (1 / q)
    return out


def unit_ranges(device: Device, table: Array, fitted: int, constant: str) -> tuple[np.ndarray, np.ndarray]:
    """An origin, and powers of two that bring each column's range over the first rows to about 1. Both are exact.

    `constant` is what to say of a column that has no range.
    """
    low, high = (device.to_host(by_column(device, table[:fitted], end)) for end in ("min", "max"))
    refuse(device, low == high, constant, "column")
    origin = exact_origin(device, table)
    return origin, row_scales(np, np.maximum(abs(low - origin), abs(high - origin))).ravel()


def centred(device: Device, table: Array) -> Array:
    """A new table whose columns have mean 0."""
    out = table - by_column(device, table, "sum") / len(table)
    out -= by_column(device, out, "sum") / len(table)  # the rounding of the first mean
    return out


def checked_variances(device: Device, V: Any, d: int) -> np.ndarray:
    variances = host_reals(device, V)
    if variances.shape != (d,):
        raise ValueError(f"V needs one variance for each of the {d} columns, but has shape {variances.shape}")
    wrong = ~(np.isfinite(variances) & (variances > 0))
    refuse(device, wrong, "V must be positive and finite, but is not in columns", "column")
    return variances


def seuclidean(device: Device, table: Array, V: Any = None, fitted: int | None = None) -> Prepared:
    """The columns are only divided by their spreads. Subtracting a mean that an outlier has moved would round them."""
    n, d = fitted or len(table), table.shape[1]
    require_finite(device, table)
    if V is not None:
        return scaled_norm(device, table, 1 / np.sqrt(checked_variances(device, V, d)))
    if len(table) == 1:
        return minkowski(device, table)
    if device.on_host and (scores := usual_scores(device, table[:n], 2.0, 1.0)) is not None:
        return scaled_norm(device, table, scores.inverse_spreads(d))
    origin, powers = map(device.asarray, unit_ranges(device, table, n, CONSTANT_COLUMNS))
    table = (table - origin) * powers
    squares = by_column(device, centred(device, table[:n]), "sum", device.xp.square)
    return scaled_norm(device, table, np.sqrt((n - 1) / device.to_host(squares)))
