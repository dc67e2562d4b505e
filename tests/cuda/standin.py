"""The stand-in ``cupy`` module: the arrays of `arrays.py`, the kernels of `emulator.py` and one emulated device."""

import threading
from types import ModuleType, SimpleNamespace

import cupy as real
import numpy as np

from tests.cuda import arrays, cublas, emulator
from tests.cuda.arrays import ndarray
from tests.cuda.machine import MULTIPROCESSORS, OutOfMemoryError, machine
from tests.support import cards

_CARD = cards.H100._replace(name="CPU emulator", multiprocessors=MULTIPROCESSORS)


def array(obj, dtype=None, *, copy=True, order="K", blocking=False):
    if not isinstance(obj, ndarray) and hasattr(obj, "__cuda_array_interface__"):
        obj = _from_interface(obj)
    if isinstance(obj, list | tuple) and obj and all(isinstance(item, ndarray) for item in obj):
        obj = arrays.function("stack")(obj)
    if isinstance(obj, ndarray):
        return obj.astype(dtype or obj.dtype, order=order or "K", copy=bool(copy))
    device = arrays.upload(np.asarray(obj, dtype), order or "K")
    machine.traffic.bytes_to_device += device.nbytes
    return device


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy=copy, order=order)


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    if hasattr(a, "__cuda_array_interface__"):
        return asarray(a).get(order=order, out=out)
    return np.asarray(a, order=order)


def from_dlpack(array):
    return array.__dlpack__(stream=1).exported


def _from_interface(owner):
    """View another library's device memory, after waiting for the stream that it names."""
    interface = owner.__cuda_array_interface__
    machine.traffic.syncs += interface.get("stream") is not None
    buffer, offset = machine.locate(interface["data"][0])
    return ndarray(np.ndarray(interface["shape"], interface["typestr"], buffer, offset, interface.get("strides")))


def _synchronize(self=None):
    machine.traffic.syncs += 1


def _memory_info():
    return machine.total_bytes - machine.used_bytes, machine.total_bytes


class _Entered(threading.local):
    depth = 0


class Device:
    _entered = _Entered()
    id = 0
    compute_capability = "90"
    synchronize = _synchronize

    def __init__(self, device=None):
        if device not in (None, 0):
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")

    @property
    def attributes(self):
        return {"MultiProcessorCount": MULTIPROCESSORS, "CooperativeLaunch": 1}

    @property
    def mem_info(self):
        return _memory_info()

    def __enter__(self):
        self._entered.depth += 1
        return self

    def __exit__(self, *error):
        assert self._entered.depth, "CuPy would pop this thread's empty stack of devices"
        self._entered.depth -= 1


class Stream:
    """Emulated work is finished when it is queued, so all streams are alike."""

    ptr = 0
    synchronize = _synchronize

    def __init__(self, null=False, non_blocking=False):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *error):
        pass


class MemoryPool:
    """Freed memory goes straight back to the device, so the pool holds only what is in use."""

    def used_bytes(self):
        return machine.used_bytes

    def total_bytes(self):
        return machine.used_bytes

    def free_bytes(self):
        return 0

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        pass


def _module(original, generic=False, **members):
    """Return a module with `members`, all of which `original` must have, and with its array functions if `generic`."""
    module = ModuleType(original.__name__)
    for name, member in members.items():
        getattr(original, name)
        setattr(module, name, member)

    def find(name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(original, name)
        if isinstance(value, ModuleType):
            raise AttributeError(f"the stand-in has no {original.__name__}.{name}")
        return arrays.function(name, original.__name__.partition(".")[2] or None) if callable(value) else value

    if generic:
        module.__getattr__ = find
    return module


cupy = _module(
    real,
    generic=True,
    __version__=real.__version__,
    ndarray=ndarray,
    ufunc=arrays.ufunc,
    array=array,
    asarray=asarray,
    asnumpy=asnumpy,
    from_dlpack=from_dlpack,
    get_array_module=lambda *values: cupy if any(isinstance(value, ndarray) for value in values) else np,
    get_default_memory_pool=MemoryPool,
    RawModule=emulator.RawModule,
    linalg=_module(real.linalg, generic=True),
    cuda=_module(
        real.cuda,
        Device=Device,
        Stream=Stream,
        get_cublas_handle=lambda: cublas.HANDLE,
        get_current_stream=Stream,
        is_available=lambda: True,
        memory=_module(real.cuda.memory, OutOfMemoryError=OutOfMemoryError),
        runtime=_module(
            real.cuda.runtime,
            CUDA_R_16F=real.cuda.runtime.CUDA_R_16F,
            CUDA_R_32F=real.cuda.runtime.CUDA_R_32F,
            CUDARuntimeError=real.cuda.runtime.CUDARuntimeError,
            deviceSynchronize=_synchronize,
            driverGetVersion=lambda: 13000,
            getDevice=lambda: 0,
            getDeviceCount=lambda: 1,
            getDeviceProperties=lambda device: cards.properties(_CARD),
            deviceGetAttribute=lambda attribute, device: cards.attributes(_CARD)[attribute],
            **{f"cudaDevAttr{name}": name for name in cards.attributes(_CARD)},
            memGetInfo=_memory_info,
            pointerGetAttributes=lambda address: SimpleNamespace(device=0),
            runtimeGetVersion=lambda: 13000,
            setDevice=Device,
        ),
    ),
)
cupy.cuda.cublas = _module(cublas.real, **cublas.MEMBERS)  # the real attribute would load the library
