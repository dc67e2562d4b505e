"""Single linkage as a minimum spanning tree, which the tie rule makes unique.

Its merges are edges, which name one point of each side and come in no order of height.
"""

import numpy as np

from gpuclust.backends.views import Array, new_lists
from gpuclust.core.merges import Merges
from gpuclust.core.union_find import connect
from gpuclust.engine.drivers.log import Log
from gpuclust.engine.spaces.space import Query, Space


def spanning_tree(space: Space, width: int, log: Log, ceiling: float) -> None:
    """Borůvka's rounds: each component joins its nearest other one."""
    backend, xp, n = space.backend, space.backend.xp, len(space.sizes)
    lists, points = new_lists(xp, n, width, space.keys), xp.arange(n, dtype=np.int32)
    groups = points
    counts: Array = np.ones(n)
    while len(counts) > 1:
        ends = xp.zeros((2, len(counts)), np.int32)
        edges = Merges(ends[0], ends[1], xp.full(len(counts), ceiling))
        rows = points
        if len(counts) < n:
            edges.height[int(counts.argmax())] = 0.0  # the largest need not look: the others will come to it
            rows = backend.shorten(edges, lists, rows, groups)
            backend.settle(space.view, lists, rows, groups=groups)
            rows = backend.shorten(edges, lists, rows, groups)
        for search in space.searches():
            if len(rows):
                search(lists, Query(rows, points, groups, edges.height.take(groups.take(rows))))
                rows = backend.shorten(edges, lists, rows, groups)
        # Two components may find the same edge, and one that finds none is left with a loop.
        useful, labels = connect(len(counts), *backend.to_host(groups.take(ends)))
        if not len(taken := backend.asarray(useful.nonzero()[0])):
            return
        groups, counts = backend.asarray(labels).take(groups), np.bincount(labels, counts)
        for found, room in zip(edges, log.room(), strict=True):
            room[: len(taken)] = found.take(taken)
        log.commit(len(taken))
