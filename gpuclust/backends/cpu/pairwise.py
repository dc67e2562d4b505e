"""Passes over many pairs into a condensed vector or a rectangle, and how such passes are cut into tasks."""

import math
from typing import Any

import numpy as np

from gpuclust.backends.cpu.rounded import Rounded, Screened
from gpuclust.backends.cpu.simd.arithmetic import ROWS
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import RUN
from gpuclust.backends.cpu.strips import Block, between, new_block, pack, strip
from gpuclust.backends.protocol import Backend
from gpuclust.backends.tuning import PAIR_CELLS, cells_of
from gpuclust.backends.views import SAME, Centres, Line, Members, Stored, Subtrees, View
from gpuclust.core.jit import i64, kernel, u64
from gpuclust.core.threads import Pool, spans, visible_cores

# Work is counted in cells: one column of one pair, about a twentieth of a nanosecond.
LEAST_TASK = 2e7  # starting a thread costs a fifth of this
LARGEST_TASK = 2e9  # keeps Ctrl-C prompt
SIFTED_CELLS, FOLDED_CELLS = 6, 14  # in a screen, a pair of centres or of members besides its words
_BAND = 128  # rows: enough to repay packing the columns, and few enough that their part of the result stays in cache
_SPARSE_BAND = 1024  # an index costs more than packing
_TASKS = 16  # so many for each thread keep them evenly busy


def pair_cells(view: View | Rounded | Screened, slots: np.ndarray) -> float:
    """The work in a typical pair of these slots."""
    if isinstance(view, Stored):
        return PAIR_CELLS
    if isinstance(view, Rounded):
        return view.words.shape[1] * view.word_cells + SIFTED_CELLS
    points = 1.0
    if isinstance(view, Members | Screened):
        points += float((view.count[slots] - 1).sum(where=view.profiled[slots] < 0)) / len(slots)
    if isinstance(view, Screened):
        return points * points * (view.table.words.shape[1] * view.table.word_cells + FOLDED_CELLS)
    if isinstance(view, Subtrees):
        points = (len(view.tops) / len(slots)) ** 0.5
    return points * points * cells_of(view.metric, view.points.shape[1])


def task_side(count: int, cells: float, threads: int) -> int:
    """The side of a square task. A step of a tournament has half as many tasks as there are sides."""
    side = min(max(count / max(16, 4 * threads), (LEAST_TASK / cells) ** 0.5), (LARGEST_TASK / cells) ** 0.5)
    return int(side // RUN + 1) * RUN if side > RUN else max(int(side), 1)


@kernel
def _write(
    view: Any, block: Block, rows: Any, columns: Any, tile: tuple, upper: bool, trim: bool, line: Line, out: Any
) -> None:
    """Fill in one tile of the rectangle or, if `upper`, of the condensed vector.

    With `trim`, panels that lie wholly below the diagonal are left out.
    """
    first, last, left, right = tile
    down, n, width = rows[first:last], len(columns), block.panels.shape[2]
    while left < right:
        count, lanes = pack(view, block, columns[left:right])
        for top in range(first, min(last, left + count - 1) if upper else last, ROWS):
            idle = max(top + 1 - left, 0) // width * trim
            rest = Block(block.out, block.rows, block.panels[idle:], *block[3:])
            for r in range(strip(view, rest, columns[left : left + count], lanes - idle * width, down, top - first)):
                i = top + r
                skipped = max(i + 1 - left, 0) if upper else 0
                source, target = skipped - idle * width, i * n + left + skipped - upper * ((i + 1) * (i + 2) // 2)
                for c in range(count - skipped):
                    out[u64(target + c)] = line[0] + line[1] * block.out[r, u64(source + c)]
        left += count


def _tiles(m: int, n: int, cells: float, band: int, upper: bool) -> list[tuple[int, int, int, int]]:
    """The first and last rows and columns of each task.

    Tasks are whole bands where they can be, or two threads would wait for the same new page of the result.
    """
    if m * n * cells <= LEAST_TASK * (1 + upper):
        return [(0, m, 0, n)]
    pairs = min(max(LEAST_TASK / 2 / cells, m * n / _TASKS / visible_cores()), LARGEST_TASK / 4 / cells)
    height = math.ceil(min(max(band, pairs / n), m, max(pairs / RUN, pairs**0.5)))
    width = math.ceil(pairs / height)
    width += -width % RUN if width > RUN // 2 else 0
    return [
        (top, min(top + height, m), left, min(left + width, n))
        for top in range(0, m, height)
        for left in range(top if upper else 0, n, width)
    ]


def triangle_tiles(n: int, cells: float) -> list[tuple[int, int, int, int]]:
    """Tasks that cover the pairs among n slots, each of so many cells."""
    return _tiles(n, n, cells, _SPARSE_BAND, True)


def _fill(pool: Pool | Backend, view: View, rows: Any, columns: Any, upper: bool, line: Line, out: Any) -> None:
    lowered, trim = lower(view), upper and isinstance(view, Centres)

    def task(tile: tuple[int, int, int, int]) -> None:
        _write(lowered, new_block(view, columns[tile[2] : tile[3]]), rows, columns, tile, upper, trim, line, out)

    band = _BAND if isinstance(view, Stored) or view.metric.formula.layout == "dense" else _SPARSE_BAND
    pool.each(task, _tiles(len(rows), len(columns), pair_cells(view, columns), band, upper))


def tabulate(pool: Pool | Backend, view: View, slots: np.ndarray, line: Line = SAME, out: Any = None) -> np.ndarray:
    out = np.empty(len(slots) * (len(slots) - 1) // 2) if out is None else out
    if out.size:
        _fill(pool, view, slots, slots, True, line, out)
    return out


def cross(
    pool: Pool | Backend, view: View, rows: np.ndarray, columns: np.ndarray, line: Line = SAME, out: Any = None
) -> np.ndarray:
    out = np.empty((len(rows), len(columns))) if out is None else out
    if out.size:
        _fill(pool, view, rows, columns, False, line, out.ravel())
    return out


@kernel
def _measure_listed(view: Any, first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    for t in range(len(out)):
        out[t] = max(between(view, i64(first[t]), i64(second[t])), 0.0)


def listed(pool: Pool, view: View, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lowered, step, out = lower(view), int(LEAST_TASK / pair_cells(view, first)) + 1, np.empty(len(first))
    pool.each(lambda at: _measure_listed(lowered, first[at], second[at], out[at]), spans(len(out), step))
    return out
