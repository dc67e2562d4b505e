"""Single linkage as a minimum spanning tree, by Borůvka's rounds: each component joins its nearest other one.

It yields the tree's edges, which name any point of each side and come in no order of height.
"""

from collections.abc import Iterator

import numpy as np

from gpuclust.backends.views import Array, Merges, new_lists
from gpuclust.spaces.space import Query, Space
from gpuclust.tree.forest import connect


def spanning_tree(space: Space, width: int) -> Iterator[Merges]:
    backend, xp, n = space.backend, space.backend.xp, len(space.sizes)
    lists, points = new_lists(xp, n, width), xp.arange(n, dtype=np.int32)
    near, dist = lists.near, lists.dist
    groups, proven = points, points[:0]
    counts: Array = np.ones(n)
    while len(counts) > 1:
        spent = groups.take(near.take(proven)) == groups.take(proven)
        backend.settle(space.view, lists, proven[spent], groups=groups)
        proven = proven[near.take(proven) >= 0]
        best = xp.full(len(counts), np.inf)
        backend.minimum_at(best, groups.take(proven), dist.take(proven))
        # The largest component need not look: the others will come to it.
        if len(counts) < n:
            best[int(counts.argmax())] = -np.inf
        for search in space.searches():
            rows = xp.flatnonzero(dist < best.take(groups)).astype(np.int32)
            if not len(rows):
                break
            owners = groups.take(rows)
            search(lists, Query(rows, points, groups, best.take(owners)))
            found = near.take(rows) >= 0
            backend.minimum_at(best, owners[found], dist.take(rows[found]))
        proven = xp.flatnonzero(near >= 0).astype(np.int32)
        ends = _lightest(space, proven, groups, dist, best)
        edges = Merges(*map(backend.to_host, (ends, near.take(ends), dist.take(ends))))
        # Tied edges can close a cycle, of which any one edge may go.
        useful, labels = connect(len(counts), *(backend.to_host(groups.take(end)) for end in (ends, near.take(ends))))
        groups, counts = backend.asarray(labels).take(groups), np.bincount(labels, counts)
        yield Merges(*(part[useful] for part in edges))


def _lightest(space: Space, proven: Array, groups: Array, dist: Array, best: Array) -> Array:
    """For each component that has looked, its first point with an edge of the best length."""
    xp = space.backend.xp
    rows = proven[dist.take(proven) <= best.take(groups.take(proven))]
    first = xp.full(len(best), len(groups), np.int32)
    xp.minimum.at(first, groups.take(rows), rows)
    return first[first < len(groups)]
