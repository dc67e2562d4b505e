"""Exact nearest-neighbour search among moving centres that boxes cannot separate: one sweep over a few bits a column.

A centre is coded as small odd *digits*, which give a line through the origin, and as its distances along and across
that line. The same two distances of a query bound how far it is from the centre, and the view measures only those
that the bound leaves (derived in docs/internals/centroid.md).

A sweep takes microseconds, far less than waking a thread. So while one thread *leads* the merging, the others wait in a
kernel, each to sweep its own part, which then stays in its cache. The leader sweeps the part of any that is late. That
thread may read centres as they change, but it writes only to its own scratch and post, and its answer is ignored.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import pair
from gpuclust.backends.cpu.simd.codes import BLOCK, block_bounds
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.signals import observe, pause, signal
from gpuclust.backends.cpu.tree import measuring_cost
from gpuclust.backends.views import Centres
from gpuclust.core.jit import aligned, helper, i64, kernel, u32
from gpuclust.core.threads import Pool, spans, visible_cores
from gpuclust.core.ties import ceiling, outranks

NIBBLE, BYTE = 15, 127  # the largest digit; with 7 bits, two products still fit in the 16 that AVX2 adds them in
WIDEST = 1 << 17  # columns, whose products must add up within 32 bits
_QUERY_MARGIN, _MARGIN = 2.0**-9, 2.0**-15  # for rounding, as shares of the query's length and of the distance
_CENTRING = 2.0**-48  # what a coordinate may lose on its way into the frame, underflow included
_LEAST_PART = 1 << 17  # bytes
_SLOT_BYTES = 20  # beside its codes
_TASK_CELLS = 1 << 18

# A post is two cache lines. The first post is the leader's request, and post t the answer for part t.
_POST = 16
_TICKET, _SLOT, _LIVE = 0, 1, 2
_STARTED, _FINISHED, _NEAR, _COST = 0, 1, 2, 3
_IDLE_PAUSES, _IDLE_NAPS, _NAP_SECONDS = 1 << 13, 100, 1e-4
_PAUSE_COST = 512  # the leader pauses once for so much of its own part's cost, before it gives up on an answer


class Sweep(NamedTuple):
    """The live centres fill the first places, in no order."""

    source: Centres
    keys: np.ndarray
    tally: np.ndarray  # as in `tree.Trail`
    origin: np.ndarray
    scale: float  # a coordinate is (centre - origin) * scale
    top: int  # NIBBLE or BYTE
    # (blocks, words, BLOCK, 4), each (digit + top) / 2. A word holds four columns, then four more in its high nibbles.
    codes: np.ndarray
    lines: np.ndarray  # (blocks, 3, BLOCK): 1 / |digits|, along, across. A spare place is infinitely far along.
    slots: np.ndarray  # by place
    places: np.ndarray  # by slot
    point: np.ndarray  # (d,): the leader's scratch
    digits: np.ndarray  # of the query, padded with zeros
    query: np.ndarray  # the sum of those, the length of one, and the query's distances along and across its line
    posts: np.ndarray  # (parts * _POST,)
    bounds: np.ndarray  # (parts, blocks of a part, BLOCK): each thread's scratch
    least: np.ndarray  # (parts, at least those blocks)


def _words(d: int, top: int) -> int:
    return -(-d // (8 if top == NIBBLE else 4))


def _parts(pool: Pool, size: int) -> int:
    return max(min(pool.threads, visible_cores(), size // _LEAST_PART), 1)


def least_cost(pool: Pool, live: int, d: int, top: int) -> float:
    """Of a search that measures nothing, as `tree.Trail` counts it."""
    size = live * (4 * _words(d, top) + _SLOT_BYTES)
    return size / _parts(pool, size) + _setting_cost.py_func(d)


@helper
def _setting_cost(d: int) -> int:
    return 60_000 + 400 * d


@helper
def _quantise(sweep: Sweep, slot: int, top: int, point: np.ndarray, digits: np.ndarray) -> tuple[float, float, float]:
    """Write a centre's digits. Returns their length, and the centre's distances along and across their line."""
    points, offsets = sweep.source.points[slot], sweep.source.offsets[slot]  # type: ignore[index]
    largest = i64(0)  # non-negative reals order as their bits do, and integers vectorise
    for c in range(len(point)):
        point[c] = ((points[c] - sweep.origin[c]) + offsets[c]) * sweep.scale
        largest = max(largest, np.float64(abs(point[c])).view(np.int64))
    steps, squares = (top + 1) / 2 / max(i64(largest).view(np.float64), _CENTRING), 0
    for c in range(len(point)):
        digit = max(min(2 * i64(np.floor(point[c] * steps)) + 1, top), -top)
        digits[c], squares = digit, squares + digit * digit
    product = square = 0.0
    for c in range(len(point)):
        product, square = product + point[c] * digits[c], square + point[c] * point[c]
    length = np.sqrt(squares)
    return length, product / length, np.sqrt(max(square - product * product / squares, 0.0))


@kernel
def _encode(sweep: Sweep, start: int, stop: int, point: np.ndarray, digits: np.ndarray) -> None:
    for place in range(start, stop):
        block, lane, top = u32(place // BLOCK), u32(place % BLOCK), sweep.top
        length, along, across = _quantise(sweep, sweep.slots[place], top, point, digits)
        sweep.lines[block, 0, lane], sweep.lines[block, 1, lane], sweep.lines[block, 2, lane] = (
            1 / length,
            along,
            across,
        )
        for word in range(sweep.codes.shape[1]):
            for t in range(4):
                if top == NIBBLE:
                    code = (digits[8 * word + t] + top) >> 1 | (digits[8 * word + 4 + t] + top) >> 1 << 4
                else:
                    code = (digits[4 * word + t] + top) >> 1
                sweep.codes[block, word, lane, t] = code


def build(
    pool: Pool, view: Centres, keys: np.ndarray, live: np.ndarray, origin: np.ndarray, scale: float, top: int
) -> Sweep:
    """A sweep over the slots of `live`, which it keeps and reorders. The view's distances must be plain squares."""
    (n, d), blocks = view.points.shape, -(-len(live) // BLOCK)
    words = _words(d, top)
    parts = _parts(pool, len(live) * (4 * words + _SLOT_BYTES))
    share = -(-blocks // parts)

    def scratch() -> tuple[np.ndarray, np.ndarray]:
        return np.empty(d), np.zeros(d + 8, np.int8)

    codes, lines = aligned((blocks, words, BLOCK, 4), np.uint8), aligned((blocks, 3, BLOCK), np.float32)
    codes[-1], lines[-1], lines[-1, 1] = 0, 0, np.inf
    places, posts = np.empty(n, np.int32), aligned((parts * _POST,), np.int64)
    places[live], posts[:], posts[_LIVE] = np.arange(len(live)), 0, len(live)
    sweep = Sweep(
        *(lower(view), keys, np.zeros(2, np.int64), origin, scale, top, codes, lines, live, places, *scratch()),
        *(np.zeros(4), posts, aligned((parts, share, BLOCK), np.float32), np.empty((parts, share + 32), np.float32)),
    )
    step = BLOCK * (_TASK_CELLS // BLOCK // d + 1)
    pool.each(lambda at: _encode(sweep, at.start, at.stop, *scratch()), spans(len(live), step))
    return sweep


@helper
def move(sweep: Sweep, slot: int) -> None:
    """Read a slot's centre from the view again."""
    place = i64(sweep.places[slot])
    _encode(sweep, place, place + 1, sweep.point, sweep.digits)


@helper
def remove(sweep: Sweep, slot: int) -> None:
    """Give a slot's place to the last one."""
    place, last = sweep.places[slot], sweep.posts[_LIVE] - 1
    block, lane, last_block, last_lane = u32(place // BLOCK), u32(place % BLOCK), u32(last // BLOCK), u32(last % BLOCK)
    for word in range(sweep.codes.shape[1]):
        for t in range(4):
            sweep.codes[block, word, lane, t] = sweep.codes[last_block, word, last_lane, t]
    for field in range(3):
        sweep.lines[block, field, lane] = sweep.lines[last_block, field, last_lane]
    sweep.lines[last_block, 1, last_lane] = np.inf
    sweep.slots[place], sweep.places[sweep.slots[last]], sweep.posts[_LIVE] = sweep.slots[last], place, last


@kernel
def _search_part(sweep: Sweep, part: int, thread: int) -> tuple[int, int]:
    """The first-ranked neighbour within a part of the requested slot, or -1, and what it cost to find."""
    slot, live, d = sweep.posts[_SLOT], sweep.posts[_LIVE], len(sweep.origin)
    blocks, parts = (live + BLOCK - 1) // BLOCK, len(sweep.bounds)
    first, stop = blocks * part // parts, blocks * (part + 1) // parts
    bounds, least, lowest = sweep.bounds[thread], sweep.least[thread], 0
    query = i64(sweep.query[0]), np.float32(sweep.query[1]), np.float32(sweep.query[2] ** 2)
    record = np.float32(np.inf)
    for at in range(stop - first):
        value = least[at] = block_bounds(
            sweep.codes, sweep.lines, first + at, sweep.top, sweep.digits, query, bounds[at]
        )
        if value < record:
            record, lowest = value, at
    error = sweep.query[3] + _QUERY_MARGIN * sweep.query[2] + _CENTRING * np.sqrt(d)
    best, near, key, limit = np.inf, -1, u32(0), np.float64(record)
    cost = (stop - first) * BLOCK * (4 * sweep.codes.shape[1] + _SLOT_BYTES)
    # The lowest bound goes first, since it is mostly the neighbour's, and then nearly all the others are out of reach.
    for turn in range(-1, stop - first if record < np.inf else -1):
        at = lowest if turn < 0 else turn
        if least[at] > limit:
            continue
        for lane in range(min(BLOCK, live - (first + at) * BLOCK)):
            if bounds[at, lane] <= limit and bounds[at, lane] < np.inf:
                other, bounds[at, lane] = i64(sweep.slots[(first + at) * BLOCK + lane]), np.inf
                distance, cost = pair(sweep.source, slot, other), cost + measuring_cost(d)
                if outranks(distance, sweep.keys[other], best, key):
                    best, near, key = distance, other, sweep.keys[other]
                    limit = (np.sqrt(ceiling(best)) * sweep.scale * (1 + _MARGIN) + error) ** 2
    return near, cost


@helper
def nearest(sweep: Sweep, slot: int) -> tuple[float, int]:
    """The distance to a slot's first-ranked neighbour, and that slot; or else infinity and -1. For the leader."""
    posts, place = sweep.posts, sweep.places[slot]
    length, along, across = _quantise(sweep, slot, i64(BYTE), sweep.point, sweep.digits)
    total = 0
    for digit in sweep.digits:
        total += digit
    sweep.query[0], sweep.query[1], sweep.query[2], sweep.query[3] = total, along / length, along, across
    line = sweep.lines[place // BLOCK, 1]
    hidden, line[place % BLOCK] = line[place % BLOCK], np.inf
    posts[_SLOT], ticket = slot, posts[_TICKET] + 1
    signal(posts, _TICKET, ticket)
    best, near, key, dearest = np.inf, -1, u32(0), 0
    for part in range(len(sweep.bounds)):
        post = part * _POST
        if part and observe(posts, post + _STARTED) == ticket:
            for _ in range(2 * dearest // _PAUSE_COST):
                if observe(posts, post + _FINISHED) == ticket:
                    break
                pause()
        if part and observe(posts, post + _FINISHED) == ticket:
            other, cost = posts[post + _NEAR], posts[post + _COST]
        else:
            other, cost = _search_part(sweep, part, i64(0))
        dearest = max(dearest, cost)
        if other >= 0:
            distance = pair(sweep.source, slot, other)
            if outranks(distance, sweep.keys[other], best, key):
                best, near, key = distance, other, sweep.keys[other]
    line[place % BLOCK] = hidden
    sweep.tally[0] += 1
    sweep.tally[1] += dearest + _setting_cost(len(sweep.origin))
    return best, near


@kernel
def _answer(sweep: Sweep, part: int, dismissals: np.ndarray) -> bool:
    """Sweep a part for each request. Returns True once dismissed, or False if none has come for a while."""
    posts, post, idle = sweep.posts, part * _POST, 0
    while idle < _IDLE_PAUSES:
        if observe(dismissals, 0):
            return True
        ticket, idle = observe(posts, _TICKET), idle + 1
        if ticket == posts[post + _STARTED]:
            pause()
            continue
        signal(posts, post + _STARTED, ticket)
        posts[post + _NEAR], posts[post + _COST] = _search_part(sweep, part, part)
        signal(posts, post + _FINISHED, ticket)
        idle = 0
    return False


def with_helpers(pool: Pool, sweep: Sweep, lead: Callable[[], Any]) -> Any:
    """Call `lead`, whose kernel searches this sweep, while the pool's other threads take their parts."""
    dismissals = aligned((_POST,), np.int64)
    dismissals[0] = 0

    def work(part: int) -> Any:
        if not part:
            try:
                return lead()
            finally:
                dismissals[0] = 1
        for _ in range(_IDLE_NAPS):  # not for ever: the leader may be compiling, or interrupted before it began
            if _answer(sweep, part, dismissals):
                break
            time.sleep(_NAP_SECONDS)
        return None

    return pool.each(work, range(len(sweep.bounds)))[0]
