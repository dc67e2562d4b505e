"""Norms of a difference between rows of numbers."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.inputs import Array, Device, pieces, require_finite
from gpuclust.measures import gaps
from gpuclust.measures.formulas import ARC, CHEBYSHEV, CITYBLOCK, EUCLIDEAN, GAPPED, MINKOWSKI, STEEP, Formula
from gpuclust.measures.measure import Prepared, column_weights, make_metric, refuse

# Exponents of two that the p-th power of a difference should stay within, leaving room for sums and sizes.
_HIGHEST, _LOWEST = 700, -1000
_DIGITS = 53
_STEEP_ABOVE = 32  # beyond this p, that range is too narrow for differences that span all the digits
_MAXIMUM_FROM = 1e18  # from this p, the largest difference is the norm to every digit
_POLE = float(np.float32(math.pi / 2))  # a little beyond it, as single precision has it


def _least_magnitude(device: Device, table: Array) -> float:
    """Leaving out zeros. Magnitudes order as their bits do, and subtracting one sends zero to the top."""

    def least(piece: Array) -> int:
        words = device.xp.abs(piece).view(np.uint64)
        words -= np.uint64(1)
        return int(words.min())

    bits = min(device.each(least, pieces(device, table)))
    return float(np.uint64((bits + 1) % 2**64).view(np.float64))


def require_unswamped(device: Device, values: Array, largest: float, exponent: int, power: float) -> None:
    """Refuse to scale values down by 2**exponent if this power of most of those that are not zero would vanish."""
    limit = math.ldexp(1.0, exponent + int(_LOWEST / power))

    def surplus(piece: Array) -> int:
        return int(((abs(piece) < limit) & (piece != 0)).sum()) - int((abs(piece) >= limit).sum())

    if exponent > 0 and power > 1 and sum(device.each(surplus, pieces(device, values))) > 0:
        raise ValueError(
            f"most values are too small beside the largest, {largest:g}, for float64 to hold the powers of both; "
            "if that value is only a marker, use a smaller one, or NaN for a gap in a table"
        )


def in_range(device: Device, table: Array, largest: float, p: float = 2.0) -> tuple[Array, int]:
    """The table times 2**-exponent, such that p-th powers of differences neither overflow nor vanish."""
    power = 1.0 if p > _STEEP_ABOVE else float(p)  # those formulas take no powers of differences
    p = max(power, 2.0)
    highest = math.frexp(largest)[1] + 1
    lowest = math.frexp(_least_magnitude(device, table))[1] - _DIGITS
    if highest * p <= _HIGHEST and lowest * p >= _LOWEST:
        return table, 0
    exponent = highest - int(_HIGHEST / p)
    require_unswamped(device, table, largest, exponent, power)
    return device.xp.ldexp(table, np.int32(-exponent)), exponent


def is_steep(p: Any) -> bool:
    """Whether Minkowski's metric needs the formula that only the CPU runs."""
    return isinstance(p, Real) and _STEEP_ABOVE < float(p) < _MAXIMUM_FROM


def norm_formula(p: Any, d: int) -> Formula:
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a positive number, not {p!r}")
    if math.log2(d) / float(p) > _HIGHEST / 2:
        raise ValueError(f"p={p!r} is too small: the distances over {d} columns would overflow")
    if float(p) > _STEEP_ABOVE:
        return STEEP if is_steep(p) else CHEBYSHEV
    formulas: dict[Any, Formula] = {1: CITYBLOCK, 2: EUCLIDEAN}
    return formulas.get(p, MINKOWSKI)


def weight_factors(device: Device, w: Any, d: int, p: float) -> np.ndarray:
    """What to multiply the columns by, so that the plain norm is the weighted one."""
    weights = column_weights(device, w, d, some=False)
    return np.sign(weights) if p == math.inf else weights ** (1 / float(p))


def minkowski(device: Device, table: Array, p: float = 2.0, w: Any = None, **options: Any) -> Prepared:
    xp, formula = device.xp, norm_formula(p, table.shape[1])
    largest, overlap = gaps.inspect(device, table, **options)
    if w is not None:
        factors = weight_factors(device, w, table.shape[1], p)
        if overlap and factors.any():
            table, factors = table.take(device.asarray(np.flatnonzero(factors)), axis=1), factors[factors > 0]
        # Differences from one row are exact where a large offset would make the products lose digits.
        table = table - xp.nan_to_num(table[0])
        table *= device.asarray(factors)
        largest, _ = gaps.inspect(device, table, **options)
    points, exponent = in_range(device, table, largest, p)
    d = table.shape[1]
    if overlap:
        metric = make_metric(device, GAPPED[formula], points, p, d)
        return Prepared(points, metric, exponent, zeros="some", doubts=(gaps.too_few(device, points, overlap),))
    return Prepared(points, make_metric(device, formula, points, p), exponent, d ** min(1 / float(p) - 0.5, 0))


def squared(data: Prepared) -> Prepared:
    """The squares of Euclidean distances."""
    assert data.metric.formula.root_of is not None
    metric = data.metric._replace(formula=data.metric.formula.root_of)
    return data._replace(metric=metric, exponent=2 * data.exponent, floor=0.0)


def sqeuclidean(device: Device, table: Array, **options: Any) -> Prepared:
    return squared(minkowski(device, table, **options))


def haversine(device: Device, table: Array) -> Prepared:
    """Points on the unit sphere. An arc is no shorter than its chord, so the Euclidean searches bound it."""
    xp = device.xp
    if table.shape[1] != 2:
        raise ValueError(f"haversine needs two columns, latitude and longitude in radians, not {table.shape[1]}")
    require_finite(device, table)
    latitude, longitude = table[:, 0], table[:, 1]
    problem = "haversine needs latitude, then longitude, in radians (see np.radians), but these rows are beyond a pole"
    refuse(device, abs(latitude) > _POLE, problem)
    radius = xp.cos(latitude)
    points = xp.stack([radius * xp.cos(longitude), radius * xp.sin(longitude), xp.sin(latitude)], axis=1)
    return Prepared(points, make_metric(device, ARC, points), floor=1.0)
