"""Norms of a difference between rows of numbers."""

import math
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.inputs.arrays import Array, Device, pieces, require_finite
from gpuclust.inputs.errors import DataError, at_all
from gpuclust.measures import incomplete
from gpuclust.measures.columns import exact_origin
from gpuclust.measures.doubled import LARGEST_ANGLE, Doubled, column_stack, sine_and_cosine
from gpuclust.measures.formulas import (
    ARC,
    CHEBYSHEV,
    CITYBLOCK,
    EUCLIDEAN,
    INCOMPLETE,
    MINKOWSKI,
    STEEP,
    Formula,
    Metric,
    square_of,
    weighted,
)
from gpuclust.measures.magnitudes import Span, finite_magnitudes
from gpuclust.measures.measure import Prepared, Rounding, column_weights, make_metric
from gpuclust.measures.rounding import lengths

# Exponents of two that the p-th power of a difference should stay within, leaving room for sums and sizes.
_HIGHEST, _LOWEST = 700, -1000
_DIGITS = 53
_STEEP_ABOVE = 32  # beyond this p, that range is too narrow for differences that span all the digits
_MAXIMUM_FROM = 1e18  # from this p, the largest difference is the norm to every digit
_POLE = float(np.float32(math.pi / 2))  # a little beyond it, as single precision has it


def require_unswamped(device: Device, values: Array, largest: float, exponent: int, power: float) -> None:
    """Refuse to scale values down by 2**exponent if this power of most of those that are not zero would vanish."""
    limit = math.ldexp(1.0, exponent + int(_LOWEST / power))

    def surplus(piece: Array) -> int:
        return int(((abs(piece) < limit) & (piece != 0)).sum()) - int((abs(piece) >= limit).sum())

    if exponent > 0 and power > 1 and sum(device.each(surplus, pieces(device, values))) > 0:
        raise DataError(
            f"most values are too small beside the largest, {largest:g}, for float64 to hold the powers of both; "
            "if that value is only a marker, use a smaller one, or NaN for a missing value in a table"
        )


def is_moderate(span: Span, p: float = 2.0) -> bool:
    """Whether p-th powers of differences between such values neither overflow nor vanish."""
    return (math.frexp(span[1])[1] + 1) * p <= _HIGHEST and (math.frexp(span[0])[1] - _DIGITS) * p >= _LOWEST


def in_range(device: Device, table: Array, p: float = 2.0, span: Span | None = None) -> tuple[Array, int]:
    """The table times 2**-exponent, such that it `is_moderate`. Without its `span`, no value may be missing."""
    span = span or finite_magnitudes(device, table)
    power = 1.0 if p > _STEEP_ABOVE else float(p)  # those formulas take no powers of differences
    if is_moderate(span, p := max(power, 2.0)):
        return table, 0
    exponent = math.frexp(span[1])[1] + 1 - int(_HIGHEST / p)
    require_unswamped(device, table, span[1], exponent, power)
    return device.xp.ldexp(table, np.int32(-exponent)), exponent


def is_steep(p: Any) -> bool:
    """Whether Minkowski's metric needs the formula that only the CPU runs."""
    return p is not None and isinstance(p, Real) and _STEEP_ABOVE < float(p) < _MAXIMUM_FROM


def norm_formula(p: Any, d: int) -> Formula:
    if not isinstance(p, (int, float, Real)) or not float(p) > 0:  # an abstract class is slow to ask
        raise ValueError(f"p must be a positive number, not {p!r}")
    p = float(p)
    if math.log2(d) / p > _HIGHEST / 2:
        raise ValueError(f"p={p!r} is too small: the distances over {d} columns would overflow")
    if p > _STEEP_ABOVE:
        return STEEP if is_steep(p) else CHEBYSHEV
    return EUCLIDEAN if p == 2 else CITYBLOCK if p == 1 else MINKOWSKI


def weight_factors(weights: np.ndarray, p: float) -> np.ndarray:
    """What to multiply the columns by, so that the plain norm is the weighted one. For p of at least 1."""
    return np.sign(weights) if p == math.inf else weights ** (1 / float(p))


def term_weights(weights: np.ndarray, p: float) -> tuple[np.ndarray, int]:
    """For p below 1, where such factors leave the range: weights for the terms, and the norm's power of two."""
    if not (largest := weights.max()):
        return weights, 0
    exponent = math.ceil((math.log2(largest) + math.log2((weights / largest).sum())) / p) - _HIGHEST // 2
    whole, part = divmod(-exponent * Fraction(p), 1)
    return np.ldexp(weights, whole) * 2.0 ** float(part), exponent


