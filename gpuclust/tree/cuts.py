"""Flat clusters from a tree, and how clear its structure is."""

from numbers import Integral
from typing import Any

import numpy as np

from gpuclust.core.jit import kernel, u32
from gpuclust.core.ties import levels
from gpuclust.inputs.arrays import warn
from gpuclust.tree.nodes import LinkageTree, peaks, read_tree
from gpuclust.tree.stable import stable_clusters

_STABLE_SIZE = 5  # HDBSCAN's default


def cut(Z: Any, n_clusters: Any = None, *, height: Any = None, min_size: int | None = None) -> np.ndarray:
    """Cut a tree into flat clusters, in linear time.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    n_clusters : int, sequence of int or "stable", optional
        Undo the last ``n_clusters - 1`` merges, which gives exactly that many clusters even where heights tie or fall.
        ``"stable"`` keeps the clusters of at least `min_size` rows that last longest, as HDBSCAN does.
    height : float or sequence of float, optional
        Keep the subtrees that have no merge above this height; one that differs from it only by rounding is not
        above it. Give this or `n_clusters`.
    min_size : int, optional
        Rows of smaller clusters get the label -1. By default 1, or 5 for the stable cut.

    Returns
    -------
    labels : ndarray of shape (n,), or (n, len(sequence))
        Clusters are numbered from 0 in the order of their first rows.

    Examples
    --------
    >>> from gpuclust import cut, linkage
    >>> Z = linkage([[0], [1], [5], [12]])
    >>> cut(Z, 3)
    array([0, 0, 1, 2])
    >>> cut(Z, height=4, min_size=2)
    array([ 0,  0,  0, -1])
    >>> cut(linkage([[0], [1], [2], [20], [21], [22], [90]]), "stable", min_size=3)
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    if (n_clusters is None) == (height is None):
        raise ValueError("give exactly one of n_clusters and height")
    stable = isinstance(n_clusters, str)
    if stable and n_clusters != "stable":
        raise ValueError(f"n_clusters must be an integer, a list of integers or 'stable', not {n_clusters!r}")
    if min_size is None:
        min_size = _STABLE_SIZE if stable else 1
    if not isinstance(min_size, Integral) or min_size < 1 + stable:
        raise ValueError(f"min_size must be an integer of at least {1 + stable}, not {min_size!r}")
    tree = read_tree(Z)
    if stable:
        return _by_first_row(stable_clusters(tree, min_size, ties_at_once=True)[0])
    if height is None:
        ranks, limits = np.arange(1, tree.n), tree.n - read_counts(n_clusters, tree.n)
        _warn_if_joining_parts(tree, tree.n - limits)
    else:
        ranks, limits = levels(peaks(tree)), _cut_off_levels(_read_heights(height))
    labels = np.empty((limits.size, tree.n), np.intp)
    roots, numbers = np.empty((2, 2 * tree.n - 1), np.int32)
    for row, limit in zip(labels, limits.flat, strict=True):
        _label(tree, ranks <= limit, min(int(min_size), tree.n + 1), roots, numbers, row)
    return labels.T if limits.ndim else labels[0]


def count_below(heights: np.ndarray, threshold: float) -> int:
    """How many heights are below a threshold. One that ties with it is not."""
    return int(np.count_nonzero(levels(heights) < _cut_off_levels(np.asarray(threshold))))


def _cut_off_levels(cut_offs: np.ndarray) -> np.ndarray:
    return np.where(cut_offs < 0, -1, levels(cut_offs))


def _warn_if_joining_parts(tree: LinkageTree, counts: np.ndarray) -> None:
    parts = 1 + np.count_nonzero(tree.heights == np.inf)
    if (few := counts[(counts > 1) & (counts < parts)]).size:
        warn(
            f"the tree is a forest of {parts:,} parts that never join, so a cut into {few[0]} clusters groups some of "
            f"them arbitrarily; cut at a height, or into at least {parts:,} clusters",
            UserWarning,
        )


def read_counts(n_clusters: Any, n: int) -> np.ndarray:
    """One number of clusters (a 0-D array) or several, checked against a tree of n leaves."""
    counts = np.asarray(n_clusters)
    if counts.ndim > 1 or (counts.size and counts.dtype.kind not in "iu"):
        raise ValueError(f"n_clusters must be an integer or a list of integers, not {n_clusters!r}")
    if (bad := counts[(counts < 1) | (counts > n)]).size:
        raise ValueError(f"n_clusters must be between 1 and the number of rows, {n}, not {bad[0]}")
    return counts.astype(np.intp)


def _read_heights(height: Any) -> np.ndarray:
    heights = np.asarray(height)
    if heights.ndim > 1 or heights.dtype.kind not in "iuf" or np.isnan(heights).any():
        raise ValueError(f"height must be a number or a list of numbers, not {height!r}")
    return heights


def _by_first_row(labels: np.ndarray) -> np.ndarray:
    firsts = np.full(labels.max() + 2, len(labels))
    np.minimum.at(firsts, labels, np.arange(len(labels)))
    return np.append(np.argsort(np.argsort(firsts[:-1])), -1)[labels]


@kernel
def _label(
    tree: LinkageTree, joined: np.ndarray, min_size: int, roots: np.ndarray, numbers: np.ndarray, labels: np.ndarray
) -> None:
    """Every merge below a joined one must be joined too."""
    n = len(labels)
    roots[2 * n - 2] = 2 * n - 2
    for t in range(n - 2, -1, -1):
        for side in range(2):
            child = u32(tree.children[t, side])
            roots[child] = roots[n + t] if joined[t] else child
    numbers[:] = -1
    count = 0
    for leaf in range(n):
        root = u32(roots[leaf])
        if numbers[root] < 0 and tree.sizes[root] >= min_size:
            numbers[root] = count
            count += 1
        labels[leaf] = numbers[root]


def coefficient(Z: Any) -> float:
    """The agglomerative or divisive coefficient: near 1 when rows join early and clusters late.

    It is the mean of ``1 - h / H`` over the rows, where h is the height of the row's first merge and H the greatest
    height. It tends to grow with n, so compare it only between trees of similar size. In a forest, H is the greatest
    finite height, and a row that never joins scores 0.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.

    Returns
    -------
    float
        NaN if no height is above zero.

    Examples
    --------
    >>> from gpuclust import coefficient, linkage
    >>> coefficient(linkage([[0], [1], [5]]))
    0.5
    """
    tree = read_tree(Z)
    return _coefficient(tree.children, tree.heights)


@kernel
def _coefficient(children: np.ndarray, heights: np.ndarray) -> float:
    n, greatest, total = len(heights) + 1, 0.0, 0.0
    for height in heights:
        greatest = height if greatest < height < np.inf else greatest
    for t in range(n - 1):
        total += max(1 - heights[t] / greatest, 0.0) * (int(children[t, 0] < n) + int(children[t, 1] < n))
    return total / n if greatest else np.nan
