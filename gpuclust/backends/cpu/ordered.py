"""Merging strictly closest pair first, with lazily repaired neighbours (Müllner 2011, arXiv 1109.2378).

Each pair of clusters is *owned* by one of the two, and low[i] is at most the distance of every pair that i owns. So
when the lowest `low` still belongs to an unchanged pair, that pair is the closest. In a stored matrix the lower slot
owns a pair, which makes every search a run of one row. Among centres whichever searched last owns it, so a merge
costs one search and disturbs nobody else.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import tree as trees
from gpuclust.backends.cpu.arithmetic import LEAF, update
from gpuclust.backends.cpu.candidates import pad
from gpuclust.backends.cpu.centres import box_margins, frame, join
from gpuclust.backends.cpu.lower import lower, lower_rule
from gpuclust.backends.cpu.pool import Pool, spans
from gpuclust.backends.cpu.queue import GONE, Queue, new_queue, note, seed
from gpuclust.backends.cpu.selection import AHEAD, prefetch, rarely
from gpuclust.backends.cpu.strips import by_view
from gpuclust.backends.views import Centres, Lists, Merges, Stored
from gpuclust.jit import helper, i64, kernel, u32, u64
from gpuclust.rules import Rule

_BATCH_PAIRS = 1 << 24  # about a tenth of a second
_FLOAT32_COLUMNS = 8  # beyond this a search is bound by memory, and rounded coordinates halve it
_REBUILD = 0.7  # share of slots left at which the tree is built again


class _Matrix(NamedTuple):
    source: Stored
    live: np.ndarray  # ascending


class _Forest(NamedTuple):
    source: Centres
    tree: trees.Tree
    trail: trees.Trail
    low: np.ndarray  # (1, 4): a list to search into
    ids: np.ndarray


@helper
def _rank(live: np.ndarray, count: int, slot: int) -> int:
    below, above = 0, count
    while below < above:
        middle = (below + above) // 2
        below, above = (middle + 1, above) if live[middle] < slot else (below, middle)
    return below


@helper
def _row_minimum(view: Stored, slot: int, later: np.ndarray) -> tuple[float, int]:
    start, best, near = view.starts[slot], np.inf, i64(slot)
    for other in later:
        value = view.values[u64(start + other)]
        if rarely(value < best):
            best, near = value, i64(other)
    return best, near


@kernel
def _row_minima(view: Stored, queue: Queue, live: np.ndarray, first: int, last: int) -> None:
    for at in range(first, last):
        queue.low[live[at]], queue.near[live[at]] = _row_minimum(view, live[at], live[at + 1 :])


def _matrix_nearest(store: _Matrix, queue: Queue, slot: int) -> tuple[float, int]:
    return _row_minimum(store.source, slot, store.live[_rank(store.live, queue.clock[1], slot) + 1 : queue.clock[1]])


def _matrix_merge(store: _Matrix, queue: Queue, rule: Any, a: int, b: int, height: float) -> tuple[float, int]:
    (values, starts), live, sizes, count = store.source, store.live, queue.sizes, queue.clock[1]
    na, nb, row_a, row_b = sizes[a], sizes[b], starts[a], starts[b]
    rank_a, rank_b = _rank(live, count, a), _rank(live, count, b)
    for t in range(rank_a):
        c, ahead = u32(live[u64(t)]), starts[u32(live[u64(min(t + AHEAD // 2, rank_a))])]
        prefetch(values, ahead + a)
        prefetch(values, ahead + b)
        at = u64(starts[c] + a)
        value = values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
        if value < queue.low[c]:
            note(queue, i64(c), value, a)
    best, near = np.inf, a
    for t in range(rank_a + 1, rank_b):
        c = u32(live[u64(t)])
        prefetch(values, starts[u32(live[u64(min(t + AHEAD, rank_b))])] + b)
        at = u64(row_a + c)
        value = values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
        if rarely(value < best):
            best, near = value, i64(c)
    for t in range(rank_b, count):
        c = live[u64(t)] = u32(live[u64(t + 1)])
        at = u64(row_a + c)
        value = values[at] = update(rule, values[at], values[u64(row_b + c)], height, na, nb, sizes[c])
        if rarely(value < best):
            best, near = value, i64(c)
    sizes[a], sizes[b] = na + nb, 0.0
    return best, near


def _forest_nearest(store: _Forest, queue: Queue, slot: int) -> tuple[float, int]:
    pad(store.low, store.ids, i64(0), np.inf)
    trees.climb(store.tree, store.source, store.trail, store.tree.lane[slot] // LEAF)
    trees.search(store.tree, store.source, store.trail, slot, store.low, store.ids, i64(0), i64(0))
    return store.low[0, 0], i64(store.ids[0, 0])


def _forest_merge(store: _Forest, queue: Queue, rule: Any, a: int, b: int, height: float) -> tuple[float, int]:
    tree = store.tree
    join(store.source, rule, queue.sizes, a, b)
    trees.place(tree, store.source, a)
    trees.remove(tree, b)
    trees.refit_above(tree, a)
    trees.refit_above(tree, b)
    return _nearest(store, queue, a)


_nearest = by_view({_Matrix: _matrix_nearest, _Forest: _forest_nearest})
# Merges b into a, and returns the nearest that a then owns.
_merge = by_view({_Matrix: _matrix_merge, _Forest: _forest_merge})


@kernel
def _advance(store: Any, queue: Queue, rule: Any, ceiling: float, out: Merges) -> int:
    """Take up to len(out) steps, each a search. Returns the number of merges, or its complement at the end."""
    done = 0
    for _ in range(len(out.kept)):
        slot = i64(queue.winners[1])
        height, near = queue.low[slot], i64(queue.near[slot])
        if queue.clock[1] == 1 or height > ceiling:
            return ~done
        if queue.born[near] <= queue.seen[slot]:
            slot, gone = min(slot, near), max(slot, near)
            out.kept[done], out.gone[done], out.height[done] = slot, gone, height
            done += 1
            queue.clock[0] += 1
            queue.clock[1] -= 1
            queue.born[slot], queue.born[gone] = queue.clock[0], GONE
            note(queue, gone, np.inf, gone)
            low, near = _merge(store, queue, rule, slot, gone, height)
        else:
            low, near = _nearest(store, queue, slot)
        note(queue, slot, low, near)
    return done


def _precision(view: Centres, nearest: np.ndarray) -> type:
    """Float32 if it is worth having, and can tell most clusters' neighbours apart."""
    d = view.points.shape[1]
    if d <= _FLOAT32_COLUMNS:
        return np.float64
    blur = box_margins(np.float32, d)[1] * d / frame(view.points)[1] ** 2
    return np.float32 if np.quantile(nearest, 0.1) > blur else np.float64


