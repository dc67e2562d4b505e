"""A table of centres rounded to whole numbers or to float32, with what bounds their distances.

docs/internals/screens.md derives the bounds. Coordinates are taken from an origin amid the points, and scaled to at
most 1.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.centres import add_offsets, largest_in, read_point
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.panels import pack_rows
from gpuclust.backends.cpu.simd.products import (
    BIAS,
    DIVISOR,
    ERROR,
    FACTOR,
    FLIPPED,
    IN_RUNS,
    KEPT,
    LANES,
    OFFSET,
    REGISTER,
    RUN_WORDS,
    SPREAD,
    SQUARE,
    START,
    STEP,
    TERMS,
    product,
)
from gpuclust.backends.single import Trust
from gpuclust.backends.views import Centres
from gpuclust.core.jit import aligned, helper, i64, kernel, u32
from gpuclust.measures.formulas import Metric

SINGLE_SHARE = 0.5  # of the time that a formula takes in float64
WORD_CELLS = 0.25  # the work in a word of a product, which is one multiply-add on twice the lanes
_ROUNDING = 2.0**-24
_UP = 1 + 4 * _ROUNDING  # so that a term is still large enough once it is a float32
_UNDERFLOW = 2.0**-100  # covers all that float32 can lose to underflow, when no coordinate exceeds 1
_LEAST_STEP = 2.0**-120
_LEAST_DIVISOR = 2.0**-60  # raising a divisor only lowers a bound, and this keeps quotients finite
_CENTRE_ROUNDING = 2.0**-50  # of a coordinate in float64, as a share of its point's and its own size
_RUN_LENGTH = 176  # rounding adds at most 4 to it, and the product of two such lengths fits 16 bits
NUMBERS: dict[str, np.dtype] = {
    "integer": np.dtype(np.int8),
    "half": np.dtype(np.int16),
    "single": np.dtype(np.float32),
}
MOST_WHOLE_COLUMNS = 1 << 17  # so that products of 8 bits add up within 32


class Rounded(NamedTuple):
    """A view whose distances are lower bounds on those of a `Centres` view, over `unit`."""

    words: np.ndarray  # (n, any): int32 for whole numbers, or float32
    terms: np.ndarray  # float32 (n, TERMS)
    numbers: np.ndarray  # the words' own memory, as (n, at least d) numbers
    peak: float  # the largest whole number, or 0 for float32
    bias: int  # of bytes, or else 0
    shrink: float  # eta
    keep: float  # what is left of a squared length after allowing for the rounding of sums
    direct: Any = None  # for a metric that has no product: a lowered `Centres` view of the words
    word_cells: float = WORD_CELLS  # what a word of a pair costs


class Screened(NamedTuple):
    """A `Members` view whose pairs of points are `unit` times a table's bounds, or times their roots."""

    table: Rounded
    rooted: bool
    unit: float
    farthest: bool
    order: np.ndarray
    first: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    weights: np.ndarray
    profiled: np.ndarray
    profiles: np.ndarray


def _widths(d: int, precision: str) -> tuple[int, int]:
    """The words that hold a row's numbers, and all of its words."""
    count = math.ceil(d * NUMBERS[precision].itemsize / 4)
    return count, count + math.ceil(count / RUN_WORDS) * (IN_RUNS and precision == "integer")


