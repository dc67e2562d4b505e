"""The passes over all the merges that turn them into a linkage matrix. `merges.linkage_matrix` puts them together."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.sorting import quick_argsort
from gpuclust.core.threads import Pool, spans
from gpuclust.core.ties import pair_key
from gpuclust.core.union_find import find

_PARENT, _TOP, _SIZE, _KEY = range(4)  # what `_link` keeps of a set of rows, within one cache line
_FETCHED = 256  # merges whose sets are read ahead together
_TASK_ROWS = 1 << 16


class Assembler(Protocol):
    """Its arrays are those of `xp`. It has `asarray`, `to_host` and `each` as a back end does."""

    xp: Any
    asarray: Callable
    to_host: Callable
    each: Callable

    def argsort(self, values: Any) -> Any:
        """Of uint64, or of float64 that are not negative. Equal values may come in any order."""

    def link(self, kept: Any, gone: Any, keys: Any) -> tuple[Any, Any]:
        """For merges that each name any row of their two clusters: their *nodes*, and their `pair_key`s.

        nodes[t] is merge t's two parts and its size, in int32. A part is a merge, or the complement of a row.
        """

    def rows(self, nodes: Any, heights: Any, order: Any) -> np.ndarray | None:
        """`Z` on the host, with the merges in this order; or None if one would come before a part of it."""


class HostAssembler:
    xp: Any = np
    asarray = to_host = staticmethod(np.asarray)
    argsort = staticmethod(quick_argsort)

    def __init__(self, each: Callable | None = None) -> None:
        self.each = each or Pool(1).each

    def link(self, kept: np.ndarray, gone: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nodes, pairs = np.empty((len(kept), 3), np.int32), np.empty(len(kept), np.uint64)
        _link(kept, gone, keys, np.empty((len(keys), 4), np.int32), nodes, pairs)
        return nodes, pairs

    def rows(self, nodes: np.ndarray, heights: np.ndarray, order: np.ndarray) -> np.ndarray | None:
        z, numbers, parts = np.empty((len(nodes), 4)), np.empty(len(nodes), np.int32), spans(len(nodes), _TASK_ROWS)
        self.each(lambda at: _number(order, at.start, at.stop, numbers), parts)
        valid = self.each(lambda at: _write_rows(nodes, heights, order, at.start, at.stop, numbers, z), parts)
        return z if all(valid) else None


@kernel
def _link(
    kept: np.ndarray, gone: np.ndarray, keys: np.ndarray, sets: np.ndarray, nodes: np.ndarray, pairs: np.ndarray
) -> int:
    """Reading ahead lets the cache misses overlap. What it read is returned so that the compiler keeps the reads."""
    parents, fetched = sets[:, _PARENT], 0
    for row in range(len(sets)):
        sets[row, _PARENT], sets[row, _TOP], sets[row, _SIZE], sets[row, _KEY] = row, ~row, 1, keys[row]
    for t in range(len(nodes)):
        for ahead in range(t, min(t + _FETCHED, len(nodes)) if t % _FETCHED == 0 else t):
            fetched += parents[u32(parents[u32(kept[ahead])])] + parents[u32(parents[u32(gone[ahead])])]
        a, b = find(parents, kept[t]), find(parents, gone[t])
        size, pair = sets[a, _SIZE] + sets[b, _SIZE], pair_key(u32(sets[a, _KEY]), u32(sets[b, _KEY]))
        nodes[t, 0], nodes[t, 1], nodes[t, 2], pairs[t] = sets[a, _TOP], sets[b, _TOP], size, pair
        root = a if sets[a, _SIZE] >= sets[b, _SIZE] else b
        parents[a] = parents[b] = root
        sets[root, _TOP], sets[root, _SIZE], sets[root, _KEY] = t, size, pair >> u64(32)
    return fetched


@kernel
def _number(order: np.ndarray, start: int, stop: int, numbers: np.ndarray) -> None:
    for row in range(start, stop):
        numbers[u64(order[u64(row)])] = len(order) + 1 + row


@helper
def _cluster(part: int, numbers: np.ndarray) -> int:
    number = numbers[u32(max(part, 0))]
    return i64(~part) if part < 0 else i64(number)


@kernel
def _write_rows(
    nodes: np.ndarray, heights: np.ndarray, order: np.ndarray, start: int, stop: int, numbers: np.ndarray, z: np.ndarray
) -> bool:
    """Returns whether each of these rows comes after its parts."""
    valid = True
    for row in range(u64(start), u64(stop)):
        t = u64(order[row])
        left, right = _cluster(nodes[t, 0], numbers), _cluster(nodes[t, 1], numbers)
        z[row, 0], z[row, 1], z[row, 2], z[row, 3] = (
            min(left, right),
            max(left, right),
            max(heights[t], 0.0),
            nodes[t, 2],
        )
        valid &= max(left, right) <= len(order) + i64(row)
    return valid
