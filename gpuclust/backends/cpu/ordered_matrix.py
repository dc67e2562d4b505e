"""What the ordered loop does to a stored matrix.

A slot owns its pairs with higher slots, which lie along its row. Where many clusters tie for the same few neighbours,
each merge would then send them all to search again. So the loop can switch to ownership *by key*, under which only
the lower key of a pair waits for it.

A merge and a search of a long row wait for memory, so each is cut into parts for a `crew`. Whichever thread claims a
part does it, and the leader claims any that is left.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.crew import IDLE_PAUSES, POST, new_posts, with_helpers
from gpuclust.backends.cpu.simd.arithmetic import update
from gpuclust.backends.cpu.simd.selection import AHEAD, count_below, prefetch
from gpuclust.backends.cpu.simd.signals import claim, observe, pause, signal
from gpuclust.backends.cpu.strips import position
from gpuclust.backends.views import Stored
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.queue import Queue, bound, live_count, preset_ranked, set_ranked, tie_of
from gpuclust.core.threads import Pool, visible_cores
from gpuclust.core.ties import LEVEL, SPARE_BITS, ceiling, outranks, pair_key

_GONE = np.iinfo(np.int64).max
_LEVEL_BITS = _GONE - (LEVEL - 1)
_INFINITE = np.float64(np.inf).view(np.int64)
_PART_SLOTS = 2048  # at least; with fewer, passing a request between cores takes as long as it saves
_MOST_PARTS = 16  # more threads do not make memory any quicker

# The words of a request, and of an answer. A request to search has no gone slot.
_TICKET, _SLOT, _GONE_SLOT, _HEIGHT, _BELOW_SLOT, _BELOW_GONE = range(6)
_CLAIMED, _FINISHED, _RESULT = range(3)


class Rows(NamedTuple):
    source: Stored
    keys: np.ndarray
    bits: np.ndarray  # the distances as int64
    live: np.ndarray  # ascending
    places: np.ndarray  # int32 by slot: where its key comes among all
    holders: np.ndarray  # int32 by place: the live slot that has it, or -1
    codes: np.ndarray  # int64 by slot: its place, shifted to fit in a level's spare bits, or _GONE
    shift: int
    posts: np.ndarray  # see `crew`
    offers: np.ndarray  # int32, by place in `live`: for each part, the slots that a merge may have brought nearer
    by_key: bool = False


def lead(pool: Pool, rows: Rows, queue: Queue, rule: Any, advance: Callable[[Rows], Any]) -> Any:
    """Call `advance`, whose kernel merges and searches these rows, with as many helpers as the live slots repay."""
    parts = _parts(pool, live_count(queue))
    rows = rows._replace(posts=new_posts(1 + parts))
    return with_helpers(pool, parts, partial(_answer, rows, queue, rule), partial(advance, rows))


def _parts(pool: Pool, slots: int) -> int:
    return max(min(pool.threads, visible_cores(), _MOST_PARTS, slots // _PART_SLOTS), 1)


def new_rows(view: Stored, keys: np.ndarray, live: np.ndarray) -> Rows:
    holders, shift = live[np.argsort(keys[live])], max((len(live) - 1).bit_length() - SPARE_BITS, 0)
    places, codes = np.empty(len(keys), np.int32), np.full(len(keys), _GONE)
    places[holders] = np.arange(len(live))
    codes[live] = places[live] >> shift
    return Rows(
        view,
        keys,
        view.values.view(np.int64),
        live.copy(),
        places,
        holders,
        codes,
        shift,
        new_posts(2),
        np.empty_like(live),
    )


@helper
def _cut(start: int, stop: int, part: int, parts: int) -> tuple[int, int]:
    return start + (stop - start) * part // parts, start + (stop - start) * (part + 1) // parts


@helper
def _least_in(rows: Rows, slot: int, start: int, stop: int) -> int:
    """The least of (level, code) as one integer, which vectorises, names the neighbour too."""
    codes, bits, least = rows.codes[start:stop], rows.bits[rows.source.starts[slot] + start :], _GONE
    for t in range(len(codes)):
        least = min(least, (bits[t] + LEVEL // 2) & _LEVEL_BITS | codes[t])
    return least


@helper
def _named_by(rows: Rows, slot: int, least: int) -> tuple[float, int]:
    """The distance and the neighbour, from the least along the slot's row."""
    start = rows.source.starts[slot]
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
        distance, near = _named_by(rows, i64(slot), _least_in(rows, i64(slot), slot + 1, len(rows.codes)))
        preset_ranked(queue, slot, ceiling(distance), near, pair_key(rows.keys[slot], rows.keys[near]))


