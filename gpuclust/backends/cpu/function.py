"""The CPU back end for a metric that is a Python function."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.backend import CpuBackend
from gpuclust.backends.views import SAME, Centres, Line, View, along
from gpuclust.measures import function
from gpuclust.measures.formulas import FUNCTION


class FunctionBackend(CpuBackend):
    """It has one thread, since the function holds the GIL and need not be safe to call from several."""

    def __init__(self) -> None:
        super().__init__(1)

    def tabulate(self, view: View, slots: np.ndarray, line: Line = SAME, out: Any = None) -> np.ndarray:
        if isinstance(view, Centres) and view.metric.formula is FUNCTION:
            return along(line, function.tabulate(view.metric, view.points[slots]), out)
        return super().tabulate(view, slots, line, out)
