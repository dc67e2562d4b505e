"""Merging strictly first-ranked pair first, with lazily repaired neighbours (Müllner 2011, arXiv 1109.2378).

Each pair of clusters is *owned* by one of the two, whose place in the queue ranks no higher than any pair that it owns.
So when the front of the queue is still an unchanged pair, that pair is the first. In a stored matrix the lower slot
owns a pair, which makes every search a run of one row. Among centres whichever searched last owns it, so a merge
costs one search and disturbs nobody else.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backends.cpu import ordered_centres, ordered_matrix
from gpuclust.backends.cpu.ordered_matrix import Rows
from gpuclust.backends.cpu.simd.lower import lower_rule
from gpuclust.backends.cpu.strips import between, by_view
from gpuclust.backends.views import Centres, Lists, Stored
from gpuclust.core import ties
from gpuclust.core.jit import helper, i64, kernel
from gpuclust.core.merges import Merges
from gpuclust.core.queue import (
    Queue,
    bound,
    formed_at,
    front,
    is_current,
    live_count,
    neighbour,
    new_queue,
    preset_ranked,
    record_merge,
    require_searches,
    seed,
    set_bound,
    set_ranked,
)
from gpuclust.core.threads import Pool, spans
from gpuclust.rules import Rule

_BATCH_PAIRS = 1 << 24  # about a tenth of a second
_BATCH_COST, _BATCH_STEPS = 1 << 31, 1 << 16  # among centres, either is a few hundredths; see `tree.Trail`
_TIED_REPAIRS = 6  # for each slot: so many searches of a row cost as much as reading it and its column by key


_nearest = by_view({Rows: ordered_matrix.nearest, **ordered_centres.NEAREST})
_merge = by_view({Rows: ordered_matrix.merge, **ordered_centres.MERGE})


@helper
def _repair(store: Any, queue: Queue, lists: Lists, slot: int) -> bool:
    """Try to spare a search by the list that a slot began with. Clusters formed since own their pairs with it."""
    if formed_at(queue, slot):
        return False
    keys, limit, best, near = store.keys, lists.low[slot, lists.low.shape[1] - 1], np.inf, slot
    for t in range(lists.low.shape[1]):
        other = i64(lists.ids[slot, t])
        if other >= 0 and lists.low[slot, t] <= best and not formed_at(queue, other):
            rank = ties.ranked(between(store.source, slot, other), keys[other])
            if rank < best or (rank == best and keys[other] < keys[near]):
                best, near = rank, other
    if best < limit:
        set_ranked(queue, slot, ties.ceiling(best), near, ties.pair_key(keys[slot], keys[near]))
    elif ties.ceiling(limit) > bound(queue, slot):
        set_bound(queue, slot, ties.ceiling(limit))
    else:
        return False
    return True


@kernel
def _advance(
    store: Any,
    queue: Queue,
    rule: Any,
    ceiling: float,
    steps: int,
    out: Merges,
    lists: Lists | None,
    cost: int,
    tally: np.ndarray,
) -> tuple[int, int, bool]:
    """Take some steps, or fewer if the store's `tally` passes `cost`.

    Returns the merges, the repairs that met a tie, and whether more is to do.
    """
    keys, done, tied = store.keys, 0, 0
    for _ in range(steps):
        if tally[1] > cost:
            break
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
        elif lists is not None and _repair(store, queue, lists, slot):
            continue
        distance, near = _nearest(store, queue, rule, slot)
        set_ranked(queue, slot, ties.ceiling(distance), near, ties.pair_key(keys[slot], keys[near]))
        tied += not current and bound(queue, slot) == before
    return done, tied, True


@kernel
def _start_from(queue: Queue, lists: Lists, live: np.ndarray) -> None:
    for slot in live:
        near = lists.near[slot]
        tie = ties.pair_key(lists.keys[slot], lists.keys[near])
        preset_ranked(queue, slot, ties.ceiling(lists.dist[slot]), near, tie)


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

    def advance(store: Any, tally: np.ndarray, steps: int) -> tuple[int, int, bool]:
        room = Merges(*(field[len(live) - live_count(queue) :] for field in out))
        return _advance(store, queue, tag, float(ceiling), steps, room, lists, _BATCH_COST, tally)

    more, repairs = True, 0
    if isinstance(view, Stored):
        rows = ordered_matrix.new_rows(view, keys, live)
        pool.each(lambda at: ordered_matrix.start(rows, queue, at.start, at.stop), spans(len(live), (1 << 21) // n + 1))
        seed(queue)
        while more:
            batch = partial(advance, tally=np.zeros(2, np.int64), steps=min(4 * n, _BATCH_PAIRS // n + 16))
            done, tied, more = ordered_matrix.lead(pool, rows, queue, tag, batch)
            yield done
            if not rows.by_key and (repairs := repairs + tied) > _TIED_REPAIRS * len(live):
                rows = rows._replace(by_key=True)
                require_searches(queue, rows.live[: live_count(queue)])
        return
    assert lists is not None
    _start_from(queue, lists, live)
    seed(queue)
    index = ordered_centres.Index(pool, view, rule, sizes, keys, lists.dist[live])
    while more:
        left = live_count(queue)
        done, _, more = index.run(left, partial(advance, steps=min(left // 4 + 256, _BATCH_STEPS)))
        yield done
