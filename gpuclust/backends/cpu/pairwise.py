"""Passes over many pairs into a condensed vector or a rectangle, and how such passes are cut into tasks."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.arithmetic import ROWS
from gpuclust.backends.cpu.lower import lower
from gpuclust.backends.cpu.pool import Pool, spans
from gpuclust.backends.cpu.selection import RUN
from gpuclust.backends.cpu.strips import Block, new_block, pack, strip
from gpuclust.backends.views import Members, Stored, View, condensed_starts
from gpuclust.jit import kernel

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
    view: Any, block: Block, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, starts: np.ndarray, skip: int
) -> None:
    """out[starts[r] + c] = distance(rows[r], columns[c]) wherever c >= r + skip."""
    done = 0
    while done < len(columns):
        count, lanes = pack(view, block, columns[done:])
        for top in range(0, min(len(rows), done + count - skip), ROWS):
            for r in range(strip(view, block, columns[done : done + count], lanes, rows, top)):
                first = max(top + r + skip - done, 0)
                source, target = block.out[r, first:count], out[starts[top + r] + done + first :]
                for c in range(len(source)):
                    target[c] = source[c]
        done += count


def _fill(pool: Pool, view: View, rows: Any, columns: Any, out: np.ndarray, starts: np.ndarray, upper: bool) -> None:
    cells, lowered = pair_cells(view, columns), lower(view)
    small = len(rows) * len(columns) * cells <= LEAST_TASK * (1 + upper)
    height = len(rows) if small else min(task_side(len(rows), cells), len(rows))
    width = max(height, int(min(LARGEST_TASK / 8, max(LEAST_TASK, cells * height * len(columns) / 4)) / cells / height))

    def task(tile: tuple[slice, slice]) -> None:
        down, across = tile
        skip = down.start + 1 - across.start if upper else -len(rows)
        part = columns[across]
        _write(lowered, new_block(view, part), rows[down], part, out, starts[down] + across.start, skip)

    tiles = [
        (down, slice(left, left + width))
        for down in spans(len(rows), height)
        for left in range(down.start if upper else 0, len(columns), width)
    ]
    pool.each(task, tiles)


def tabulate(pool: Pool, view: View, slots: np.ndarray) -> np.ndarray:
    out = np.empty(len(slots) * (len(slots) - 1) // 2)
    if out.size:
        _fill(pool, view, slots, slots, out, condensed_starts(np, len(slots)), upper=True)
    return out


def cross(pool: Pool, view: View, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out = np.empty((len(rows), len(columns)))
    if out.size:
        _fill(pool, view, rows, columns, out.reshape(-1), np.arange(len(rows)) * len(columns), upper=False)
    return out
