"""How this package uses Numba: lazily compiled, cached on disk, and free of the GIL."""

import gc
import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from ctypes import addressof, c_char
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Without reference counting a kernel cannot allocate, but it compiles faster and passing arrays around is free.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Casts for kernels. An unsigned index skips the test for a negative one, and `i64` keeps a variable to one type.
u32: Any = np.uint32
u64: Any = np.uint64
i64: Any = np.int64

MIX = u64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing

_PACKAGE = Path(__file__).parents[1]
# Compiled code may draw on these and on its own folder. Numba itself notices only an edit to the function's own file.
_SHARED_SOURCES = (
    *("core/jit.py", "core/merges.py", "core/queue.py", "core/union_find.py", "rules.py"),
    *("measures/trace.py", "measures/formulas.py", "backends/views.py", "backends/cpu/**/*.py"),
)
_SHARED_PATHS = sorted(path for pattern in _SHARED_SOURCES for path in _PACKAGE.glob(pattern))


def sources(folder: Path) -> list[Path]:
    """The files that a kernel in this folder is cached under."""
    return [*_SHARED_PATHS, *sorted(folder.glob("*.py"))]


@cache
def _checksum(folder: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sources(folder)))


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import and register all that it can compile, which takes far longer than loading."""
        runtime_only = target_context.subtarget(refresh=partial(rtsys.initialize, target_context))
        return super().load_overload(sig, runtime_only)


def _uncollected(compile_for: Callable, signature: Any) -> Any:
    """Compiling makes so many objects that looking for garbage among them takes a tenth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return compile_for(signature)
    finally:
        if collecting:
            gc.enable()


def kernel(function: Callable) -> Any:
    """Compile a loop that Python calls. It may not allocate, so its caller passes every array in.

    It returns only numbers or plain tuples of them. Numba builds a named tuple by calling Python, and crashes if
    Ctrl-C arrives then.
    """
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    compiled = numba.njit(**OPTIONS)(function)
    compiled.compile = partial(_uncollected, compiled.compile)
    with suppress(RuntimeError):  # raised where no cache folder is writable
        compiled._cache = _Cache(function)
    return compiled


def helper(function: Callable) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True)(function)


def macro(function: Callable) -> Any:
    """A helper that is not first compiled alone, which saves time if it is large and has few callers."""
    return numba.njit(**OPTIONS, inline="always")(function)


def frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Numba compiles apart for read-only arrays, so what may be the user's is always passed as one."""
    array = array.view() if dtype is None else array.view(dtype)
    array.setflags(write=False)
    return array


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw.data)) % 64)