def split_factors(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As powers of two, by which cells can be multiplied exactly, and the rest, from 1 to 2. Both are 0 for a 0."""
    halves, exponents = np.frexp(factors)
    return np.ldexp(np.sign(factors), exponents - 1), 2 * halves


def minkowski(device: Device, table: Array, p: float = 2.0, w: Any = None, **options: Any) -> Prepared:
    formula, p = norm_formula(p, table.shape[1]), float(p)
    span, overlap = incomplete.inspect(device, table, **options)
    if w is None:
        return _norm(device, table, formula, p, span, overlap)
    weights = column_weights(device, w, table.shape[1], some=False, most=math.inf)
    if overlap and weights.any():
        table, weights = table.take(device.asarray(np.flatnonzero(weights)), axis=1), weights[weights > 0]
    if p < 1:
        weights, exponent = term_weights(weights, p)
        data = _norm(device, table, formula, p, *incomplete.inspect(device, table, **options), weights)
        return data._replace(exponent=data.exponent + exponent, floor=0.0 if overlap else weights.min() ** (1 / p))
    if not overlap:
        return scaled_norm(device, table, weight_factors(weights, p), p)
    powers, rests = split_factors(weight_factors(weights, p))
    table = table * device.asarray(powers)
    return _norm(device, table, formula, p, *incomplete.inspect(device, table, **options), rests, has_rests(rests))


def has_rests(rests: np.ndarray) -> bool:
    """Whether factors from `split_factors` are more than powers of two."""
    return bool((rests > 1).any())


def _norm(
    device: Device,
    table: Array,
    formula: Formula,
    p: float,
    span: Span | None,
    overlap: int,
    columns: np.ndarray | None = None,
    scaled: bool = False,
) -> Prepared:
    """`columns` are the formula's constants. If `scaled`, they multiply the differences."""
    (points, exponent), d = in_range(device, table, p, span), table.shape[1]
    formula = INCOMPLETE[formula] if overlap else formula
    metric = make_metric(device, weighted(formula) if scaled else formula, points, p, d, weights=columns)
    if overlap:
        return Prepared(points, metric, exponent, zeros="some", checks=(incomplete.too_few(device, points, overlap),))
    return Prepared(points, metric, exponent, d ** min(1 / p - 0.5, 0))


def scaled_norm(device: Device, table: Array, factors: np.ndarray, p: float = 2.0) -> Prepared:
    """The norm once each column of a finite table is multiplied by its factor."""
    formula, (powers, rests) = norm_formula(p, len(factors)), split_factors(factors)
    origin = exact_origin(device, table)
    if origin.any():
        points = table - device.asarray(origin)
        points *= device.asarray(factors)
    else:
        points = table * device.asarray(factors)
    data = _norm(device, points, formula, p, None, 0)
    if not has_rests(rests):
        return data
    exponent, metric = np.int32(-data.exponent), data.metric

    def exact(rows: np.ndarray) -> Doubled:
        return Doubled.of(np.ldexp((rows - origin) * powers, exponent)) * rests

    def with_weighted_formula() -> tuple[Array, Metric]:
        cells = device.xp.ldexp((table - device.asarray(origin)) * device.asarray(powers), exponent)
        return cells, metric._replace(formula=weighted(formula), columns=device.asarray(rests))

    instead = None if formula is EUCLIDEAN else with_weighted_formula
    return data._replace(rounding=Rounding(table, lengths(device.xp, data.points), exact, instead))


def squared(data: Prepared) -> Prepared:
    """The squares of the distances."""
    metric = data.metric._replace(formula=square_of(data.metric.formula))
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
    if beyond := device.to_host(xp.flatnonzero(abs(latitude) > _POLE)).tolist():
        raise DataError(f"{problem}: ", at_all("row", beyond))
    radius = xp.cos(latitude)
    points = xp.stack([radius * xp.cos(longitude), radius * xp.sin(longitude), xp.sin(latitude)], axis=1)
    return Prepared(points, make_metric(device, ARC, points), floor=1.0, rounding=Rounding(table, 1.0, _on_sphere))


def _on_sphere(rows: np.ndarray) -> Doubled:
    latitude, east = rows[:, 0], rows[:, 1]
    longitude: Array = np.where(abs(east) <= LARGEST_ANGLE, east, np.arctan2(np.sin(east), np.cos(east)))
    (height, radius), (sines, cosines) = sine_and_cosine(latitude), sine_and_cosine(longitude)
    return column_stack(radius * cosines, radius * sines, height)
