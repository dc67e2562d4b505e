"""From merges, in whatever order a route found them, to SciPy's linkage matrix.

The matrix depends only on the tree. Its rows go by height, except that none comes before its parts. Heights that
differ by no more than rounding go by the tie rule's keys.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from gpuclust.core.jit import helper, i64, kernel, u32, u64
from gpuclust.core.sorting import grouped, quick_argsort
from gpuclust.core.threads import Pool, spans, take_each
from gpuclust.core.ties import pair_key, row_keys
from gpuclust.core.union_find import connect, find

# Neighbouring heights closer than this are put in the order of their keys. It is far less than a level of the tie
# rule, or unrelated merges of untied data would change places with SciPy's.
_ROUNDING = 1e-13
_WAITING, _UNSEEN, _DONE = range(3)
_PARENT, _TOP, _SIZE, _KEY = range(4)  # what `_link` keeps of a set of rows, within one cache line
_FETCHED = 256  # merges whose sets are read ahead together
_TASK_ROWS = 1 << 16

Ties = Literal["clusters", "edges", "given"]
Argsort = Callable[[np.ndarray], np.ndarray]


class Helpers(Protocol):
    """The part of a back end that assembling a large tree gains from."""

    def argsort(self, values: np.ndarray) -> np.ndarray: ...

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]: ...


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
    helpers: Helpers | None = None,
) -> np.ndarray:
    """`Z` for n rows. Each merge names any row (int32) of its two clusters, and comes after those that made them.

    Merges that tie go by the keys of their clusters, or stay in the order given. Or they are the *edges* of a spanning
    forest, in any order, and go by the keys of the two rows. With `monotone`, heights that rounding put out of order
    are raised. With `balanced`, merges at height 0 are redrawn as balanced trees, which recursive code can walk. If
    there are fewer than n - 1, the clusters that remain are joined at infinity, in a balanced tree.
    """
    n = len(merges.kept) + 1 if n is None else n
    keys = row_keys(np.arange(n, dtype=np.uint32))
    argsort, each = (quick_argsort, Pool(1).each) if helpers is None else (helpers.argsort, helpers.each)
    if ties == "edges":
        order = _in_order(merges.height, argsort, lambda at: _pair_keys(keys[merges.kept[at]], keys[merges.gone[at]]))
        merges = Merges(*take_each(each, [(part, order) for part in merges]))
    merges = _completed(_balanced(merges, keys) if balanced else merges, keys)
    nodes, pairs = np.empty((n - 1, 3), np.int32), np.empty(n - 1, np.uint64)
    _link(merges, keys, np.empty((n, 4), np.int32), nodes, pairs)
    if ties == "clusters":
        order = _in_order(merges.height, argsort, pairs.take)
    elif ties == "given":
        order = np.argsort(merges.height, kind="stable")
    else:  # they are in order already, but for the balanced trees at either end
        order = np.arange(n - 1)
        for drawn in (merges.height <= (0 if balanced else -np.inf), merges.height == np.inf):
            order[drawn] = order[drawn][argsort(pairs[drawn])]
    z, numbers, parts = np.empty((n - 1, 4)), np.empty(n - 1, np.int32), spans(n - 1, _TASK_ROWS)

    def write() -> bool:
        each(lambda at: _number(order, at.start, at.stop, numbers), parts)
        return all(each(lambda at: _write_rows(nodes, merges.height, order, at.start, at.stop, numbers, z), parts))

    if not write():
        _put_parts_first(nodes, order, np.full(n - 1, -1, np.int32), np.full(n - 1, _UNSEEN, np.int8))
        write()
    if monotone:
        _raise_heights(z)
    return z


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
    ascending = heights.take(order)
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


@kernel
def _link(merges: Merges, keys: np.ndarray, sets: np.ndarray, nodes: np.ndarray, pairs: np.ndarray) -> int:
    """nodes[t] gets merge t's two parts and its size. A part is a merge, or the complement of a row.

    Reading ahead lets the cache misses overlap. What it read is returned only so that the compiler keeps the reads.
    """
    parents, fetched = sets[:, _PARENT], 0
    for row in range(len(sets)):
        sets[row, _PARENT], sets[row, _TOP], sets[row, _SIZE], sets[row, _KEY] = row, ~row, 1, keys[row]
    for t in range(len(nodes)):
        for ahead in range(t, min(t + _FETCHED, len(nodes)) if t % _FETCHED == 0 else t):
            fetched += parents[u32(parents[u32(merges.kept[ahead])])] + parents[u32(parents[u32(merges.gone[ahead])])]
        a, b = find(parents, merges.kept[t]), find(parents, merges.gone[t])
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


@kernel
def _put_parts_first(nodes: np.ndarray, order: np.ndarray, parents: np.ndarray, states: np.ndarray) -> None:
    """A merge whose turn comes before that of a part waits, and follows the last of its parts at once."""
    for t in range(len(nodes)):
        for part in (nodes[t, 0], nodes[t, 1]):
            if part >= 0:
                parents[u32(part)] = t
    row = 0
    for t in order:
        states[t] = _WAITING
        while t >= 0 and states[t] == _WAITING:
            left, right = nodes[t, 0], nodes[t, 1]
            if (left >= 0 and states[left] != _DONE) or (right >= 0 and states[right] != _DONE):
                break
            order[row], states[t], t = t, _DONE, i64(parents[t])
            row += 1


@kernel
def _raise_heights(z: np.ndarray) -> None:
    top = 0.0
    for row in range(len(z)):
        z[row, 2] = top = max(z[row, 2], top)
