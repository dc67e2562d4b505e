"""Passes over many pairs: into a condensed vector, into a rectangle, or into candidate lists."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.cpu.arithmetic import ROWS
from gpuclust.backends.cpu.candidates import conclude, reset
from gpuclust.backends.cpu.lower import aligned, lower
from gpuclust.backends.cpu.pool import Pool, spans
from gpuclust.backends.cpu.selection import RUN, first_bit, insert, under
from gpuclust.backends.cpu.strips import Block, block_lanes, new_block, pack, strip
from gpuclust.backends.views import Lists, Members, Stored, View, condensed_starts
from gpuclust.jit import kernel, u32

# Work is counted in cells: one column of one pair, about a twentieth of a nanosecond.
LEAST_TASK = 4e6  # a thread takes some 50 microseconds to wake
LARGEST_TASK = 2e9  # keeps Ctrl-C prompt
PAIR_CELLS = 16  # what a pair costs beyond its columns


def pair_cells(view: View, slots: np.ndarray) -> float:
    """The work in a typical pair of these slots."""
    if isinstance(view, Stored):
        return PAIR_CELLS
    points = 1.0
    if isinstance(view, Members):
        points += float((view.count[slots] - 1).sum(where=view.profiled[slots] < 0)) / len(slots)
    return points * points * (view.points.shape[1] + PAIR_CELLS)


def _side(count: int, cells: float) -> int:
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
    height = min(_side(len(rows), cells), len(rows))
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


@kernel
def _select(
    view: Any,
    block: Block,
    lists: Lists,
    queries: np.ndarray,
    targets: np.ndarray,
    mutual: bool,
    groups: np.ndarray,
    unit: float,
    limits: np.ndarray,
    lane_groups: np.ndarray,
) -> None:
    """Offer each target to each query's list and, if `mutual`, the reverse. A distance is `unit` times the view's."""
    low, ids, last, per_unit = lists.low, lists.ids, lists.low.shape[1] - 1, 1.0 / unit
    while len(queries):
        count, lanes = pack(view, block, queries)
        for c in range(count):
            limits[c] = low[queries[c], last] * per_unit
            lane_groups[c] = groups[queries[c]] if len(groups) else queries[c]
        for top in range(0, len(targets), ROWS):
            for r in range(strip(view, block, queries[:count], lanes, targets, top)):
                j = block.rows[r]
                group = groups[j] if len(groups) else j
                limit = low[j, last] * per_unit if mutual else -np.inf
                for start in range(0, count, RUN):
                    hits = under(block.out, r, start, limits, limit, lane_groups, group)
                    if count - start < RUN:
                        hits &= (1 << (count - start)) - 1
                    while hits:
                        c = u32(start + first_bit(hits))
                        hits &= hits - 1
                        i, value = queries[c], block.out[r, c]
                        if value < limits[c]:
                            insert(low, ids, i, value * unit, j)
                            limits[c] = low[i, last] * per_unit
                        if value < limit:
                            insert(low, ids, j, value * unit, i)
                            limit = low[j, last] * per_unit
        queries = queries[count:]


def _tournament(blocks: list[slice]) -> Iterator[list[tuple[slice, slice]]]:
    """Every pair of blocks once, in steps within which no block appears twice. Each block first meets itself."""
    yield [(block, block) for block in blocks]
    seats = len(blocks) | 1
    for step in range(seats):
        pairs = [(i, (step - i) % seats) for i in range(len(blocks))]
        yield [(blocks[i], blocks[j]) for i, j in pairs if j < i]


def scan(
    pool: Pool, view: View, lists: Lists, rows: np.ndarray, targets: np.ndarray, groups: Any, unit: float = 1.0
) -> None:
    cells, lowered, symmetric = pair_cells(view, targets), lower(view), rows is targets
    labels = np.empty(0, np.int32) if groups is None else groups

    def task(tile: tuple[slice, slice]) -> None:
        queries = rows[tile[0]]
        block = new_block(view, queries)
        limits, lane_groups = (aligned(block.out.shape[1:], dtype) for dtype in (block.out.dtype, np.int32))
        mutual = symmetric and tile[0] != tile[1]
        _select(lowered, block, lists, queries, targets[tile[1]], mutual, labels, unit, limits, lane_groups)

    reset(lists, rows)
    if symmetric:
        for step in _tournament(spans(len(rows), _side(len(rows), cells))):
            pool.each(task, step)
    else:
        share = max(len(rows) / max(2, pool.threads), LEAST_TASK / cells / len(targets))
        blocks = spans(len(rows), min(block_lanes(view), int(share // (RUN // 2) + 1) * (RUN // 2)))
        for part in spans(len(targets), int(LARGEST_TASK / cells / block_lanes(view)) + ROWS):
            pool.each(task, [(block, part) for block in blocks])
    conclude(lists, rows)
