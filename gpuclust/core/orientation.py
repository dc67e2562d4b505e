"""Order the two children of each merge as Prim's algorithm meets them."""

import numpy as np

from gpuclust.core.jit import kernel


def in_order_of_reach(z: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Z, in place, with the child first that a walk from row 0 along the edges of its spanning forest enters first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order

    n = len(z) + 1
    forest = coo_array((np.ones(len(first)), (first, second)), shape=(n, n)).tocsr()
    reached, entries = breadth_first_order(forest, 0, directed=False, return_predecessors=False), np.full(2 * n - 1, n)
    entries[reached] = np.arange(len(reached))
    _swap_children(z, entries)
    return z


@kernel
def _swap_children(z: np.ndarray, entries: np.ndarray) -> None:
    for t in range(len(z)):
        left, right = entries[int(z[t, 0])], entries[int(z[t, 1])]
        entries[len(z) + 1 + t] = min(left, right)
        if right < left:
            z[t, 0], z[t, 1] = z[t, 1], z[t, 0]
