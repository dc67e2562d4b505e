"""Distances under each view: one pair (`between`), or ROWS targets against a packed block of queries (`strip`).

Queries lie across the vector lanes and targets are read where they are, so nothing large is ever copied.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from gpuclust.backends.cpu.atoms import farthest_atoms, has_atoms
from gpuclust.backends.cpu.rounded import Rounded, Screened, pack_rounded
from gpuclust.backends.cpu.simd.arithmetic import ROWS, pair, tiles
from gpuclust.backends.cpu.simd.folds import fold_lanes
from gpuclust.backends.cpu.simd.indirect import fill_index, has_index, indexed, new_index
from gpuclust.backends.cpu.simd.lanes import PANEL_BYTES
from gpuclust.backends.cpu.simd.panels import pack_rows
from gpuclust.backends.cpu.simd.products import TERMS, bounds
from gpuclust.backends.cpu.simd.selection import RUN, prefetch
from gpuclust.backends.cpu.simd.vectors import WIDTH, load, store, where
from gpuclust.backends.cpu.subtree_distance import subtrees_between
from gpuclust.backends.views import Centres, Members, Stored, Subtrees, weighed
from gpuclust.core.jit import OPTIONS, aligned, helper, i64, macro, u32, u64

BLOCK_BYTES = 1 << 18  # packed queries stay in the level-2 cache
BLOCK_LANES = 448  # not a power of two, or the rows of a strip would compete for one set of the cache
MEMBER_LANES = 192
STORED_LANES = 1344  # long runs of a row keep the memory system streaming
_FLOAT64 = np.dtype(np.float64)


class Block(NamedTuple):
    """One thread's scratch."""

    out: np.ndarray  # (ROWS, lanes): the strip
    rows: np.ndarray  # int32 (ROWS,): its targets
    panels: np.ndarray  # the packed queries, as `tiles` takes them
    by_column: Any = None  # a `sparse.Index` of the lanes, for sparse rows
    # For `Members`, whose lanes are the queries' points:
    pairs: Any = None  # (ROWS, points): distances from ROWS target points
    profiles: Any = None  # (ROWS, points): the same, reduced over each target
    lanes: Any = None  # int32 (2, points): each lane's point, and its query
    picks: Any = None  # int32 (2, ROWS): each target point, and its target


