"""The arithmetic of each metric: terms per column, their totals over the columns, and a last step.

These functions are traced into each back end's inner loops (see `trace`), so a new formula needs no kernel.
Each gives the same bits for (x, y) as for (y, x), even where a compiler fuses a product into a sum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.measures import second_pass
from gpuclust.measures.second_pass import TINY, Reals
from gpuclust.measures.trace import Real

CONSTANTS = 4
# What a formula gives for a pair that has no distance. Only its sign tells it from 0, so it does no harm where it
# stands for a row's distance to itself. Pairs of different rows are checked before any work: see `PairCheck`.
UNDEFINED = -(2.0**-1000)
# Below these a result may be off by 1e-10 of itself:
_CANCELLED = 2.0**-16  # 1 less a ratio of totals
_ROUNDED_TOTAL = 2.0**-36  # a sum of squares of differences between rounded rows of length 1
_DEFINED: dict[str, "Formula"] = {}


def _total(totals: Reals, k: Reals) -> Real:
    return totals[0]


class SecondPass(NamedTuple):
    """Another pass over the columns, for the pairs whose totals show that the first has lost digits.

    Both functions take those totals and the constants. For sparse rows the two rows' `factors` follow the constants.
    """

    needed: Callable[[Reals, Reals], Real]
    constants: Callable[[Reals, Reals], Reals]  # of `formula`; CONSTANTS of them, unless only the CPU runs it
    formula: "Formula"


@dataclass(frozen=True)
class Formula:
    """distance(x, y) = finish(reduce over columns j of terms(x[j], y[j], columns[j], constants), constants).

    Every total starts at 0. Unless the layout is dense, only the CPU runs the formula: a point is one cell, the
    number of a row, and the rows themselves are found through `Metric.columns`.
    """

    name: str  # a unique identifier: it keys the compiled code
    terms: Callable[[Real, Real, Real, Reals], Reals]
    finish: Callable[[Reals, Reals], Real] = _total
    reduce: np.ufunc = np.add  # or np.maximum
    totals: int = 1  # how many terms there are
    boxed: bool = False  # depends only on each |x - y| and grows with it, so a bounding box bounds it
    binary: bool = False  # a float64 cell holds 64 packed bits; x, y, terms and totals are words until `finish`
    counted: bool = False  # a point's last cell is its count of ones, and `finish` gets the two after the totals
    root_of: "Formula | None" = None  # this formula is the square root of that one
    cost: int = 1  # roughly, as a multiple of a sum of squares; it sizes tasks
    layout: Literal["dense", "sparse", "ranks", "function"] = "dense"
    join: Callable[[Real, Real, Reals], Real] | None = None  # of a term and a total, in place of `reduce`; CPU only
    second: SecondPass | None = None  # not for a boxed formula

    def __post_init__(self) -> None:
        _DEFINED.setdefault(self.name, self)

    def __reduce__(self) -> tuple:
        """Back ends tell formulas apart by identity, so one that is sent to a Dask worker becomes the worker's own."""
        return _defined, (vars(self),)

    @property
    def host_only(self) -> bool:
        return self.layout != "dense" or self.join is not None

    def joined(self, term: Real, total: Real, k: Reals) -> Real:
        return self.reduce(term, total) if self.join is None else self.join(term, total, k)


def _defined(fields: dict[str, Any]) -> Formula:
    return _DEFINED.get(fields["name"]) or Formula(**fields)


def evaluate(formula: Formula, x: np.ndarray, y: Any, columns: np.ndarray, k: Reals) -> np.ndarray:
    """A dense formula in NumPy, over the last axis, to check the back ends by."""
    counts: Reals = ()
    if formula.counted:
        counts, x, y = (x[..., -1:], y[..., -1:]), x[..., :-1], y[..., :-1]
    if formula.binary:
        x, y = x.view(np.uint64), y.view(np.uint64)
    with np.errstate(all="ignore"):
        terms = np.broadcast_arrays(*formula.terms(x, y, columns, k), x, y)[:-2]
        totals = tuple(formula.reduce.reduce(term.astype(float), axis=-1, keepdims=True) for term in terms)
        distances = formula.finish(totals + counts, k)[..., 0]
        if (second := formula.second) is None:
            return distances
        again = evaluate(second.formula, x, y, columns, second.constants(totals, k))
        return np.where(second.needed(totals, k)[..., 0], again, distances)


