"""Build and call the interpreter in ``native/``. It is compiled once; kernels need no C compiler."""

import ctypes
import os
import subprocess
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p, py_object
from functools import cache
from pathlib import Path

from tests.cuda.cache import cached_file

COMPILER = os.environ.get("CC", "cc")
MOST_JUMPS = 2**32  # in one launch, which then has run for a minute or so

_SOURCES = Path(__file__).with_name("native")
_FLAGS = [
    *("-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wno-unused-function"),
    *("-O2", "-march=native", "-ftree-vectorize", "-fopenmp-simd", "-fno-trapping-math", "-fno-math-errno"),
    *("-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"),  # what PTX's arithmetic needs
]


class KernelFault(AssertionError):
    """A kernel, a launch or a copy did something that is refused or undefined on a GPU."""


class Program(ctypes.Structure):
    """See ``machine.h``."""

    _fields_ = (
        *((name, c_void_p) for name in ("code", "constants", "parameter_offsets", "parameter_sizes")),
        *((name, c_int) for name in ("parameter_count", "parameter_bytes", "register_count")),
        *((name, c_int) for name in ("shared_bytes", "local_bytes")),
    )


class _Fault(ctypes.Structure):
    _fields_ = (("instruction", c_int), ("message", c_char * 256))


_Shape = c_uint32 * 6
_SIGNATURES = {
    "allocate": (c_uint64, c_uint64, c_uint32),
    "release": (None, c_uint64),
    "is_allocated": (c_bool, c_uint64, c_uint64),
    "run_kernel": (POINTER(_Fault), POINTER(Program), c_void_p, _Shape, c_uint32, c_uint32, c_bool, c_bool, c_int64),
    "bind_function": (c_void_p, py_object, c_char_p, c_char, c_int64),
    "close_bindings": (None,),
}


@cache
def library():
    """The compiled interpreter. Its calls keep Python's lock, so threads take turns."""
    sources = sorted(_SOURCES.iterdir())

    def build(path):
        units = [source for source in sources if source.suffix == ".c"]
        subprocess.run([COMPILER, *_FLAGS, *units, "-o", path, "-lm"], check=True)

    # The compiler's macros name its version and this processor's instruction sets.
    macros = subprocess.check_output([COMPILER, "-march=native", "-dM", "-E", "-x", "c", os.devnull]).splitlines()
    inputs = [source.read_text() for source in sources], _FLAGS, sorted(macros)
    loaded = ctypes.PyDLL(str(cached_file(inputs, ".so", build)))
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


@cache
def instruction_address(name):
    """The address of the C function for an instruction, or None if there is none."""
    function = getattr(library(), f"ptx_{name}", None)
    return function and ctypes.cast(function, c_void_p).value


def run(kernel, arguments, shape, dynamic_shared_bytes, poison, reverse, cooperative):
    """Run a kernel on a grid and block whose sizes are the six numbers of `shape`. Return its float64 fmas."""
    fmas = c_uint64.in_dll(library(), "float64_fmas")
    fmas.value = 0
    fault = library().run_kernel(
        kernel.program, arguments, _Shape(*shape), dynamic_shared_bytes, poison, reverse, cooperative, MOST_JUMPS
    )
    if fault:
        raise KernelFault(f"{kernel.name}: {fault[0].message.decode()} at: {kernel.origin(fault[0].instruction)}")
    return fmas.value


def check_allocated(address, size, user):
    if size and not library().is_allocated(address, size):
        raise KernelFault(f"{user}: the {size} bytes at {address:#x} are not within one device allocation")