def new_rounded(n: int, d: int, precision: str) -> Rounded:
    (count, width), whole, bias = _widths(d, precision), precision != "single", BIAS * (precision == "integer")
    padded = aligned((n + math.ceil(REGISTER / width), width), np.int32 if whole else np.float32)
    words = padded[:n]
    words[:, count - 1 :] = padded[n:] = 0
    peak = min((bias or 2**15) - 1, math.isqrt(2**31 // (d + 1))) if whole else 0
    sums = 0 if whole else d
    keep = 1 - 2 * (sums + 32) * _ROUNDING * (1 + 4 * sums * _ROUNDING)
    shrink, terms = 2 / peak if whole else 2.0**-16, aligned((n, TERMS), np.float32)
    return Rounded(words, terms, words.view(NUMBERS[precision]), float(peak), bias, shrink, keep)


def row_bytes(d: int, precision: str) -> int:
    return 4 * (_widths(d, precision)[1] + TERMS)


@helper
def _entry(array: np.ndarray | None, slot: int, default: float) -> float:
    if array is None:
        return default
    return array[slot]


@helper
def _sum_of_squares(values: np.ndarray) -> float:
    a = b = c = d = 0.0
    for at in range(0, len(values), 4):
        x = values[u32(at) :]
        a, b, c, d = a + x[0] * x[0], b + x[1] * x[1], c + x[2] * x[2], d + x[3] * x[3]
    return (a + b) + (c + d)


@helper
def _longest_run(values: np.ndarray) -> float:
    """The greatest length of the coordinates that share a 16-bit total."""
    longest = 0.0
    for start in range(0, len(values), 4 * RUN_WORDS):
        first = second = 0.0
        for at in range(start, min(start + 4 * RUN_WORDS, len(values)), 4):
            x = values[u32(at) :]
            first, second = first + (x[0] * x[0] + x[1] * x[1]), second + (x[2] * x[2] + x[3] * x[3])
        longest = max(longest, first, second)
    return math.sqrt(longest)


@helper
def _start_runs(numbers: np.ndarray, count: int) -> None:
    """After a row's `count` numbers, what takes the bias out of each total: 16 bits, the low byte first."""
    for run, start in enumerate(range(0, count, 4 * RUN_WORDS)):
        for half in (0, 2):
            total = 0
            for at in range(start + half, min(start + 4 * RUN_WORDS, count), 4):
                total -= BIAS * (i64(numbers[u32(at)]) + i64(numbers[u32(at + 1)]))
            numbers[count + 4 * run + half], numbers[count + 4 * run + half + 1] = np.int8(total), np.int8(total >> 8)


@kernel
def round_rows(
    table: Rounded, view: Any, origin: np.ndarray, scale: float, heaviest: float, slots: np.ndarray, scratch: np.ndarray
) -> None:
    """`view` is a `Centres` less its metric. `scratch` is two rows of zeros, padded to a multiple of 4 columns."""
    (points, offsets, spreads, divisors), (errors, kept), d = view, (scratch[0], scratch[1]), len(origin)
    for slot in slots:
        numbers, terms, total = table.numbers[slot], table.terms[slot], 0
        read_point(points, origin, slot, errors)
        point_reach = largest_in(errors) * scale
        add_offsets(offsets, slot, errors)
        for c in range(d):
            errors[c] *= scale
        largest = largest_in(errors)
        doubt = _CENTRE_ROUNDING * (largest + point_reach) * math.sqrt(d)
        least_step = max(_longest_run(errors) / _RUN_LENGTH, _LEAST_STEP) if IN_RUNS and table.bias else _LEAST_STEP
        step = np.float64(np.float32(max(largest / table.peak, least_step))) if table.peak else 1.0
        per_step = 1 / step
        for c in range(d):
            numbers[c] = np.rint(errors[c] * per_step) if table.peak else errors[c]
            kept[c] = step * numbers[c]
            errors[c] -= kept[c]
        for c in range(d if table.peak else 0):
            total += i64(numbers[c])
        if IN_RUNS and table.bias:
            _start_runs(numbers, len(errors))
        error = (math.sqrt(_sum_of_squares(errors)) + doubt) * _UP
        square = _sum_of_squares(kept) * table.keep - _UNDERFLOW
        spread = _entry(spreads, slot, 0.0) * scale * scale * table.keep
        terms[STEP], terms[SQUARE], terms[ERROR], terms[SPREAD] = step, square, error, spread
        terms[START] = (1 - table.shrink) * square + spread - 2 / table.shrink * error * error
        terms[FACTOR] = -2 * (1 - table.shrink) * step
        terms[DIVISOR] = max(_entry(divisors, slot, 0.5) / heaviest, _LEAST_DIVISOR) * _UP
        terms[OFFSET] = np.int32(-table.bias * total).view(np.float32)


def with_formula(table: Rounded, metric: Metric, trust: Trust) -> Rounded:
    """Float32 rows that `round_table` has filled in, with their terms."""
    terms, keep = table.terms, 1 - trust.slack - 32 * _ROUNDING
    terms[:] = 0.0
    terms[:, STEP], terms[:, FACTOR], terms[:, DIVISOR] = 1.0, keep, 0.5 * _UP
    with np.errstate(over="ignore"):
        terms[:, START], terms[:, ERROR] = -_UP * trust.errors, _UP * trust.reaches
    direct = lower(Centres(table.words, metric._replace(columns=trust.columns)))
    return table._replace(keep=keep, direct=direct, word_cells=SINGLE_SHARE * metric.formula.cost)


@helper
def tight_bound(table: Rounded, i: int, j: int, scaled: float) -> float:
    """The best lower bound on the distance between two slots, given their product times the step of the first."""
    a, b = table.terms[u32(i)], table.terms[u32(j)]
    if table.direct is not None:
        return max(scaled * table.keep + a[START] + b[START], 0.0)
    if not table.peak:  # the tile's own bound is as good, and needs no root
        square = (np.float64(a[START]) + b[START]) + np.float64(b[FACTOR]) * scaled
        return max(square, 0.0) / (np.float64(a[DIVISOR]) + b[DIVISOR])
    square = (np.float64(a[SQUARE]) + b[SQUARE]) - 2.0 * b[STEP] * scaled
    apart = max(math.sqrt(max(square, 0.0)) - (np.float64(a[ERROR]) + b[ERROR]), 0.0)
    return (apart * apart + (np.float64(a[SPREAD]) + b[SPREAD])) / (np.float64(a[DIVISOR]) + b[DIVISOR])


@helper
def farthest_bound(view: Screened, i: int, j: int, limit: float) -> float:
    """A lower bound on the greatest squared distance between two clusters' points. It stops once it reaches `limit`."""
    table, bound, widest = view.table, 0.0, 0.0
    for s in range(view.first[u32(i)], view.first[u32(i)] + view.count[u32(i)]):
        p = u32(view.order[u32(s)])
        for t in range(view.first[u32(j)], view.first[u32(j)] + view.count[u32(j)]):
            q = u32(view.order[u32(t)])
            scaled = product(table, i64(p), i64(q)) * table.terms[p, STEP]
            square = table.terms[p, SQUARE] + table.terms[q, SQUARE] - 2.0 * table.terms[q, STEP] * scaled
            if square > widest:
                bound, widest = max(bound, tight_bound(table, p, q, scaled) * view.unit), square
                if bound >= limit:
                    return bound
    return bound


def upper_bounds(table: Rounded) -> tuple[float, np.ndarray]:
    """(gain, slacks): two points' distance is at most gain times its `bounds`, plus the slack of each."""
    if table.direct is not None:
        gain = table.keep**-2 * (1 + 2.0**-20)
        return gain, (1 + gain) * table.terms[:, ERROR].astype(np.float64)
    errors, squares = table.terms[:, ERROR].astype(np.float64), np.abs(table.terms[:, SQUARE], dtype=np.float64)
    slacks = 4.2 / table.shrink * errors**2 + 2.5 * (1 / table.keep - 1) * squares + 4 * _UNDERFLOW
    return (1 + table.shrink) / (1 - table.shrink) * (1 + 2.0**-20), slacks


@helper
def pack_rounded(table: Rounded, panels: np.ndarray, slots: np.ndarray, count: int) -> None:
    """Spread the first slots' words, and then their terms, over the lanes of int32 panels."""
    line = pack_rows(panels, 0, table.words, slots, count)
    pack_rows(panels, line, table.terms, slots, count)
    for panel in range((count + LANES - 1) // LANES if table.bias else 0):
        for word in range(line):
            for lane in range(LANES):
                panels[panel, word, lane] = (panels[panel, word, lane] ^ FLIPPED) & KEPT


@helper
def hold_rounded(table: Rounded, slot: int, box: np.ndarray) -> None:
    """Widen a float32 box to hold all that would round to a slot's numbers."""
    numbers, step, low, high = table.numbers[slot], table.terms[slot, STEP], box[0], box[1]
    half = np.float32(0.501 if table.peak else 0.0)
    for c in range(len(low)):
        below, above = (np.float32(numbers[c]) - half) * step, (np.float32(numbers[c]) + half) * step
        low[c] = below if below < low[c] else low[c]
        high[c] = above if above > high[c] else high[c]
