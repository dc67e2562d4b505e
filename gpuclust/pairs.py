"""The one way in for every function that takes `y` and `metric`."""

import math
from typing import Any

import numpy as np

from gpuclust import inputs
from gpuclust.backends import open_backend
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres, Stored, condensed_starts
from gpuclust.inputs import Distances
from gpuclust.measures import Measure, Prepared, find_measure

_PAIR_CELLS = 16  # what a pair costs beyond its columns


class Pairs:
    """The distances among n observations, given as a table and a metric, a condensed vector or a square matrix.

    Making one checks names and shapes and is instant, so that a job can be refused before its values are read.
    """

    def __init__(self, y: Any, metric: Any, params: dict[str, Any]) -> None:
        self.y = inputs.as_array(y)
        self.params = params
        precomputed = isinstance(metric, str) and metric == "precomputed"
        self.n = inputs.count_rows(self.y.shape, precomputed)
        self.d = 0 if precomputed or len(self.y.shape) == 1 else self.y.shape[1]  # 0 for stored distances
        self.measure: Measure | None = find_measure(metric, params) if self.d else None
        if params and not self.d:
            raise TypeError(f"unexpected parameter {next(iter(params))!r}: the distances are already computed")

    def open(self, backend: Any, n_jobs: int | None) -> Backend:
        """The back end for about one pass over the pairs."""
        return open_backend(backend, n_jobs, self.y, self.n**2 / 2 * (self.d + _PAIR_CELLS))

    def held(self, backend: Backend) -> int:
        """The bytes that reading may allocate."""
        moved = inputs.on_gpu(self.y) != (backend.name == "cuda")
        converted = moved or not inputs.usable_as_is(self.y, np.float64 if self.d else np.float32)
        # A table may be copied once more: to normalise it, or to reorder it and leave out repeated rows.
        return 8 * math.prod(self.y.shape) * (converted + bool(self.d))

    def read(self, backend: Backend) -> Prepared | Distances:
        """Check the values, and put them on the device."""
        if self.measure is None:
            return inputs.read_distances(backend, self.y, self.n)
        table = inputs.read_table(backend, self.y)
        inputs.warn_if_distances(backend, table)
        return self.measure.prepare(backend, table, **self.params)


def stored(backend: Backend, data: Distances) -> Stored:
    """The user's distances where they are. If they are float32, only `Backend.load` takes them."""
    xp, n = backend.xp, data.n
    return Stored(data.values, xp.arange(n, dtype=np.int64) * n if data.square else condensed_starts(xp, n))


def point_view(backend: Backend, data: Prepared | Distances) -> tuple[Centres | Stored, int]:
    """A view of the observations, and the power of two that its distances are to be multiplied by.

    Stored distances may be negative by a rounding error.
    """
    if isinstance(data, Prepared):
        return Centres(data.points, data.metric), data.exponent
    view = stored(backend, data)
    if view.values.dtype != np.float64:
        view = Stored(backend.load(view, 1.0, False, None), condensed_starts(backend.xp, data.n))
    return view, 0
