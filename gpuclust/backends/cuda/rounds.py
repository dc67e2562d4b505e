"""The bookkeeping of a round, each step in one launch. See ``rounds.cu``."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.views import Array, Lineage, Lists
from gpuclust.core.merges import Merges

_RESIDENT_BLOCKS = source.constant(source.read("rounds.cu"), "RESIDENT_BLOCKS")
BLOCK_ITEMS = 1024  # fewer would not repay a block's part in the barriers


class GridBarrier(NamedTuple):
    """See ``grid.cuh``."""

    arrivals: Array


class Slots(NamedTuple):
    slots: Array


class Bookkeeper:
    """Holds the few cells through which a grid's blocks work together, and the host hears of it."""

    def __init__(self, xp: Any) -> None:
        self._xp, self._most_blocks = xp, _RESIDENT_BLOCKS * multiprocessors()
        self._counts, self._tallies = xp.zeros(2, np.int32), xp.empty(2 * self._most_blocks, np.int32)
        self._barrier = GridBarrier(xp.zeros(1, np.uint32))

    def _launch(self, name: str, items: int, *arguments: Any) -> None:
        blocks = min(max(ceil_div(items, BLOCK_ITEMS), 1), self._most_blocks)
        kernel("rounds.cu", name)(blocks, *arguments, self._tallies, self._barrier)

    def limit_at(self, lists: Lists, live: Array, share: float) -> Array:
        limit = self._xp.empty(1)
        kernel("rounds.cu", "limit_at")(1, lists, Slots(live), share, limit)
        return limit

    def review(self, lists: Lists, live: Array, limit: Array, ceiling: float, out: Merges) -> tuple[Array, int]:
        due = self._xp.empty(len(live), np.int32)
        self._launch("review", len(live), lists, Slots(live), limit, ceiling, due, out, self._counts)
        due_count, pair_count = self._counts.tolist()
        return due[:due_count], pair_count

    def retire(self, lists: Lists, lineage: Lineage, merges: Merges, live: Array) -> Array:
        left = self._xp.empty(len(live) - len(merges.kept), np.int32)
        self._launch("retire", len(live), lists, lineage, merges, Slots(live), left)
        return left

    def shorten(self, edges: Merges, lists: Lists, rows: Array, groups: Array) -> Array:
        xp, count = self._xp, len(edges.kept)
        scratch, doubtful = (xp.empty(count, np.int64), xp.empty(count, np.uint64)), xp.empty(len(rows), np.int32)
        self._launch(
            "shorten", max(len(rows), count), edges, lists, Slots(rows), groups, *scratch, doubtful, self._counts
        )
        return doubtful[: self._counts.tolist()[0]]