def block_lanes(view: Any) -> int:
    """How many queries, or points of queries, to pack at once."""
    if isinstance(view, Stored):
        return STORED_LANES
    # Bits by column cost a target as much for one lane as for all.
    folded = isinstance(view, Screened) or (isinstance(view, Members) and not view.metric.formula.counted)
    most, (dtype, depth) = MEMBER_LANES if folded else BLOCK_LANES, _lines(view)
    return min(most, max(RUN, BLOCK_BYTES // (depth * dtype.itemsize) // RUN * RUN))


def _lines(view: Any) -> tuple[np.dtype, int]:
    """The type of a panel, and how many lines it has."""
    if isinstance(view, Rounded | Screened):
        return np.dtype(np.int32), (view if isinstance(view, Rounded) else view.table).words.shape[1] + TERMS
    if isinstance(view, Stored):
        return _FLOAT64, 0
    return _FLOAT64, view.points.shape[1] * (1 if view.offsets is None else 2) + 2


def new_block(view: Any, queries: np.ndarray) -> Block:
    lanes, points = -(-len(queries) // RUN) * RUN, 0
    lanes = lanes if lanes == RUN else min(block_lanes(view), lanes)
    if isinstance(view, Members | Screened):
        largest = view.count[queries].max(where=view.profiled[queries] < 0, initial=block_lanes(view))
        points = -(-int(largest) // RUN) * RUN
    dtype, depth = _lines(view)
    width, packed = PANEL_BYTES // dtype.itemsize, max(lanes, points)
    out = aligned((ROWS, lanes), np.float32 if isinstance(view, Rounded) else _FLOAT64)
    panels, index = aligned((packed // width, depth, width), dtype), None
    if isinstance(view, Centres | Members) and has_index(view.metric):
        index = new_index(view.metric, view.points if points else view.points[queries], packed)
    return Block(out, np.empty(ROWS, np.int32), panels, index, *(_for_members(points) if points else ()))


def _for_members(points: int) -> tuple[np.ndarray, ...]:
    return *aligned((2, ROWS, points), _FLOAT64), np.empty((2, points), np.int32), np.empty((2, ROWS), np.int32)


def by_view(implementations: dict[type, Any]) -> Any:
    """A function for kernels that picks its implementation by the class of its first argument."""

    def dispatch(*arguments: Any) -> Any:
        raise TypeError("only compiled code can call this")

    overload(dispatch, jit_options={**OPTIONS, "forceinline": True}, strict=False)(
        lambda *kinds: implementations[kinds[0].instance_class]
    )
    return dispatch


@helper
def position(view: Stored, i: int, j: int) -> np.uint64:
    return u64(view.starts[u32(min(i, j))] + max(i, j))


def _stored_between(view: Stored, i: int, j: int) -> float:
    return view.values[position(view, i, j)]


def _centres_between(view: Centres, i: int, j: int) -> float:
    return pair(view, i, j)


@helper
def _fold(view: Members, total: float, point: int, value: float) -> float:
    return max(total, value) if view.farthest else total + view.weights[point] * value


@helper
def _by_profile(view: Members, i: int, j: int) -> float:
    """The distance between two clusters, of which at least one has a profile."""
    if view.profiled[j] >= 0 and (view.profiled[i] < 0 or view.count[i] < view.count[j]):
        i, j = j, i
    total = 0.0
    for t in range(view.first[j], view.first[j] + view.count[j]):
        q = u32(view.order[u32(t)])
        total = _fold(view, total, q, view.profiles[view.profiled[i], q])
    return total


_weighed = helper(weighed)


@helper
def _weigh(spread: np.ndarray | None, divisor: Any, total: float, i: int, j: int) -> float:
    if spread is None:
        return total
    return _weighed(total, spread[u32(i)], spread[u32(j)], divisor[u32(i)], divisor[u32(j)])


def _members_between(view: Members, i: int, j: int, limit: float) -> float:
    return _weigh(view.slot_spread, view.slot_divisor, _over_points(view, view.atoms, i, j, limit), i, j)


@helper
def _over_points(view: Members, atoms: Any, i: int, j: int, limit: float) -> float:
    if atoms is not None and has_atoms(atoms, i) and has_atoms(atoms, j):
        return farthest_atoms(view, atoms, i64(i), i64(j), limit)
    if view.profiled[i] >= 0 or view.profiled[j] >= 0:
        return _by_profile(view, i64(i), i64(j))
    total = 0.0
    for t in range(view.first[j], view.first[j] + view.count[j]):
        q, profile = u32(view.order[u32(t)]), 0.0
        for s in range(view.first[i], view.first[i] + view.count[i]):
            p = u32(view.order[u32(s)])
            profile = _fold(view, profile, p, pair(view, p, q))
            if view.farthest and profile >= limit:
                return profile
        total = _fold(view, total, q, profile)
    return total


between = by_view(
    {
        Stored: _stored_between,
        Centres: _centres_between,
        Members: lambda view, i, j: between_below(view, i, j, np.inf),
        Subtrees: subtrees_between,
    }
)


# between_below(view, i, j, limit) may give a lower bound instead, if that is no less than `limit`.
between_below: Any = by_view(
    {
        **dict.fromkeys((Stored, Centres, Subtrees), lambda view, i, j, limit: between(view, i, j)),
        Members: _members_between,
    }
)


def _stored_pack(view: Stored, block: Block, queries: np.ndarray) -> tuple[int, int]:
    """Nothing is packed. In place of the lanes it returns how many of the last queries strictly ascend."""
    count, run = min(len(queries), block.out.shape[1]), 1
    while run < count and queries[count - run - 1] < queries[count - run]:
        run += 1
    return count, run


def _centres_pack(view: Centres, block: Block, queries: np.ndarray) -> tuple[int, int]:
    count = min(len(queries), block.out.shape[1])
    line = pack_rows(block.panels, 0, view.points, queries, count)
    line = pack_rows(block.panels, line, view.offsets, queries, count)
    line = pack_rows(block.panels, line, view.spread, queries, count)
    pack_rows(block.panels, line, view.divisor, queries, count)
    fill_index(view, queries, count, block.by_column)
    return count, count


def _rounded_pack(view: Rounded, block: Block, queries: np.ndarray) -> tuple[int, int]:
    count = min(len(queries), block.out.shape[1])
    pack_rounded(view, block.panels, queries, count)
    return count, count


def _members_pack_points(view: Members, block: Block, lanes: int) -> None:
    line = pack_rows(block.panels, 0, view.points, block.lanes[0], lanes)
    pack_rows(block.panels, line, view.offsets, block.lanes[0], lanes)
    fill_index(view, block.lanes[0], lanes, block.by_column)


def _screened_pack_points(view: Screened, block: Block, lanes: int) -> None:
    pack_rounded(view.table, block.panels, block.lanes[0], lanes)


def _members_tile_points(view: Members, block: Block, lanes: int, out: np.ndarray) -> None:
    tiles(indexed(view, block.by_column), block.picks[0], block.panels, lanes, out)


def _screened_tile_points(view: Screened, block: Block, lanes: int, out: np.ndarray) -> None:
    bounds(view.table, block.picks[0], block.panels, lanes, out, view.rooted, view.unit)


_pack_points = by_view({Members: _members_pack_points, Screened: _screened_pack_points})
_tile_points = by_view({Members: _members_tile_points, Screened: _screened_tile_points})


def _members_pack(view: Members, block: Block, queries: np.ndarray) -> tuple[int, int]:
    count = lanes = 0
    while count < min(len(queries), block.out.shape[1]):
        slot = queries[count]
        if view.profiled[slot] < 0:
            if lanes + view.count[slot] > block.lanes.shape[1]:
                break
            for t in range(view.first[slot], view.first[slot] + view.count[slot]):
                block.lanes[0, lanes], block.lanes[1, lanes] = view.order[t], count
                lanes += 1
        count += 1
    _pack_points(view, block, lanes)
    return count, lanes


# pack(view, block, queries) takes as many of the first queries as fit, and returns that count and the lanes used.
pack = by_view(
    {
        Stored: _stored_pack,
        Centres: _centres_pack,
        Rounded: _rounded_pack,
        Members: _members_pack,
        Screened: _members_pack,
    }
)


def _stored_strip(view: Stored, block: Block, queries: np.ndarray, lanes: int) -> None:
    """Reads along rows: those of the targets for the queries that come after them, else those of the queries."""
    values, lowest, highest = view.values, block.rows[0], block.rows[0]
    for r in range(ROWS):
        lowest, highest = min(lowest, block.rows[r]), max(highest, block.rows[r])
    later = len(queries) - lanes
    while later < len(queries) and queries[later] <= highest:
        later += 1
    for c in range(later):
        slot = queries[u64(c)]
        if slot < lowest:
            start = view.starts[u32(slot)]
            prefetch(values, start + highest + 4 * (highest - lowest))
            for r in range(ROWS):
                block.out[r, u64(c)] = values[u64(start + block.rows[r])]
        else:
            for r in range(ROWS):
                block.out[r, u64(c)] = 0.0 if block.rows[r] == slot else between(view, block.rows[r], slot)
    columns = queries[later:]
    for r in range(ROWS if len(columns) else 0):
        out, row = block.out[r, later:], values[view.starts[block.rows[r]] + columns[0] :]
        if columns[-1] - columns[0] == len(columns) - 1:
            for c in range(len(columns)):
                out[c] = row[c]
        else:
            for c in range(len(columns)):
                out[c] = row[u32(columns[c] - columns[0])]


def _centres_strip(view: Centres, block: Block, queries: np.ndarray, lanes: int) -> None:
    tiles(indexed(view, block.by_column), block.rows, block.panels, lanes, block.out)


@macro
def _fold_picks(view: Members, block: Block, picked: int, lanes: int, single: bool) -> None:
    for r in range(picked, ROWS):
        block.picks[0, r] = block.picks[0, 0]
    _tile_points(view, block, lanes, block.out if single else block.pairs)
    for r in range(0 if single else picked):
        profile, pairs, weight = block.profiles[block.picks[1, r]], block.pairs[r], view.weights[block.picks[0, r]]
        if view.farthest:
            for lane in range(0, lanes, WIDTH):
                old, new = load(profile, lane), load(pairs, lane)
                store(profile, lane, where(old < new, new, old))
        else:
            for lane in range(lanes):
                profile[lane] += weight * pairs[lane]


def _members_strip(view: Members, block: Block, queries: np.ndarray, lanes: int) -> None:
    picked = left = 0
    single = lanes == len(queries)  # every cluster is one point, so there is nothing to fold
    for slot in block.rows:
        left += view.count[slot] * (view.profiled[slot] < 0)
        single &= (view.count[slot] == 1) & (view.profiled[slot] < 0)
    for lane in range(lanes if single else 0):
        single &= block.lanes[1, lane] == lane
    for r in range(ROWS):
        slot = block.rows[r]
        if view.profiled[slot] >= 0:
            for lane in range(lanes):
                block.profiles[r, lane] = view.profiles[view.profiled[slot], block.lanes[0, lane]]
            continue
        for lane in range(0 if single else lanes):
            block.profiles[r, lane] = 0.0
        for t in range(view.first[slot], view.first[slot] + view.count[slot]):
            block.picks[0, picked], block.picks[1, picked] = view.order[t], r
            picked, left = picked + 1, left - 1
            if picked == ROWS or not left:
                _fold_picks(view, block, picked, lanes, single)
                picked = 0
    if not single:
        fold_lanes(block.profiles, block.lanes, lanes, view.weights, view.farthest, block.pairs, block.out)
    for c in range(0 if single else len(queries)):
        if view.profiled[queries[c]] >= 0:
            for r in range(ROWS):
                block.out[r, c] = _by_profile(view, i64(queries[c]), i64(block.rows[r]))
    _weigh_strip(view, block, queries)


def _members_weigh_strip(view: Members, block: Block, queries: np.ndarray) -> None:
    for c in range(len(queries)):
        for r in range(ROWS):
            block.out[r, c] = _weigh(view.slot_spread, view.slot_divisor, block.out[r, c], block.rows[r], queries[c])


_weigh_strip = by_view({Members: _members_weigh_strip, Screened: lambda view, block, queries: None})
_strip = by_view({Stored: _stored_strip, Centres: _centres_strip, Members: _members_strip, Screened: _members_strip})


@macro
def strip(view: Any, block: Block, queries: np.ndarray, lanes: int, targets: np.ndarray, start: int) -> int:
    """block.out[r, c] = distance(targets[start + r], queries[c]). Returns how many rows there are."""
    for r in range(ROWS):
        block.rows[r] = targets[min(start + r, len(targets) - 1)]
    _strip(view, block, queries, lanes)
    return min(ROWS, len(targets) - start)
