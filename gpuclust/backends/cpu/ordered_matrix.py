"""What the ordered loop does to a stored matrix.

A slot owns its pairs with higher slots, which lie along its row. Where many clusters tie for the same few neighbours,
each merge would then send them all to search again. So the loop can switch to ownership *by key*, under which only
the lower key of a pair waits for it.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import update
from gpuclust.backends.cpu.simd.selection import AHEAD, count_below, prefetch
from gpuclust.backends.cpu.strips import position
from gpuclust.backends.views import Stored
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.queue import Queue, bound, live_count, preset_ranked, set_ranked, tie_of
from gpuclust.core.ties import LEVEL, SPARE_BITS, ceiling, outranks, pair_key

_GONE = np.iinfo(np.int64).max
_LEVEL_BITS = _GONE - (LEVEL - 1)
_INFINITE = np.float64(np.inf).view(np.int64)


class Rows(NamedTuple):
    source: Stored
    keys: np.ndarray
    bits: np.ndarray  # the distances as int64
    live: np.ndarray  # ascending
    places: np.ndarray  # int32 by slot: where its key comes among all
    holders: np.ndarray  # int32 by place: the live slot that has it, or -1
    codes: np.ndarray  # int64 by slot: its place, shifted to fit in a level's spare bits, or _GONE
    shift: int
    by_key: bool = False


def new_rows(view: Stored, keys: np.ndarray, live: np.ndarray) -> Rows:
    holders, shift = live[np.argsort(keys[live])], max((len(live) - 1).bit_length() - SPARE_BITS, 0)
    places, codes = np.empty(len(keys), np.int32), np.full(len(keys), _GONE)
    places[holders] = np.arange(len(live))
    codes[live] = places[live] >> shift
    return Rows(view, keys, view.values.view(np.int64), live.copy(), places, holders, codes, shift)


@helper
def _along_row(rows: Rows, slot: int) -> tuple[float, int]:
    """The least of (level, code) as one integer, which vectorises, names the neighbour too."""
    codes, start, least = rows.codes[slot + 1 :], rows.source.starts[slot], _GONE
    bits = rows.bits[start + slot + 1 :]
    for t in range(len(codes)):
        least = min(least, (bits[t] + LEVEL // 2) & _LEVEL_BITS | codes[t])
    if least >= _INFINITE:
        return np.inf, slot
    place = (least & (LEVEL - 1)) << rows.shift
    while True:
        near = i64(rows.holders[place])
        if near > slot and (rows.bits[start + near] + LEVEL // 2) & _LEVEL_BITS == least & _LEVEL_BITS:
            return rows.source.values[start + near], near
        place += 1


@helper
def _offer(rows: Rows, queue: Queue, slot: int, distance: float, near: int) -> None:
    """Make `near` the slot's neighbour if the pair ranks no higher than the slot's place in the queue."""
    if distance < bound(queue, slot):
        top, tie = ceiling(distance), pair_key(rows.keys[slot], rows.keys[near])
        if top < bound(queue, slot) or tie <= tie_of(queue, slot):
            set_ranked(queue, slot, top, near, tie)


@kernel
def start(rows: Rows, queue: Queue, first: int, last: int) -> None:
    for slot in rows.live[first:last]:
        distance, near = _along_row(rows, i64(slot))
        preset_ranked(queue, slot, ceiling(distance), near, pair_key(rows.keys[slot], rows.keys[near]))


def nearest(rows: Rows, queue: Queue, slot: int) -> tuple[float, int]:
    """The first-ranked pair that the slot owns. By key, it also offers the slot to those of lower keys."""
    if not rows.by_key:
        return _along_row(rows, slot)
    best, near, count = np.inf, slot, live_count(queue)
    for t in range(count):
        other = i64(rows.live[u64(t)])
        prefetch(rows.source.values, position(rows.source, slot, rows.live[u64(min(t + AHEAD, count - 1))]))
        if other != slot:
            distance = rows.source.values[position(rows.source, slot, other)]
            if rows.keys[other] < rows.keys[slot]:
                _offer(rows, queue, other, distance, slot)
            elif outranks(distance, rows.keys[other], best, rows.keys[near]):
                best, near = distance, other
    return best, near


def merge(rows: Rows, queue: Queue, rule: Any, a: int, b: int, height: float) -> None:
    (values, starts), live, sizes, count = rows.source, rows.live, queue.sizes, live_count(queue)
    na, nb, row_a = sizes[a], sizes[b], starts[a]
    first, last = min(rows.places[a], rows.places[b]), max(rows.places[a], rows.places[b])
    rows.keys[a], rows.places[a], rows.holders[first], rows.holders[last] = rows.keys[rows.holders[first]], first, a, -1
    rows.codes[a], rows.codes[b] = first >> rows.shift, _GONE
    below_a, below_b = count_below(live, count + 1, a), count_below(live, count + 1, b)
    for t in range(below_a):
        c, ahead = u32(live[u64(t)]), starts[u32(live[u64(min(t + AHEAD // 2, below_a))])]
        prefetch(values, ahead + a)
        prefetch(values, ahead + b)
        at = u64(starts[c] + a)
        value = values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
        if value < bound(queue, c) and not rows.by_key:
            _offer(rows, queue, i64(c), value, a)
    for t in range(below_a + 1, below_b):
        c = u32(live[u64(t)])
        prefetch(values, starts[u32(live[u64(min(t + AHEAD, below_b))])] + b)
        at = u64(row_a + c)
        values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
    # Along two rows it is faster to take vectors, gone slots and all.
    to_a, to_b, others = values[row_a + b + 1 :], values[starts[b] + b + 1 :], sizes[b + 1 :]
    for t in range(len(others)):
        to_a[t] = update(rule, to_a[t], to_b[t], height, na, nb, others[t])
    later = live[below_b : count + 1]
    for t in range(len(later) - 1):
        later[t] = later[t + 1]
    sizes[a], sizes[b] = na + nb, 0.0
