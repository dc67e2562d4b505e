"""Put views, metrics and rules in the form that compiled code takes.

A formula or rule travels as a *tag*: a one-record array that holds its constants in a field named after it. Numba
specialises and caches by argument type, so each formula gets its own code with no closures, at no cost per call.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gpuclust.backends.cpu.lanes import F64, I64, Lanes, data
from gpuclust.backends.views import Stored
from gpuclust.measures.formulas import CONSTANTS, Formula
from gpuclust.rules import Rule

_TAGGED: dict[str, Any] = {}


@cache
def _record(name: str, length: int) -> np.dtype:
    return np.dtype([(name, np.float64, (length,))])


def _tag(subject: Formula | Rule, constants: tuple[float, ...]) -> np.ndarray:
    name = f"{type(subject).__name__}_{subject.name}"
    _TAGGED[name] = subject
    return np.array(constants, np.float64).view(_record(name, len(constants)))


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


def frozen(array: np.ndarray) -> np.ndarray:
    """Numba compiles apart for read-only arrays, so what may be the user's is always passed as one."""
    array = array.view()
    array.flags.writeable = False
    return array


def lower(view: Any) -> Any:
    """The view with its metric as (tag, column constants)."""
    if isinstance(view, Stored):
        return Stored(frozen(view.values), view.starts)
    formula, columns, constants = view.metric
    return view._replace(points=frozen(view.points), metric=(_tag(formula, constants), columns))


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    raw = np.empty(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)
