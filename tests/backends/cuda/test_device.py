"""Arrays reach the device without a detour through the host, and a missing GPU is explained."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType, SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import gpuclust
from gpuclust.backends import open_backend
from gpuclust.backends.cuda import CudaBackend, device, why_unusable
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator

VALUES = np.arange(12.0).reshape(3, 4)


class Tensor:
    """Exports device memory as a PyTorch tensor does."""

    is_cuda = True

    def __init__(self, array, requires_grad=False):
        self.array, self.requires_grad, self.shape = array, requires_grad, array.shape
        self.__dlpack_device__ = array.__dlpack_device__

    @property
    def __cuda_array_interface__(self):
        if self.requires_grad:
            raise RuntimeError("Can't get __cuda_array_interface__ on Variable that requires grad")
        return self.array.__cuda_array_interface__

    def is_floating_point(self):
        return self.array.dtype.kind == "f"

    def element_size(self):
        return self.array.itemsize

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


@pytest.mark.parametrize(
    "call",
    [
        lambda X: gpuclust.linkage(X, "average", backend="cuda", sample_weight=[1, 2, 3]),
        lambda X: gpuclust.pdist(X, backend="cuda"),
        lambda X: gpuclust.cdist(X, X, backend="cuda"),
        gpuclust.standardize,
    ],
    ids=["linkage", "pdist", "cdist", "standardize"],
)
def test_a_tensor_that_records_gradients_is_taken(cuda, call):
    found = call(Tensor(cuda.asarray(VALUES), requires_grad=True))
    assert_allclose(cuda.to_host(found), call(VALUES), rtol=1e-14, atol=1e-15)


@pytest.mark.gpu
@pytest.mark.parametrize("cuda", ["gpu"], indirect=True)
def test_real_tensors_of_every_kind(cuda):
    torch = pytest.importorskip("torch")
    table = torch.tensor(np.random.default_rng(0).normal(size=(40, 10)), device="cuda", requires_grad=True)
    for tensor in (table, table.T, table[::2, 1::3], table.float(), table.half(), table.bfloat16(), table > 0):
        host, metric = tensor.detach().double().cpu().numpy(), "jaccard" if tensor.dtype == torch.bool else "euclidean"
        assert_allclose(gpuclust.pdist(tensor, metric, backend="cuda").get(), pdist(host, metric), rtol=1e-13)


@pytest.mark.gpu
@pytest.mark.parametrize("cuda", ["gpu"], indirect=True)
@pytest.mark.parametrize(("method", "d"), [("centroid", 8), ("ward", 200)])
def test_a_stream_that_does_not_wait_for_the_default_one(cuda, method, d):
    table = np.random.default_rng(0).normal(size=(25_000, d))
    expected = gpuclust.linkage(table, method, backend="cuda")
    with cuda.xp.cuda.Stream(non_blocking=True):
        assert_array_equal(gpuclust.linkage(table, method, backend="cuda"), expected)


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


def test_another_thread_may_leave_the_back_end(cuda):
    entered = CudaBackend().__enter__()
    with ThreadPoolExecutor(1) as other:
        other.submit(entered.__exit__, None, None, None).result()


@on_the_emulator
@pytest.mark.parametrize(
    ("method", "metric", "d"),
    [("ward", "euclidean", 40), ("average", "correlation", 600), ("complete", "cityblock", 3), ("single", "cosine", 2)],
)
def test_the_device_stays_within_the_least_memory_limit(method, metric, d):
    table = np.random.default_rng(0).normal(size=(300, d)).astype(np.float32)
    with emulated() as gpu:
        with pytest.raises(MemoryError) as refusal:
            gpuclust.linkage(table, method, metric, backend="cuda", memory_limit=1)
        limit = int(re.search(r"at least ([\d,]+)", str(refusal.value))[1].replace(",", ""))
        with gpu.counting() as counts:
            gpuclust.linkage(table, method, metric, backend="cuda", memory_limit=limit)
        assert counts.peak_bytes <= limit


@on_the_emulator
def test_free_memory_follows_allocations():
    with emulated(memory=2**24), CudaBackend() as cuda:
        before = cuda.free_memory()
        array = cuda.xp.empty(1000)
        assert 0 < cuda.free_memory() == before - array.nbytes < 2**24


@on_the_emulator
@pytest.mark.parametrize(("cached", "released"), [(2**26, False), (2**30, True)])
def test_only_a_large_cache_is_given_back_before_a_call(cached, released):
    pool = Mock(free_bytes=lambda: cached)
    with emulated(memory=2**31), patch("cupy.get_default_memory_pool", lambda: pool), CudaBackend():
        assert pool.free_all_blocks.called == released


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
        assert advice in device._why_no_gpu()


@on_the_emulator
@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        ("arange", RuntimeError("Failed to find CUDA headers."), "pip install"),
        ("arange", RuntimeError("cudaErrorInitializationError: initialization error"), "spawn"),
        ("arange", MemoryError("Out of memory allocating 512 bytes"), "full or busy"),
        ("cuda.get_cublas_handle", ImportError("libcublas.so.13: cannot open shared object file"), "pip install"),
    ],
)
def test_a_gpu_that_cannot_run_anything_is_passed_over_until_it_can(call, error, advice, monkeypatch):
    monkeypatch.delenv("GPUCLUST_BACKEND")
    with emulated():
        device._try_out.cache_clear()
        with patch(f"cupy.{call}", side_effect=error), pytest.warns(RuntimeWarning, match=advice):
            assert open_backend("auto", None, None, np.inf).name == "cpu"
        assert open_backend("auto", None, None, np.inf).name == "cuda"


def test_a_half_removed_cupy_is_explained():
    with patch.dict(sys.modules, cupy=ModuleType("cupy")):
        assert "cannot be imported" in why_unusable()


def test_the_package_imports_without_cupy_and_says_how_to_get_it():
    script = "import sys; sys.modules['cupy'] = None; import gpuclust.backends.cuda as c; print(c.why_unusable())"
    assert "not installed: pip install" in subprocess.check_output([sys.executable, "-c", script], text=True)
