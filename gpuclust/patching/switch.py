"""Put stand-ins in the place of other libraries' functions and methods, and take them out again."""

import functools
import inspect
import logging
import sys
from collections.abc import Callable
from threading import Lock
from types import ModuleType
from typing import Any, NamedTuple, Self

from gpuclust.inputs.errors import DataError

logger = logging.getLogger("gpuclust")


class UnsupportedError(Exception):
    """A call that only the original can answer as its caller expects, be that with a result or with its own error."""


class Target(NamedTuple):
    """A function of a module or a method of a class, and ours, which takes the same arguments."""

    home: Any
    name: str
    ours: Callable[..., Any]


class _Swap(NamedTuple):
    target: Target
    original: Callable[..., Any]
    stand_in: Callable[..., Any]


_lock = Lock()
_patches: set["Patch"] = set()  # those in force
_swaps: list[_Swap] = []


class Patch:
    """The stand-ins stay until every patch is undone."""

    def __init__(self, targets: Callable[[], list[Target]]) -> None:
        with _lock:
            if not _patches:
                _swaps[:] = map(_swap, targets())
                _rebind([(swap.target, swap.original, swap.stand_in) for swap in _swaps])
            _patches.add(self)

    def undo(self) -> None:
        with _lock:
            _patches.discard(self)
            if not _patches:
                _rebind([(swap.target, swap.stand_in, swap.original) for swap in _swaps])
                _swaps.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


def require(condition: Any, what: str) -> None:
    """Hand the call over unless the condition holds. `what` completes "gpuclust takes only"."""
    if not condition:
        raise UnsupportedError(f"gpuclust takes only {what}")


def _swap(target: Target) -> _Swap:
    original, signature = getattr(target.home, target.name), inspect.signature(target.ours)

    @functools.wraps(original)
    def stand_in(*arguments: Any, **keywords: Any) -> Any:
        if _patches:  # someone may have kept this function beyond the patch
            try:
                return target.ours(*arguments, **keywords)
            except (UnsupportedError, DataError) as reason:
                logger.info("%s.%s runs its own code: %s", target.home.__name__, target.name, str(reason))
            except TypeError:
                if _fits(signature, arguments, keywords):
                    raise
        return original(*arguments, **keywords)

    return _Swap(target, original, stand_in)


def _fits(signature: inspect.Signature, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """A later release of the original may have arguments that ours lacks."""
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def _rebind(changes: list[tuple[Target, Any, Any]]) -> None:
    """Replace each old function by the new one: in its class, or under any name in any module."""
    for target, old, new in changes:
        if getattr(target.home, target.name) is old:
            setattr(target.home, target.name, new)
    replacements = {id(old): new for _, old, new in changes}
    for module in sys.modules.copy().values():
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # `vars` would make a lazy module load
            names.update({name: replacements[id(old)] for name, old in names.copy().items() if id(old) in replacements})
