"""The arithmetic of each metric: terms per column, their totals over the columns, and a last step.

These functions are traced into each back end's inner loops (see `gpuclust.trace`), so a new formula needs no kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Real = Any  # a number, an array or a traced symbol
Reals = tuple[Real, ...]
CONSTANTS = 4


def _total(totals: Reals, k: Reals) -> Real:
    return totals[0]


@dataclass(frozen=True)
class Formula:
    """distance(x, y) = finish(reduce over columns j of terms(x[j], y[j], columns[j], constants), constants).

    Every total starts at 0.
    """

    name: str  # a unique identifier: it keys the compiled code
    terms: Callable[[Real, Real, Real, Reals], Reals]
    finish: Callable[[Reals, Reals], Real] = _total
    reduce: np.ufunc = np.add  # or np.maximum
    totals: int = 1  # how many terms there are
    boxed: bool = False  # depends only on each |x - y| and grows with it, so a bounding box bounds it
    binary: bool = False  # a float64 cell holds 64 packed bits; x, y, terms and totals are words until `finish`


class Metric(NamedTuple):
    """A formula with its parameters."""

    formula: Formula
    columns: Any  # float64 (d,), on the same device as the points: one constant per column
    constants: tuple[float, ...] = (0.0,) * CONSTANTS  # always CONSTANTS of them


def _square(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    gap = x - y
    return (gap * gap,)


def _gap(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (abs(x - y),)


def _power(x: Real, y: Real, column: Real, k: Reals) -> Reals:
    return (abs(x - y) ** k[0],)


SQEUCLIDEAN = Formula("sqeuclidean", _square, boxed=True)
EUCLIDEAN = Formula("euclidean", _square, lambda totals, k: np.sqrt(totals[0]), boxed=True)
CITYBLOCK = Formula("cityblock", _gap, boxed=True)
CHEBYSHEV = Formula("chebyshev", _gap, reduce=np.maximum, boxed=True)
MINKOWSKI = Formula("minkowski", _power, lambda totals, k: totals[0] ** (1.0 / k[0]), boxed=True)

FORMULAS = (SQEUCLIDEAN, EUCLIDEAN, CITYBLOCK, CHEBYSHEV, MINKOWSKI)
