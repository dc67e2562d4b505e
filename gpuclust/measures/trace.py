"""Turn a formula written for NumPy into code for a back end, by running it on symbols.

Metrics and linkage rules are plain functions of NumPy operators. `trace` calls one on `Symbol`s, and each operator
that it meets goes to the back end's emitter, which writes LLVM vector code or a line of CUDA C++.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Real = Any  # a number, an array or a traced symbol

# What a formula may use, by NumPy's names. A value is a real, a truth value or a 64-bit word. `bitwise_and`,
# `bitwise_or`, `bitwise_xor` and `invert` take words or truth values; `bitwise_count` turns a word into a word.
# Formulas never give a NaN to `maximum` or `minimum`.
OPERATORS = frozenset(
    {"add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "power", "maximum", "minimum"}
    | {"log", "sin", "arcsin"}
    | {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isnan", "where"}
    | {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "bitwise_count"}
)


class Emitter(Protocol):
    """Writes one target language. Its values are whatever it needs them to be."""

    def constant(self, number: float) -> Any:
        """A real constant, which may be infinite or NaN."""

    def apply(self, operator: str, operands: Sequence[Any]) -> Any:
        """The result of one of `OPERATORS`."""


class Symbol(NDArrayOperatorsMixin):
    """An emitter's value that behaves like a NumPy array."""

    def __init__(self, emitter: Emitter, value: Any) -> None:
        self.emitter = emitter
        self.value = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> "Symbol":
        return self._apply(ufunc.__name__, operands)

    def __array_function__(self, function: Callable, types: Any, operands: Any, options: Any) -> "Symbol":
        return self._apply(function.__name__, operands)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its arguments: use np.where")

    def _apply(self, operator: str, operands: Sequence[Any]) -> "Symbol":
        if operator not in OPERATORS:
            raise TypeError(f"a formula cannot use {operator}")
        return Symbol(self.emitter, self.emitter.apply(operator, [_value(self.emitter, x) for x in operands]))


def trace(function: Callable, emitter: Emitter, *arguments: Any) -> Any:
    """Emit `function(*arguments)`. Arguments and results are the emitter's values, or tuples of them."""

    def wrap(x: Any) -> Any:
        return tuple(map(wrap, x)) if isinstance(x, tuple) else Symbol(emitter, x)

    return _value(emitter, function(*map(wrap, arguments)))


def _value(emitter: Emitter, x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple(_value(emitter, part) for part in x)
    return x.value if isinstance(x, Symbol) else emitter.constant(float(x))
