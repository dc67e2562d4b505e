"""Whether a job is long enough on this machine's CPU to pay for starting the GPU.

The CPU's figure is from the benchmarks on two AVX2 cores. The GPU's are estimates, but for the time to compile.
"""

import os
from collections.abc import Callable
from pathlib import Path

from gpuclust.backends import trust

CELL_SECONDS = 6e-11  # on one core, for a column of a pair of rows
CALL_SECONDS = 0.05  # the copies, launches and waits of any call
CONTEXT_SECONDS = 1.0  # once in a process: importing CuPy, starting CUDA and cuBLAS, and loading compiled modules
COMPILE_SECONDS = 5.0  # once on a machine: the 65 or so modules of a linkage
CHECK_SECONDS = 0.5  # once on a machine: first contact, besides what it compiles for the job


class Start:
    """What starting the GPU would still cost this process, and what not starting it has cost so far.

    A loop of jobs that are each too short to pay for the start takes the GPU once they would have paid together.
    """

    def __init__(self) -> None:
        self.opened = False  # this process has a context
        self._used: set[str] = set()
        self._forgone = 0.0  # seconds

    def pays(self, cpu_seconds: float, check: Callable[[], trust.Check]) -> bool:
        """`check` names the kind of job."""
        if cpu_seconds <= CALL_SECONDS:
            return False
        self._forgone += cpu_seconds - CALL_SECONDS
        seconds = 0.0 if self.opened else CONTEXT_SECONDS
        if self._forgone < seconds or self._forgone < seconds + self._first_use_seconds(check().name):
            return False
        self._forgone = 0.0
        return True

    def paid(self, name: str) -> None:
        self.opened = True
        self._used.add(name)

    def _first_use_seconds(self, name: str) -> float:
        if name in self._used:
            return 0.0
        if trust.enabled() and not trust.passed_on_any_card(name):
            return COMPILE_SECONDS + CHECK_SECONDS
        return 0.0 if _cupy_has_kernels() else COMPILE_SECONDS


def _cupy_has_kernels() -> bool:
    return os.environ.get("CUPY_CACHE_IN_MEMORY", "0") == "0" and any(_cupy_cache().glob("*.cubin"))


def _cupy_cache() -> Path:
    return Path(os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache"))


start = Start()
