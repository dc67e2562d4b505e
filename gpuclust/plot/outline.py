"""The shapes of a dendrogram, no more of them than a picture can show. Leaf i from the left stands at x = i."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.tree.nodes import LinkageTree

_GRID = 2048  # shapes that agree to this share of the picture are drawn once


class Outline(NamedTuple):
    """Corners are (x, height). A group is a cluster's number, or -1 for a shape that is in no one cluster."""

    links: np.ndarray  # (m, 4, 2): up from the left child, across, and down to the right child
    link_groups: np.ndarray
    wedges: np.ndarray  # (w, 3, 2): a collapsed subtree, as wide as its leaves and as tall as its root
    wedge_groups: np.ndarray


def outline(tree: LinkageTree, groups: np.ndarray, max_leaves: int) -> Outline:
    """Collapse each subtree that holds at most 1 / `max_leaves` of the leaves and lies within one group.

    `groups` has an entry for each leaf, from left to right.
    """
    n = tree.n
    first, last = tree.starts, tree.starts + tree.sizes - 1
    runs = np.cumsum(np.diff(groups, prepend=groups[0]) != 0)
    whole = runs[first] == runs[last]
    node_groups = np.where(whole, groups[first], -1)
    heights = np.concatenate([np.zeros(n), tree.heights])
    opened = (tree.sizes > n / max_leaves) | ~whole
    merges = np.flatnonzero(opened[n:])
    children = tree.children[merges]
    x = _positions((first + last) / 2, merges + n, children)

    ends = np.append(children, 2 * n - 2)
    closed = ends[(ends >= n) & ~opened[ends]]
    top = heights.max() or 1.0
    closed = closed[_distinct(first[closed] / n, last[closed] / n, heights[closed] / top)]
    ground = np.zeros(len(closed))
    wedges = np.array([[first[closed], ground], [x[closed], heights[closed]], [last[closed], ground]])

    left, right = children.T
    kept = _distinct(x[left] / n, x[right] / n, heights[left] / top, heights[right] / top, heights[merges + n] / top)
    left, right, nodes = left[kept], right[kept], merges[kept] + n
    links = np.array(
        [[x[left], heights[left]], [x[left], heights[nodes]], [x[right], heights[nodes]], [x[right], heights[right]]]
    )
    return Outline(links.transpose(2, 0, 1), node_groups[nodes], wedges.transpose(2, 0, 1), node_groups[closed])


def _positions(x: np.ndarray, nodes: np.ndarray, children: np.ndarray) -> np.ndarray:
    """Move each of these nodes midway between its children, which come before it."""
    cells: Any = x.data  # indexes several times faster than the array, which a chain of a million merges notices
    for node, left, right in zip(nodes.tolist(), *children.T.tolist(), strict=True):
        cells[node] = (cells[left] + cells[right]) / 2
    return x


def _distinct(*coordinates: np.ndarray) -> np.ndarray:
    """One index for each look that the shapes have on the grid. Coordinates are between 0 and 1."""
    cells = tuple((values * _GRID).astype(np.intp) for values in coordinates)
    return np.sort(np.unique(np.ravel_multi_index(cells, (_GRID + 1,) * len(cells)), return_index=True)[1])
