"""The shapes of a dendrogram, no more of them than a reader can tell apart. Leaf i from the left stands at x = i."""

from typing import NamedTuple

import numpy as np

from gpuclust.tree.nodes import LinkageTree

_APART = 100  # the largest clusters that never share a wedge with other rows
_HEADROOM = 0.1  # share of the picture above the highest merge, where the trees of a forest are linked


class Outline(NamedTuple):
    """Corners are (x, height). A group is a cluster's number, or -1 for a shape that is in no one cluster."""

    links: np.ndarray  # (m, 4, 2): up from the left child, across, and down to the right child
    link_groups: np.ndarray
    unjoined: np.ndarray  # (u, 4, 2): the links of infinite height
    wedges: np.ndarray  # (w, 3, 2): a collapsed subtree, as wide as its leaves and as tall as its root
    wedge_groups: np.ndarray
    tips: np.ndarray  # the leaves and collapsed subtrees that are drawn, from left to right
    floor: float  # the height at which the leaves are drawn
    top: float


def runs(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each cluster starts, and its size."""
    starts = np.flatnonzero(np.diff(groups, prepend=-2))
    real = groups[starts] >= 0
    return starts[real], np.diff(starts, append=len(groups))[real]


def outline(tree: LinkageTree, groups: np.ndarray, max_leaves: int) -> Outline:
    """Collapse each subtree that holds at most 1 / `max_leaves` of the leaves, and thin out the narrow ones.

    `groups` has an entry for each leaf, from left to right.
    """
    n, first, ends = tree.n, tree.starts, tree.starts + tree.sizes
    tips = _tips(tree, groups, max_leaves)
    highest = tree.heights[np.isfinite(tree.heights)].max(initial=0) or 1.0
    heights = np.concatenate([np.zeros(n), tree.heights])
    floor = _floor(heights[tips], tree.sizes[tips], highest)
    top = highest + _HEADROOM * (highest - floor) * np.isinf(tree.heights).any()
    heights = heights.clip(floor, top)
    changes = np.cumsum(np.diff(groups, prepend=groups[0]) != 0)
    node_groups = np.where(changes[first] == changes[ends - 1], groups[first], -1)

    # A merge is drawn if it has tips on both sides. Each shape is known by the range of the tips below it.
    before = np.append(0, np.cumsum(np.bincount(first[tips], minlength=n)))
    low, middle, high = before[first[n:]], before[first[tree.children[:, 1]]], before[ends[n:]]
    merges = np.flatnonzero((low < middle) & (middle < high) & (tree.sizes[n:] > 1))
    centres = (first[tips] + ends[tips] - 1) / 2
    apexes = {(at, at + 1): apex for at, apex in enumerate(zip(centres, heights[tips], strict=True))}
    links = np.empty((len(merges), 4, 2))
    for link, t in zip(links, merges, strict=True):
        left, right, level = apexes[low[t], middle[t]], apexes[middle[t], high[t]], heights[n + t]
        link[:] = left, (left[0], level), (right[0], level), right
        apexes[low[t], high[t]] = (left[0] + right[0]) / 2, level

    closed, ground = tips[tips >= n], np.full(np.count_nonzero(tips >= n), floor)
    wedges = np.array([[first[closed], ground], [centres[tips >= n], heights[closed]], [ends[closed] - 1, ground]])
    joined = np.isfinite(tree.heights[merges])
    link_groups = node_groups[merges[joined] + n]
    return Outline(
        links[joined], link_groups, links[~joined], wedges.transpose(2, 0, 1), node_groups[closed], tips, floor, top
    )


def _floor(heights: np.ndarray, sizes: np.ndarray, highest: float) -> float:
    """Usually 0. In many dimensions even small subtrees are tall, and all that can be seen lies near the top."""
    ascending = np.argsort(heights)
    low = heights[ascending[np.searchsorted(np.cumsum(sizes[ascending]), sizes.sum() / 20)]]
    return max(0.0, low - (highest - low) / 2) if highest / 2 < low < highest else 0.0


def _tips(tree: LinkageTree, groups: np.ndarray, max_leaves: int) -> np.ndarray:
    """Side branches too narrow to tell apart would run together into a slab, so only one is kept in each stretch."""
    n, first, ends = tree.n, tree.starts, tree.starts + tree.sizes
    if n <= max_leaves:
        return tree.order
    starts, sizes = runs(groups)
    largest = np.argsort(-sizes, kind="stable")[: _APART if len(sizes) > _APART else None]
    largest = largest[(sizes[largest] >= n / (4 * max_leaves)) | (len(sizes) <= _APART)]
    borders = np.zeros(n + 1, np.int32)
    borders[starts[largest]] = borders[starts[largest] + sizes[largest]] = 1
    stretches = np.cumsum(borders)
    opened = (tree.sizes > n / max_leaves) | (stretches[first] != stretches[ends - 1])
    opened[n:] |= np.isinf(tree.heights)
    merges = np.flatnonzero(opened[n:])
    if not len(merges):
        return np.array([2 * n - 2])
    tips, joins = tree.children[merges].ravel(), np.repeat(tree.heights[merges], 2)
    tips, joins = tips[~opened[tips]], joins[~opened[tips]]

    width = n / (2 * max_leaves)
    narrow = tree.sizes[tips] < width
    wide, tips, joins = tips[~narrow], tips[narrow], joins[narrow]
    places = (first[tips] // width).astype(np.int64) + stretches[first[tips]]
    ranked = np.lexsort((-tree.sizes[tips], -joins, places))
    tips = np.append(wide, tips[ranked[np.diff(places[ranked], prepend=-1) > 0]])
    return tips[np.argsort(first[tips])]
