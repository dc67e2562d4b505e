"""Filling candidate lists by comparing queries with every target.

Where slots that are close in number are close in space, as after `arrange`, bounding boxes let a block of queries
skip whole runs of targets.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.candidates import raised, reset
from gpuclust.backends.cpu.pairwise import LARGEST_TASK, LEAST_TASK, pair_cells, task_side
from gpuclust.backends.cpu.rounded import Rounded, Screened, farthest_bound, hold_rounded, tight_bound
from gpuclust.backends.cpu.simd.arithmetic import ROWS, apart
from gpuclust.backends.cpu.simd.cells import row_of
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.products import LANES, sift
from gpuclust.backends.cpu.simd.selection import RUN, first_bit, insert, under
from gpuclust.backends.cpu.simd.steps import count_ones
from gpuclust.backends.cpu.strips import Block, block_lanes, by_view, new_block, pack, strip
from gpuclust.backends.views import Centres, Lists, Members, Stored, View
from gpuclust.core.jit import aligned, helper, i64, kernel, u32, u64
from gpuclust.core.threads import Pool, spans
from gpuclust.core.ties import ceiling, ranked

_LEAST_FENCED = 2048  # targets
_SHARED_THREADS = 8  # Dask's workers must all cut a scan alike, whatever threads each has
_GUIDED_CELLS = 8  # times the root of the work in all of two clusters' pairs: about what the few that are met take
_MANY_HITS = 6  # in one run; they are then mostly ties, which are quicker to sift all at once

Step = list[tuple[slice, slice]]  # the rows and the targets of tiles that can run at once
Picker = Callable[[Iterator[Step]], Iterator[Step]]


class Bound(NamedTuple):
    """A distance, times the sum of the divisors, is at least keep * (the view's formula between boxes) - slack."""

    boxed: Centres
    keep: float = 1.0
    slack: float = 0.0


class _Fence(NamedTuple):
    bound: Bound
    runs: np.ndarray  # (runs, 2, d): the box of each RUN targets; none if boxes are not in use
    own: np.ndarray  # (1, 2, d): scratch for the box of the queries


class _Lanes(NamedTuple):
    """For each packed query: the value that a target must be under, its list's bound, its group and its key."""

    limits: np.ndarray
    bounds: np.ndarray
    groups: np.ndarray
    keys: np.ndarray
    down: tuple[np.ndarray, np.ndarray]  # for a `Rounded` view: the limits and groups of a strip's targets
    hits: np.ndarray  # and what `sift` makes of them: int64
    words: np.ndarray  # the places of those that are not 0


def _new_lanes(block: Block) -> _Lanes:
    count, real = block.out.shape[1], block.out.dtype
    across = (aligned((count,), dtype) for dtype in (real, float, np.int32, np.uint32))
    down = np.empty(ROWS, real), np.empty(ROWS, np.int32)
    return _Lanes(*across, down, *np.empty((2, ROWS * count // 64), np.int64))  # type: ignore[call-arg,arg-type]


@helper
def _widen(box: np.ndarray, points: Any, slot: int) -> None:
    (row, scale), low, high = row_of(points, slot), box[0], box[1]
    for c in range(len(low)):
        cell = row[c] * scale
        low[c] = cell if cell < low[c] else low[c]
        high[c] = cell if cell > high[c] else high[c]


def _hold_centre(view: Centres, slot: int, box: np.ndarray) -> None:
    _widen(box, view.points, slot)


def _hold_members(view: Members, slot: int, box: np.ndarray) -> None:
    for t in range(view.first[slot], view.first[slot] + view.count[slot]):
        _widen(box, view.points, view.order[t])


def _hold_screened(view: Screened, slot: int, box: np.ndarray) -> None:
    for t in range(view.first[slot], view.first[slot] + view.count[slot]):
        hold_rounded(view.table, view.order[t], box)


_hold = by_view(
    {
        Centres: _hold_centre,
        Members: _hold_members,
        Rounded: lambda view, slot, box: hold_rounded(view, slot, box),
        Screened: _hold_screened,
    }
)


@helper
def _fit(view: Any, slots: np.ndarray, box: np.ndarray) -> None:
    for c in range(box.shape[1]):
        box[0, c], box[1, c] = np.inf, -np.inf
    for slot in slots:
        _hold(view, slot, box)


@kernel
def _fit_runs(view: Any, targets: np.ndarray, runs: np.ndarray) -> None:
    for run in range(len(runs)):
        _fit(view, targets[run * RUN : (run + 1) * RUN], runs[run])


@helper
def _heaviest(divisor: np.ndarray | None, slots: np.ndarray) -> float:
    if divisor is None:
        return 0.5
    most = 0.0
    for slot in slots:
        most = max(most, divisor[u32(slot)])
    return most


@helper
def _loosest(low: np.ndarray, slots: np.ndarray) -> float:
    most = 0.0
    for slot in slots:
        most = max(most, low[u32(slot), low.shape[1] - 1])
    return ceiling(most)


@helper
def _sole_group(groups: np.ndarray, slots: np.ndarray) -> int:
    for slot in slots:
        if not len(groups) or groups[u32(slot)] != groups[slots[0]]:
            return -1
    return groups[slots[0]]


@helper
def _outranking(values: np.ndarray, lanes: _Lanes, start: int, key: int, bound: float, unit: float) -> int:
    """Of RUN lanes, those whose value ranks below their own bound or below the target's."""
    hits = 0
    for t in range(RUN):
        c = u32(start + t)
        value = values[c] * unit
        hits |= i64((ranked(value, key) < lanes.bounds[c]) | (ranked(value, lanes.keys[c]) < bound)) << t
    return hits


@helper
def _admit(lanes: _Lanes, lists: Lists, i: int, c: int, j: int, value: float, mutual: bool, per_unit: float) -> None:
    """Offer target j to the list of query i, which is in lane c, and if `mutual` the reverse."""
    low, ids, last, value = lists.low, lists.ids, lists.low.shape[1] - 1, raised(lists, i, j, value)
    if ranked(value, lists.keys[j]) < lanes.bounds[c]:
        insert(low, ids, i, ranked(value, lists.keys[j]), j)
        lanes.bounds[c], lanes.limits[c] = low[i, last], ceiling(low[i, last]) * per_unit
    if mutual and ranked(value, lanes.keys[c]) < low[j, last]:
        insert(low, ids, j, ranked(value, lanes.keys[c]), i)


@helper
def _limit(lists: Lists, j: int, mutual: bool, per_unit: float) -> float:
    return ceiling(lists.low[u32(j), lists.low.shape[1] - 1]) * per_unit if mutual else -np.inf


def _offer_measured(
    view: Any,
    members: None,
    block: Block,
    lanes: _Lanes,
    lists: Lists,
    queries: Any,
    used: int,
    targets: Any,
    groups: Any,
    mutual: bool,
    unit: float,
) -> None:
    per_unit = 1.0 / unit
    for r in range(strip(view, block, queries, used, targets, 0)):
        j = block.rows[r]
        group, limit = groups[j] if len(groups) else j, _limit(lists, j, mutual, per_unit)
        for start in range(0, len(queries), RUN):
            hits = under(block.out, r, start, lanes.limits, limit, lanes.groups, group)
            if not hits:
                continue
            if len(queries) - start < RUN:
                hits &= (1 << (len(queries) - start)) - 1
            if count_ones(u64(hits)) > _MANY_HITS:
                bound = lists.low[j, lists.low.shape[1] - 1] if mutual else 0.0
                hits &= _outranking(block.out[r], lanes, start, lists.keys[j], bound, unit)
            while hits:
                c = u32(start + first_bit(hits))
                hits &= hits - 1
                _admit(lanes, lists, queries[c], c, j, block.out[r, c] * unit, mutual, per_unit)
            limit = _limit(lists, j, mutual, per_unit)


@helper
def _raised_by(members: Screened | None, i: int, j: int, value: float, limit: float) -> float:
    """A bound on two clusters' means, raised by their points if it is below `limit`."""
    if members is None:
        return value
    if value >= limit or members.count[u32(i)] + members.count[u32(j)] == 2:
        return value
    return max(value, farthest_bound(members, i, j, limit))


def _offer_sifted(
    view: Any,
    members: Screened | None,
    block: Block,
    lanes: _Lanes,
    lists: Lists,
    queries: Any,
    used: int,
    targets: Any,
    groups: Any,
    mutual: bool,
    unit: float,
) -> None:
    (limits, labels), per_unit = lanes.down, 1.0 / unit
    for r in range(ROWS):
        j = block.rows[r] = targets[min(r, len(targets) - 1)]
        limits[r], labels[r] = _limit(lists, j, mutual, per_unit), groups[j] if len(groups) else j
    down = limits, labels[: ROWS * (len(groups) > 0)]
    sift(view, block.rows, block.panels, used, block.out, down, (lanes.limits, lanes.groups), lanes.hits)
    count = u64(0)
    for word in range(u64((used + LANES - 1) // LANES * (ROWS * LANES // 64))):  # with no branch to mispredict
        lanes.words[count] = word
        count += u64(lanes.hits[word] != 0)
    for place in lanes.words[:count]:
        hits = lanes.hits[u32(place)]
        while hits:
            at = u64(64 * i64(place) + first_bit(hits))
            hits &= hits - 1
            r, c = u32(at // u64(LANES) % u64(ROWS)), u32(at // u64(ROWS * LANES) * u64(LANES) + at % u64(LANES))
            if c < used and r < len(targets) and queries[c] != block.rows[r]:
                i, j = queries[c], block.rows[r]
                value = tight_bound(view, i, j, block.out.flat[at]) * unit
                limit = max(ceiling(lanes.bounds[c]), _limit(lists, j, mutual, 1.0))
                _admit(lanes, lists, i, c, j, _raised_by(members, i, j, value, limit), mutual, per_unit)


# Offer the first ROWS targets to the list of each packed query and, if `mutual`, the reverse.
_offer = by_view({**dict.fromkeys((Stored, Centres, Members, Screened), _offer_measured), Rounded: _offer_sifted})


@kernel
def _select(
    view: Any,
    members: Screened | None,
    block: Block,
    lanes: _Lanes,
    fence: _Fence | None,
    lists: Lists,
    rows: np.ndarray,
    targets: np.ndarray,
    mutual: bool,
    groups: np.ndarray,
    unit: float,
) -> int:
    """A distance is `unit` times the view's. Returns how many pairs the boxes ruled out."""
    runs, skipped = (len(targets) + RUN - 1) // RUN, 0
    while len(rows):
        count, used = pack(view, block, rows)
        queries, rows = rows[:count], rows[count:]
        for c in range(count):
            lanes.bounds[c], lanes.keys[c] = lists.low[queries[c], lists.low.shape[1] - 1], lists.keys[queries[c]]
            lanes.limits[c] = ceiling(lanes.bounds[c]) / unit
            lanes.groups[c] = groups[queries[c]] if len(groups) else queries[c]
        group, home, loosest, heaviest = _sole_group(groups, queries), 0, np.inf, 0.0
        if fence is not None and len(fence.runs):
            _fit(view, queries, fence.own[0])
            heaviest, loosest = _heaviest(fence.bound.boxed.divisor, queries), _loosest(lists.low, queries)
        # Starting among their neighbours tightens the queries' limits soonest. Boxes do not change the order.
        while fence is not None and home + 1 < runs and targets[(home + 1) * RUN] <= queries[0] <= targets[-1]:
            home += 1
        for turn in range(runs):
            run = (home + turn) % runs
            part = targets[run * RUN : (run + 1) * RUN]
            if group >= 0 and _sole_group(groups, part) == group:
                continue
            if fence is not None and len(fence.runs):
                gap = apart(fence.bound.boxed, fence.own, 0, fence.runs, run) * fence.bound.keep - fence.bound.slack
                if gap > 0:
                    gap *= unit / (heaviest + _heaviest(fence.bound.boxed.divisor, part))
                    loosest = loosest if gap >= loosest else _loosest(lists.low, queries)
                    if gap >= loosest and not (mutual and gap < _loosest(lists.low, part)):
                        skipped += count * len(part)
                        continue
            for top in range(0, len(part), ROWS):
                _offer(view, members, block, lanes, lists, queries, used, part[top:], groups, mutual, unit)
    return skipped


def _tournament(blocks: list[slice]) -> Iterator[Step]:
    """Every pair of blocks once, in steps within which no block appears twice. Each block first meets itself."""
    yield [(block, block) for block in blocks]
    seats = len(blocks) | 1
    for step in range(seats):
        pairs = [(i, (step - i) % seats) for i in range(len(blocks))]
        yield [(blocks[i], blocks[j]) for i, j in pairs if j < i]


def _rotation(view: View, rows: np.ndarray, targets: np.ndarray, cells: float, threads: int) -> Iterator[Step]:
    """Every block of rows against every part of the targets, one part a step, starting with its own."""
    share = max(len(rows) / max(8, 2 * threads), LEAST_TASK / 4 / cells / len(targets))
    blocks = spans(len(rows), min(block_lanes(view), int(share // (RUN // 2) + 1) * (RUN // 2)))
    parts = spans(len(targets), int(LARGEST_TASK / cells / block_lanes(view) // RUN + 1) * RUN)
    homes = np.searchsorted(targets, rows[:: blocks[0].stop]) // parts[0].stop
    for step in range(len(parts)):
        yield [(block, parts[(home + step) % len(parts)]) for block, home in zip(blocks, homes, strict=True)]


def scan(
    pool: Pool,
    view: Any,
    lists: Lists,
    rows: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray | None,
    unit: float = 1.0,
    bound: Bound | None = None,
    fenced: bool = True,
    pick: Picker | None = None,
    members: Screened | None = None,
) -> float:
    """Fill lists as `Backend.scan` does. Returns the share of pairs that boxes ruled out, if `fenced` lets them try.

    With `pick`, only the tiles that it lets through are offered, to the lists as they stand: a Dask worker's share.
    With `members`, the view is a screen of their means, and the pairs that it lets through are bounded by their points.
    """
    if not len(rows):
        return 0.0
    rounded, symmetric = isinstance(view, Rounded | Screened), rows is targets
    cells, lowered = pair_cells(view, targets), view if rounded else lower(view)
    if members is not None:
        cells += _GUIDED_CELLS * pair_cells(members, targets) ** 0.5
    labels = np.empty(0, np.int32) if groups is None else groups
    if isinstance(view, Centres | Members) and view.metric.formula.boxed:
        exact = view.offsets is None
        bound = Bound(Centres(*view[:2]) if isinstance(view, Members) else view) if exact else None
    if bound is not None:
        bound = bound._replace(boxed=lower(bound.boxed))
        points, count = bound.boxed.points, -(-len(targets) // RUN) * (fenced and len(targets) >= _LEAST_FENCED)
        runs = np.empty((count, 2, points.shape[1]), np.float32 if rounded else np.float64)
        step = int(LEAST_TASK / 16 / RUN / points.shape[1]) + 1
        pool.each(lambda at: _fit_runs(lowered, targets[at.start * RUN :], runs[at]), spans(count, step))

    def task(tile: tuple[slice, slice]) -> int:
        queries, part, fence = rows[tile[0]], tile[1], None
        block = new_block(view, queries)
        lanes = _new_lanes(block)
        if bound is not None:
            own = np.empty((1, *runs.shape[1:]), runs.dtype)
            fence = _Fence(bound, runs[:0] if part.start % RUN else runs[part.start // RUN :], own)
        mutual = symmetric and tile[0] != part
        return _select(lowered, members, block, lanes, fence, lists, queries, targets[part], mutual, labels, unit)

    if pick is None:
        reset(lists, rows)
    threads = pool.threads if pick is None else _SHARED_THREADS
    if symmetric:
        steps = _tournament(spans(len(rows), task_side(len(rows), cells, threads)))
    else:
        steps = _rotation(view, rows, targets, cells, threads)
    skipped = pairs = 0
    for tiles in steps if pick is None else pick(steps):
        skipped += sum(pool.each(task, tiles))
        pairs += sum((down.stop - down.start) * (across.stop - across.start) for down, across in tiles)
    return skipped / max(pairs, 1)
