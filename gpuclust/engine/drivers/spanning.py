"""Single linkage as a minimum spanning tree.

These drivers yield edges, which name any point of each side and come in no order of height.
"""

from collections.abc import Iterator

import numpy as np

from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.views import Array, new_lists
from gpuclust.core.merges import Merges
from gpuclust.core.union_find import connect
from gpuclust.engine.spaces.space import Query, Space


def prim(space: Space) -> Iterator[Merges]:
    """One point at a time, for small jobs on the CPU."""
    assert isinstance(space.backend, CpuBackend)
    yield space.backend.prim(space.view)


def spanning_tree(space: Space, width: int) -> Iterator[Merges]:
    """Borůvka's rounds: each component joins its nearest other one."""
    backend, xp, n = space.backend, space.backend.xp, len(space.sizes)
    lists, points = new_lists(xp, n, width), xp.arange(n, dtype=np.int32)
    groups = points
    counts: Array = np.ones(n)
    while len(counts) > 1:
        ends = xp.zeros((2, len(counts)), np.int32)
        edges = Merges(ends[0], ends[1], xp.full(len(counts), np.inf))
        rows = points
        if len(counts) < n:
            edges.height[int(counts.argmax())] = -np.inf  # the largest need not look: the others will come to it
            rows = backend.shorten(edges, lists, rows, groups)
            backend.settle(space.view, lists, rows, groups=groups)
            rows = backend.shorten(edges, lists, rows, groups)
        for search in space.searches():
            if len(rows):
                search(lists, Query(rows, points, groups, edges.height.take(groups.take(rows))))
                rows = backend.shorten(edges, lists, rows, groups)
        # Tied edges can close a cycle, of which any one edge may go. So does the loop that the largest is left with.
        useful, labels = connect(len(counts), *backend.to_host(groups.take(ends)))
        groups, counts = backend.asarray(labels).take(groups), np.bincount(labels, counts)
        taken = useful.nonzero()[0]
        yield Merges(*(backend.to_host(part).take(taken) for part in edges))
