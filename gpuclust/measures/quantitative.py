"""Norms of a difference, and angles."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.inputs import Array, Device, as_array, listed, pieces, require_finite
from gpuclust.measures.formulas import CHEBYSHEV, CITYBLOCK, EUCLIDEAN, MINKOWSKI, SQEUCLIDEAN, Formula, Metric
from gpuclust.measures.measure import Prepared

# Exponents of two that the p-th power of a difference should stay within, leaving room for sums and sizes.
_HIGHEST, _LOWEST = 700, -1000
_DIGITS = 53


def _metric(device: Device, formula: Formula, points: Array, p: float = 0.0) -> Metric:
    return Metric(formula, device.xp.ones(points.shape[1]), (p, 0.0, 0.0, 0.0))


def _least_magnitude(device: Device, table: Array) -> float:
    """Leaving out zeros. Magnitudes order as their bits do, and subtracting one sends zero to the top."""

    def least(piece: Array) -> int:
        return int((device.xp.abs(piece).view(np.uint64) - np.uint64(1)).min())

    bits = min(device.each(least, pieces(device, table)))
    return float(np.uint64((bits + 1) % 2**64).view(np.float64))


def _in_range(device: Device, table: Array, p: float) -> tuple[Array, int]:
    """The table times 2**-exponent, such that p-th powers of differences neither overflow nor vanish."""
    highest = math.frexp(require_finite(device, table))[1] + 1
    lowest = math.frexp(_least_magnitude(device, table))[1] - _DIGITS
    if highest * p <= _HIGHEST and lowest * p >= _LOWEST:
        return table, 0
    exponent = highest - int(_HIGHEST / p)
    return device.xp.ldexp(table, np.int32(-exponent)), exponent


def _column_weights(device: Device, w: Any, d: int) -> Array:
    weights = device.asarray(as_array(w)).astype(np.float64)
    if weights.shape != (d,):
        raise ValueError(f"w needs one weight for each of the {d} columns, but has shape {weights.shape}")
    if not bool((device.xp.isfinite(weights) & (weights >= 0)).all()):
        raise ValueError("w must be finite and not negative")
    return weights


def minkowski(device: Device, table: Array, p: float = 2.0, w: Any = None) -> Prepared:
    if not isinstance(p, Real) or not p > 0:
        raise ValueError(f"p must be a positive number, not {p!r}")
    d = table.shape[1]
    if w is not None:
        require_finite(device, table)
        weights = _column_weights(device, w, d)
        # Differences from one row are exact where a large offset would make the products lose digits.
        table = (table - table[0]) * (weights > 0 if p == math.inf else weights ** (1 / p))
    points, exponent = _in_range(device, table, 2.0 if p == math.inf else max(p, 2.0))
    formula = {1: CITYBLOCK, 2: EUCLIDEAN, math.inf: CHEBYSHEV}.get(p, MINKOWSKI)
    return Prepared(points, _metric(device, formula, points, float(p)), exponent, d ** min(1 / p - 0.5, 0))


def sqeuclidean(device: Device, table: Array, w: Any = None) -> Prepared:
    points, metric, exponent, _ = minkowski(device, table, 2, w)
    return Prepared(points, metric._replace(formula=SQEUCLIDEAN), 2 * exponent)


def angular(device: Device, table: Array, w: Any = None, centred: bool = False) -> Prepared:
    """1 - cos is half the squared distance between unit vectors, which keeps its digits when they nearly agree."""
    xp = device.xp
    require_finite(device, table)
    weights = None if w is None else _column_weights(device, w, table.shape[1])
    if weights is not None:
        if not bool(weights.any()):
            raise ValueError("w must have a positive weight")
        table, weights = table[:, weights > 0], weights[weights > 0] / weights.max()
    points = xp.empty(table.shape)

    def normalise(piece: tuple[Array, Array]) -> Array:
        """Returns which rows have no direction."""
        rows, out = piece
        low, high = rows.min(axis=1), rows.max(axis=1)
        largest = xp.maximum(-low, high)
        if bool((flat := low == high if centred else largest == 0).any()):
            return flat
        xp.multiply(rows, xp.ldexp(1.0, xp.minimum(-xp.frexp(largest)[1], 1022))[:, None], out=out)
        for _ in range(2 if centred else 0):  # the second pass removes the rounding of the first mean
            out -= out.mean(axis=1, keepdims=True) if weights is None else (out @ weights / weights.sum())[:, None]
        if weights is not None:
            out *= xp.sqrt(weights)
        out /= xp.sqrt((out * out).sum(axis=1, keepdims=True))
        return flat

    flat = xp.concatenate(device.each(normalise, list(zip(pieces(device, table), pieces(device, points), strict=True))))
    if rows := device.to_host(xp.flatnonzero(flat)).tolist():
        problem = "correlation is undefined for constant" if centred else "cosine is undefined for all-zero"
        raise ValueError(f"{problem} rows: {listed(rows)}")
    return Prepared(points, _metric(device, SQEUCLIDEAN, points), -1)
