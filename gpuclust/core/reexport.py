"""Let a module of ours stand in for one of SciPy's, which is imported only when one of its names is used."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def standing_in(ours: str, theirs: str, *extras: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` that give the module `ours` each public name of `theirs` that it lacks.

    `extras` are further public names, of either module.
    """

    def public() -> list[str]:
        return sorted({*import_module(theirs).__all__, *extras})

    def attribute(name: str) -> Any:
        if name == "__all__":
            return public()
        if name.startswith("_") or name not in public():  # each `from ... import` asks for `__path__`
            raise AttributeError(f"module {ours!r} has no attribute {name!r}")
        setattr(sys.modules[ours], name, value := getattr(import_module(theirs), name))
        return value

    return attribute, public
