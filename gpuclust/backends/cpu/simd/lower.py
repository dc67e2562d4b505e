"""Put views, metrics and rules in the form that compiled code takes.

A formula or rule travels as a *tag*: a one-record array that holds its constants in a field named after it. Numba
specialises and caches by argument type, so each formula gets its own code with no closures, at no cost per call.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from gpuclust.backends.cpu.simd.cells import lower_table
from gpuclust.backends.cpu.simd.lanes import F64, I64, Lanes, data
from gpuclust.backends.views import Stored
from gpuclust.core.jit import frozen
from gpuclust.measures.formulas import CONSTANTS, Formula
from gpuclust.rules import Rule

_TAGGED: dict[str, Any] = {}


def _tag(subject: Formula | Rule, constants: tuple[float, ...]) -> np.ndarray:
    name = f"{type(subject).__name__}_{subject.name}"
    _TAGGED[name] = subject
    return _record(name, constants)


@lru_cache
def _record(name: str, constants: tuple[float, ...]) -> np.ndarray:
    return np.array(constants, np.float64).view(_layout(name, len(constants)))


@cache
def _layout(name: str, length: int) -> np.dtype:
    return np.dtype([(name, np.float64, (length,))])


def tagged(tag_type: Any) -> Any:
    """The formula or rule that a tag of this Numba type stands for."""
    (name,) = tag_type.dtype.fields
    return _TAGGED[name]


def constants_of(context: Any, builder: Any, tag_type: Any, tag: Any) -> Callable[[Lanes], tuple]:
    """A reader of the constants in a formula's tag, for code generation."""
    pointer = builder.bitcast(data(context, builder, tag_type, tag), F64.as_pointer())
    return lambda lanes: tuple(lanes.repeat(pointer, I64(at)) for at in range(CONSTANTS))


def lower_rule(rule: Rule) -> np.ndarray:
    return _tag(rule, (rule.beta,))


def lower(view: Any) -> Any:
    """The view with its metric as (tag, column constants)."""
    if isinstance(view, Stored):
        return Stored(frozen(view.values), view.starts)
    formula, columns, constants = view.metric
    metric, offsets = (_tag(formula, constants), columns), lower_table(view.offsets, written=True)
    return view._replace(points=lower_table(view.points), metric=metric, offsets=offsets)
