"""How this package uses Numba: lazily compiled, cached on disk, and free of the GIL."""

import math
from collections.abc import Callable
from ctypes import addressof, c_char
from typing import Any

import numba
import numpy as np

from gpuclust.core import compile_cache

# Without reference counting a kernel cannot allocate, but it compiles faster and passing arrays around is free.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Casts for kernels. An unsigned index skips the test for a negative one, and `i64` keeps a variable to one type.
u32: Any = np.uint32
u64: Any = np.uint64
i64: Any = np.int64

MIX = u64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing


def kernel(function: Callable) -> Any:
    """Compile a loop that Python calls. It may not allocate, so its caller passes every array in.

    It returns only numbers or plain tuples of them. Numba builds a named tuple by calling Python, and crashes if
    Ctrl-C arrives then.
    """
    if numba.config.DISABLE_JIT:
        return _refuse
    compiled = numba.njit(**OPTIONS)(function)
    compile_cache.attach(compiled)
    return compiled


def _refuse(*arguments: Any) -> None:
    raise RuntimeError(
        "gpuclust cannot run with NUMBA_DISABLE_JIT set: its loops are vector code that has no Python form. Unset it"
    )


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
