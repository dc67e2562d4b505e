"""NumPy in place of the libraries that come as machine code: cuBLAS's matrix products and Thrust's sorts."""

import ctypes
import importlib
import math

import numpy as np
from cupy_backends.cuda.api import runtime

from tests.cuda.emulator import bindings, interpreter
from tests.cuda.emulator.driver import current_gpu
from tests.cuda.emulator.interpreter import KernelFault

_DTYPES = {runtime.CUDA_R_32F: np.float32, runtime.CUDA_R_64F: np.float64}
_DTYPES |= {runtime.CUDA_R_8I: np.int8, 10: np.int32}  # CuPy does not name CUDA_R_32I
_HANDLE = 0xB1A5
_modes = {}


def _cublas():
    """Imported by its full name, the binding does not load the library."""
    return importlib.import_module("cupy_backends.cuda.libs.cublas")


def install_cublas():
    cublas = _cublas()
    _modes.update(pointer=cublas.CUBLAS_POINTER_MODE_HOST, math=cublas.CUBLAS_DEFAULT_MATH)
    replacements = {
        "create": lambda: _HANDLE,
        "destroy": lambda handle: None,
        "setStream": lambda handle, stream: None,
        "getPointerMode": lambda handle: _modes["pointer"],
        "setPointerMode": lambda handle, mode: _modes.update(pointer=mode),
        "getMathMode": lambda handle: _modes["math"],
        "setMathMode": lambda handle, mode: _modes.update(math=mode),
        "gemmEx": _gemm,
        "gemmStridedBatchedEx": _batched_gemm,
    }
    for name, function in replacements.items():
        bindings.replace(cublas, name, function)


def attach(cupy):
    cupy.cuda.cublas = _cublas()  # looking the attribute up would load the library
    thrust = importlib.import_module("cupy.cuda.thrust")
    thrust.sort, thrust.argsort, thrust.lexsort = _sort, _argsort, _lexsort


def _device_array(address, dtype, shape, steps=None):
    """A NumPy view of device memory. `steps` are its strides, in items."""
    size = np.dtype(dtype).itemsize
    items = math.prod(shape) and (1 + int(np.dot(np.subtract(shape, 1), steps)) if steps else math.prod(shape))
    interpreter.check_allocated(address, items * size, "a library call")
    memory = (ctypes.c_char * (items * size)).from_address(address)
    return np.ndarray(shape, dtype, memory, strides=steps and [step * size for step in steps])


# ---- cuBLAS ----


def _matrices(address, kind, rows, columns, leading, stride, count, operation=0):
    """A batch of column-major matrices, each `rows` by `columns` after the operation."""
    if operation != _cublas().CUBLAS_OP_N:
        return _matrices(address, kind, columns, rows, leading, stride, count).swapaxes(1, 2)
    if leading < max(rows, 1):
        raise KernelFault(f"cuBLAS: a leading dimension of {leading} is less than the {rows} rows")
    return _device_array(address, _DTYPES[kind], (count, rows, columns), (stride, 1, leading))


def _scalar(address, dtype):
    if _modes["pointer"] == _cublas().CUBLAS_POINTER_MODE_DEVICE:
        return _device_array(address, dtype, (1,))[0]
    return np.frombuffer(ctypes.string_at(address, np.dtype(dtype).itemsize), dtype)[0]


def _batched_gemm(handle, transa, transb, m, n, k, alpha, *rest):
    a, a_type, lda, a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride, count, _compute, _algorithm = (
        rest
    )
    if handle != _HANDLE:
        raise KernelFault("cuBLAS: not a handle")
    current_gpu().count_launch("gemmEx")
    left = _matrices(a, a_type, m, k, lda, a_stride, count, transa)
    right = _matrices(b, b_type, k, n, ldb, b_stride, count, transb)
    out = _matrices(c, c_type, m, n, ldc, c_stride, count)
    alpha, beta = (_scalar(address, out.dtype) for address in (alpha, beta))
    with np.errstate(all="ignore"):
        out[...] = alpha * (left.astype(float) @ right.astype(float)) + (beta * out if beta else 0)


def _gemm(handle, transa, transb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, *methods):
    matrices = a, a_type, lda, 0, b, b_type, ldb, 0, beta, c, c_type, ldc, 0
    _batched_gemm(handle, transa, transb, m, n, k, alpha, *matrices, 1, *methods)


# ---- Thrust. Each sort is stable, and along the last axis. ----


def _order(values, descending):
    if not descending:
        return values.argsort(kind="stable")
    return values.shape[-1] - 1 - values[..., ::-1].argsort(kind="stable")[..., ::-1]


def _sort(dtype, data, _keys, shape, descending=False):
    current_gpu().count_launch("sort")
    values = _device_array(data, dtype, shape)
    values[...] = np.take_along_axis(values, _order(values, descending), -1)


def _argsort(dtype, order, data, _keys, shape, descending=False):
    current_gpu().count_launch("argsort")
    _device_array(order, np.int64, shape)[...] = _order(_device_array(data, dtype, shape), descending)


def _lexsort(dtype, order, keys, key_count, length):
    current_gpu().count_launch("lexsort")
    _device_array(order, np.int64, (length,))[...] = np.lexsort(_device_array(keys, dtype, (key_count, length)))
