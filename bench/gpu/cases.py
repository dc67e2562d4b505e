"""A linkage job on the GPU, at its full size or on a few rows that take the same route."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from bench import data

SMOKE_ROWS, REHEARSAL_ROWS = 331, 101  # primes, so that every tile has a ragged edge
_AMPLE_BYTES = 2**36
_REPEAT_SECONDS = 1.0
_MOST_REPEATS = 3


class Case(NamedTuple):
    method: str
    n: int
    d: int | None  # None for a condensed vector
    metric: str = "euclidean"
    data_set: str = "normal"
    stand_in: int = 0  # this many rows take the place of n

    def __str__(self) -> str:
        shape = f"{self.n:,} x {self.d}" if self.d else f"{self.n:,} rows, condensed"
        return f"{self.method}, {self.metric}, {shape}"

    def input(self) -> np.ndarray:
        from scipy.spatial.distance import pdist

        table = data.load(self.data_set, self.stand_in or self.n, self.d or 5)
        return table if self.d else pdist(table, self.metric)

    def run(self, y: np.ndarray) -> tuple[np.ndarray, float]:
        """The tree, and the seconds that it took."""
        import gpuclust

        with self.planned():
            start = time.perf_counter()
            Z = gpuclust.linkage(y, self.method, self.metric, backend="cuda", progress=False)
            return Z, time.perf_counter() - start

    def best_time(self, y: np.ndarray) -> float:
        """Of warm runs, so it must have run before."""
        times: list[float] = []
        while sum(times) < _REPEAT_SECONDS and len(times) < (1 if self.stand_in else _MOST_REPEATS):
            times.append(self.run(y)[1])
        return min(times)

    @contextmanager
    def planned(self) -> Iterator[None]:
        """With a stand-in, the planner chooses as for n rows, and that plan is shrunk to fit."""
        from gpuclust.engine import first_contact, plan

        choose = plan.choose

        def as_if_large(job: plan.Job, budget: int) -> plan.Plan:
            return first_contact.shrunk(choose(job._replace(n=self.n), _AMPLE_BYTES))

        with patch.object(plan, "choose", as_if_large if self.stand_in else choose):
            yield
