"""CUDA C++ sources, compiled at run time by the CUDA back end."""
