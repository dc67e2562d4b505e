"""From merges, in whatever order a route found them, to SciPy's linkage matrix.

The matrix depends only on the tree. Its rows go by height, except that none comes before its parts. Heights that
differ by no more than rounding go by the tie rule's keys.
"""

from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.core.assembly import Assembler, HostAssembler
from gpuclust.core.jit import i64, kernel, u32
from gpuclust.core.sorting import grouped
from gpuclust.core.threads import take_each
from gpuclust.core.ties import pair_keys, row_keys
from gpuclust.core.union_find import connect

# Neighbouring heights closer than this are put in the order of their keys. It is far less than a level of the tie
# rule, or unrelated merges of untied data would change places with SciPy's.
_ROUNDING = 1e-13
_SHARED_ROWS = 1 << 15  # from here sorting and linking are worth a thread each
_WAITING, _UNSEEN, _DONE = range(3)

Ties = Literal["clusters", "edges", "given"]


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
    assembler: Assembler | None = None,
) -> np.ndarray:
    """`Z` for n rows. Each merge names any row (int32) of its two clusters, and comes after those that made them.

    Merges that tie go by the keys of their clusters, or stay in the order given. Or they are the *edges* of a spanning
    forest, in any order, and go by the keys of the two rows. With `monotone`, heights that rounding put out of order
    are raised. With `balanced`, merges at height 0 are redrawn as balanced trees, which recursive code can walk. If
    there are fewer than n - 1, the clusters that remain are joined at infinity, in a balanced tree.
    """
    n = len(merges.kept) + 1 if n is None else n
    assembler = assembler or HostAssembler()
    xp, finite = assembler.xp, len(merges.kept) == n - 1 and merges.height.max(initial=0) < np.inf
    drawn = not finite or (balanced and merges.height.min(initial=np.inf) <= 0)  # it has balanced trees
    keys, merges = row_keys(xp.arange(n, dtype=np.uint32)), Merges(*map(assembler.asarray, merges))
    if ties == "edges":
        runs = _by_height(assembler, merges.height)
        order = _untied(assembler, runs, lambda at: pair_keys(keys[merges.kept[at]], keys[merges.gone[at]]))
        merges = Merges(*take_each(assembler.each, [(part, order) for part in merges]))
    if drawn:
        merges, on_host = Merges(*map(assembler.to_host, merges)), assembler.to_host(keys)
        merges = _completed(_balanced(merges, on_host) if balanced else merges, on_host)
        merges = Merges(*map(assembler.asarray, merges))
    steps: list[Callable] = [partial(assembler.link, merges.kept, merges.gone, keys)]
    steps += [partial(_by_height, assembler, merges.height)] * (ties == "clusters")
    (nodes, pairs), *by_height = assembler.each(call, steps) if n > _SHARED_ROWS else map(call, steps)
    if ties == "clusters":
        order = _untied(assembler, by_height[0], pairs.take)
    elif ties == "given":
        order = xp.argsort(merges.height, kind="stable")
    else:  # they are in order already, but for the balanced trees at either end
        order = xp.arange(n - 1)
        for ends in (merges.height <= (0 if balanced else -np.inf), merges.height == np.inf) if drawn else ():
            order[ends] = order[ends][assembler.argsort(pairs[ends])]
    if (z := assembler.rows(nodes, merges.height, order)) is None:
        order = assembler.to_host(order)
        _put_parts_first(
            assembler.to_host(nodes), order, np.full(n - 1, -1, np.int32), np.full(n - 1, _UNSEEN, np.int8)
        )
        z = assembler.rows(nodes, merges.height, assembler.asarray(order))
    assert z is not None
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


def _by_height(assembler: Assembler, heights: Any) -> tuple[Any, Any, Any]:
    """The order by height; and its places that are in a run of heights which differ by rounding, with those runs."""
    xp, order = assembler.xp, assembler.argsort(heights)
    ascending = heights.take(order)
    steps = xp.ones(len(order) + 1, bool)
    xp.greater(ascending[1:], ascending[:-1] * (1 + _ROUNDING), out=steps[1:-1])
    places = xp.flatnonzero(~(steps[:-1] & steps[1:]))
    return order, places, xp.cumsum(steps[places])


def _untied(assembler: Assembler, by_height: tuple[Any, Any, Any], ties_of: Callable) -> Any:
    """That order, with each run in the order of `ties_of` its merges."""
    order, places, runs = by_height
    if len(places):
        tied = order[places]
        by_key = assembler.argsort(ties_of(tied))
        order[places] = tied[by_key[grouped(runs[by_key], assembler.xp)]]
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
