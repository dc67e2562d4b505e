"""Merging strictly first-ranked pair first, with lazily repaired neighbours (Müllner 2011, arXiv 1109.2378).

Each pair of clusters is *owned* by one of the two, whose place in the queue ranks no higher than any pair that it owns.
So when the front of the queue is still an unchanged pair, that pair is the first. In a stored matrix the lower slot
owns a pair, which makes every search a run of one row. Among centres whichever searched last owns it, so a merge
costs one search and disturbs nobody else.
"""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu import ordered_matrix
from gpuclust.backends.cpu import tree as trees
from gpuclust.backends.cpu.centres import box_margins, frame, join
from gpuclust.backends.cpu.ordered_matrix import Rows
from gpuclust.backends.cpu.simd.lower import lower, lower_rule
from gpuclust.backends.cpu.strips import between, by_view
from gpuclust.backends.views import Centres, Lists, Stored
from gpuclust.core import ties
from gpuclust.core.jit import kernel
from gpuclust.core.merges import Merges
from gpuclust.core.queue import (
    Queue,
    bound,
    front,
    is_current,
    live_count,
    neighbour,
    new_queue,
    preset_ranked,
    record_merge,
    require_searches,
    seed,
    set_ranked,
)
from gpuclust.core.threads import Pool, spans
from gpuclust.rules import Rule

_BATCH_PAIRS = 1 << 24  # about a tenth of a second
_FLOAT32_COLUMNS = 8  # beyond this a search is bound by memory, and rounded coordinates halve it
_REBUILD = 0.7  # share of slots left at which the tree is built again
_TIED_REPAIRS = 6  # for each slot: so many searches of a row cost as much as reading it and its column by key


class _Forest(NamedTuple):
    source: Centres
    keys: np.ndarray
    tree: trees.BoxTree
    trail: trees.Trail


def _forest_nearest(store: _Forest, queue: Queue, slot: int) -> tuple[float, int]:
    return trees.nearest(store.tree, store.source, store.trail, store.keys, slot, np.inf)


def _forest_merge(store: _Forest, queue: Queue, rule: Any, a: int, b: int, height: float) -> None:
    tree = store.tree
    join(store.source, rule, queue.sizes, a, b)
    store.keys[a] = min(store.keys[a], store.keys[b])
    trees.place(tree, store.source, a)
    trees.remove(tree, b)
    trees.refit_above(tree, a)
    trees.refit_above(tree, b)


_nearest = by_view({Rows: ordered_matrix.nearest, _Forest: _forest_nearest})
_merge = by_view({Rows: ordered_matrix.merge, _Forest: _forest_merge})


@kernel
def _advance(store: Any, queue: Queue, rule: Any, ceiling: float, steps: int, out: Merges) -> tuple[int, int, bool]:
    """Take some steps, each a search. Returns the merges, the repairs that met a tie, and whether more is to do."""
    keys, done, tied = store.keys, 0, 0
    for _ in range(steps):
        slot = front(queue)
        before, near = bound(queue, slot), neighbour(queue, slot)
        if live_count(queue) == 1 or before == np.inf or before > ties.ceiling(ceiling):
            return done, tied, False
        current = is_current(queue, slot)
        if current:
            height = between(store.source, slot, near)
            if ties.ranked(height, max(keys[slot], keys[near])) >= ceiling:
                return done, tied, False
            slot, gone = min(slot, near), max(slot, near)
            out.kept[done], out.gone[done], out.height[done] = slot, gone, height
            done += 1
            record_merge(queue, slot, gone)
            _merge(store, queue, rule, slot, gone, height)
        distance, near = _nearest(store, queue, slot)
        set_ranked(queue, slot, ties.ceiling(distance), near, ties.pair_key(keys[slot], keys[near]))
        tied += not current and bound(queue, slot) == before
    return done, tied, True


@kernel
def _start_from(queue: Queue, lists: Lists, live: np.ndarray) -> None:
    for slot in live:
        near = lists.near[slot]
        tie = ties.pair_key(lists.keys[slot], lists.keys[near])
        preset_ranked(queue, slot, ties.ceiling(lists.dist[slot]), near, tie)


def _precision(view: Centres, nearest: np.ndarray) -> type:
    """Float32 if it is worth having, and can tell most clusters' neighbours apart."""
    d = view.points.shape[1]
    if d <= _FLOAT32_COLUMNS:
        return np.float64
    blur = box_margins(np.float32, d)[1] * d / frame(view.points)[1] ** 2
    return np.float32 if np.quantile(nearest, 0.1) > blur else np.float64


def _forest(pool: Pool, view: Centres, sizes: np.ndarray, keys: np.ndarray, dtype: type) -> _Forest:
    tree = trees.build(pool, view, np.flatnonzero(sizes).astype(np.int32), dtype)
    trees.label(tree, np.empty(0, np.int32))
    return _Forest(lower(view), keys, tree, trees.new_trail(tree))


def ordered(
    pool: Pool,
    view: Stored | Centres,
    rule: Rule,
    sizes: np.ndarray,
    keys: np.ndarray,
    live: np.ndarray,
    ceiling: float,
    out: Merges,
    lists: Lists | None,
) -> Iterator[int]:
    n, queue, tag = len(sizes), new_queue(sizes, len(live)), lower_rule(rule)

    def batch(store: Any, steps: int) -> Generator[int, None, tuple[int, bool]]:
        room = Merges(*(field[len(live) - live_count(queue) :] for field in out))
        done, tied, more = _advance(store, queue, tag, float(ceiling), steps, room)
        yield done
        return tied, more

    more, repairs = True, 0
    if isinstance(view, Stored):
        rows = ordered_matrix.new_rows(view, keys, live)
        pool.each(lambda at: ordered_matrix.start(rows, queue, at.start, at.stop), spans(len(live), (1 << 21) // n + 1))
        seed(queue)
        while more:
            tied, more = yield from batch(rows, min(4 * n, _BATCH_PAIRS // n + 16))
            if not rows.by_key and (repairs := repairs + tied) > _TIED_REPAIRS * len(live):
                rows = rows._replace(by_key=True)
                require_searches(queue, rows.live[: live_count(queue)])
        return
    assert lists is not None
    d, dtype = view.points.shape[1], _precision(view, lists.dist[live])
    _start_from(queue, lists, live)
    seed(queue)
    while more:
        left, forest = live_count(queue), _forest(pool, view, sizes, keys, dtype)
        searched = min(left, 256 << min(d, 30)) * (d // 16 + 1)  # at most, since boxes rule out the rest
        while more and live_count(queue) > _REBUILD * left:
            _, more = yield from batch(forest, min(left // 4 + 256, _BATCH_PAIRS // searched + 16))
