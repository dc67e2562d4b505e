"""Compile kernels and launch them. Every launch in the package goes through `Kernel.__call__`.

CuPy hands a kernel whatever bytes it is given, so this is where arguments meet the kernel's own declaration:

- a pointer takes a C-contiguous CuPy array of exactly its type on the current device, or None for a null pointer;
- a scalar takes a host number that fits it;
- a struct takes any object with attributes named like its fields, such as a view. Other attributes are ignored,
  and a field ``x_width`` gets the length of the last axis of the attribute ``x``.
"""

import operator
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.source import Parameter, Signature

# Without contraction one expression rounds alike wherever it is inlined, which keeps distances bit-symmetric.
# Hot loops ask for fma by name.
OPTIONS = ("--std=c++17", "--fmad=false")
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS = 1024

_Packer = Callable[[Any, int], Any]


class Kernel:
    """One compiled kernel. Its block size is the one in its ``__launch_bounds__``; its shared memory is static."""

    def __init__(self, cupy: ModuleType, module: Any, name: str, signature: Signature) -> None:
        if not 0 < signature.threads <= MAX_THREADS or signature.threads % 32:
            raise ValueError(f"{name}: a block is whole warps, at most {MAX_THREADS} threads, not {signature.threads}")
        self.name = name
        self.threads = signature.threads
        self._cupy = cupy
        self._function = module.get_function(name)
        self._cooperative = signature.cooperative
        self._packers = [_argument_packer(cupy, parameter, name) for parameter in signature.parameters]

    def __call__(self, blocks: int | tuple[int, ...], *arguments: Any) -> None:
        """Queue the kernel on the current stream. A grid with no blocks does nothing."""
        grid = tuple(map(operator.index, blocks if isinstance(blocks, tuple) else (blocks,)))
        if not 0 < len(grid) <= 3 or not all(0 <= size <= most for size, most in zip(grid, MAX_GRID, strict=False)):
            raise ValueError(f"{self.name}: the grid {grid} is outside the limits {MAX_GRID}")
        if len(arguments) != len(self._packers):
            raise TypeError(f"{self.name} takes {len(self._packers)} arguments, not {len(arguments)}")
        device = self._cupy.cuda.runtime.getDevice()
        packed = tuple(pack(argument, device) for pack, argument in zip(self._packers, arguments, strict=True))
        if not all(grid):
            return
        if self._cooperative:
            # Asking RawModule for this would make some CuPy versions link libcudadevrt, which may not be installed.
            self._function.kernel(grid, (self.threads,), packed, enable_cooperative_groups=True)
        else:
            self._function(grid, (self.threads,), packed)

    def over(self, items: int, *arguments: Any, threads_each: int = 1) -> None:
        """Launch enough blocks to give each of `items` its own `threads_each` threads."""
        self(ceil_div(items * threads_each, self.threads), *arguments)


def kernel(file: str, name: str, prelude: str = "") -> Kernel:
    """Return the kernel `name` of ``kernels/<file>``, compiled after the generated code `prelude`."""
    import cupy

    return _kernel(cupy, file, name, prelude)


def ceil_div(total: int, part: int) -> int:
    return -(-total // part)


@cache
def _kernel(cupy: ModuleType, file: str, name: str, prelude: str) -> Kernel:
    # A RawKernel loads itself on each device that it is called on, so the device is no part of the key.
    module, signatures = _module(cupy, file, prelude)
    return Kernel(cupy, module, name, signatures[name])


@cache
def _module(cupy: ModuleType, file: str, prelude: str) -> tuple[Any, dict[str, Signature]]:
    text = source.assemble(file, prelude)
    return cupy.RawModule(code=text, options=OPTIONS), source.signatures(text)


def _argument_packer(cupy: ModuleType, parameter: Parameter, kernel_name: str) -> _Packer:
    """Return the function that checks one argument and gives it the exact width that the kernel reads."""
    pack = _packer(cupy, parameter, kernel_name)
    if parameter.fields:
        return lambda value, device: np.array([pack(value, device)], parameter.dtype)
    scalar = parameter.storage.type
    return lambda value, device: scalar(pack(value, device))


def _getter(field: str) -> Callable[[Any], Any]:
    array = field.removesuffix("_width")
    return operator.attrgetter(field) if array == field else lambda value: getattr(value, array).shape[-1]


def _packer(cupy: ModuleType, parameter: Parameter, owner: str) -> _Packer:
    label, dtype = f"{owner}.{parameter.name}", parameter.dtype
    fields = [(_getter(field.name), _packer(cupy, field, label)) for field in parameter.fields]
    limits = range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1) if dtype.kind in "iu" else range(0)

    def struct(value: Any, device: int) -> tuple[Any, ...]:
        return tuple(pack(get(value), device) for get, pack in fields)

    def fixed_array(value: Any, device: int) -> tuple[Any, ...]:
        if len(value) != dtype.shape[0]:
            raise ValueError(f"{label} takes {dtype.shape[0]} values, not {len(value)}")
        return tuple(value)

    def pointer(value: Any, device: int) -> int:
        if value is None:
            return 0
        if not isinstance(value, cupy.ndarray):
            raise TypeError(f"{label} takes a device array, not {type(value).__name__}")
        if value.dtype != dtype:
            raise TypeError(f"{label} takes an array of {dtype}, not of {value.dtype}")
        if not value.flags.c_contiguous:
            raise ValueError(f"{label} takes a C-contiguous array")
        memory = value.data
        if value.size and memory.device_id != device:
            raise ValueError(f"{label} is on device {memory.device_id}, but device {device} is current")
        return memory.ptr if value.size else 0

    def integer(value: Any, device: int) -> int:
        if not isinstance(value, int | np.integer):
            raise TypeError(f"{label} takes a host integer, not {type(value).__name__}")
        if int(value) not in limits:
            raise OverflowError(f"{label} is {dtype}, which cannot hold {value}")
        return int(value)

    def real(value: Any, device: int) -> float:
        if not isinstance(value, int | float | np.integer | np.floating):
            raise TypeError(f"{label} takes a host number, not {type(value).__name__}")
        return float(value)

    def flag(value: Any, device: int) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{label} takes a host bool, not {type(value).__name__}")
        return bool(value)

    if parameter.is_pointer:
        return pointer
    if dtype.shape:
        return fixed_array
    return {"V": struct, "i": integer, "u": integer, "f": real, "b": flag}[dtype.kind]
