"""The order of the leaves with the shortest path through them (Bar-Joseph, Gifford and Jaakkola 2001).

Let path[u, w] be the shortest way through the smallest subtree that holds both leaves, from u to w. It covers u's side
of that subtree, ending at some m; steps across to some k; and covers w's side. So

    path[u, w] = the least path[u, m] + distance[m, k] + path[k, w],

where m is any leaf in the other half of u's side, and k likewise. That is two (min, +) products for each merge. One
square matrix, with the leaves in the tree's order, holds the distances above its diagonal and, turned by half a circle,
the paths below it. So a chain, which adds leaves on the left, reads and writes both along rows.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from gpuclust.backends import open_cpu
from gpuclust.backends.protocol import Host
from gpuclust.core.jit import helper, kernel, u64
from gpuclust.core.memory import format_size
from gpuclust.core.options import Options
from gpuclust.core.progress import Progress
from gpuclust.pairs.source import Pairs
from gpuclust.pairs.tiling import open_tiling, require_same_rows, spare_bytes
from gpuclust.tree.nodes import LinkageTree, read_tree

MOST_ROWS = 30_000
_TASK = "optimal leaf ordering"
_BAND = 960  # first leaves whose paths are extended at once
_LIGHT = 1 << 16  # additions in a merge that plain loops finish before tiled products have got going
_RUN = 1024  # light merges in one call


def optimal_leaf_ordering(
    Z: Any,
    y: Any,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> np.ndarray:
    """Flip subtrees so that the sum of the distances between neighbouring leaves is the least possible.

    SciPy's function of this name often misses the optimum, so the two orders can differ. This takes ``8 n**2`` bytes
    on the host and up to cubic time, and is limited to 30,000 rows.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    y : array_like
        The table, a condensed vector of distances, or a square matrix of them with ``metric="precomputed"``.
    metric : str or callable
        How far apart two rows are.
    backend, memory_limit, n_jobs, progress, **params
        As for `linkage`.

    Returns
    -------
    ndarray of shape (n - 1, 4)
        A copy of Z with the two children swapped in some rows. Of the two mirror images, it is the one that keeps the
        last row.

    Raises
    ------
    MemoryError
        Before any work, if there are too many rows.

    Examples
    --------
    >>> from scipy.cluster.hierarchy import leaves_list
    >>> from gpuclust import linkage, optimal_leaf_ordering
    >>> X = [[1], [0], [5], [12]]
    >>> leaves_list(optimal_leaf_ordering(linkage(X), X)).tolist()
    [3, 2, 0, 1]
    """
    tree, pairs = read_tree(Z), Pairs(y, metric, params)
    require_same_rows(pairs, tree.n, "Z")
    return ordered(tree, pairs, Options(backend, memory_limit, n_jobs, progress))


def _own_bytes(n: int) -> int:
    """The matrix, a band of partial paths, and one block of a product."""
    return 8 * n * n + 2 * n * min(n, 4 * _BAND) + min(open_cpu().min_plus_bytes, 8 * n * n)


def require_room(pairs: Pairs, options: Options) -> int:
    """Refuse a job that is too large. Returns the bytes that the host has to spare."""
    if pairs.n > MOST_ROWS:
        raise MemoryError(
            f"{_TASK} is limited to {MOST_ROWS:,} rows, since it takes cubic time and a full matrix; {pairs.n:,} rows "
            f"would need {format_size(_own_bytes(pairs.n))}. Leave the leaves as they are, or order a sample"
        )
    with open_cpu() as host:
        return spare_bytes(host, _TASK, pairs, options.memory_limit, _own_bytes(pairs.n), pairs.n**2)


def ordered(tree: LinkageTree, pairs: Pairs, options: Options) -> np.ndarray:
    """The tree's linkage matrix, optimally ordered."""
    n, tasks = tree.n, 1 + require_room(pairs, options) // open_cpu().min_plus_bytes
    with (
        open_tiling(_TASK, pairs, tree.order, options, n * (n - 1), _own_bytes(n)) as tiling,
        open_cpu(options.n_jobs) as host,
    ):
        matrix = tiling.matrix(mirrored=False)
        joined = tree.sizes[tree.children].prod(axis=1, dtype=np.int64)
        inner = np.append(np.ones(n), 2 * joined)[tree.children]  # pairs of ends that a path through a child can have
        heavy = np.flatnonzero((inner * tree.sizes[tree.children[:, ::-1]]).sum(axis=1) > _LIGHT)
        edges = np.unique(np.concatenate([heavy, heavy + 1, np.arange(0, n - 1, _RUN), [n - 1]]))
        for (start, stop), tiled in zip(pairwise(edges.tolist()), np.isin(edges, heavy), strict=False):
            if tiled:
                left, right = tree.children[start]
                _join(host, matrix, _halves(tree, left), _halves(tree, right), tasks)
            else:
                _join_light(matrix, tree, start, stop, np.empty(n))
            tiling.count(int(joined[start:stop].sum()))
    children = tree.children.copy()
    if n > 1:
        _trace(matrix, tree, np.empty((2 * n - 1, 2), np.int64), children)
    return np.column_stack([children, tree.heights, tree.sizes[n:]])


