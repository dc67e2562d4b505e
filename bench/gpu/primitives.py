"""Where a job's time goes. Waiting for the device around each primitive makes the whole a little slower."""

import inspect
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from gpuclust.backends.cuda.backend import CudaBackend
from gpuclust.backends.cuda.screen import CudaScreen

_CLASSES = {"": CudaBackend, "screen.": CudaScreen}
_END = object()


@contextmanager
def timed_primitives() -> Iterator[Counter]:
    """Yield the seconds spent in each public method. One that another calls counts towards the caller."""
    from cupy.cuda.runtime import deviceSynchronize

    seconds: Counter = Counter()
    running: list[str] = []

    def timed(name: str, function: Callable, *arguments: Any, **options: Any) -> Any:
        if running:
            return function(*arguments, **options)
        running.append(name)
        deviceSynchronize()
        start = time.perf_counter()
        try:
            result = function(*arguments, **options)
            deviceSynchronize()
        finally:
            seconds[running.pop()] += time.perf_counter() - start
        return steps(name, result) if inspect.isgenerator(result) else result

    def steps(name: str, generator: Iterator) -> Iterator:
        while (item := timed(name, next, generator, _END)) is not _END:
            yield item

    def method(name: str, function: Callable) -> Callable:
        return lambda *arguments, **options: timed(name, function, *arguments, **options)

    with ExitStack() as stack:
        for prefix, owner in _CLASSES.items():
            for name, function in inspect.getmembers(owner, inspect.isfunction):
                if not name.startswith("_") and name != "each":
                    stack.enter_context(patch.object(owner, name, method(prefix + name, function)))
        yield seconds
