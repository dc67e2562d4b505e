"""Exact hierarchical clustering of large data, on NVIDIA GPUs and on the CPU."""

from gpuclust.hierarchy import linkage

__version__ = "0.1.0"
__all__ = ["linkage"]
