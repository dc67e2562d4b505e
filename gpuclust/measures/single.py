"""How far float32 can be trusted under the formulas that have no product. docs/internals/screens.md derives it.

A formula that is listed here gets a screen on every back end.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.measures import formulas
from gpuclust.measures.formulas import INCOMPLETE, Formula, Metric, weighted
from gpuclust.measures.second_pass import TINY, Reals
from gpuclust.measures.trace import Real

LEAST_NORMAL = 2.0**-126
_HIGHEST_POWER = 8  # beyond it, float32 has too few exponents for the terms


class Single(NamedTuple):
    # drift(x, error, column, k): the most that any distance changes if cell x moves by so much
    drift: Callable[[Real, Real, Real, Reals], Real]
    centred: bool = True  # it depends only on each |x - y|, and grows with it
    power: Callable[[Reals], float] | None = None  # for a norm, that to which it raises a difference
    roundings: int = 256  # its arithmetic errs by this many, as a share of the distance,
    column_roundings: int = 2  # and by this many more for each column
    padding: float = 0.0  # a cell that changes no distance, if its column's constant is 0


def _shift(x: Real, error: Real, column: Real, k: Reals) -> Real:
    return error * np.maximum(column, 1.0)


def _shift_over_shared(x: Real, error: Real, column: Real, k: Reals) -> Real:
    return k[1] * _shift(x, error, column, k)


def _share(x: Real, error: Real) -> Real:
    return error / np.maximum(abs(x), TINY)


def _norms(formula: Formula, power: Callable[[Reals], float]) -> dict[Formula, Single]:
    whole = Single(_shift, power=power, roundings=512 if formula is formulas.MINKOWSKI else 256)
    shared = whole._replace(drift=_shift_over_shared, padding=np.nan)
    return {formula: whole, INCOMPLETE[formula]: shared}


_GOWER = Single(lambda x, error, column, k: 2.0 * error, column_roundings=8, padding=np.nan)
_SINGLES: dict[Formula, Single] = {
    **_norms(formulas.CITYBLOCK, lambda k: 1.0),
    **_norms(formulas.CHEBYSHEV, lambda k: 1.0),
    **_norms(formulas.MINKOWSKI, lambda k: k[0]),
    weighted(formulas.CITYBLOCK): Single(_shift, power=lambda k: 1.0),
    INCOMPLETE[formulas.EUCLIDEAN]: Single(_shift_over_shared, power=lambda k: 2.0, padding=np.nan),
    formulas.GOWER: _GOWER,
    formulas.EVEN_GOWER: _GOWER._replace(drift=lambda x, error, column, k: column * error),
    formulas.CANBERRA: Single(lambda x, error, column, k: column * _share(x, error), centred=False),
    formulas.BRAYCURTIS: Single(
        lambda x, error, column, k: np.where(x < 0, np.inf, 2.0 * _share(x, error)), centred=False, column_roundings=4
    ),
    formulas.JENSENSHANNON: Single(
        lambda x, error, column, k: error / np.sqrt(np.maximum(abs(x), TINY)), centred=False, roundings=1 << 14
    ),
}
FORMULAS = tuple(_SINGLES)


def single_of(metric: Metric) -> Single | None:
    """None if float32 cannot bound this metric."""
    single = _SINGLES.get(metric.formula)
    power = single.power(metric.constants) if single and single.power else 1
    return single if 1 <= power <= _HIGHEST_POWER else None


def single_constant(number: float) -> float:
    """A formula's constant in float32 code. A tiny one, which only keeps a divisor from zero, stays normal."""
    return float(np.copysign(max(abs(number), LEAST_NORMAL), number)) if number else number