@helper
def _update(rows: Rows, queue: Queue, rule: Any, part: int, parts: int) -> int:
    """A part of the requested merge's distances. Returns how many slots it has put in its run of `offers`."""
    (values, starts), live, sizes, posts = rows.source, rows.live, queue.sizes, rows.posts
    a, b, below_a, below_b = posts[_SLOT], posts[_GONE_SLOT], posts[_BELOW_SLOT], posts[_BELOW_GONE]
    na, nb, row_a, height = sizes[a], sizes[b], starts[a], i64(posts[_HEIGHT]).view(np.float64)
    (first, last), offered = _cut(0, below_a, part, parts), 0
    for t in range(first, last):
        c, ahead = u32(live[u64(t)]), starts[u32(live[u64(min(t + AHEAD // 2, last))])]
        prefetch(values, ahead + a)
        prefetch(values, ahead + b)
        at = u64(starts[c] + a)
        value = values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
        if value < bound(queue, c) and not rows.by_key:
            rows.offers[first + offered] = c
            offered += 1
    first, last = _cut(below_a + 1, below_b, part, parts)
    for t in range(first, last):
        c = u32(live[u64(t)])
        prefetch(values, starts[u32(live[u64(min(t + AHEAD, last))])] + b)
        at = u64(row_a + c)
        values[at] = update(rule, values[at], values[u64(starts[c] + b)], height, na, nb, sizes[c])
    # Along two rows it is faster to take vectors, gone slots and all.
    first, last = _cut(b + 1, len(sizes), part, parts)
    to_a, to_b, others = values[row_a + first :], values[starts[b] + first :], sizes[first:last]
    for t in range(len(others)):
        to_a[t] = update(rule, to_a[t], to_b[t], height, na, nb, others[t])
    return offered


@kernel
def _take_part(rows: Rows, queue: Queue, rule: Any, part: int, ticket: int) -> None:
    """Of the request, unless another thread has it."""
    posts, post, parts = rows.posts, (part + 1) * POST, len(rows.posts) // POST - 1
    if observe(posts, post + _CLAIMED) < ticket and claim(posts, post + _CLAIMED, ticket):
        if posts[_GONE_SLOT] >= 0:
            posts[post + _RESULT] = _update(rows, queue, rule, part, parts)
        else:
            start, stop = _cut(posts[_SLOT] + 1, len(rows.codes), part, parts)
            posts[post + _RESULT] = _least_in(rows, posts[_SLOT], start, stop)
        signal(posts, post + _FINISHED, ticket)


@helper
def _share(rows: Rows, queue: Queue, rule: Any) -> None:
    """Post the request, and return once every part is done."""
    posts, parts = rows.posts, len(rows.posts) // POST - 1
    ticket = posts[_TICKET] + 1
    signal(posts, _TICKET, ticket)
    for part in range(parts):
        _take_part(rows, queue, rule, part, ticket)
    for part in range(parts):
        while observe(posts, (part + 1) * POST + _FINISHED) != ticket:
            pause()


@kernel
def _answer(rows: Rows, queue: Queue, rule: Any, part: int, dismissals: np.ndarray) -> bool:
    """As `crew.with_helpers` takes it."""
    seen = idle = 0
    while idle < IDLE_PAUSES + len(rows.live):  # the leader's own part may take that long
        if observe(dismissals, 0):
            return True
        ticket, idle = observe(rows.posts, _TICKET), idle + 1
        if ticket == seen:
            pause()
            continue
        _take_part(rows, queue, rule, part, ticket)
        seen, idle = ticket, 0
    return False


def nearest(rows: Rows, queue: Queue, rule: Any, slot: int) -> tuple[float, int]:
    """The first-ranked pair that the slot owns. By key, it also offers the slot to those of lower keys."""
    if not rows.by_key and 8 * slot > 7 * len(rows.codes):  # the last rows are short
        return _named_by(rows, slot, _least_in(rows, slot, slot + 1, len(rows.codes)))
    if not rows.by_key:
        rows.posts[_SLOT], rows.posts[_GONE_SLOT], least = slot, -1, _GONE
        _share(rows, queue, rule)
        for post in range(POST, len(rows.posts), POST):
            least = min(least, rows.posts[post + _RESULT])
        return _named_by(rows, slot, least)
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
    live, sizes, posts, count = rows.live, queue.sizes, rows.posts, live_count(queue)
    first, last = min(rows.places[a], rows.places[b]), max(rows.places[a], rows.places[b])
    rows.keys[a], rows.places[a], rows.holders[first], rows.holders[last] = rows.keys[rows.holders[first]], first, a, -1
    rows.codes[a], rows.codes[b] = first >> rows.shift, _GONE
    below_a, below_b = count_below(live, count + 1, a), count_below(live, count + 1, b)
    posts[_SLOT], posts[_GONE_SLOT], posts[_HEIGHT] = a, b, np.float64(height).view(np.int64)
    posts[_BELOW_SLOT], posts[_BELOW_GONE], parts = below_a, below_b, len(posts) // POST - 1
    _share(rows, queue, rule)
    for part in range(parts):
        start = _cut(0, below_a, part, parts)[0]
        for c in rows.offers[start : start + posts[(part + 1) * POST + _RESULT]]:
            _offer(rows, queue, i64(c), rows.source.values[position(rows.source, c, a)], a)
    later = live[below_b : count + 1]
    for t in range(len(later) - 1):
        later[t] = later[t + 1]
    sizes[a], sizes[b] = sizes[a] + sizes[b], 0.0
