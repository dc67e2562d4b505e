"""The CPU back end for a metric that is a Python function."""

import numpy as np

from gpuclust.backends.cpu.backend import CpuBackend
from gpuclust.backends.views import Centres, View
from gpuclust.measures import function
from gpuclust.measures.formulas import FUNCTION


class FunctionBackend(CpuBackend):
    """It has one thread, since the function holds the GIL and need not be safe to call from several."""

    def __init__(self) -> None:
        super().__init__(1)

    def tabulate(self, view: View, slots: np.ndarray) -> np.ndarray:
        if isinstance(view, Centres) and view.metric.formula is FUNCTION:
            return function.tabulate(view.metric, view.points[slots])
        return super().tabulate(view, slots)
