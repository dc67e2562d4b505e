"""The emulator poses as a card, and counts what is asked of it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backends import open_backend
from gpuclust.backends.cuda import why_unusable
from gpuclust.backends.cuda.card import current_card
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR
from tests.support.cards import CARDS, H100, T4

pytestmark = ON_THE_EMULATOR

ARCHITECTURE = 'extern "C" __global__ void architecture(int* out) { *out = __CUDA_ARCH__; }'


def test_each_card_in_turn_has_its_own_attributes_memory_and_code():
    with emulated():
        import cupy
    kernel = cupy.RawKernel(ARCHITECTURE, "architecture")
    for card in [*CARDS.values(), T4]:
        with emulated(card, memory_in_use=10**9) as gpu:
            device, out = cupy.cuda.Device(), cupy.empty(1, np.int32)
            kernel((1,), (1,), (out,))
            assert current_card() == card
            assert out.item() == 10 * card.capability == 10 * int(device.compute_capability)
            assert device.attributes["SingleToDoublePrecisionPerfRatio"] == card.float64_ratio
            assert device.mem_info == (card.memory - 10**9 - gpu.used_bytes, card.memory)


def test_blocks_nest():
    with emulated(T4, memory_in_use=5) as outer:
        import cupy

        free = outer.free_bytes
        for card in H100, T4:
            with emulated(card):
                assert current_card() == card
            assert (current_card(), outer.free_bytes) == (T4, free)
        cupy.empty(1).get()
    assert outer.counts.waits == 1


def test_outside_the_block_there_is_no_gpu(monkeypatch):
    monkeypatch.delenv("GPUCLUST_BACKEND")
    monkeypatch.setattr("gpuclust.backends._warn_once", lambda reason: None)
    for _ in range(2):
        with emulated():
            assert why_unusable() is None
        assert "no NVIDIA driver" in why_unusable()
        assert open_backend("auto", None, None, np.inf).name == "cpu"


@pytest.mark.parametrize(("pooled", "size"), [(False, 8000), (True, 8192)])
def test_memory_is_counted_and_finite(pooled, size):
    with emulated(memory=2**20, memory_in_use=2**19, pooled=pooled) as gpu:
        import cupy

        before, array = gpu.used_bytes, cupy.empty(1000)
        assert gpu.used_bytes - before == size
        del array
        assert gpu.used_bytes - before == size * pooled
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            cupy.empty(2**19 + 1, np.uint8)
    assert (gpu.counts.peak_bytes, gpu.used_bytes) == (size, before)


def test_counts_of_a_known_piece_of_work():
    with emulated() as gpu:
        import cupy

        x = cupy.asarray(np.arange(100.0))
        for _ in range(2):  # compiled or not
            with gpu.counting() as counts:
                assert (x * x * x + x)[9].item() == 738
            assert sorted(counts.launches.values()) == [1, 2]
            assert (len(counts.modules), counts.waits) == (2, 1)
            assert (counts.bytes_to_device, counts.bytes_to_host, counts.peak_bytes) == (0, 8, 1600)
        assert (gpu.counts.launches.total(), gpu.counts.bytes_to_device, gpu.counts.bytes_to_host) == (6, 800, 16)


def test_sorts_and_products_stand_in_for_the_libraries():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 3, (2, 5, 7)).astype(float), rng.normal(size=(2, 7, 3))
    with emulated():
        import cupy

        x, y = cupy.asarray(a), cupy.asarray(b)
        assert_array_equal(cupy.sort(x).get(), np.sort(a))
        assert_array_equal(cupy.argsort(x).get(), np.argsort(a, kind="stable"))
        assert_array_equal(cupy.lexsort(x[0]).get(), np.lexsort(a[0]))
        assert_allclose((x @ y).get(), a @ b, atol=1e-14)
        assert_allclose((y[0].T @ x[0].T).get(), b[0].T @ a[0].T, atol=1e-14)


@pytest.mark.slow
def test_a_module_runs_on_it_with_pips_packages_alone(tmp_path, monkeypatch):
    """CuPy's float16 kernels need CUDA's headers. Neither they nor a library may come from an installed toolkit."""
    (tmp_path / "job.py").write_text(
        "import cupy, re\n"
        "from cuda.pathfinder import find_nvidia_header_directory\n"
        "assert (cupy.arange(4, dtype='float16') * 2).tolist() == [0, 2, 4, 6]\n"
        "cupy.cuda.get_cublas_handle()\n"
        "print(find_nvidia_header_directory('cudart'))\n"
        "print(*re.findall(r'/\\S*/lib(?:nvrtc|cudart|cublas|cuda)\\b\\S*', open('/proc/self/maps').read()))\n"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2]}")
    paths = subprocess.check_output([sys.executable, "-m", "tests.cuda", "job"], text=True).split()
    assert any("libnvrtc" in path for path in paths)
    assert all("site-packages" in path for path in paths), paths
