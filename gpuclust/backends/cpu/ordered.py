"""Merging strictly closest pair first, with lazily repaired neighbours (Müllner 2011, arXiv 1109.2378).

Each pair of clusters is *owned* by one of the two, and low[i] is at most the distance of every pair that i owns. So
when the lowest `low` still belongs to an unchanged pair, that pair is the closest. In a stored matrix the lower slot
owns a pair, which makes every search a run of one row. Among centres whichever searched last owns it, so a merge
costs one search and disturbs nobody else.
"""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import tree as trees
from gpuclust.backends.cpu.centres import box_margins, frame, join
from gpuclust.backends.cpu.simd.arithmetic import update
from gpuclust.backends.cpu.simd.lower import lower, lower_rule
from gpuclust.backends.cpu.simd.selection import AHEAD, first_least, prefetch, rank
from gpuclust.backends.cpu.strips import by_view
from gpuclust.backends.views import Centres, Lists, Stored
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.merges import Merges
from gpuclust.core.queue import (
    Queue,
    bound,
    front,
    is_current,
    live_count,
    neighbour,
    new_queue,
    preset,
    record_merge,
    seed,
    set_neighbour,
)
from gpuclust.core.threads import Pool, spans
from gpuclust.rules import Rule

_BATCH_PAIRS = 1 << 24  # about a tenth of a second
_FLOAT32_COLUMNS = 8  # beyond this a search is bound by memory, and rounded coordinates halve it
_REBUILD = 0.7  # share of slots left at which the tree is built again


class _Matrix(NamedTuple):
    source: Stored
    live: np.ndarray  # ascending
    veil: np.ndarray  # by slot: infinite once it is gone, else 0


class _Forest(NamedTuple):
    source: Centres
    tree: trees.Tree
    trail: trees.Trail


@helper
def _matrix_minimum(store: _Matrix, slot: int) -> tuple[float, int]:
    return first_least(store.source.values, store.source.starts[slot], store.veil, slot + 1, len(store.veil))


@kernel
def _matrix_start(store: _Matrix, queue: Queue, first: int, last: int) -> None:
    for slot in store.live[first:last]:
        low, near = _matrix_minimum(store, i64(slot))
        preset(queue, slot, low, near)


def _matrix_merge(store: _Matrix, queue: Queue, rule: Any, a: int, b: int, height: float) -> None:
    (values, starts), live, sizes, count = store.source, store.live, queue.sizes, live_count(queue)
    na, nb, row_a = sizes[a], sizes[b], starts[a]
    rank_a, rank_b = rank(live, count + 1, a), rank(live, count + 1, b)
    for t in range(rank_a):
        c, ahead = u32(live[u64(t)]), starts[u32(live[u64(min(t + AHEAD // 2, rank_a))])]
        prefetch(values, ahead + a)
        prefetch(values, ahead + b)
        at = u64(starts[c] + a)
        value = values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
        if value < bound(queue, c):
            set_neighbour(queue, i64(c), value, a)
    for t in range(rank_a + 1, rank_b):
        c = u32(live[u64(t)])
        prefetch(values, starts[u32(live[u64(min(t + AHEAD, rank_b))])] + b)
        at = u64(row_a + c)
        values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
    # Along two rows it is faster to take vectors, gone slots and all.
    to_a, to_b, others = values[row_a + b + 1 :], values[starts[b] + b + 1 :], sizes[b + 1 :]
    for t in range(len(others)):
        to_a[t] = update(rule, to_a[t], to_b[t], height, na, nb, others[t])
    later = live[rank_b : count + 1]
    for t in range(len(later) - 1):
        later[t] = later[t + 1]
    sizes[a], sizes[b], store.veil[b] = na + nb, 0.0, np.inf


def _forest_nearest(store: _Forest, slot: int) -> tuple[float, int]:
    return trees.nearest(store.tree, store.source, store.trail, slot, np.inf)


def _forest_merge(store: _Forest, queue: Queue, rule: Any, a: int, b: int, height: float) -> None:
    tree = store.tree
    join(store.source, rule, queue.sizes, a, b)
    trees.place(tree, store.source, a)
    trees.remove(tree, b)
    trees.refit_above(tree, a)
    trees.refit_above(tree, b)


_nearest = by_view({_Matrix: lambda store, slot: _matrix_minimum(store, slot), _Forest: _forest_nearest})
_merge = by_view({_Matrix: _matrix_merge, _Forest: _forest_merge})


@kernel
def _advance(store: Any, queue: Queue, rule: Any, ceiling: float, out: Merges) -> int:
    """Take up to len(out) steps, each a search. Returns the number of merges, or its complement at the end."""
    done = 0
    for _ in range(len(out.kept)):
        slot = front(queue)
        height, near = bound(queue, slot), neighbour(queue, slot)
        if live_count(queue) == 1 or height > ceiling:
            return ~done
        if is_current(queue, slot):
            slot, gone = min(slot, near), max(slot, near)
            out.kept[done], out.gone[done], out.height[done] = slot, gone, height
            done += 1
            record_merge(queue, slot, gone)
            _merge(store, queue, rule, slot, gone, height)
        low, near = _nearest(store, slot)
        set_neighbour(queue, slot, low, near)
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
    return _Forest(lower(view), tree, trees.new_trail(tree))


def _batches(
    store: Any, queue: Queue, rule: Rule, ceiling: float, steps: int, floor: float
) -> Generator[Merges, None, bool]:
    """Merge down to about `floor` live slots. Returns whether there is more to do."""
    tag = lower_rule(rule)
    while live_count(queue) > floor:
        out = Merges(np.empty(steps, np.int32), np.empty(steps, np.int32), np.empty(steps))
        done = _advance(store, queue, tag, float(ceiling), out)
        count = max(done, ~done)
        yield Merges(out.kept[:count], out.gone[:count], out.height[:count])
        if done < 0:
            return False
    return True


def ordered(
    pool: Pool, view: Stored | Centres, rule: Rule, sizes: np.ndarray, ceiling: float, lists: Lists | None
) -> Iterator[Merges]:
    n, live = len(sizes), sizes.nonzero()[0].astype(np.int32)
    queue = new_queue(sizes, len(live))
    if isinstance(view, Stored):
        store = _Matrix(view, live, np.where(sizes, 0.0, np.inf))
        pool.each(lambda at: _matrix_start(store, queue, at.start, at.stop), spans(len(live), (1 << 21) // n + 1))
        seed(queue)
        yield from _batches(store, queue, rule, ceiling, min(4 * n, _BATCH_PAIRS // n + 16), 0)
        return
    assert lists is not None
    d, dtype, more = view.points.shape[1], _precision(view, lists.dist[live]), True
    preset(queue, live, lists.dist[live], lists.near[live])
    seed(queue)
    while more:
        left = live_count(queue)
        searched = min(left, 256 << min(d, 30)) * (d // 16 + 1)  # at most, since boxes rule out the rest
        steps = min(left // 4 + 256, _BATCH_PAIRS // searched + 16)
        more = yield from _batches(_forest(pool, view, sizes, dtype), queue, rule, ceiling, steps, _REBUILD * left)
