"""`RawModule` for the stand-in CuPy: builds unchanged CUDA source with g++ and runs it on `scheduler.cpp`."""

import ctypes
import re
import subprocess
import threading
from functools import cache
from pathlib import Path

import numpy as np

from tests.cuda.arrays import ndarray
from tests.cuda.cache import cached_file
from tests.cuda.machine import POISONS, KernelFault, machine

HERE = Path(__file__).parent
COMPILER = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-exceptions", "-fcf-protection=none"]
KERNEL_FLAGS = [
    *("-O1", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fno-plt"),
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"),
    *("-fvisibility=hidden", "-fno-gnu-unique", "-nostdlib", "-lm"),
]

# The scheduler and each kernel's shared memory are global, so launches take turns.
_one_launch = threading.Lock()


def build(text, flags):
    """Return the path of the shared library made from C++ `text`, compiling it unless it is cached."""
    headers = "".join(f'#line 1 "{name}"\n{(HERE / name).read_text()}\n' for name in ("device.h", "tensor_cores.h"))
    text = f'{headers}#line 1 "source"\n{text}'
    command = [*COMPILER, "-x", "c++", "-", *flags]

    def write(path):
        result = subprocess.run([*command, "-o", path], input=text, text=True, capture_output=True)
        if result.returncode:
            raise SyntaxError(f"g++ rejected the source:\n{result.stderr}")

    return str(cached_file((command, text), ".so", write))


@cache
def _scheduler():
    library = build((HERE / "scheduler.cpp").read_text(), ["-O2", "-DSCHEDULER", "-Wl,-Bsymbolic", "-U_FORTIFY_SOURCE"])
    run = ctypes.CDLL(library, ctypes.RTLD_GLOBAL).run
    address, unsigned, flag = ctypes.c_void_p, ctypes.c_uint, ctypes.c_bool
    run.argtypes = [address, address, address, unsigned, address, ctypes.c_long, unsigned, flag, flag]
    run.restype = ctypes.c_char_p
    return run


def _processor_flags():
    return ["-mfma", "-mpopcnt"] if np._core._multiarray_umath.__cpu_features__["FMA3"] else []


class RawModule:
    def __init__(self, code, *, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code = code
        names = re.findall(r"__global__ void\s+(?:__launch_bounds__\([^)]*\)\s*)?(\w+)\(", code)
        exports = "".join(f"\nEXPORT_KERNEL({name})" for name in names)
        _scheduler()
        self.library = ctypes.CDLL(build(code + exports, [*KERNEL_FLAGS, *_processor_flags()]))
        self.library.shared_begin.restype = self.library.shared_end.restype = ctypes.c_void_p
        self.shared = self.library.shared_begin()
        self.shared_bytes = self.library.shared_end() - self.shared

    def get_function(self, name):
        return RawKernel(self, name)


class RawKernel:
    def __init__(self, module, name):
        self.name = name
        self._module = module
        self._entry = getattr(module.library, f"run_{name}")
        widths = (ctypes.c_int * 64)()
        count = getattr(module.library, f"widths_{name}")(widths)
        self._widths = widths[:count]

    def __call__(self, grid, block, args):
        self.kernel(grid, block, args)

    def kernel(self, grid, block, args, *, enable_cooperative_groups=False):
        values = [_by_value(argument) for argument in args]
        if [len(value) for value in values] != self._widths:
            raise KernelFault(f"{self.name} takes arguments of {self._widths} bytes")
        (threads,) = block
        if not all(grid) or threads % 32 or not 0 < threads <= 1024:
            raise KernelFault(f"{self.name}: cannot emulate the grid {grid} of blocks {block}")
        buffers = [ctypes.create_string_buffer(value, len(value) + 16) for value in values]
        addresses = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        module, sizes = self._module, (ctypes.c_uint * 3)(*(*grid, 1, 1)[:3])
        with _one_launch:
            reverse = machine.next_order_is_reversed(self.name)
            machine.traffic.launches[self.name] += 1
            shared = module.shared, module.shared_bytes, POISONS[reverse]
            fault = _scheduler()(self._entry, addresses, sizes, threads, *shared, reverse, enable_cooperative_groups)
            machine.check_guards(self.name)
        if fault:
            line, what = fault.decode().split(":", 1)
            where = f" at: {module.code.splitlines()[int(line) - 1].strip()}" if int(line) else ""
            raise KernelFault(f"{self.name}: {what}{where}")


def _by_value(argument):
    if isinstance(argument, ndarray):
        return np.uint64(argument.data.ptr).tobytes()
    if isinstance(argument, np.generic) or (isinstance(argument, np.ndarray) and argument.size == 1):
        return argument.tobytes()
    raise TypeError(f"Unsupported type {type(argument)}")
