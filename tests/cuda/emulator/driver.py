"""The CUDA runtime and driver, as far as CuPy uses them. Each function replaces CuPy's binding of the same name.

Every card that has been posed as keeps its own device number, so whatever CuPy or gpuclust remembers about a device
stays true. One card at a time is plugged in. Work is finished when it is queued, so all streams are alike.
"""

import ctypes
import gc
import time
from contextlib import contextmanager
from functools import wraps
from itertools import count

from cupy_backends.cuda.api import driver, runtime

from tests.cuda.emulator import bindings, cards, interpreter
from tests.cuda.emulator.assembler import Module
from tests.cuda.emulator.gpu import POISONS, Gpu

MOST_CARDS = 1000  # CuPy asks for the number of devices once
VERSION = 13000
OLDEST_CAPABILITY = 75  # that NVRTC compiles for

_INVALID_VALUE, _OUT_OF_MEMORY, _NO_DRIVER, _INVALID_DEVICE = 1, 2, 35, 101
_ATTRIBUTE_NAMES = {
    number: name.removeprefix("cudaDevAttr") for name, number in vars(runtime).items() if name.startswith("cudaDevAttr")
}
_ATTRIBUTE_NAMES |= {75: "ComputeCapabilityMajor", 76: "ComputeCapabilityMinor"}

_gpus = {}  # by card
_plugged = []  # the last is the one that CuPy sees
_owners = {}  # the GPU and size of each allocation, by address
_modules = {}  # by their PTX
_handled = {}  # modules, kernels and the times of events, by handle
_handles = count(16)  # lower numbers are special streams
_sources = []  # of the modules that are being compiled
_replacements = []


def install():
    for module, function in _replacements:
        bindings.replace(module, function.__name__, function)
    for name in "_ensure_context", "streamDestroy", "streamWaitEvent":
        bindings.replace(runtime, name, _do_nothing)
    for name in "deviceSynchronize", "streamSynchronize", "eventSynchronize":
        bindings.replace(runtime, name, _wait)
    for name in "eventQuery", "streamQuery", "streamIsCapturing":
        bindings.replace(runtime, name, lambda handle: 0)
    for name in (
        "eventCreate",
        "eventCreateWithFlags",
        "streamCreate",
        "streamCreateWithFlags",
        "streamCreateWithPriority",
    ):
        bindings.replace(runtime, name, lambda *options: next(_handles))


def _replaces(module):
    def note(function):
        _replacements.append((module, function))
        return function

    return note


def _do_nothing(*arguments):
    pass


def _handle_for(value):
    handle = next(_handles)
    _handled[handle] = value
    return handle


# ---- Devices ----


@contextmanager
def plugged_in(card, memory_in_use, reverse):
    if card not in _gpus:
        if len(_gpus) == MOST_CARDS:
            raise RuntimeError(f"one process can pose as at most {MOST_CARDS} cards")
        _gpus[card] = Gpu(card, len(_gpus))
    _plugged.append(_gpus[card])
    try:
        with _gpus[card].in_use(memory_in_use, reverse) as gpu:
            yield gpu
    finally:
        _plugged.pop()


def current_gpu():
    """With no card plugged in, this fails as a machine without a driver does."""
    if not _plugged:
        raise runtime.CUDARuntimeError(_NO_DRIVER)
    return _plugged[-1]


def _card(device):
    if device != current_gpu().number:
        raise runtime.CUDARuntimeError(_INVALID_DEVICE)
    return current_gpu().card


@_replaces(runtime)
def driverGetVersion():
    return VERSION if _plugged else 0


@_replaces(runtime)
def runtimeGetVersion():
    return VERSION


@_replaces(runtime)
def getDeviceCount():
    current_gpu()
    return MOST_CARDS


@_replaces(runtime)
def getDevice():
    return current_gpu().number


@_replaces(runtime)
def setDevice(device):
    _card(device)


@_replaces(runtime)
def getDeviceProperties(device):
    return cards.properties(_card(device))


@_replaces(runtime)
def deviceGetAttribute(attribute, device):
    value = cards.attributes(_card(device)).get(_ATTRIBUTE_NAMES.get(attribute))
    if value is None:
        raise runtime.CUDARuntimeError(_INVALID_VALUE)
    return value


@_replaces(runtime)
def deviceGetPCIBusId(device):
    _card(device)
    return "0000:00:00.0"


@_replaces(driver)
def ctxGetCurrent():
    return 1


# ---- Memory ----


@_replaces(runtime)
def memGetInfo():
    return current_gpu().free_bytes, current_gpu().card.memory


@_replaces(runtime)
def malloc(size):
    gpu = current_gpu()
    address = gpu.allocate(size)
    if not address:
        raise runtime.CUDARuntimeError(_OUT_OF_MEMORY)
    _owners[address] = gpu, size
    return address


