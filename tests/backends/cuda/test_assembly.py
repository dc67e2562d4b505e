"""The device assembles the very linkage matrix that the host does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuclust import linkage
from gpuclust.backends.cuda import CudaBackend, assembly
from gpuclust.core.merges import Merges, linkage_matrix
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator

# The earlier row that each row is joined to.
SHAPES = {
    "random": lambda rng, rows: (rng.random(len(rows)) * rows).astype(np.int32),
    "path": lambda rng, rows: rows - 1,
    "star": lambda rng, rows: 0 * rows,
}


def edges(shape, n, rng, heights):
    rows, order = np.arange(1, n, dtype=np.int32), rng.permutation(n - 1)
    return Merges(SHAPES[shape](rng, rows)[order], rows[order], heights)


@pytest.mark.parametrize("ties", ["clusters", "edges"])
@pytest.mark.parametrize("shape", SHAPES)
def test_any_tree(cuda, on_gpu, shape, ties):
    """Heights in no order make inversions, and whole ones make ties, zeros and, when some are left out, a forest."""
    rng = np.random.default_rng(0)
    for n in 2, 3, 129, 300_000 if on_gpu else 700:
        rising, whole = np.sort(rng.random(n - 1)), np.sort(rng.integers(4, size=n - 1)).astype(float)
        for heights, count in (rising, n), (rng.random(n - 1), n), (whole, n), (whole, n // 2):
            merges = Merges(*(field[:count] for field in edges(shape, n, rng, heights)))
            found = linkage_matrix(merges, n, ties=ties, monotone=False, assembler=assembly.CudaAssembler(cuda))
            assert_array_equal(found, linkage_matrix(merges, n, ties=ties, monotone=False))


@on_the_emulator
@pytest.mark.parametrize("ties", ["clusters", "edges"])
def test_its_memory_is_as_planned(ties):
    merges = edges("random", 4000, np.random.default_rng(1), np.ones(3999))
    with emulated() as gpu, CudaBackend() as cuda, gpu.counting() as counts:
        linkage_matrix(merges, ties=ties, assembler=assembly.CudaAssembler(cuda))
    assert 0.7 < counts.peak_bytes / (4000 * assembly.ROW_BYTES) <= 1


@on_the_emulator
def test_a_large_tree_is_assembled_there(monkeypatch):
    monkeypatch.setattr("gpuclust.backends.cuda.backend._WORTH_ASSEMBLING", 100)
    table = np.random.default_rng(2).normal(size=(100, 3))
    with emulated() as gpu:
        z = linkage(table, "ward", backend="cuda")
    assert gpu.counts.launches["halve_runs"] == 7
    np.testing.assert_allclose(z, linkage(table, "ward"))
