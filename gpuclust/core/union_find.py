"""Disjoint sets."""

import numpy as np

from gpuclust.core.jit import helper, kernel, u32


@helper
def find(parents: np.ndarray, item: int) -> int:
    """The root of an item's set. Halves the path on the way."""
    at = u32(item)
    while parents[at] != at:
        parents[at] = parents[u32(parents[at])]
        at = u32(parents[at])
    return at


@kernel
def _connect(parents: np.ndarray, first: np.ndarray, second: np.ndarray, useful: np.ndarray) -> None:
    for t in range(len(first)):
        a, b = find(parents, first[t]), find(parents, second[t])
        parents[max(a, b)], useful[t] = min(a, b), a != b
    count = 0
    for item in range(len(parents)):  # a parent precedes its children, so it already holds its label
        is_root = parents[item] == item
        parents[item] = count if is_root else parents[u32(parents[item])]
        count += is_root


def connect(n: int, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which edges join two components when taken in order, and each item's component, by first appearance."""
    labels, useful = np.arange(n, dtype=np.int32), np.empty(len(first), bool)
    _connect(labels, first, second, useful)
    return useful, labels
