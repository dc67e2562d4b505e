"""Benchmarks of gpuclust beside its peers. Run ``python -m bench --help``."""
