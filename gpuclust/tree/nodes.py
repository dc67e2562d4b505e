"""A linkage matrix, checked, and laid out so that every subtree is a run of neighbouring leaves."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.core.jit import kernel, u32
from gpuclust.inputs import arrays


class LinkageTree(NamedTuple):
    """Nodes 0 to n - 1 are the leaves, and merge t makes node n + t. Indices are int32.

    The leaves of a node are order[starts[node] : starts[node] + sizes[node]]. A forest is a tree whose parts are
    joined at an infinite height.
    """

    children: np.ndarray  # (n - 1, 2): left and right
    heights: np.ndarray  # (n - 1,)
    sizes: np.ndarray  # (2n - 1,)
    starts: np.ndarray  # (2n - 1,)
    order: np.ndarray  # (n,): the leaves from left to right, as SciPy's `leaves_list` gives them

    @property
    def n(self) -> int:
        return len(self.order)


_FAULTS = (
    "names a cluster that is not a whole number, or does not exist yet",
    "joins a cluster that is already joined",
    "has a height that is negative or NaN",
)


@kernel
def _link(z: np.ndarray, *fields: np.ndarray) -> tuple[int, int]:
    """Fill in a tree's arrays, whose `starts` come as zeros. Returns the first bad row and its fault, or -1 twice."""
    tree = LinkageTree(*fields)  # Numba takes longer to read the type of a named tuple than to check a small tree
    n = len(tree.order)
    tree.sizes[:n] = 1
    for t in range(n - 1):
        size = 0
        for side in range(2):
            if not 0 <= z[t, side] < n + t or z[t, side] != int(z[t, side]):
                return t, 0
            child = u32(z[t, side])
            if tree.starts[child]:
                return t, 1
            tree.starts[child], tree.children[t, side] = 1, child
            size += tree.sizes[child]
        if not z[t, 2] >= 0:
            return t, 2
        tree.sizes[n + t], tree.heights[t] = size, z[t, 2]
    for t in range(n - 2, -1, -1):
        left, right = u32(tree.children[t, 0]), u32(tree.children[t, 1])
        tree.starts[left] = tree.starts[n + t]
        tree.starts[right] = tree.starts[n + t] + tree.sizes[left]
    for leaf in range(n):
        tree.order[u32(tree.starts[leaf])] = leaf
    return -1, -1


def read_tree(Z: Any) -> LinkageTree:
    """Check a linkage matrix in linear time. Sizes are counted afresh, so its last column is not read."""
    z = arrays.as_array(Z.get() if arrays.on_gpu(Z) and hasattr(Z, "get") else Z)
    if arrays.on_gpu(z):
        raise ValueError("Z must be on the host, as linkage returns it")
    if z.ndim != 2 or z.shape[1] != 4:
        raise ValueError(f"Z must be a linkage matrix, of shape (n - 1, 4), but has shape {z.shape}")
    n = len(z) + 1
    sizes, starts = np.empty(2 * n - 1, np.int32), np.zeros(2 * n - 1, np.int32)
    tree = LinkageTree(np.empty((n - 1, 2), np.int32), np.empty(n - 1), sizes, starts, np.empty(n, np.int32))
    row, fault = _link(np.require(z, np.float64, ["C", "W", "A"]), *tree)
    if row >= 0:
        raise ValueError(f"Z is not a linkage matrix: row {row}, {z[row].tolist()}, {_FAULTS[fault]}")
    return tree


def peaks(tree: LinkageTree) -> np.ndarray:
    """The greatest height in each merge's subtree, which is its own unless heights fall."""
    heights = tree.heights.copy()
    _raise_to_peaks(tree.children, heights)
    return heights


@kernel
def _raise_to_peaks(children: np.ndarray, heights: np.ndarray) -> None:
    n = len(heights) + 1
    for t in range(n - 1):
        for side in range(2):
            if children[t, side] >= n:
                heights[t] = max(heights[t], heights[children[t, side] - n])