class Metric(NamedTuple):
    """A formula with its parameters."""

    formula: Formula
    columns: Any  # float64 (d,), on the same device as the points: one constant per column
    constants: tuple[float, ...] = (0.0,) * CONSTANTS  # always CONSTANTS of them


def _root(formula: Formula, name: str) -> Formula:
    return replace(formula, name=name, finish=lambda totals, k: np.sqrt(formula.finish(totals, k)), root_of=formula)


def _ratio(above: Real, below: Real) -> Real:
    return np.where(below > 0, above / below, UNDEFINED)


# Norms. k[0] is Minkowski's p.


def _square(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    difference = x - y
    return (difference * difference,)


def _magnitude(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (abs(x - y),)


def _power(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (column * abs(x - y) ** k[0],)


def _arc(totals: Reals, k: Reals) -> Real:
    """The angle between unit vectors, from the square of their chord."""
    return 2.0 * np.arcsin(np.minimum(0.5 * np.sqrt(totals[0]), 1.0))


SQEUCLIDEAN = Formula("sqeuclidean", _square, boxed=True)
EUCLIDEAN = _root(SQEUCLIDEAN, "euclidean")
CITYBLOCK = Formula("cityblock", _magnitude, boxed=True)
CHEBYSHEV = Formula("chebyshev", _magnitude, reduce=np.maximum, boxed=True)
MINKOWSKI = Formula("minkowski", _power, lambda totals, k: totals[0] ** (1.0 / k[0]), boxed=True, cost=30)
ARC = Formula("arc", _square, _arc, boxed=True)


# Relative differences. A column's constant is its weight.


def _canberra(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (column * (abs(x - y) / np.maximum(abs(x) + abs(y), TINY)),)


def _braycurtis(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return column * abs(x - y), column * abs(x + y)


def _divergence(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (second_pass.divergence(np.minimum(x, y), np.maximum(x, y), x + y, abs(x - y)),)


CANBERRA = Formula("canberra", _canberra, cost=8)
BRAYCURTIS = Formula("braycurtis", _braycurtis, lambda totals, k: _ratio(*totals), totals=2, cost=3)
JENSENSHANNON = Formula("jensenshannon", _divergence, lambda totals, k: np.sqrt(0.5 * totals[0]), cost=40)
_DIVERGENCE_AGAIN = Formula("divergence_again", second_pass.divergence_terms, second_pass.jensenshannon, totals=2)
# For rows that have not been divided by their sums, since that would round them. The first pass only finds the sums.
JENSENSHANNON_OF_COUNTS = Formula(
    "jensenshannon_of_counts",
    lambda x, y, column, k: (x, y),
    totals=2,
    cost=40,
    second=SecondPass(lambda t, k: t[0] > 0, lambda t, k: (1.0 / t[0], 1.0 / t[1], 0.0, 0.0), _DIVERGENCE_AGAIN),
)


# Counts. k[0] is the number of columns, or their total weight.


def _unequal(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (np.where(x != y, column, 0.0),)


def _common_bits(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (np.bitwise_count(x & y),)


def _of_bits(name: str, finish: Callable[[Real, Real, Real, Reals], Real]) -> Formula:
    """From the ones that both rows have, and those that only the first or only the second has."""

    def from_counts(totals: Reals, k: Reals) -> Real:
        both, first, second = totals
        return finish(both, first - both, second - both, k)

    return Formula(name, _common_bits, from_counts, binary=True, counted=True, cost=2)


def _agreement_reals(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    """A cell that holds j stands for j ones followed by zeros."""
    return column * np.minimum(x, y), column * abs(x - y)


def _disagreement(totals: Reals, k: Reals) -> Real:
    """A mismatch weighs k[1] and a match k[2]. Two zeros are a match if k[3] is 1, a mismatch if -1, else left out."""
    both, one = totals
    neither = np.maximum(k[0] - both - one, 0.0)
    mismatches = k[1] * (one + np.maximum(-k[3], 0.0) * neither)
    return mismatches / np.maximum(mismatches + k[2] * (both + np.maximum(k[3], 0.0) * neither), TINY)


def _contingency_reals(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    both = x * y
    return column * both, column * (x - both), column * (y - both)


def _yule(totals: Reals, k: Reals) -> Real:
    a, b, c = totals
    return 2.0 * (b * c) / np.maximum(a * np.maximum(k[0] - a - (b + c), 0.0) + b * c, TINY)


def _phi(totals: Reals, k: Reals) -> Real:
    a, b, c = totals
    e = k[0] - a - (b + c)
    return np.maximum(1.0 - (a * e - b * c) / np.sqrt(((a + b) * (a + c)) * ((e + b) * (e + c))), 0.0)


UNEQUAL = Formula("unequal", _unequal, lambda totals, k: totals[0] / k[0], cost=2)
AGREEMENT_BITS = _of_bits("agreement_bits", lambda a, b, c, k: _disagreement((a, b + c), k))
AGREEMENT = Formula("agreement", _agreement_reals, _disagreement, totals=2, cost=3)
YULE_BITS = _of_bits("yule_bits", lambda a, b, c, k: _yule((a, b, c), k))
YULE = Formula("yule", _contingency_reals, _yule, totals=3, cost=4)
PHI_BITS = _of_bits("phi_bits", lambda a, b, c, k: _phi((a, b, c), k))
PHI = replace(YULE, name="phi", finish=_phi)
COMMON_BITS = Formula("common_bits", _common_bits, lambda totals, k: k[0] + k[1] * totals[0], binary=True, cost=2)


# Tables with missing values, which are NaN.


def _gower(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    """One term serves every kind of column.

    Intervals span at most 1 and categories are whole numbers. An absent asymmetric trait is infinity, which is
    far from a present one and, like a missing value, has no difference from another absent one.
    """
    difference = abs(x - y)
    unused = np.isnan(difference)
    return np.where(unused, 0.0, column * np.where(difference > 1.0, 1.0, difference)), np.where(unused, 0.0, column)


def _even_gower(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    """For columns of equal weight, whose constants are free to scale the differences."""
    return _gower(column * (x - y), 0.0, 1.0, k)


def _over_shared(norm: Formula) -> Formula:
    """The norm over the columns that both rows have. As in R, a sum is scaled up to all k[1] columns."""

    def terms(x: Real, y: Real, column: Real, k: Reals) -> Reals:
        difference = x - y
        unknown = np.isnan(difference)
        return *norm.terms(np.where(unknown, 0.0, difference), 0.0, column, k), np.where(unknown, 0.0, 1.0)

    def finish(totals: Reals, k: Reals) -> Real:
        return norm.finish(
            (totals[0] * (k[1] / np.maximum(totals[1], 1.0)) if norm.reduce is np.add else totals[0],), k
        )

    return Formula(f"incomplete_{norm.name}", terms, finish, norm.reduce, totals=2, cost=norm.cost + 2)


def _moments(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    unknown = np.isnan(x - y)
    x, y = np.where(unknown, 0.0, x), np.where(unknown, 0.0, y)
    return x * y, x * x, y * y, x, y, np.where(unknown, 0.0, 1.0)


def _cosine(totals: Reals, k: Reals) -> Real:
    xy, xx, yy = totals
    lengths = xx * yy
    return np.where(lengths > 0, np.minimum(np.maximum(1.0 - xy / np.sqrt(abs(lengths)), 0.0), 2.0), UNDEFINED)


def _correlation(totals: Reals, k: Reals) -> Real:
    """A row is constant if its sum of squares about the mean is within k[0] of that about zero."""
    xy, xx, yy, x, y, count = totals
    count, (spread_x, spread_y) = np.maximum(count, 1.0), _spreads(totals)
    varied = (spread_x > k[0] * xx) & (spread_y > k[0] * yy)
    return np.where(varied, _cosine((xy - x * y / count, spread_x, spread_y), k), UNDEFINED)


def _cosine_cancels(totals: Reals, k: Reals) -> Real:
    distance = _cosine(totals, k)
    return (distance >= 0) & (distance < _CANCELLED)


def _inverse_lengths(totals: Reals, k: Reals) -> Reals:
    return 1.0 / np.sqrt(totals[1]), 1.0 / np.sqrt(totals[2]), 0.0, 0.0


def _spreads(totals: Reals) -> Reals:
    _, xx, yy, x, y, count = totals
    count = np.maximum(count, 1.0)
    return xx - x * x / count, yy - y * y / count


def _correlation_cancels(totals: Reals, k: Reals) -> Real:
    """Taking out a row's mean loses digits too, by the ratio of its squares about zero to those about the mean."""
    distance, (spread_x, spread_y), (xx, yy) = _correlation(totals, k), _spreads(totals), totals[1:3]
    return (distance >= 0) & ((distance * spread_x < _CANCELLED * xx) | (distance * spread_y < _CANCELLED * yy))


def _inverse_spreads(totals: Reals, k: Reals) -> Reals:
    (x, y, count), (spread_x, spread_y) = totals[3:], map(np.sqrt, _spreads(totals))
    mean_x, mean_y = x / count / spread_x, y / count / spread_y
    return 1.0 / spread_x, 1.0 / spread_y, mean_x - mean_y, mean_x + mean_y


GOWER = Formula("gower", _gower, lambda totals, k: _ratio(*totals), totals=2, cost=4)
EVEN_GOWER = replace(GOWER, name="even_gower", terms=_even_gower)
INCOMPLETE = {norm: _over_shared(norm) for norm in (SQEUCLIDEAN, CITYBLOCK, CHEBYSHEV, MINKOWSKI)}
INCOMPLETE[EUCLIDEAN] = _root(INCOMPLETE[SQEUCLIDEAN], "incomplete_euclidean")
_ANGLE_AGAIN = Formula("angle_again", second_pass.angle_terms, second_pass.cosine, totals=6)
_COSINE_AGAIN = SecondPass(_cosine_cancels, _inverse_lengths, _ANGLE_AGAIN)
_CORRELATION_AGAIN = SecondPass(
    _correlation_cancels, _inverse_spreads, replace(_ANGLE_AGAIN, name="centred_again", finish=second_pass.correlation)
)
INCOMPLETE_COSINE = Formula(
    "incomplete_cosine", lambda *cell: _moments(*cell)[:3], _cosine, totals=3, cost=4, second=_COSINE_AGAIN
)
WEIGHTED_INCOMPLETE_COSINE = replace(
    INCOMPLETE_COSINE,
    name="weighted_incomplete_cosine",
    terms=lambda x, y, column, k: tuple(column * term for term in _moments(x, y, column, k)[:3]),
)
INCOMPLETE_CORRELATION = Formula(
    "incomplete_correlation", _moments, _correlation, totals=6, cost=6, second=_CORRELATION_AGAIN
)


def _mirror(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    """For points about a centre. The last column, whose constant is 0, holds their lengths."""
    whole = x + y
    return column * whole * whole, (1.0 - column) * whole


MIRROR = Formula("mirror", _mirror, lambda totals, k: _ratio(np.sqrt(totals[0]), totals[1]), totals=2, cost=2)


@cache
def weighted(norm: Formula) -> Formula:
    """The norm with each difference multiplied by its column's constant. Multiplying the cells would round them."""

    def terms(x: Real, y: Real, column: Real, k: Reals) -> Reals:
        return norm.terms(column * (x - y), 0.0, 1.0, k)

    square = norm.root_of and weighted(norm.root_of)
    return replace(norm, name=f"weighted_{norm.name}", terms=terms, root_of=square, cost=norm.cost + 1)


for _norm in (EUCLIDEAN, CITYBLOCK, MINKOWSKI):
    weighted(_norm), weighted(INCOMPLETE[_norm])


@cache
def square_of(formula: Formula) -> Formula:
    """The formula's square, which Ward linkage works on."""

    def finish(totals: Reals, k: Reals) -> Real:
        distance = formula.finish(totals, k)
        return distance * distance

    second = formula.second and formula.second._replace(formula=square_of(formula.second.formula))
    return formula.root_of or replace(formula, name=f"squared_{formula.name}", finish=finish, second=second)


for _coefficient in (GOWER, EVEN_GOWER, CITYBLOCK, weighted(CITYBLOCK)):
    square_of(_coefficient)


# For the CPU alone.

_ROW_COST = 1000  # of a pair of rows of unknown length


def _norm_of_two(a: Real, b: Real, k: Reals) -> Real:
    """(a**p + b**p)**(1 / p), by a power of their ratio: that cannot overflow, and vanishes only where it may."""
    larger = np.maximum(a, b)
    return larger * (1.0 + (np.minimum(a, b) / np.maximum(larger, TINY)) ** k[0]) ** (1.0 / k[0])


def _scaled_up(totals: Reals, k: Reals) -> Real:
    """The second total is the norm of a 1 for each shared column."""
    return totals[0] * (k[1] ** (1.0 / k[0]) / np.maximum(totals[1], 1.0))


def _cosine_of_whole(totals: Reals, k: Reals) -> Real:
    """Exact totals give the rows' difference and sum exactly, and those keep the digits of a small angle."""
    xy, xx, yy = totals
    return np.where(xx * yy > 0, second_pass.cosine((xx + yy - 2.0 * xy, xx - yy, xx + yy + 2.0 * xy), k), UNDEFINED)


# Minkowski's metric where p is too large for a sum of powers to stay in range.
STEEP = replace(CHEBYSHEV, name="steep", join=_norm_of_two, boxed=False, cost=60)
INCOMPLETE[STEEP] = replace(
    INCOMPLETE[CHEBYSHEV], name="incomplete_steep", finish=_scaled_up, join=_norm_of_two, cost=120
)
# Sparse rows count only the columns that they store, so their correlation takes k[1] for the number of all.
SPARSE_CORRELATION = Formula(
    "correlation",
    lambda *cell: _moments(*cell)[:5],
    lambda totals, k: _correlation((*totals, k[1]), k),
    totals=5,
    layout="sparse",
    second=SecondPass(
        lambda totals, k: _correlation_cancels((*totals, k[1]), k),
        lambda totals, k: (*_inverse_spreads((*totals, k[1]), k), k[1]),
        replace(_ANGLE_AGAIN, name="sparse_centred_again", finish=second_pass.sparse_correlation),
    ),
)


def _of_scaled_rows(formula: Formula, name: str, again: Formula) -> Formula:
    """For sparse rows that were multiplied by their `factors`, and so rounded."""
    second = SecondPass(lambda totals, k: totals[0] < _ROUNDED_TOTAL, lambda totals, k: (*k[-2:], 0.0, 0.0), again)
    return replace(formula, name=name, layout="sparse", second=second)


_CHORD_AGAIN = replace(_ANGLE_AGAIN, name="chord_again", finish=lambda totals, k: 2.0 * second_pass.cosine(totals, k))
SPARSE_CHORD = _of_scaled_rows(SQEUCLIDEAN, "chord", _CHORD_AGAIN)
SPARSE_JENSENSHANNON = _of_scaled_rows(JENSENSHANNON, "shares", _DIVERGENCE_AGAIN)
INCOMPLETE_RANKS = Formula(
    "incomplete_ranks", INCOMPLETE_COSINE.terms, _cosine_of_whole, totals=3, cost=_ROW_COST, layout="ranks"
)
FUNCTION = Formula("function", _magnitude, cost=100 * _ROW_COST, layout="function")


@cache
def over_sparse(formula: Formula) -> Formula:
    """The same formula for sparse rows. Its terms must be 0 where both cells are."""
    square = formula.root_of and over_sparse(formula.root_of)
    return replace(formula, name=f"sparse_{formula.name}", boxed=False, root_of=square, cost=_ROW_COST, layout="sparse")


_AGAIN = {formula.second.formula for formula in _DEFINED.values() if formula.second}
# All that a GPU may be asked to run.
FORMULAS = tuple(formula for formula in _DEFINED.values() if not formula.host_only and formula not in _AGAIN)
