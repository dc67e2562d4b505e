"""Passes over many pairs into a condensed vector or a rectangle, and how such passes are cut into tasks."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.arithmetic import ROWS
from gpuclust.backends.cpu.lower import lower
from gpuclust.backends.cpu.pool import Pool
from gpuclust.backends.cpu.selection import RUN
from gpuclust.backends.cpu.strips import Block, new_block, pack, strip
from gpuclust.backends.views import Members, Stored, View
from gpuclust.jit import kernel, u64

# Work is counted in cells: one column of one pair, about a twentieth of a nanosecond.
LEAST_TASK = 2e7  # starting a thread costs a fifth of this
LARGEST_TASK = 2e9  # keeps Ctrl-C prompt
PAIR_CELLS = 16  # what a pair costs beyond its columns


def pair_cells(view: View, slots: np.ndarray) -> float:
    """The work in a typical pair of these slots."""
    if isinstance(view, Stored):
        return PAIR_CELLS
    points = 1.0
    if isinstance(view, Members):
        points += float((view.count[slots] - 1).sum(where=view.profiled[slots] < 0)) / len(slots)
    return points * points * (view.points.shape[1] * view.metric.formula.cost + PAIR_CELLS)


def task_side(count: int, cells: float) -> int:
    """The side of a square task. It ignores the number of threads, since it decides the order in which ties are met."""
    side = min(max(count / 16, (LEAST_TASK / cells) ** 0.5), (LARGEST_TASK / cells) ** 0.5)
    return int(side // RUN + 1) * RUN if side > RUN else max(int(side), 1)


@kernel
def _write(
    view: Any, block: Block, rows: np.ndarray, columns: np.ndarray, tile: tuple, upper: bool, out: np.ndarray
) -> None:
    """Fill in one tile of the rectangle or, if `upper`, of the condensed vector."""
    first, last, left, right = tile
    down, n = rows[first:last], len(columns)
    while left < right:
        count, lanes = pack(view, block, columns[left:right])
        for top in range(first, min(last, left + count - 1) if upper else last, ROWS):
            for r in range(strip(view, block, columns[left : left + count], lanes, down, top - first)):
                i = top + r
                skipped = max(i + 1 - left, 0) if upper else 0
                start = i * n + left + skipped - upper * ((i + 1) * (i + 2) // 2)
                for c in range(count - skipped):
                    out[u64(start + c)] = block.out[r, u64(skipped + c)]
        left += count


def _tiles(m: int, n: int, cells: float, upper: bool) -> list[tuple[int, int, int, int]]:
    """The first and last rows and columns of each task."""
    if m * n * cells <= LEAST_TASK * (1 + upper):
        return [(0, m, 0, n)]
    height = min(task_side(m, cells), m)
    width = max(height, int(min(LARGEST_TASK / 8, max(LEAST_TASK, cells * height * n / 4)) / cells / height))
    return [
        (top, min(top + height, m), left, min(left + width, n))
        for top in range(0, m, height)
        for left in range(top if upper else 0, n, width)
    ]


def _fill(pool: Pool, view: View, rows: np.ndarray, columns: np.ndarray, upper: bool, out: np.ndarray) -> None:
    lowered = lower(view)

    def task(tile: tuple[int, int, int, int]) -> None:
        _write(lowered, new_block(view, columns[tile[2] : tile[3]]), rows, columns, tile, upper, out)

    pool.each(task, _tiles(len(rows), len(columns), pair_cells(view, columns), upper))


def tabulate(pool: Pool, view: View, slots: np.ndarray) -> np.ndarray:
    out = np.empty(len(slots) * (len(slots) - 1) // 2)
    if out.size:
        _fill(pool, view, slots, slots, True, out)
    return out


def cross(pool: Pool, view: View, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), len(columns)))
    if out.size:
        _fill(pool, view, rows, columns, False, out.ravel())
    return out
