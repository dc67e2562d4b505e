"""Find out whether there is a usable GPU, and bring arrays to it."""

import os
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from gpuclust.backends.views import Array

_DLPACK_GPU = (2, 13)  # kDLCUDA and kDLCUDAManaged
_OLDEST_CAPABILITY = 70
_INSTALL = 'pip install ".[cuda13]" in the gpuclust checkout, or ".[cuda12]" if nvidia-smi shows CUDA 12'


def why_unusable(like: Any = None) -> str | None:
    """Return why the GPU that holds `like`, or else the current one, cannot be used and what to do; None if it can."""
    if reason := _why_no_gpu():
        return reason
    import cupy

    try:
        _try_out(cupy, cupy.cuda.Device(device_of(like)).id, os.getpid())
    except Exception as error:  # The compiler, the loader, the driver and cuBLAS share no base class.
        return explain(error)
    return None


def explain(error: Exception) -> str:
    """Return what an error from CUDA means, and what to do."""
    problem = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    if "InitializationError" in problem or "NOT_INITIALIZED" in problem:
        return f"CUDA cannot start ({problem}): if this process was forked, use the 'spawn' start method"
    if is_busy(error):
        return f"the GPU is full or busy ({problem}): check nvidia-smi"
    return f"CuPy cannot run on the GPU ({problem}): {_INSTALL}"


def is_busy(error: Exception) -> bool:
    """Return whether an error only says that the GPU is full or taken, which may pass."""
    signs = "out of memory", "ALLOC_FAILED", "Unavailable"
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


@cache
def _try_out(cupy: ModuleType, device: int, process: int) -> None:
    """Start a context, compile and run a kernel, and load cuBLAS. A failure is not remembered, since it may pass."""
    with cupy.cuda.Device(device):
        cupy.arange(1, dtype=np.int32).get()
        cupy.cuda.get_cublas_handle()


def _why_no_gpu() -> str | None:
    try:
        import cupy

        major = int(cupy.__version__.partition(".")[0])  # a half-removed CuPy imports, but is empty
    except Exception as error:  # A mismatched library can raise anything while it loads.
        absent = isinstance(error, ImportError) and error.name == "cupy"
        problem = "is not installed" if absent else f"cannot be imported ({str(error).strip()})"
        return f"CuPy {problem}: {_INSTALL}"
    if major < 14:
        return f"CuPy {cupy.__version__} is older than 14: {_INSTALL}"
    try:
        cupy.cuda.runtime.getDeviceCount()
        capability = int(cupy.cuda.Device().compute_capability)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if cupy.cuda.runtime.driverGetVersion() == 0:
            return "no NVIDIA driver was found: install one, or start the container with --gpus all"
        if "InsufficientDriver" in str(error):
            return f"the NVIDIA driver is too old for this CuPy: update it, or {_INSTALL}"
        return f"no GPU is available ({error}): check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if capability < _OLDEST_CAPABILITY:
        return f"the GPU has compute capability {capability / 10}: use one with {_OLDEST_CAPABILITY / 10} or later"
    return None


def device_of(array: Any) -> int | None:
    """Return the number of the GPU that holds `array`, or None if none does."""
    import cupy

    if hasattr(array, "__dlpack_device__"):
        kind, number = array.__dlpack_device__()
        return int(number) if kind in _DLPACK_GPU else None
    if not hasattr(array, "__cuda_array_interface__"):
        return None
    address = array.__cuda_array_interface__["data"][0]
    return cupy.cuda.runtime.pointerGetAttributes(address).device if address else cupy.cuda.runtime.getDevice()


def to_device(array: Any) -> Array:
    """Return `array` on the current device, safe to use on the current stream. A device array is not copied."""
    import cupy

    if isinstance(array, cupy.ndarray):
        return cupy.asarray(array)
    if device_of(array) is None:
        host = np.asarray(array)
        host = np.asarray(host, host.dtype.newbyteorder("="), order="C")
        # cupy.asarray would first pin a host buffer as large as the array, and keep it.
        copy = cupy.empty(host.shape, host.dtype)
        copy.set(host)
        return copy
    if hasattr(array, "__dlpack__"):
        # PyTorch names its stream only through DLPack, and exports no tensor that records gradients.
        array = cupy.from_dlpack(array.detach() if getattr(array, "requires_grad", False) else array)
    return cupy.asarray(array)


def multiprocessors() -> int:
    """Return the number of multiprocessors of the current device."""
    import cupy

    return _multiprocessors(cupy, cupy.cuda.runtime.getDevice())


@cache
def _multiprocessors(cupy: ModuleType, device: int) -> int:
    return cupy.cuda.Device(device).attributes["MultiProcessorCount"]
