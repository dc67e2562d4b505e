"""How a scan is divided among CPU workers. A share is a selection of the tiles that the CPU back end would scan.

A band of rows gives finished lists. A symmetric scan takes two stages: bands of its first step, which give every row
a bound; then runs of the other tiles, each starting from those bounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpuclust.backends.cpu.scan import Step
from gpuclust.backends.cpu.simd.selection import insert
from gpuclust.core.jit import kernel

Stage = Literal["band", "opening", "rest"]


def portion(total: int, index: int, count: int) -> slice:
    """The index-th of `count` nearly equal parts of range(total)."""
    return slice(total * index // count, total * (index + 1) // count)


@dataclass
class Share:
    """Part `index` of `count` of one stage of a scan of `rows` rows. Calling it picks its tiles out of the steps."""

    stage: Stage
    index: int
    count: int
    rows: int
    covered: slice | None = None  # afterwards, the rows whose lists it has filled

    def __call__(self, steps: Iterator[Step]) -> Iterator[Step]:
        first = next(steps)
        if self.stage == "rest":
            self.covered = slice(0, self.rows)
            wanted, seen = portion(len(first) * (len(first) - 1) // 2, self.index, self.count), 0
            for step in steps:
                yield step[max(wanted.start - seen, 0) : max(wanted.stop - seen, 0)]
                seen += len(step)
            return
        band = portion(self.rows, self.index, self.count)
        middles = [(down.start + down.stop) // 2 for down, _ in first]
        own = slice(*np.searchsorted(middles, (band.start, band.stop)))
        self.covered = slice(first[own][0][0].start, first[own][-1][0].stop) if first[own] else slice(0, 0)
        yield first[own]
        if self.stage == "band":
            yield from (step[own] for step in steps)


@kernel
def absorb(ids: np.ndarray, low: np.ndarray, rows: np.ndarray, more_ids: np.ndarray, more_low: np.ndarray) -> None:
    """Insert the entries of the r-th further list into the list of rows[r]."""
    for r in range(len(rows)):
        for t in range(low.shape[1]):
            if more_ids[r, t] < 0 or more_low[r, t] >= low[rows[r], low.shape[1] - 1]:
                break
            insert(low, ids, rows[r], more_low[r, t], more_ids[r, t])
