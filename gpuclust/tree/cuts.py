"""Flat clusters from a tree, and how clear its structure is."""

from numbers import Integral
from typing import Any

import numpy as np

from gpuclust.core.jit import kernel, u32
from gpuclust.tree.nodes import Tree, read_tree


def cut(Z: Any, n_clusters: Any = None, *, height: Any = None, min_size: int = 1) -> np.ndarray:
    """Cut a tree into flat clusters, in linear time.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    n_clusters : int or sequence of int, optional
        Undo the last ``n_clusters - 1`` merges, which gives exactly that many clusters even where heights tie or fall.
    height : float or sequence of float, optional
        Keep the subtrees that have no merge above this height. Give this or `n_clusters`.
    min_size : int
        After the cut, rows of smaller clusters get the label -1.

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
    """
    if (n_clusters is None) == (height is None):
        raise ValueError("give exactly one of n_clusters and height")
    if not isinstance(min_size, Integral) or min_size < 1:
        raise ValueError(f"min_size must be an integer of at least 1, not {min_size!r}")
    tree = read_tree(Z)
    if height is None:
        ranks, limits = np.arange(1, tree.n), tree.n - read_counts(n_clusters, tree.n)
    else:
        ranks, limits = tree.heights.copy(), _read_heights(height)
        _raise_to_peaks(tree.children, ranks)
    labels = np.empty((limits.size, tree.n), np.intp)
    roots, numbers = np.empty((2, 2 * tree.n - 1), np.int32)
    for row, limit in zip(labels, limits.flat, strict=True):
        _label(tree, ranks <= limit, min(int(min_size), tree.n + 1), roots, numbers, row)
    return labels.T if limits.ndim else labels[0]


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


@kernel
def _raise_to_peaks(children: np.ndarray, heights: np.ndarray) -> None:
    """Replace each merge's height by the greatest in its subtree."""
    n = len(heights) + 1
    for t in range(n - 1):
        for side in range(2):
            if children[t, side] >= n:
                heights[t] = max(heights[t], heights[children[t, side] - n])


@kernel
def _label(
    tree: Tree, joined: np.ndarray, min_size: int, roots: np.ndarray, numbers: np.ndarray, labels: np.ndarray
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
    height. It tends to grow with n, so compare it only between trees of similar size.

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
        greatest = height if height > greatest else greatest
    for t in range(n - 1):
        total += (1 - heights[t] / greatest) * (int(children[t, 0] < n) + int(children[t, 1] < n))
    return total / n if greatest else np.nan
