"""What an estimator's parameters may be."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Kind(NamedTuple):
    """A kind of value: its name in a message, and its test."""

    words: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Kind") -> "Kind":
        return Kind(f"{self.words} or {other.words}", lambda value: self.holds(value) or other.holds(value))


def instance(types: Any, words: str) -> Kind:
    return Kind(words, lambda value: isinstance(value, types))


def whole(least: int) -> Kind:
    return Kind(f"an integer of at least {least}", lambda value: isinstance(value, Integral) and int(value) >= least)


def real(words: str, holds: Callable[[float], bool]) -> Kind:
    return Kind(f"a number {words}", lambda value: isinstance(value, Real) and holds(float(value)))


def one_of(*names: str) -> Kind:
    words = "one of " * (len(names) > 1) + ", ".join(map(repr, names))
    return Kind(words, lambda value: isinstance(value, str) and value in names)


NONE = instance(type(None), "None")
BOOLEAN = instance(bool | np.bool_, "a boolean")
FUNCTION = Kind("a function", callable)
POSITIVE = real("above 0", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = real("of at least 0", lambda value: 0 <= value < math.inf)
METRIC_PARAMS = instance(dict, "a dict") | NONE
RANDOM_STATE = whole(0) | instance(np.random.RandomState, "a RandomState") | NONE


def check(estimator: Any, kinds: dict[str, Kind]) -> None:
    for name, kind in kinds.items():
        if not kind.holds(value := getattr(estimator, name)):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {kind.words}, not {value!r}"
            )
