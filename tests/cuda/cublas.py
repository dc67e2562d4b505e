"""The part of cuBLAS that the screen uses. Like `tensor_cores.h`, it errs as far as the rounding bound allows."""

import ctypes
import importlib

import numpy as np
from cupy.cuda import runtime

from tests.cuda.machine import machine

# Imported by its full name, the binding does not load the library.
real = importlib.import_module("cupy_backends.cuda.libs.cublas")
HANDLE = 0xB1A5
_DTYPES = {runtime.CUDA_R_16F: np.float16, runtime.CUDA_R_32F: np.float32}
_state = {"pointers": real.CUBLAS_POINTER_MODE_DEVICE}  # as another user of the shared handle may have left it


def _matrix(address, kind, rows, columns, leading):
    assert leading >= rows
    buffer, offset = machine.locate(address)
    size = np.dtype(_DTYPES[kind]).itemsize
    matrix = np.ndarray((rows, columns), _DTYPES[kind], buffer, offset, (size, leading * size))
    machine.expose(matrix)
    return matrix


def _operand(address, kind, rows, columns, leading, operation):
    if operation == real.CUBLAS_OP_T:
        return _operand(address, kind, columns, rows, leading, real.CUBLAS_OP_N).T
    matrix = _matrix(address, kind, rows, columns, leading).astype(float)
    assert (np.isfinite(matrix) & ((matrix == 0) | (abs(matrix) >= 2.0**-14))).all()
    return matrix


def gemmEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, compute, algo, /):
    assert (handle, _state["pointers"]) == (HANDLE, real.CUBLAS_POINTER_MODE_HOST)
    assert (Atype, Btype, Ctype) == (runtime.CUDA_R_16F, runtime.CUDA_R_16F, runtime.CUDA_R_32F)
    assert (compute, algo) == (real.CUBLAS_COMPUTE_32F, real.CUBLAS_GEMM_DEFAULT)
    assert [ctypes.c_float.from_address(scalar).value for scalar in (alpha, beta)] == [1, 0]
    a, b = _operand(A, Atype, m, k, lda, transa), _operand(B, Btype, k, n, ldb, transb)
    _matrix(C, Ctype, m, n, ldc)[...] = a @ b - (k - 0.5) * 2.0**-22 * (abs(a) @ abs(b))
    machine.traffic.launches["gemmEx"] += 1
    machine.check_guards("gemmEx")


MEMBERS = {
    "gemmEx": gemmEx,
    "getPointerMode": lambda handle: _state["pointers"],
    "setPointerMode": lambda handle, mode: _state.update(pointers=mode),
    **{name: value for name, value in vars(real).items() if name.startswith("CUBLAS_")},
}
