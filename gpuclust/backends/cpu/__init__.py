"""The CPU back end: Numba loops on a thread pool, around vector code traced from the formulas."""

from gpuclust.backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
