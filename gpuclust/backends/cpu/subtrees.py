"""Making, merging, searching and tabulating a `Subtrees` view. See docs/internals/members.md."""

import numpy as np

from gpuclust.backends.cpu.candidates import pad
from gpuclust.backends.cpu.simd.arithmetic import apart, pair
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import insert
from gpuclust.backends.cpu.simd.stack import new_stack
from gpuclust.backends.cpu.subtree_distance import farthest
from gpuclust.backends.views import Centres, Lists, Subtrees
from gpuclust.core.jit import helper, i64, kernel, u32
from gpuclust.core.merges import Merges
from gpuclust.core.threads import Pool, spans
from gpuclust.core.ties import BELOW_RANK, ceiling, ranked

_CELL = 16  # slots in the smallest cell; `arrange` splits no further
_FEW = 8  # targets in a cell that are quicker to measure than to split
_TASK_CELLS = 1 << 10
_TASK_MERGES = 1 << 12
_TASK_ROWS = 512
_SEARCH_TASKS = 32
_MATRIX_TASKS = 64


def plant(pool: Pool, table: Centres) -> Subtrees:
    """Each row of an arranged table as a cluster."""
    n, d = table.points.shape
    cells = np.empty((2 << ((n - 1) // _CELL).bit_length(), 2, d))
    nodes = np.empty((2 * n, 2, d)), np.empty(2 * n), np.empty(2 * n, np.int32)
    view = Subtrees(*table[:3], np.empty(n, np.uint32), np.empty((n, 2), np.uint32), *nodes, cells)
    lowered, width = lower(view), len(cells) // 2
    pool.each(lambda at: _plant(lowered, at.start, at.stop), spans(width, _TASK_CELLS))
    while width > 1:
        halves, wholes = cells[width : 2 * width], cells[width // 2 : width]
        np.minimum(halves[::2, 0], halves[1::2, 0], out=wholes[:, 0])
        np.maximum(halves[::2, 1], halves[1::2, 1], out=wholes[:, 1])
        width //= 2
    return view


@helper
def _margin(points: np.ndarray, offsets: np.ndarray | None, row: int, c: int) -> float:
    """Enough to cover the offset, even after the sum with the point has been rounded."""
    if offsets is None:
        return 0.0
    return 2 * abs(offsets[row, c]) + 2.0**-51 * abs(points[row, c])


@kernel
def _plant(view: Subtrees, first: int, last: int) -> None:
    for index in range(first, last):
        cell = view.cells[len(view.cells) // 2 + index]
        for c in range(cell.shape[1]):
            cell[0, c], cell[1, c] = np.inf, -np.inf
        for row in range(index * _CELL, min((index + 1) * _CELL, len(view.tops))):
            view.tops[row], view.heights[row], view.counts[row] = row, -1.0, 1
            for c in range(cell.shape[1]):
                margin = _margin(view.points, view.offsets, row, c)
                high, low = view.points[row, c] + margin, view.points[row, c] - margin
                view.boxes[row, 0, c], view.boxes[row, 1, c] = high, low
                cell[0, c], cell[1, c] = min(cell[0, c], low), max(cell[1, c], high)


def merge(pool: Pool, view: Subtrees, merges: Merges, sizes: np.ndarray, chained: bool) -> None:
    """As `Backend.merge`."""
    lowered, count = lower(view), len(merges.kept)
    pool.each(
        lambda at: _join(lowered, Merges(*(field[at] for field in merges)), sizes),
        spans(count, count + 1 if chained else _TASK_MERGES),
    )


@kernel
def _join(view: Subtrees, merges: Merges, sizes: np.ndarray) -> None:
    for t in range(len(merges.kept)):
        kept, gone = u32(merges.kept[t]), u32(merges.gone[t])
        a, b, node = view.tops[kept], view.tops[gone], u32(len(view.tops) + gone)
        view.tops[kept], view.parts[gone, 0], view.parts[gone, 1] = node, a, b
        view.heights[node], view.counts[node] = merges.height[t], view.counts[a] + view.counts[b]
        sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0.0
        for c in range(view.boxes.shape[2]):
            view.boxes[node, 0, c] = max(view.boxes[a, 0, c], view.boxes[b, 0, c])
            view.boxes[node, 1, c] = min(view.boxes[a, 1, c], view.boxes[b, 1, c])


def search(pool: Pool, view: Subtrees, lists: Lists, rows: np.ndarray, targets: np.ndarray) -> None:
    """As `Backend.descend`."""
    lowered, width = lower(view), len(view.cells) // 2
    before = np.searchsorted(targets, np.arange(0, width * _CELL + 1, _CELL, dtype=np.int32))
    pool.each(
        lambda at: _search(lowered, lists, rows[at], targets, before, np.empty_like(view.cells[:1])),
        spans(len(rows), min(max(len(rows) // _SEARCH_TASKS, _FEW), _TASK_ROWS)),
    )


@helper
def _offer(view: Subtrees, lists: Lists, i: int, j: int) -> None:
    last, near = lists.low.shape[1] - 1, lists.near[i]
    if j == i or ranked(pair(view, i, j), lists.keys[j]) > lists.low[i, last]:
        return
    best = lists.low[i, 0]
    distance = farthest(view, i, j, ceiling(best), ceiling(lists.low[i, last]))
    rank = ranked(distance, lists.keys[j])
    if rank < best or (rank == best and lists.keys[j] < lists.keys[near]):
        lists.near[i], lists.dist[i] = j, distance
    insert(lists.low, lists.ids, i, rank, np.int32(j))


@kernel
def _search(
    view: Subtrees, lists: Lists, rows: np.ndarray, targets: np.ndarray, before: np.ndarray, own: np.ndarray
) -> None:
    """A slot's own row is one of its cluster's points, so the distance between two such rows is a lower bound.

    before[t] counts the targets ahead of the t-th smallest cell, and `own` is scratch for one box.
    """
    width, last = len(view.cells) // 2, lists.low.shape[1] - 1
    cells, spreads, gaps = new_stack(width), new_stack(width), new_stack(0.0)
    for row in rows:
        i = u32(row)
        pad(lists.low, lists.ids, i, np.inf)
        lists.near[i], lists.dist[i] = -1, np.inf
        for c in range(own.shape[2]):
            own[0, 0, c], own[0, 1, c] = view.boxes[i, 1, c], view.boxes[i, 0, c]
        cells[0], spreads[0], gaps[0], depth = 1, width, 0.0, 1
        while depth:
            depth -= 1
            cell, spread = cells[depth], spreads[depth]
            if gaps[depth] * BELOW_RANK >= lists.low[i, last]:
                continue
            start, stop = before[u32(cell * spread - width)], before[u32((cell + 1) * spread - width)]
            if stop - start <= _FEW or spread == 1:
                for t in range(start, stop):
                    _offer(view, lists, i, u32(targets[u32(t)]))
                continue
            left, right = apart(view, own, 0, view.cells, 2 * cell), apart(view, own, 0, view.cells, 2 * cell + 1)
            cells[depth], cells[depth + 1] = 2 * cell + i64(left <= right), 2 * cell + i64(left > right)
            gaps[depth], gaps[depth + 1] = max(left, right), min(left, right)
            spreads[depth] = spreads[depth + 1] = spread // 2
            depth += 2


def tabulate(pool: Pool, view: Subtrees, slots: np.ndarray) -> np.ndarray:
    """As `Backend.tabulate`."""
    lowered, out = lower(view), np.empty(len(slots) * (len(slots) - 1) // 2)
    pool.each(
        lambda at: _tabulate(lowered, slots, at.start, at.stop, out), spans(len(slots), len(slots) // _MATRIX_TASKS + 1)
    )
    return out


@kernel
def _tabulate(view: Subtrees, slots: np.ndarray, first: int, last: int, out: np.ndarray) -> None:
    for s in range(first, last):
        start = s * (2 * len(slots) - 3 - s) // 2 - 1
        for t in range(s + 1, len(slots)):
            out[start + t] = farthest(view, i64(slots[s]), i64(slots[t]), np.inf, np.inf)
