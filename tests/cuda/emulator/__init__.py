"""An NVIDIA GPU for the real CuPy, emulated on the CPU. See docs/internals/emulator.md.

CuPy compiles its own kernels and ours with NVRTC as usual, but to PTX. `bindings` diverts its calls of the CUDA runtime
and driver to `driver`, where a `gpu.Gpu` poses as one of the `cards` and keeps `counts`. `ptx` parses each module,
`assembler` turns a kernel into the `instructions` of the interpreter in ``native/``, and `libraries` stands in for
cuBLAS and Thrust.
"""

import os
import platform
import shutil
import sys
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from tests.cuda.cache import FOLDER
from tests.cuda.emulator import interpreter
from tests.cuda.emulator.cards import SMALL
from tests.cuda.emulator.interpreter import KernelFault
from tests.cuda.emulator.ptx import UnknownPtxError

__all__ = ["KernelFault", "UnknownPtxError", "emulated", "has_real_gpu", "install", "why_no_emulator"]

_CUPY_SETTINGS = {
    "CUPY_COMPILE_WITH_PTX": "1",
    "CUPY_CACHE_DIR": str(FOLDER / "cupy"),
    "CUPY_ACCELERATORS": "",  # CUB comes as machine code
}


def why_no_emulator():
    """Return what this machine lacks for `emulated`, or None."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "the CUDA emulator needs Linux on x86-64"
    if shutil.which(interpreter.COMPILER) is None:
        return f"the CUDA emulator needs a C compiler, and {interpreter.COMPILER} was not found"
    if find_spec("cupy_backends") is None:
        return "the CUDA emulator needs CuPy: install the dev extra"
    return None


def has_real_gpu():
    """Whether CuPy's runtime finds a card. Ask before `install`."""
    from cupy_backends.cuda.api import runtime

    try:
        return runtime.getDeviceCount() > 0
    except runtime.CUDARuntimeError:
        return False


@cache
def install():
    """Cut this process's CuPy off from real GPUs, for good. Outside `emulated` it then finds none."""
    if "cupy" in sys.modules:
        raise RuntimeError("the emulator must be installed before CuPy is imported")
    os.environ.update(_CUPY_SETTINGS)
    from tests.cuda.emulator import driver, libraries

    driver.install()
    libraries.install_cublas()


@cache
def _imported_cupy():
    install()
    import cupy

    from tests.cuda.emulator import driver, libraries

    driver.watch_compiler(cupy)
    libraries.attach(cupy)
    return cupy


@contextmanager
def emulated(card=SMALL, *, memory_in_use=0, reverse=None, pooled=False, **changes):
    """Give CuPy a GPU, and yield that `Gpu` with its counts at zero. Blocks may be nested.

    It poses as `card`, with any `changes` to its fields. Other programs hold `memory_in_use` bytes of it.
    `reverse` fixes the order of threads and blocks; by default the launches of each kernel alternate.
    Each array is freshly poisoned and has exact bounds, unless `pooled` asks for CuPy's memory pool.
    """
    cupy = _imported_cupy()
    from tests.cuda.emulator import driver

    allocator = cupy.cuda.get_allocator()
    with driver.plugged_in(card._replace(**changes), memory_in_use, reverse) as gpu:
        cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc if pooled else driver.allocate_alone)
        try:
            yield gpu
        finally:
            cupy.cuda.set_allocator(allocator)
            if pooled:
                cupy.get_default_memory_pool().free_all_blocks()
