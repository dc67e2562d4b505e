"""Exact nearest-neighbour search among moving centres that boxes cannot separate: one sweep over a few bits a column.

A centre is coded as small odd *digits*, which give a line through its group's origin, and as its distances along and
across that line. The same two distances of a query bound how far it is from the centre, and the view measures only
those that the bound leaves (derived in docs/internals/centroid.md).

Each thread of a `crew` sweeps its own part, which then stays in its cache. The leader sweeps the part of any that is
late. That thread may read centres as they change, but it writes only to its own scratch and post, and its answer is
ignored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

from gpuclust.backends.cpu import crew
from gpuclust.backends.cpu.crew import IDLE_PAUSES, POST, new_posts
from gpuclust.backends.cpu.simd.arithmetic import pair
from gpuclust.backends.cpu.simd.codes import BLOCK, block_bounds
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.signals import observe, pause, signal
from gpuclust.backends.cpu.tree import measuring_cost
from gpuclust.backends.views import Centres
from gpuclust.core.jit import OPTIONS, aligned, helper, i64, kernel, u32
from gpuclust.core.threads import Pool, spans, visible_cores
from gpuclust.core.ties import ceiling, outranks

NIBBLE, BYTE = 15, 127  # the largest digit; with 7 bits, two products still fit in the 16 that AVX2 adds them in
WIDEST = 1 << 17  # columns, whose products must add up within 32 bits
_QUERY_MARGIN, _MARGIN = 2.0**-9, 2.0**-15  # for rounding, as shares of the query's length and of the distance
_CENTRING = 2.0**-48  # what a coordinate may lose on its way into the frame, underflow included
_LEAST_PART = 1 << 17  # bytes
_SWEPT_GROUPS = 8  # of many small groups, a search is taken to sweep one in so many
_SLOT_BYTES = 20  # beside its codes
_SEARCH_COST, _QUERY_COST = 40_000, 200  # of a search, and of a column of its query in each group that it sweeps
_TASK_CELLS = 1 << 18

# The words of a request, and of an answer. See `crew`.
_TICKET, _SLOT = range(2)
_STARTED, _FINISHED, _DISTANCE, _NEAR, _COST = range(5)
_PAUSE_COST = 512  # a pause takes about as long as so much sweeping


class Sweep(NamedTuple):
    """Each group has a run of blocks, whose first places its live centres fill in no order."""

    source: Centres
    keys: np.ndarray
    tally: np.ndarray  # as in `tree.Trail`
    scale: float  # a coordinate is (centre - its group's origin) * scale
    top: int  # NIBBLE or BYTE
    origins: np.ndarray  # (groups, d)
    radii: np.ndarray  # by group: no centre's coordinates are longer
    starts: np.ndarray  # by group: its first block
    counts: np.ndarray  # by group
    groups: np.ndarray  # by slot
    places: np.ndarray  # by slot
    slots: np.ndarray  # by place
    # (blocks, words, BLOCK, 4), each (digit + top) / 2. A word holds four columns, then four more in its high nibbles.
    codes: np.ndarray
    lines: np.ndarray  # (blocks, 3, BLOCK): 1 / |digits|, along, across. A spare place is infinitely far along.
    posts: np.ndarray  # (parts * POST,)
    # Scratch, by thread. Rows are padded, so that no two threads write to one cache line.
    points: np.ndarray
    digits: np.ndarray  # zeros follow the last column
    bounds: np.ndarray  # (parts, blocks of a group's part, BLOCK)
    least: np.ndarray  # by block


def _words(d: int, top: int) -> int:
    return -(-d // (8 if top == NIBBLE else 4))


def _parts(pool: Pool, size: float) -> int:
    return max(min(pool.threads, visible_cores(), int(size) // _LEAST_PART), 1)


def least_cost(pool: Pool, centres: float, d: int, top: int) -> float:
    """Of a search that sweeps so many centres and measures none, as `tree.Trail` counts it."""
    size = centres * (4 * _words(d, top) + _SLOT_BYTES)
    return size / _parts(pool, size) + _SEARCH_COST + _QUERY_COST * d


@numba.njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True, fastmath={"reassoc"})
def _dot(first: np.ndarray, second: np.ndarray, d: int) -> float:
    total = 0.0
    for c in range(d):
        total += first[c] * second[c]
    return total


@helper
def _shift(sweep: Sweep, slot: int, group: int, point: np.ndarray) -> float:
    """Write a centre's coordinates about a group's origin, and return their squared length."""
    points, offsets, origin = sweep.source.points[slot], sweep.source.offsets[slot], sweep.origins[group]  # type: ignore[index]
    for c in range(len(origin)):
        point[c] = ((points[c] - origin[c]) + offsets[c]) * sweep.scale
    return _dot(point, point, len(origin))


@helper
def _quantise(
    point: np.ndarray, d: int, square: float, top: int, digits: np.ndarray
) -> tuple[int, float, float, float]:
    """Write a point's digits. Returns their sum and length, and the point's distances along and across their line."""
    largest = i64(0)  # non-negative reals order as their bits do, and integers vectorise
    for c in range(d):
        largest = max(largest, np.float64(abs(point[c])).view(np.int64))
    steps, total, squares = (top + 1) / 2 / max(i64(largest).view(np.float64), _CENTRING), 0, 0
    for c in range(d):
        digit = max(min(2 * int(np.int32(np.floor(point[c] * steps))) + 1, top), -top)
        digits[c], total, squares = digit, total + digit, squares + digit * digit
    along = _dot(point, digits, d) / np.sqrt(squares)
    return total, np.sqrt(squares), along, np.sqrt(max(square - along * along, 0.0))


@kernel
def _encode(sweep: Sweep, start: int, stop: int, point: np.ndarray, digits: np.ndarray) -> float:
    """Code a run of places from the view, and return the greatest length of their coordinates."""
    top, lines, longest = sweep.top, sweep.lines, 0.0
    for place in range(start, stop):
        block, lane, slot = u32(place // BLOCK), u32(place % BLOCK), i64(sweep.slots[place])
        square = _shift(sweep, slot, i64(sweep.groups[slot]), point)
        _, length, along, across = _quantise(point, sweep.origins.shape[1], square, top, digits)
        lines[block, 0, lane], lines[block, 1, lane], lines[block, 2, lane] = 1 / length, along, across
        longest = max(longest, square)
        for word in range(sweep.codes.shape[1]):
            for t in range(4):
                if top == NIBBLE:
                    code = (digits[8 * word + t] + top) >> 1 | (digits[8 * word + 4 + t] + top) >> 1 << 4
                else:
                    code = (digits[4 * word + t] + top) >> 1
                sweep.codes[block, word, lane, t] = code
    return np.sqrt(longest)


def build(
    pool: Pool, view: Centres, keys: np.ndarray, members: list[np.ndarray], origins: np.ndarray, scale: float, top: int
) -> Sweep:
    """A sweep over groups of slots. The view's distances must be plain squares, and `scale` that of its `frame`."""
    (n, d), counts = view.points.shape, np.array([len(slots) for slots in members])
    words, lengths = _words(d, top), -(-counts // BLOCK)
    parts = _parts(pool, max(counts.max(), counts.sum() / _SWEPT_GROUPS) * (4 * words + _SLOT_BYTES))
    blocks, starts, share = lengths.sum(), np.cumsum(lengths) - lengths, lengths.max() // parts + 1
    groups, places, slots = np.empty(n, np.uint8), np.empty(n, np.int32), np.zeros(blocks * BLOCK, np.int32)
    codes, lines = aligned((blocks, words, BLOCK, 4), np.uint8), aligned((blocks, 3, BLOCK), np.float32)
    last = starts + lengths - 1
    codes[last], lines[last], lines[last, 1] = 0, 0, np.inf
    posts, step, tasks = new_posts(parts), BLOCK * (_TASK_CELLS // BLOCK // d + 1), []
    for group, (own, first) in enumerate(zip(members, starts * BLOCK, strict=True)):
        groups[own], places[own], slots[first : first + len(own)] = group, first + np.arange(len(own)), own
        tasks += [(group, first + at.start, first + at.stop) for at in spans(len(own), step)]
    sweep = Sweep(
        *(lower(view), keys, np.zeros(2, np.int64), scale, top, origins, np.zeros(len(members)), starts, counts),
        *(groups, places, slots, codes, lines, posts, np.empty((parts, d + 16)), np.zeros((parts, d + 128), np.int8)),
        *(aligned((parts, share, BLOCK), np.float32), np.empty((parts, share + 32), np.float32)),
    )
    radii = pool.each(lambda task: _encode(sweep, *task[1:], np.empty(d), np.zeros(d + 8, np.int8)), tasks)
    np.maximum.at(sweep.radii, [task[0] for task in tasks], radii)
    return sweep


@helper
def move(sweep: Sweep, slot: int) -> None:
    """Read a slot's centre from the view again."""
    place, group = i64(sweep.places[slot]), sweep.groups[slot]
    sweep.radii[group] = max(sweep.radii[group], _encode(sweep, place, place + 1, sweep.points[0], sweep.digits[0]))


@helper
def remove(sweep: Sweep, slot: int) -> None:
    """Give a slot's place to the last one of its group."""
    place, group = sweep.places[slot], sweep.groups[slot]
    sweep.counts[group] -= 1
    last = sweep.starts[group] * BLOCK + sweep.counts[group]
    block, lane, last_block, last_lane = u32(place // BLOCK), u32(place % BLOCK), u32(last // BLOCK), u32(last % BLOCK)
    for word in range(sweep.codes.shape[1]):
        for t in range(4):
            sweep.codes[block, word, lane, t] = sweep.codes[last_block, word, last_lane, t]
    for field in range(3):
        sweep.lines[block, field, lane] = sweep.lines[last_block, field, last_lane]
    sweep.lines[last_block, 1, last_lane] = np.inf
    sweep.slots[place], sweep.places[sweep.slots[last]] = sweep.slots[last], place


@kernel
def _search_part(sweep: Sweep, part: int, thread: int) -> tuple[float, int, int]:
    """The distance to the requested slot's first-ranked neighbour within a part, that slot or -1, and the cost."""
    slot, parts, (groups, d) = sweep.posts[_SLOT], len(sweep.bounds), sweep.origins.shape
    point, digits, bounds, least = sweep.points[thread], sweep.digits[thread], sweep.bounds[thread], sweep.least[thread]
    best, near, key, reach, cost = np.inf, -1, u32(0), np.inf, _SEARCH_COST
    for onward in range(groups):
        group = (sweep.groups[slot] + onward) % groups
        blocks, square = (sweep.counts[group] + BLOCK - 1) // BLOCK, _shift(sweep, slot, group, point)
        if not blocks or np.sqrt(square) > (sweep.radii[group] + reach) * (1 + _MARGIN):
            continue
        # No part is empty, or it would have no neighbour by which to rule out the other groups.
        first = sweep.starts[group] + blocks * part // parts
        count = max(blocks * (part + 1) // parts - blocks * part // parts, 1)
        cost += count * BLOCK * (4 * sweep.codes.shape[1] + _SLOT_BYTES) + _QUERY_COST * d
        total, length, along, across = _quantise(point, d, square, i64(BYTE), digits)
        query, error = (total, np.float32(along / length), np.float32(along * along)), across + _QUERY_MARGIN * along
        record, lowest = np.float32(np.inf), 0
        for at in range(count):
            least[at] = block_bounds(sweep.codes, sweep.lines, first + at, sweep.top, digits, query, bounds[at])
            if least[at] < record:
                record, lowest = least[at], at
        limit = min(np.float64(record), (reach + error) ** 2)
        # The lowest bound goes first: it is mostly the neighbour's, and then nearly all the others are out of reach.
        for turn in range(-1, count if record < np.inf else -1):
            at = lowest if turn < 0 else turn
            for lane in range(BLOCK if least[at] <= limit else 0):
                if bounds[at, lane] <= limit and bounds[at, lane] < np.inf:
                    other, bounds[at, lane] = i64(sweep.slots[(first + at) * BLOCK + lane]), np.inf
                    distance, cost = pair(sweep.source, slot, other), cost + measuring_cost(d)
                    if outranks(distance, sweep.keys[other], best, key):
                        best, near, key = distance, other, sweep.keys[other]
                        reach = np.sqrt(ceiling(best)) * sweep.scale * (1 + _MARGIN) + _CENTRING * np.sqrt(d)
                    limit = (reach + error) ** 2
    return best, near, cost


@helper
def nearest(sweep: Sweep, slot: int) -> tuple[float, int]:
    """The distance to a slot's first-ranked neighbour, and that slot; or else infinity and -1. For the leader."""
    posts, place = sweep.posts, sweep.places[slot]
    line = sweep.lines[place // BLOCK, 1]
    hidden, line[place % BLOCK] = line[place % BLOCK], np.inf
    posts[_SLOT], ticket = slot, posts[_TICKET] + 1
    signal(posts, _TICKET, ticket)
    best, near, key, dearest = np.inf, -1, u32(0), 0
    for part in range(len(sweep.bounds)):
        post = part * POST
        if part and observe(posts, post + _STARTED) == ticket:
            for _ in range(2 * dearest // _PAUSE_COST):
                if observe(posts, post + _FINISHED) == ticket:
                    break
                pause()
        if part and observe(posts, post + _FINISHED) == ticket:
            distance = i64(posts[post + _DISTANCE]).view(np.float64)
            other, cost = posts[post + _NEAR], posts[post + _COST]
        else:
            distance, other, cost = _search_part(sweep, part, i64(0))
        dearest = max(dearest, cost)
        if other >= 0 and outranks(distance, sweep.keys[other], best, key):
            best, near, key = distance, other, sweep.keys[other]
    line[place % BLOCK] = hidden
    sweep.tally[0] += 1
    sweep.tally[1] += dearest
    return best, near


@kernel
def _answer(sweep: Sweep, part: int, dismissals: np.ndarray) -> bool:
    """Sweep a part for each request. Returns True once dismissed, or False if none has come for a while."""
    posts, post, idle = sweep.posts, part * POST, 0
    while idle < IDLE_PAUSES + posts[post + _COST] // _PAUSE_COST:
        if observe(dismissals, 0):
            return True
        ticket, idle = observe(posts, _TICKET), idle + 1
        if ticket == posts[post + _STARTED]:
            pause()
            continue
        signal(posts, post + _STARTED, ticket)
        distance, posts[post + _NEAR], posts[post + _COST] = _search_part(sweep, part, part)
        posts[post + _DISTANCE] = np.float64(distance).view(np.int64)
        signal(posts, post + _FINISHED, ticket)
        idle = 0
    return False


def with_helpers(pool: Pool, sweep: Sweep, lead: Callable[[], Any]) -> Any:
    """Call `lead`, whose kernel searches this sweep, while the pool's other threads take their parts."""
    return crew.with_helpers(pool, len(sweep.bounds), partial(_answer, sweep), lead)
