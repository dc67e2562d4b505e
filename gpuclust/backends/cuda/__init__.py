"""The CUDA back end: CuPy for arrays, and the kernels of ``kernels/``, compiled at run time, for the inner loops.

A translation unit is ``common.cuh``, then generated code that fixes the view, the formula and the rule (`codegen`),
then one ``.cu`` file. `launch` compiles it and checks every call. Importing this package does not import CuPy.
"""

from gpuclust.backends.cuda.backend import CudaBackend
from gpuclust.backends.cuda.device import explain, why_unusable

__all__ = ["CudaBackend", "explain", "why_unusable"]