@_replaces(runtime)
def free(address):
    gpu, size = _owners.pop(address)
    gpu.release(address, size)


def allocate_alone(size):
    """An allocator for CuPy that pools nothing, but fails as its pool does."""
    from cupy.cuda import memory

    gpu = current_gpu()
    if size > gpu.free_bytes:
        gc.collect()
    if size > gpu.free_bytes:
        raise memory.OutOfMemoryError(size, gpu.used_bytes)
    return memory.MemoryPointer(memory.Memory(size), 0)


@_replaces(runtime)
def hostAlloc(size, flags):
    return interpreter.library().allocate(size, POISONS[0])


@_replaces(runtime)
def freeHost(address):
    interpreter.library().release(address)


@_replaces(runtime)
def pointerGetMemoryType(address):
    return (
        runtime.memoryTypeDevice if interpreter.library().is_allocated(address, 1) else runtime.memoryTypeUnregistered
    )


@_replaces(runtime)
def pointerGetAttributes(address):
    return runtime.PointerAttributes(getDevice(), address, 0, pointerGetMemoryType(address))


@_replaces(runtime)
def memcpyAsync(target, source, size, kind, stream=0):
    if kind != runtime.memcpyHostToDevice:
        interpreter.check_allocated(source, size, "a copy")
    if kind != runtime.memcpyDeviceToHost:
        interpreter.check_allocated(target, size, "a copy")
    if kind in (runtime.memcpyHostToDevice, runtime.memcpyDeviceToHost):
        current_gpu().count("bytes_to_device" if kind == runtime.memcpyHostToDevice else "bytes_to_host", size)
    ctypes.memmove(target, source, size)


@_replaces(runtime)
def memcpy(target, source, size, kind):
    memcpyAsync(target, source, size, kind)
    if kind == runtime.memcpyDeviceToHost:
        _wait()


@_replaces(runtime)
def memsetAsync(address, value, size, stream=0):
    interpreter.check_allocated(address, size, "memset")
    ctypes.memset(address, value, size)


@_replaces(runtime)
def memset(address, value, size):
    memsetAsync(address, value, size)


# ---- Waits and events ----


def _wait(*handle):
    current_gpu().count("waits")


@_replaces(runtime)
def eventRecord(event, stream):
    _handled[event] = time.perf_counter()


@_replaces(runtime)
def eventElapsedTime(start, end):
    return 1000 * (_handled[end] - _handled[start])


@_replaces(runtime)
def eventDestroy(event):
    _handled.pop(event, None)


# ---- Kernels ----


def watch_compiler(cupy):
    """Have our kernels compiled with their line numbers, and any that ignores the architecture once for all cards."""
    compile_module = cupy.cuda.compiler._compile_module_with_cache

    @wraps(compile_module)
    def compile_for_emulator(source, options=(), *, arch=None, **others):
        ours = "#include <cupy/" not in source and '#include "cupy/' not in source
        capability = max(current_gpu().card.capability if "__CUDA_ARCH__" in source else 0, OLDEST_CAPABILITY)
        _sources.append(source if ours else "")
        try:
            return compile_module(source, (*options, *["-lineinfo"] * ours), arch=arch or str(capability), **others)
        finally:
            _sources.pop()

    cupy.cuda.compiler._compile_module_with_cache = compile_for_emulator


@_replaces(driver)
def moduleLoadData(image):
    if image not in _modules:
        _modules[image] = _handle_for(Module(image.rstrip(b"\0").decode(), _sources[-1] if _sources else ""))
    return _modules[image]


@_replaces(driver)
def moduleUnload(module):
    """Another card may need it."""


@_replaces(driver)
def moduleGetFunction(module, name):
    return _handle_for(_handled[module].kernel(name))


@_replaces(driver)
def funcGetAttribute(attribute, function):
    kernel = _handled[function]
    return {
        driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: kernel.most_threads or cards.MOST_THREADS,
        driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: kernel.program.shared_bytes,
    }[attribute]


@_replaces(driver)
def occupancyMaxActiveBlocksPerMultiprocessor(function, threads, dynamic_shared_bytes):
    return current_gpu().resident_blocks(threads)


@_replaces(driver)
def launchKernel(function, *settings):
    _launch(function, settings, cooperative=False)


@_replaces(driver)
def launchCooperativeKernel(function, *settings):
    _launch(function, settings, cooperative=True)


def _launch(function, settings, cooperative):
    grid, block, (dynamic_shared_bytes, _stream, arguments) = settings[:3], settings[3:6], settings[6:9]
    current_gpu().launch(_handled[function], grid, block, dynamic_shared_bytes, arguments, cooperative)
