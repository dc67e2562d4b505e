"""Vector code for Numba loops. This is the only package that writes LLVM."""
