"""From merges, in whatever order a route found them, to SciPy's linkage matrix.

The matrix depends only on the tree. Its rows go by height, except that none comes before its parts. Heights that
differ by no more than rounding go by the tie rule's keys.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.ties import pair_key, row_keys
from gpuclust.core.union_find import connect, find

# Neighbouring heights closer than this are put in the order of their keys. It is far less than a level of the tie
# rule, or unrelated merges of untied data would change places with SciPy's.
_ROUNDING = 1e-13
_WAITING, _UNSEEN = -2, -1

Ties = Literal["clusters", "edges", "given"]
Argsort = Callable[[np.ndarray], np.ndarray]


class Merges(NamedTuple):
    """Slot gone[t] joins slot kept[t], the lower of the two, at height[t]."""

    kept: Any
    gone: Any
    height: Any


def concatenated(batches: Iterable[Merges], xp: Any = np) -> Merges:
    """Batches of merges, of which there may be none, as one."""
    nothing = Merges(xp.empty(0, np.int32), xp.empty(0, np.int32), xp.empty(0))
    return Merges(*map(xp.concatenate, zip(nothing, *batches, strict=True)))


def linkage_matrix(
    merges: Merges,
    n: int | None = None,
    *,
    ties: Ties = "clusters",
    monotone: bool = True,
    balanced: bool = True,
    argsort: Argsort = np.argsort,
) -> np.ndarray:
    """`Z` for n rows. Each merge names any row (int32) of its two clusters, and comes after those that made them.

    Merges that tie go by the keys of their clusters, or stay in the order given. Or they are the *edges* of a spanning
    forest, in any order, and go by the keys of the two rows. With `monotone`, heights that rounding put out of order
    are raised. With `balanced`, merges at height 0 are redrawn as balanced trees, which recursive code can walk. If
    there are fewer than n - 1, the clusters that remain are joined at infinity, in a balanced tree.
    """
    n = len(merges.kept) + 1 if n is None else n
    keys = row_keys(np.arange(n, dtype=np.uint32))
    if ties == "edges":
        order = _in_order(merges.height, argsort, lambda at: _pair_keys(keys[merges.kept[at]], keys[merges.gone[at]]))
        merges = Merges(*(part[order] for part in merges))
    merges = _completed(_balanced(merges, keys) if balanced else merges, keys)
    nodes, pairs = np.empty((n - 1, 4), np.int32), np.empty(n - 1, np.uint64)
    _link(merges, keys, np.empty(n, np.int32), np.empty(n, np.int32), nodes, pairs)
    if ties == "clusters":
        order = _in_order(merges.height, argsort, pairs.take)
    elif ties == "given":
        order = np.argsort(merges.height, kind="stable")
    else:  # they are in order already, but for the balanced trees at either end
        order = np.arange(n - 1)
        for drawn in (merges.height <= (0 if balanced else -np.inf), merges.height == np.inf):
            order[drawn] = order[drawn][argsort(pairs[drawn])]
    z = np.empty((n - 1, 4))
    _write_rows(nodes, merges.height, order, monotone, np.full(n - 1, _UNSEEN, np.int32), z)
    return z


def grouped(labels: np.ndarray) -> np.ndarray:
    """The int32 order that sorts labels below 2**31, stably. Packing the two is several times faster than `argsort`."""
    return np.sort(labels.astype(np.int64) << 32 | np.arange(len(labels))).astype(np.int32)


def rescale(heights: np.ndarray, exponent: int = 0, factor: float = 1.0) -> None:
    """In place, times factor * 2**exponent. Refuses heights that are then too large."""
    if exponent or factor != 1:
        with np.errstate(over="ignore"):
            np.ldexp(heights * factor, exponent, out=heights)
    if not heights.max(initial=0) < np.inf:
        raise ValueError("the tree's heights are too large for float64: rescale the input")


def _pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.minimum(first, second).astype(np.uint64) << np.uint64(32) | np.maximum(first, second)


def _in_order(heights: np.ndarray, argsort: Argsort, ties_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The order by height and, within a run of heights that differ by rounding, by `ties_of` those merges."""
    order = argsort(heights)
    ascending = heights[order]
    steps = np.ones(len(order) + 1, bool)
    np.greater(ascending[1:], ascending[:-1] * (1 + _ROUNDING), out=steps[1:-1])
    if len(places := np.flatnonzero(~(steps[:-1] & steps[1:]))):
        tied, runs = order[places], np.cumsum(steps[places])
        by_key = argsort(ties_of(tied))
        order[places] = tied[by_key[grouped(runs[by_key])]]
    return order


