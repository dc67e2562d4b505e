"""Run the CUDA back end without a GPU: its kernels under g++, its host code on a stand-in for CuPy."""

import platform
import shutil
import sys
from contextlib import contextmanager
from importlib.util import find_spec


def why_no_emulator() -> str | None:
    """Return what this machine lacks for `emulated`, or None."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "the CUDA emulator needs Linux on x86-64"
    if shutil.which("g++") is None:
        return "the CUDA emulator needs g++"
    if "cupy" not in sys.modules and find_spec("cupy") is None:
        return "the CUDA emulator checks its calls against CuPy: install the dev extra"
    return None


@contextmanager
def emulated(reverse=None, total_bytes=2**31):
    """Make ``import cupy`` give the stand-in, and yield the emulated `Machine` with its traffic counts at zero.

    `reverse` fixes the order of threads and blocks; by default the launches of each kernel alternate.
    `total_bytes` is the size of the device's memory.
    """
    from tests.cuda.machine import machine
    from tests.cuda.standin import cupy

    modules = {"cupy": cupy, "cupy.cuda": cupy.cuda}
    previous = {name: sys.modules[name] for name in modules}
    machine.reset(reverse, total_bytes)
    sys.modules.update(modules)
    try:
        yield machine
    finally:
        sys.modules.update(previous)
