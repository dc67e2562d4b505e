"""Upkeep of candidate lists. The contracts are in `Backend.settle`, `core_distances` and `inherit`."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import is_ordinal, update
from gpuclust.backends.cpu.simd.selection import insert
from gpuclust.backends.cpu.strips import between, between_below
from gpuclust.backends.views import Lists
from gpuclust.core.jit import helper, kernel, u32
from gpuclust.core.merges import Merges
from gpuclust.core.ties import ceiling, floor, ranked


@helper
def pad(low: np.ndarray, ids: np.ndarray, row: int, bound: float) -> None:
    for t in range(low.shape[1]):
        low[row, t], ids[row, t] = bound, -1


@kernel
def reset(lists: Lists, rows: np.ndarray) -> None:
    for i in rows:
        pad(lists.low, lists.ids, i, lists.ceiling)


@helper
def is_due(lists: Lists, row: int, limit: float) -> bool:
    return lists.near[u32(row)] < 0 and ranked(lists.dist[u32(row)], lists.keys[u32(row)]) < limit


@helper
def raised(lists: Lists, i: int, j: int, distance: float) -> float:
    """The distance between two slots, or a bound on it, raised to their floors."""
    return max(distance, lists.floors[u32(i)], lists.floors[u32(j)]) if len(lists.floors) else distance


@helper
def take_first(view: Any, lists: Lists, row: int) -> None:
    """Set `near` and `dist` from a list that an exact search has filled. Keys may differ beyond a rank's bits."""
    near, low = lists.ids[row, 0], lists.low[row, 0]
    for t in range(1, lists.low.shape[1]):
        if lists.low[row, t] > low or lists.ids[row, t] < 0:
            break
        near = lists.ids[row, t] if lists.keys[lists.ids[row, t]] < lists.keys[near] else near
    lists.near[row], lists.dist[row] = near, low if near < 0 else raised(lists, row, near, between(view, row, near))


@kernel
def conclude(view: Any, lists: Lists, rows: np.ndarray) -> None:
    for i in rows:
        take_first(view, lists, i)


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
def settle(
    view: Any, lists: Lists, rows: np.ndarray, parents: np.ndarray, groups: np.ndarray, limit: np.ndarray
) -> None:
    """An absent array comes as an empty one, so that a view is compiled once."""
    k = lists.ids.shape[1]
    for i in rows:
        if len(limit) and not is_due(lists, i, limit[0]):
            continue
        ids, low = lists.ids[i], lists.low[i]
        bound, best, near, nearest, count = low[k - 1], np.inf, -1, np.inf, 0
        # The list is rewritten in place. Its first `count` entries are done, and sorted.
        for t in range(k):
            j, rank = ids[t], low[t]
            if j < 0 or (len(groups) and groups[j] == groups[i]):
                continue
            if len(parents):
                j = _root(parents, j)
                if j == i or _find(ids, count, j) < count:
                    continue
            if len(lists.floors):
                rank = max(rank, ranked(raised(lists, i, j, 0.0), lists.keys[u32(j)]))
            if rank <= best:
                distance = raised(lists, i, j, between_below(view, i, j, ceiling(min(best, bound))))
                rank = ranked(distance, lists.keys[u32(j)])
                if rank < best or (rank == best and lists.keys[j] < lists.keys[near]):
                    best, near, nearest = rank, j, distance
            at = count
            while at and low[at - 1] > rank:
                ids[at], low[at] = ids[at - 1], low[at - 1]
                at -= 1
            ids[at], low[at] = j, rank
            count += 1
        for t in range(k):
            if t >= count or low[t] > bound:
                ids[t], low[t] = -1, bound
        low[k - 1] = bound
        lists.near[i], lists.dist[i] = (near, nearest) if best < bound else (-1, bound)


@kernel
def core_distances(
    view: Any, lists: Lists, rows: np.ndarray, sizes: np.ndarray, weight: float, met: np.ndarray, out: np.ndarray
) -> None:
    """`met` (2, k) is scratch for the distances so far, in order, and their slots' sizes."""
    for i in rows:
        held, count = sizes[u32(i)], 0
        core = 0.0 if held >= weight else np.inf
        for t in range(lists.ids.shape[1]):
            j = lists.ids[u32(i), t]
            if j < 0 or floor(lists.low[u32(i), t]) > core:
                break
            distance, at = max(between(view, i, j), 0.0), count
            if distance >= core:
                continue
            while at and met[0, u32(at - 1)] > distance:
                met[0, u32(at)], met[1, u32(at)] = met[0, u32(at - 1)], met[1, u32(at - 1)]
                at -= 1
            met[0, u32(at)], met[1, u32(at)] = distance, sizes[u32(j)]
            held, count = held + sizes[u32(j)], count + 1
            while held - met[1, u32(count - 1)] >= weight:
                held, count = held - met[1, u32(count - 1)], count - 1
            core = met[0, u32(count - 1)] if held >= weight else np.inf
        out[u32(i)] = core


@helper
def _merged_rank(rule: Any, from_a: float, from_b: float, height: float, na: float, nb: float, nc: float) -> float:
    if is_ordinal(rule):
        return update(rule, from_a, from_b, height, na, nb, nc)
    return floor(update(rule, floor(from_a), floor(from_b), height, na, nb, nc))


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
        least = floor(height)
        bounds = max(lists.low[a, k - 1], least), max(lists.low[b, k - 1], least)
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
                    lows[side, at] = min(lows[side, at], max(lists.low[part, s], least))
        pad(lists.low, lists.ids, a, _merged_rank(rule, bounds[0], bounds[1], height, sizes[a], sizes[b], lightest))
        for at in range(count):
            rank = _merged_rank(rule, lows[0, at], lows[1, at], height, sizes[a], sizes[b], sizes[found[at]])
            insert(lists.low, lists.ids, a, rank, found[at])
