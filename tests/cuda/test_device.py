"""Arrays reach the device without a detour through the host, and a missing GPU is explained."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust.backends.cuda import CudaBackend, device, why_unusable
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator

VALUES = np.arange(12.0).reshape(3, 4)


class Tensor:
    """Exports device memory as a PyTorch tensor does."""

    def __init__(self, array, requires_grad=False):
        self.array, self.requires_grad = array, requires_grad
        self.__dlpack_device__ = array.__dlpack_device__

    def detach(self):
        return Tensor(self.array)

    def __dlpack__(self, **options):
        if self.requires_grad:
            raise BufferError("Can't export tensors that require gradient")
        return self.array.__dlpack__(**options)


def interface_only(array):
    """Exports device memory as a Numba array does."""
    return SimpleNamespace(owner=array, __cuda_array_interface__=array.__cuda_array_interface__)


@pytest.mark.parametrize(
    "host",
    [VALUES, VALUES.T, VALUES[:, ::2], VALUES.astype(">f4"), VALUES > 5, VALUES[:0], np.broadcast_to(VALUES, (3, 4))],
    ids=["plain", "fortran", "strided", "big-endian", "bool", "empty", "read-only"],
)
def test_host_arrays_keep_their_values_and_type(cuda, host):
    array = cuda.asarray(host)
    assert array.dtype == host.dtype.newbyteorder("=")
    assert_array_equal(cuda.to_host(array), host)


@pytest.mark.parametrize("export", [lambda x: x, Tensor, lambda x: Tensor(x, True), interface_only])
def test_device_arrays_are_shared(cuda, export):
    original = cuda.asarray(VALUES)
    foreign = export(original[:, 1:])
    with CudaBackend(like=foreign) as backend:
        shared = backend.asarray(foreign)
    assert shared.data.ptr == original.data.ptr + 8
    assert_array_equal(shared.get(), VALUES[:, 1:])


@pytest.mark.gpu
@pytest.mark.parametrize("cuda", ["gpu"], indirect=True)
def test_a_tensor_is_read_after_the_work_queued_on_its_stream(cuda):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(1000, device="cuda")
        torch.cuda._sleep(200_000_000)
        tensor += 1
        shared = cuda.asarray(tensor)
    assert shared.data.ptr == tensor.data_ptr()
    assert_array_equal(shared.get(), 1)


@on_the_emulator
def test_free_memory_follows_allocations():
    with emulated(total_bytes=2**24), CudaBackend() as cuda:
        before = cuda.free_memory()
        array = cuda.xp.empty(1000)
        assert 0 < cuda.free_memory() == before - array.nbytes < 2**24


@on_the_emulator
@pytest.mark.parametrize(
    ("status", "driver", "advice"), [(35, 0, "no NVIDIA driver"), (35, 12000, "too old"), (100, 13000, "nvidia-smi")]
)
def test_why_unusable_names_the_cause(status, driver, advice, monkeypatch):
    with emulated():
        import cupy

        assert why_unusable() is None

        def fail():
            raise cupy.cuda.runtime.CUDARuntimeError(status)

        monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", fail)
        monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: driver)
        assert advice in device._why_unusable.__wrapped__(cupy)


def test_the_package_imports_without_cupy_and_says_how_to_get_it():
    script = "import sys; sys.modules['cupy'] = None; import gpuclust.backends.cuda as c; print(c.why_unusable())"
    assert "not installed: pip install" in subprocess.check_output([sys.executable, "-c", script], text=True)