def _halves(tree: LinkageTree, node: int) -> list[slice]:
    """The positions of a node's two children, or of the node itself if it is a leaf."""
    parts = [node] if node < tree.n else tree.children[node - tree.n].tolist()
    return [slice(start := int(tree.starts[part]), start + int(tree.sizes[part])) for part in parts]


def _join(host: Host, matrix: np.ndarray, lefts: list[slice], rights: list[slice], tasks: int) -> None:
    """Fill in the paths between the two sides of a merge, by tiled products."""

    def paths(first: slice, last: slice) -> np.ndarray:
        return turned[first, last] if first.start < last.start else turned[last, first].T

    turned, right = matrix[::-1, ::-1], slice(rights[0].start, rights[-1].stop)
    height = _BAND * len(matrix) // (right.stop - right.start)
    for half, other in zip(lefts, lefts[::-1], strict=True):
        for top in range(half.start, half.stop, height):
            band = slice(top, min(top + height, half.stop))
            arrived = matrix[other, right]
            if half != other:
                steps, arrived = arrived, np.empty((band.stop - top, arrived.shape[1]))
                host.min_plus(paths(band, other), steps, arrived, tasks)
            for last, first in zip(rights, rights[::-1], strict=True):
                entered = arrived[:, first.start - right.start : first.stop - right.start]
                if first == last:
                    paths(band, last)[:] = entered
                else:
                    host.min_plus(entered, paths(first, last), paths(band, last), tasks)


@helper
def _far_ends(tree: LinkageTree, node: int, position: int) -> tuple[int, int]:
    """The range of positions at which a path through the node can end, if it starts at this one."""
    if node >= len(tree.order):
        left, right = tree.children[node - len(tree.order), 0], tree.children[node - len(tree.order), 1]
        node = right if position < tree.starts[right] else left
    return tree.starts[node], tree.starts[node] + tree.sizes[node]


@helper
def _path(matrix: np.ndarray, first: int, last: int) -> float:
    return matrix[u64(len(matrix) - 1 - min(first, last)), u64(len(matrix) - 1 - max(first, last))]


@kernel
def _join_light(matrix: np.ndarray, tree: LinkageTree, start: int, stop: int, arrived: np.ndarray) -> None:
    """As `_join`, for a run of merges. Most are tiny or, along a chain, add a single leaf."""
    n = len(matrix)
    for t in range(start, stop):
        left, right = tree.children[t, 0], tree.children[t, 1]
        middle, end = tree.starts[right], tree.starts[right] + tree.sizes[right]
        # These run from the right side's last leaf to its first, as the rows of paths do.
        turned, entries = slice(n - end, n - middle), arrived[: end - middle]
        second = end - _far_ends(tree, right, middle)[0]  # the size of the right side's second half
        for u in range(tree.starts[left], middle):
            exits = matrix[n - 1 - u, turned]
            entries[:] = np.inf
            m_start, m_stop = _far_ends(tree, left, u)
            for m in range(m_start, m_stop):
                length, steps = _path(matrix, u, m), matrix[m]
                for k in range(len(entries)):
                    entries[k] = min(entries[k], length + steps[u64(end - 1 - k)])
            exits[:] = entries[0] if len(exits) == 1 else np.inf
            for k in range(second, len(exits)):
                inside, least = matrix[n - end + k, turned][:second], np.inf
                length = entries[k]
                for w in range(len(inside)):
                    exits[w] = min(exits[w], length + inside[w])
                for w in range(len(inside)):  # a loop of its own, so that the first one vectorises
                    least = min(least, entries[w] + inside[w])
                exits[k] = least


@kernel
def _trace(matrix: np.ndarray, tree: LinkageTree, ends: np.ndarray, children: np.ndarray) -> None:
    """From the root down, find the first and last position of each node's path, and swap `children` to suit."""
    n, least = len(matrix), np.inf
    middle = tree.starts[tree.children[n - 2, 1]]
    ends[2 * n - 2, 0], ends[2 * n - 2, 1] = 0, n - 1
    for w in range(n - 1, middle - 1, -1):
        for u in range(middle):
            if _path(matrix, u, w) < least:
                least, ends[2 * n - 2, 0], ends[2 * n - 2, 1] = _path(matrix, u, w), u, w
    for t in range(n - 2, -1, -1):
        left, right, first, last = tree.children[t, 0], tree.children[t, 1], ends[n + t, 0], ends[n + t, 1]
        u, w, least = min(first, last), max(first, last), np.inf
        (m_start, m_stop), (k_start, k_stop) = _far_ends(tree, left, u), _far_ends(tree, right, w)
        leaving, entering = m_start, k_start
        for m in range(m_stop - 1, m_start - 1, -1):
            behind = _path(matrix, u, m)
            for k in range(k_start, k_stop):
                length = behind + matrix[u64(m), u64(k)] + _path(matrix, k, w)
                if length < least:
                    least, leaving, entering = length, m, k
        flip = int(first > last)
        children[t, flip], children[t, 1 - flip] = left, right
        ends[left, flip], ends[left, 1 - flip] = u, leaving
        ends[right, flip], ends[right, 1 - flip] = entering, w