def _pair_up(rows: np.ndarray, labels: np.ndarray, keys: np.ndarray, height: float) -> Merges:
    """Merges that join the rows of each label as a balanced tree, in the order of their keys."""
    order = np.argsort(labels.astype(np.int64) << 32 | keys)
    members, sizes = rows[order].astype(np.int32), np.bincount(labels)
    places = np.arange(len(members)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    at = np.flatnonzero(places)
    strides = places[at] & -places[at]
    order = grouped(strides)
    return Merges(members[(at - strides)[order]], members[at[order]], np.full(len(at), height))


def _balanced(merges: Merges, keys: np.ndarray) -> Merges:
    if not (zero := merges.height <= 0).any():
        return merges
    _, labels = connect(len(keys), merges.kept[zero], merges.gone[zero])
    rows = np.flatnonzero(np.bincount(labels)[labels] > 1)
    return concatenated([_pair_up(rows, labels[rows], keys[rows], 0.0), Merges(*(part[~zero] for part in merges))])


def _completed(merges: Merges, keys: np.ndarray) -> Merges:
    if len(merges.kept) == len(keys) - 1:
        return merges
    _, labels = connect(len(keys), merges.kept, merges.gone)
    least = np.full(len(keys) - len(merges.kept), np.iinfo(np.uint32).max, np.uint32)
    np.minimum.at(least, labels, keys)
    rows = np.flatnonzero(keys == least[labels])
    return concatenated([merges, _pair_up(rows, np.zeros(len(rows), np.int32), keys[rows], np.inf)])


@helper
def _size(nodes: np.ndarray, node: int) -> int:
    return 1 if node < 0 else nodes[u32(node), 2]


@kernel
def _link(
    merges: Merges, keys: np.ndarray, parents: np.ndarray, tops: np.ndarray, nodes: np.ndarray, pairs: np.ndarray
) -> None:
    """nodes[t] gets merge t's two parts, its size and its parent. A part is a merge, or the complement of a row."""
    for row in range(len(parents)):
        parents[row], tops[row] = row, ~row
    for t in range(len(nodes)):
        a, b = find(parents, merges.kept[t]), find(parents, merges.gone[t])
        nodes[t, 0], nodes[t, 1], nodes[t, 3] = tops[a], tops[b], -1
        for part in (tops[a], tops[b]):
            if part >= 0:
                nodes[u32(part), 3] = t
        first, second = _size(nodes, tops[a]), _size(nodes, tops[b])
        nodes[t, 2], pairs[t] = first + second, pair_key(keys[a], keys[b])
        a, b = (a, b) if first >= second else (b, a)
        parents[b], tops[a], keys[a] = a, t, pairs[t] >> u64(32)


@kernel
def _write_rows(
    nodes: np.ndarray, heights: np.ndarray, order: np.ndarray, monotone: bool, numbers: np.ndarray, z: np.ndarray
) -> None:
    """A merge whose turn comes before that of a part waits, and follows the last of its parts at once."""
    n, row, top = len(nodes) + 1, 0, 0.0
    waiting = 0
    for t in order:
        while True:
            left, right = i64(nodes[u64(t), 0]), i64(nodes[u64(t), 1])
            left = ~left if left < 0 else i64(numbers[u64(left)])
            right = ~right if right < 0 else i64(numbers[u64(right)])
            waiting -= numbers[u64(t)] == _WAITING
            if min(left, right) < 0:
                numbers[u64(t)] = _WAITING
                waiting += 1
                break
            top = max(heights[u64(t)], top if monotone else 0.0)
            z[row, 0], z[row, 1], z[row, 2], z[row, 3] = min(left, right), max(left, right), top, nodes[u64(t), 2]
            numbers[u64(t)], t = n + row, i64(nodes[u64(t), 3])
            row += 1
            if not waiting or numbers[u64(t)] != _WAITING:
                break
