"""Where the loops run. `protocol` says what a back end provides; this module picks one."""

import logging
import math
import os
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from numbers import Integral
from typing import Any

from gpuclust.backends import known, trust, worth
from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.cpu.function import FunctionBackend
from gpuclust.backends.protocol import Backend, Host
from gpuclust.backends.trust import Check, CheckError
from gpuclust.backends.tuning import PAIR_CELLS
from gpuclust.core.memory import format_size, free_host_memory
from gpuclust.core.threads import usable_cores
from gpuclust.inputs.arrays import on_gpu, warn

_DEAREST_COLUMN = 40  # of any formula that a GPU runs, as a multiple of a sum of squares


def open_backend(
    backend: Any,
    n_jobs: int | None,
    data: Any,
    cells: float,
    check: Callable[[], Check] = known.searches,
    column_cost: Callable[[], float] = lambda: 1,
) -> Backend:
    """The back end for a job of about `cells` pairs times columns on `data`. Use it as a context manager.

    A GPU must first pass `check`, unless there are no cells, as when arrays are only moved. `column_cost` gives the
    formula's `cost`. Both are called only if a GPU may be used.
    """
    threads, like = _threads(n_jobs), data if on_gpu(data) else None
    if not isinstance(backend, str) and _is_client(backend):
        from gpuclust.backends.dask import DaskBackend

        return DaskBackend(backend, threads)
    if backend == "auto":
        backend = os.environ.get("GPUCLUST_BACKEND") or "auto"
    if backend not in ("auto", "cpu", "cuda"):
        raise ValueError(
            f"backend (or GPUCLUST_BACKEND) must be 'auto', 'cpu' or 'cuda', or a Dask client, not {backend!r}"
        )
    if backend == "cpu" or (backend == "auto" and not _gpu_pays(like, cells, threads, check, column_cost)):
        return CpuBackend(threads)
    opened = _open_gpu(like, check() if cells else None)
    if not isinstance(opened, str):
        return opened
    if backend == "cuda":
        raise RuntimeError(f"backend='cuda' cannot be used: {opened}")
    _warn_once(opened)
    return CpuBackend(threads)


def job_cells(pairs: float, width: int) -> float:
    """The `cells` of a job that measures this many pairs of points of this many columns."""
    return pairs * (width + PAIR_CELLS)


def open_cpu(n_jobs: int | None = 1) -> Host:
    return CpuBackend(_threads(n_jobs))


def open_home(data: Any, n_jobs: int | None = None) -> Backend:
    """The back end on which `data` already lies, for work that is too light to be worth moving it."""
    return open_backend("cuda" if on_gpu(data) else "cpu", n_jobs, data, 0)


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


def _gpu_pays(like: Any, cells: float, threads: int | None, check: Callable, column_cost: Callable) -> bool:
    if like is None and cells * worth.CELL_SECONDS * _DEAREST_COLUMN <= worth.CALL_SECONDS:
        return False
    if "cupy" not in sys.modules and find_spec("cupy") is None:
        return False
    cores = min(threads or math.inf, usable_cores())
    return like is not None or worth.start.pays(cells * column_cost() * worth.CELL_SECONDS / cores, check)


def _open_gpu(like: Any, check: Check | None) -> Backend | str:
    """The back end, or why it cannot be used."""
    from gpuclust.backends import cuda

    if reason := cuda.why_unusable(like):
        return reason
    opened = cuda.CudaBackend(like)
    if check is None:
        return opened
    if trust.enabled():
        try:
            with opened:
                trust.require(opened, check)
        except CheckError as error:
            return str(error)
        except Exception as error:
            return cuda.explain(error)
    worth.start.paid(check.name)
    return opened


@cache
def _warn_once(reason: str) -> None:
    warn(f"CuPy is installed, but gpuclust is using the CPU: {reason}", RuntimeWarning)
