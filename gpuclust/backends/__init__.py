"""Where the loops run. `protocol` says what a back end provides; this module picks one."""

import logging
import os
import sys
from functools import cache
from importlib.util import find_spec
from numbers import Integral
from typing import Any

from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.cpu.function import FunctionBackend
from gpuclust.backends.cpu.pairwise import PAIR_CELLS
from gpuclust.backends.protocol import Backend
from gpuclust.core.memory import format_size, free_host_memory
from gpuclust.core.threads import usable_cores
from gpuclust.inputs.arrays import on_gpu, warn

# Cells (pairs times columns) that a few CPU cores finish in about the tenth of a second that a GPU job needs to get
# going. The GPU's side of that is an estimate.
GPU_WORTHWHILE = 2e9


def open_backend(backend: Any, n_jobs: int | None, data: Any, cells: float) -> Backend:
    """The back end for a job of about `cells` pairs times columns on `data`. Use it as a context manager."""
    threads, like = _threads(n_jobs), data if on_gpu(data) else None
    if not isinstance(backend, str) and _is_client(backend):
        from gpuclust.backends.dask import DaskBackend

        return DaskBackend(backend, threads)
    if backend == "auto":
        backend = os.environ.get("GPUCLUST_BACKEND") or "auto"
    if backend == "auto":
        backend = "cuda" if (like is not None or cells >= GPU_WORTHWHILE) and _gpu_found(like) else "cpu"
    if backend == "cpu":
        return CpuBackend(threads)
    if backend != "cuda":
        raise ValueError(
            f"backend (or GPUCLUST_BACKEND) must be 'auto', 'cpu' or 'cuda', or a Dask client, not {backend!r}"
        )
    from gpuclust.backends import cuda

    if reason := cuda.why_unusable(like):
        raise RuntimeError(f"backend='cuda' cannot be used: {reason}")
    return cuda.CudaBackend(like)


def job_cells(pairs: float, width: int) -> float:
    """The `cells` of a job that measures this many pairs of points of this many columns."""
    return pairs * (width + PAIR_CELLS)


def open_host(backend: Any, n_jobs: int | None, calls_python: bool = False) -> Backend:
    """The back end for a metric that only this machine's CPU can run, such as one that calls a Python function."""
    if type(opened := open_backend(backend, n_jobs, None, 0)) is not CpuBackend:
        logging.getLogger("gpuclust").info(
            "using this machine's CPU, which alone runs this metric on this kind of table"
        )
        opened = CpuBackend(_threads(n_jobs))
    return FunctionBackend() if calls_python else opened


def gathered(data: Any, backend: Any) -> Any:
    """A Dask collection computed by the cluster given as `backend`, which need not be Dask's default."""
    if not (_is_client(backend) and hasattr(data, "__dask_graph__")):
        return data
    size = getattr(data, "nbytes", None)  # NaN where the chunks' lengths are not known
    if isinstance(size, Integral) and int(size) > (free := free_host_memory()):
        raise MemoryError(
            f"the client must hold all {format_size(int(size))} of the input, but has {format_size(free)} free"
        )
    return data.compute(scheduler=backend)


def _is_client(backend: Any) -> bool:
    """Whoever has a Dask client has imported Dask."""
    return isinstance(backend, getattr(sys.modules.get("distributed"), "Client", ()))


def _threads(n_jobs: Any) -> int | None:
    """Negative numbers count back from all cores, as in joblib."""
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}")
    return int(n_jobs) if int(n_jobs) > 0 else max(1, usable_cores() + 1 + int(n_jobs))


def _gpu_found(like: Any) -> bool:
    if "cupy" not in sys.modules and find_spec("cupy") is None:
        return False
    from gpuclust.backends import cuda

    if reason := cuda.why_unusable(like):
        _warn_once(reason)
    return not reason


@cache
def _warn_once(reason: str) -> None:
    warn(f"CuPy is installed, but gpuclust is using the CPU: {reason}", RuntimeWarning)