def _forest(pool: Pool, view: Centres, sizes: np.ndarray, dtype: type) -> _Forest:
    tree = trees.build(pool, view, np.flatnonzero(sizes).astype(np.int32), dtype)
    trees.label(tree, np.empty(0, np.int32))
    return _Forest(lower(view), tree, trees.new_trail(tree), np.empty((1, 4)), np.empty((1, 4), np.int32))


def ordered(
    pool: Pool, view: Stored | Centres, rule: Rule, sizes: np.ndarray, ceiling: float, lists: Lists | None
) -> Iterator[Merges]:
    n, live, tag = len(sizes), sizes.nonzero()[0].astype(np.int32), lower_rule(rule)
    queue = new_queue(sizes, len(live))
    store: Any
    if isinstance(view, Stored):
        store, built, cells = _Matrix(view, live), 0, 1
        pool.each(lambda at: _row_minima(view, queue, live, at.start, at.stop), spans(len(live), (1 << 21) // n + 1))
    else:
        assert lists is not None
        dtype = _precision(view, lists.dist[live])
        store, built, cells = _forest(pool, view, sizes, dtype), len(live), view.points.shape[1] // 16 + 1
        queue.low[live], queue.near[live] = lists.dist[live], lists.near[live]
    seed(queue)
    done = 0
    while done >= 0:
        left = int(queue.clock[1])
        if left < _REBUILD * built:
            store = None  # frees the old tree first
            store, built = _forest(pool, view, sizes, dtype), left  # type: ignore[arg-type]
        steps = min(4 * left, _BATCH_PAIRS // (left * cells) + 16)
        out = Merges(np.empty(steps, np.int32), np.empty(steps, np.int32), np.empty(steps))
        done = _advance(store, queue, tag, float(ceiling), out)
        yield Merges(*(part[: max(done, ~done)] for part in out))
