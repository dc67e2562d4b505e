"""The bookkeeping of a round. The contracts are in `Backend.limit_at`, `review`, `retire` and `shorten`."""

import numpy as np

from gpuclust.backends.cpu.candidates import is_due
from gpuclust.backends.views import Lineage, Lists
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.merges import Merges
from gpuclust.core.threads import Pool, spans
from gpuclust.core.ties import ceiling_of, floor, least_key, pair_key

_TASK_ROWS = 1 << 15
_SAMPLE = 1024


def limit_at(lists: Lists, live: np.ndarray, share: float) -> np.ndarray:
    sample = np.sort(lists.dist.take(live[:: len(live) // _SAMPLE + 1]))
    return np.array([ceiling_of(sample[min(int(share * len(sample)), len(sample) - 1)])])


@kernel
def _review(
    lists: Lists, live: np.ndarray, limit: float, ceiling: float, due: np.ndarray, pairs: np.ndarray
) -> tuple[int, int]:
    due_count = pair_count = u64(0)
    for i in live:
        near = lists.near[u32(i)]
        due[due_count] = pairs[pair_count] = i
        due_count += u64(is_due(lists, i, limit))
        pair_count += u64((near > i) & (lists.near[u32(max(near, i))] == i) & (lists.dist[u32(i)] < ceiling))
    return i64(due_count), i64(pair_count)


def review(
    pool: Pool, lists: Lists, live: np.ndarray, limit: float, ceiling: float, out: Merges
) -> tuple[np.ndarray, int]:
    def task(at: slice) -> tuple[np.ndarray, ...]:
        due, kept = np.empty((2, at.stop - at.start), np.int32)
        due_count, pair_count = _review(lists, live[at], limit, ceiling, due, kept)
        kept = kept[:pair_count]
        return due[:due_count], kept, lists.near.take(kept), lists.dist.take(kept)

    due, *fields = zip(*pool.each(task, pool.split(len(live), 2 * _TASK_ROWS)), strict=True)
    count = sum(map(len, fields[0]))
    for parts, field in zip(fields, out, strict=True):
        np.concatenate(parts, out=field[:count])
    return np.concatenate(due), count


@kernel
def _record(lists: Lists, lineage: Lineage, kept: np.ndarray, gone: np.ndarray, stamp: int) -> None:
    for t in range(len(kept)):
        a, b = u32(kept[t]), u32(gone[t])
        lineage.parents[b], lineage.stamps[a], lineage.stamps[b] = a, stamp, stamp
        lists.keys[a] = min(lists.keys[a], lists.keys[b])
        lists.near[a], lists.dist[a] = -1, max(lists.dist[a], lists.low[a, 0])


@kernel
def _remaining(lists: Lists, lineage: Lineage, live: np.ndarray, stamp: int, out: np.ndarray) -> int:
    count = u64(0)
    for i in live:
        near = lists.near[u32(i)]
        lists.near[u32(i)] = -1 if lineage.stamps[u32(i if near < 0 else near)] == stamp else near
        out[count] = i
        count += u64(lineage.parents[u32(i)] == i)
    return i64(count)


def retire(pool: Pool, lists: Lists, lineage: Lineage, merges: Merges, live: np.ndarray) -> np.ndarray:
    stamp, left = len(live), np.empty_like(live)
    pool.each(
        lambda at: _record(lists, lineage, merges.kept[at], merges.gone[at], stamp),
        pool.split(len(merges.kept), _TASK_ROWS),
    )
    parts = pool.each(
        lambda at: left[at][: _remaining(lists, lineage, live[at], stamp, left[at])],
        pool.split(len(live), 2 * _TASK_ROWS),
    )
    return np.concatenate(parts)


@helper
def _may_shorten(edges: Merges, lists: Lists, row: int, group: int) -> bool:
    """Whether the row's edge, or else the first-ranked that it could have, outranks its group's."""
    level, held = floor(lists.dist[row]), floor(edges.height[group])
    if level != held:
        return level < held
    keys, near, ends = lists.keys, lists.near[row], (edges.kept[group], edges.gone[group])
    other = least_key(lists.dist[row]) if near < 0 else i64(keys[near])
    return ends[0] != ends[1] and pair_key(keys[row], other) < pair_key(keys[ends[0]], keys[ends[1]])


@kernel
def _shorten(
    edges: Merges,
    lists: Lists,
    rows: np.ndarray,
    groups: np.ndarray,
    owned: tuple,
    unproven: np.ndarray,
    foreign: np.ndarray,
) -> tuple[int, int]:
    """Shortens the edges of the `owned` range of groups. Lists and counts the other rows that are on a level to matter.

    Another thread may be lowering the level of a foreign group's edge. Whichever is read, no row that matters is lost.
    """
    unproven_count = foreign_count = u64(0)
    for i in rows:
        group, near = u32(groups[u32(i)]), lists.near[u32(i)]
        proven, own = groups[u32(i if near < 0 else near)] != groups[u32(i)], (owned[0] <= group) & (group < owned[1])
        matters = floor(lists.dist[u32(i)]) <= floor(edges.height[group])
        if proven & matters & own and _may_shorten(edges, lists, u32(i), group):
            edges.kept[group], edges.gone[group], edges.height[group] = i, near, lists.dist[u32(i)]
        unproven[unproven_count] = foreign[foreign_count] = i
        unproven_count += u64(matters & ~proven)
        foreign_count += u64(matters & proven & ~own)
    return i64(unproven_count), i64(foreign_count)


@kernel
def _keep_doubtful(edges: Merges, lists: Lists, rows: np.ndarray, groups: np.ndarray) -> int:
    count = u64(0)
    for i in rows:
        rows[count] = i
        count += u64(_may_shorten(edges, lists, u32(i), u32(groups[u32(i)])))
    return i64(count)


def shorten(pool: Pool, edges: Merges, lists: Lists, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Groups are numbered in about the order of their rows, so a run of rows owns most of its groups."""

    def offer(some: np.ndarray, owned: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        unproven, foreign = np.empty((2, len(some)), np.int32)
        unproven_count, foreign_count = _shorten(edges, lists, some, groups, owned, unproven, foreign)
        return unproven[:unproven_count], foreign[:foreign_count]

    if not len(rows):
        return rows
    runs = spans(len(rows), _TASK_ROWS)
    firsts = [0, *np.maximum.accumulate(groups[rows[_TASK_ROWS::_TASK_ROWS]]).tolist(), len(edges.kept)]
    parts = pool.each(lambda at: offer(rows[runs[at]], (firsts[at], firsts[at + 1])), range(len(runs)))
    unproven, foreign = zip(*parts, strict=True)
    offer(np.concatenate(foreign), (0, len(edges.kept)))
    return np.concatenate(pool.each(lambda part: part[: _keep_doubtful(edges, lists, part, groups)], unproven))
