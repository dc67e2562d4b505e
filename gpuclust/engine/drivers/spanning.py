"""Single linkage as a minimum spanning tree, which the tie rule makes unique.

Its merges are edges, which name one point of each side and come in no order of height.
"""

from functools import partial

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Lists
from gpuclust.core.merges import Merges
from gpuclust.core.threads import spans
from gpuclust.core.union_find import connect
from gpuclust.engine.drivers.log import Log
from gpuclust.engine.spaces.space import Query, Space


def spanning_tree(space: Space, lists: Lists, log: Log, ceiling: float, seeded: bool = False) -> None:
    """Borůvka's rounds: each component joins its nearest other one. The lists are new, or else `seeded` and settled."""
    backend, xp, n = space.backend, space.backend.xp, len(space.sizes)
    groups = points = xp.arange(n, dtype=np.int32)
    counts: Array = np.ones(n)
    while len(counts) > 1:
        ends = xp.zeros((2, len(counts)), np.int32)
        edges = Merges(ends[0], ends[1], xp.full(len(counts), ceiling))
        left = partial(_doubtful, backend, edges, lists, Query(points, points, groups))
        query = Query(points, points, groups, edges.height)
        if len(counts) < n:
            edges.height[int(counts.argmax())] = 0.0  # the largest need not look: the others will come to it
            rows = backend.shorten(edges, lists, points, groups)
            backend.settle(space.view, lists, rows, groups=groups)
            query = left(rows)
        elif seeded:
            query = left(points)
        space.search(lists, query, left)
        # Two components may find the same edge, and one that finds none is left with a loop.
        useful, labels = connect(len(counts), *backend.to_host(groups.take(ends)))
        if not len(taken := backend.asarray(useful.nonzero()[0])):
            return
        groups, counts = _relabelled(backend, groups, backend.asarray(labels)), np.bincount(labels, counts)
        for found, room in zip(edges, log.room(), strict=True):
            room[: len(taken)] = found.take(taken)
        log.commit(len(taken))


def _relabelled(backend: Backend, groups: Array, labels: Array) -> Array:
    out = backend.xp.empty_like(groups)
    backend.each(lambda at: labels.take(groups[at], out=out[at]), spans(len(groups), backend.chunk))
    return out


def _doubtful(backend: Backend, edges: Merges, lists: Lists, query: Query, rows: Array) -> Query:
    """Shorten the edges by what these rows have proven, and ask for those of them that may yet find a shorter one."""
    groups: Array = query.groups
    rows = backend.shorten(edges, lists, rows, groups)
    return query._replace(rows=rows, ceilings=edges.height.take(groups.take(rows)))
