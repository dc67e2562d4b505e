"""From a driver's merges to SciPy's linkage matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.core.jit import kernel
from gpuclust.core.union_find import connect, find


class Merges(NamedTuple):
    """Slot gone[t] joins slot kept[t], the lower of the two, at height[t]."""

    kept: Any
    gone: Any
    height: Any


@kernel
def _clamp(merges: Merges, tops: np.ndarray) -> None:
    for t in range(len(merges.kept)):
        a = merges.kept[t]
        merges.height[t] = tops[a] = max(merges.height[t], max(tops[a], tops[merges.gone[t]]))


def clamp(merges: Merges) -> None:
    """Raise any merge that rounding put below one of its parts, so that sorting keeps the tree."""
    _clamp(merges, np.zeros(len(merges.kept) + 1))


def by_height(merges: Merges) -> Merges:
    """A stable sort. NumPy's unstable one is several times faster, so ties are put back in order afterwards."""
    order = np.argsort(merges.height)
    height = merges.height[order]
    if not (steps := height[1:] != height[:-1]).all():
        order[1:] += np.cumsum(steps) << 32
        order = np.sort(order) & 0xFFFFFFFF
    return Merges(merges.kept[order], merges.gone[order], height)


def grouped(labels: np.ndarray) -> np.ndarray:
    """The int32 order that sorts labels below 2**31, stably. Packing the two is several times faster than `argsort`."""
    return np.sort(labels.astype(np.int64) << 32 | np.arange(len(labels))).astype(np.int32)


def pair_up(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two ends of merges that join the points of each label as a balanced subtree."""
    members, sizes = grouped(labels), np.bincount(labels)
    ranks = np.arange(len(members)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    at = np.flatnonzero(ranks)
    strides = ranks[at] & -ranks[at]
    order = grouped(strides)
    return members[(at - strides)[order]], members[at[order]]


def balance(merges: Merges, allowed: Callable[..., bool] | None = None, balanced: int = 0) -> None:
    """Redo the opening merges at height zero as balanced subtrees, which recursive code can walk.

    That is always right for copies of one point. Where zeros may not mean that, `allowed` is asked, with each
    point's component and the two ends of each new merge. The first `balanced` merges are so already.
    """
    least = max(balanced + 1, 3)
    if len(merges.height) < least or merges.height[:least].any():
        return
    count = int(np.argmax(merges.height != 0)) or len(merges.height)
    _, labels = connect(len(merges.kept) + 1, merges.kept[:count], merges.gone[:count])
    kept, gone = pair_up(labels)
    if allowed is None or allowed(labels, kept, gone):
        merges.kept[:count], merges.gone[:count] = kept, gone


def rescale(heights: np.ndarray, exponent: int = 0, factor: float = 1.0) -> None:
    """In place, times factor * 2**exponent. Refuses heights that are then too large."""
    if exponent or factor != 1:
        with np.errstate(over="ignore"):
            np.ldexp(heights * factor, exponent, out=heights)
    if not heights.max(initial=0) < np.inf:
        raise ValueError("the tree's heights are too large for float64: rescale the input")


@kernel
def _number(merges: Merges, parents: np.ndarray, nodes: np.ndarray, z: np.ndarray) -> None:
    """nodes[root] is the id and the size of the root's cluster."""
    n = len(parents)
    for point in range(n):
        parents[point], nodes[point, 0], nodes[point, 1] = point, point, 1
    for t in range(n - 1):
        a, b = find(parents, merges.kept[t]), find(parents, merges.gone[t])
        size = nodes[a, 1] + nodes[b, 1]
        z[t, 0], z[t, 1] = min(nodes[a, 0], nodes[b, 0]), max(nodes[a, 0], nodes[b, 0])
        z[t, 2], z[t, 3] = merges.height[t], size
        a, b = (a, b) if nodes[a, 1] >= nodes[b, 1] else (b, a)
        parents[b], nodes[a, 0], nodes[a, 1] = a, n + t, size


def linkage_matrix(merges: Merges) -> np.ndarray:
    """`Z` for n - 1 merges in their final order. Each names any point (int32) of its two clusters."""
    n = len(merges.kept) + 1
    z = np.empty((n - 1, 4))
    _number(merges, np.empty(n, np.int32), np.empty((n, 2), np.int32), z)
    return z
