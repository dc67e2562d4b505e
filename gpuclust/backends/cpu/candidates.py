"""Upkeep of candidate lists. The contracts are in `Backend.settle`, `shorten` and `inherit`."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import update
from gpuclust.backends.cpu.simd.selection import insert
from gpuclust.backends.cpu.strips import between
from gpuclust.backends.views import Lists
from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.merges import Merges


@helper
def pad(low: np.ndarray, ids: np.ndarray, row: int, bound: float) -> None:
    for t in range(low.shape[1]):
        low[row, t], ids[row, t] = bound, -1


@kernel
def reset(lists: Lists, rows: np.ndarray) -> None:
    for i in rows:
        pad(lists.low, lists.ids, i, np.inf)


@kernel
def conclude(lists: Lists, rows: np.ndarray) -> None:
    for i in rows:
        lists.near[i], lists.dist[i] = lists.ids[i, 0], lists.low[i, 0]


@helper
def _root(parents: np.ndarray, slot: int) -> int:
    while parents[slot] != slot:
        slot = parents[slot]
    return slot


@helper
def _find(ids: np.ndarray, count: int, slot: int) -> int:
    for t in range(count):
        if ids[t] == slot:
            return t
    return count


@kernel
def settle(view: Any, lists: Lists, rows: np.ndarray, parents: np.ndarray, groups: np.ndarray) -> None:
    """An absent array comes as an empty one, so that a view is compiled once."""
    k = lists.ids.shape[1]
    for i in rows:
        ids, low = lists.ids[i], lists.low[i]
        bound, best, near, count = low[k - 1], np.inf, -1, 0
        # The list is rewritten in place. Its first `count` entries are done, and sorted.
        for t in range(k):
            j, value = ids[t], low[t]
            if j < 0 or (len(groups) and groups[j] == groups[i]):
                continue
            if len(parents):
                j = _root(parents, j)
                if j == i or _find(ids, count, j) < count:
                    continue
            if value < best:
                value = between(view, i, j)
                if value < best:
                    best, near = value, j
            at = count
            while at and low[at - 1] > value:
                ids[at], low[at] = ids[at - 1], low[at - 1]
                at -= 1
            ids[at], low[at] = j, value
            count += 1
        for t in range(k):
            if t >= count or low[t] > bound:
                ids[t], low[t] = -1, bound
        low[k - 1] = bound
        lists.near[i], lists.dist[i] = (near, best) if best <= bound else (-1, bound)


@kernel
def shorten(edges: Merges, lists: Lists, rows: np.ndarray, groups: np.ndarray, doubtful: np.ndarray) -> int:
    """Writes the rows to return into `doubtful`, and returns their count."""
    unproven = u64(0)
    for i in rows:
        group, near, dist = u32(groups[u32(i)]), lists.near[u32(i)], lists.dist[u32(i)]
        proven, shorter = groups[u32(i if near < 0 else near)] != groups[u32(i)], dist < edges.height[group]
        if proven & shorter:
            edges.kept[group], edges.gone[group], edges.height[group] = i, near, dist
        doubtful[unproven] = i
        unproven += u64(shorter & ~proven)
    count = u64(0)
    for i in doubtful[:unproven]:
        doubtful[count] = i
        count += u64(lists.dist[u32(i)] < edges.height[u32(groups[u32(i)])])
    return i64(count)


@kernel
def inherit(
    lists: Lists,
    rule: Any,
    merges: Merges,
    sizes: np.ndarray,
    parents: np.ndarray,
    lightest: float,
    found: np.ndarray,
    lows: np.ndarray,
) -> None:
    """`found` (2k,) and `lows` (2, 2k) are scratch for the candidates and their bounds from either part."""
    k = lists.ids.shape[1]
    for t in range(len(merges.kept)):
        a, b, height = merges.kept[t], merges.gone[t], merges.height[t]
        bounds = max(lists.low[a, k - 1], height), max(lists.low[b, k - 1], height)
        count = 0
        for side in range(2):
            part = b if side else a
            for s in range(k):
                if lists.ids[part, s] < 0:
                    break
                j = _root(parents, lists.ids[part, s])
                if j != a and j != b:
                    at = _find(found, count, j)
                    if at == count:
                        found[at], lows[0, at], lows[1, at] = j, bounds[0], bounds[1]
                        count += 1
                    lows[side, at] = min(lows[side, at], max(lists.low[part, s], height))
        pad(lists.low, lists.ids, a, update(rule, bounds[0], bounds[1], height, sizes[a], sizes[b], lightest))
        for at in range(count):
            value = update(rule, lows[0, at], lows[1, at], height, sizes[a], sizes[b], sizes[found[at]])
            insert(lists.low, lists.ids, a, value, found[at])
