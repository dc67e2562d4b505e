"""Each cluster's nearest neighbour, kept up to date at the least cost as clusters merge.

Under a reducible rule a merge brings nothing nearer. So a cluster whose neighbour has merged keeps its old distance
as a lower bound, and can wait until that bound is low enough to matter. Then its list of candidates usually proves
the new neighbour; only if not is there a search.
"""

import numpy as np

from gpuclust.backends.views import Array, Lists, new_lists
from gpuclust.core.merges import Merges
from gpuclust.engine.spaces.space import Query, Space


class Neighbours:
    def __init__(self, space: Space, width: int) -> None:
        self.space = space
        self.lists = new_lists(space.backend.xp, len(space.sizes), width)
        self.live = space.backend.xp.arange(len(space.sizes), dtype=np.int32)
        self._parents = self.live.copy()
        self._lightest = float(space.sizes.min())
        self._fresh = True

    def prove(self, level: float = np.inf) -> None:
        """Prove the neighbour of every cluster that may have one within `level`."""
        near, dist = self.lists.near, self.lists.dist
        rows = self.live[near.take(self.live) < 0]
        for search in self.space.searches() if self._fresh else [self._settle, *self.space.searches()]:
            rows = rows[(near.take(rows) < 0) & (dist.take(rows) <= level)]
            if not len(rows):
                break
            search(self.lists, Query(rows, self.live))
        self._fresh = False

    def level(self, rank: int) -> float:
        """The rank-th lowest distance or bound, counting from 0."""
        return float(self.space.backend.xp.partition(self.lists.dist.take(self.live), rank)[rank])

    def _settle(self, lists: Lists, query: Query) -> None:
        self.space.backend.settle(self.space.view, lists, query.rows, parents=self._parents)

    def merge(self, merges: Merges) -> None:
        """Merge disjoint pairs of mutual neighbours."""
        space = self.space
        space.backend.inherit(self.lists, space.rule, merges, space.sizes, self._parents, self._lightest)
        space.merge(merges)
        self._forget(merges)

    def merge_chain(self, merges: Merges, ceiling: float) -> None:
        """Apply a sequence of merges that leaves no pair within `ceiling`."""
        self.space.merge(merges, chained=True)
        self.lists.ids[merges.kept], self.lists.low[merges.kept] = -1, ceiling
        self._forget(merges)
        self.space.backend.xp.maximum(self.lists.dist, ceiling, out=self.lists.dist)

    def _forget(self, merges: Merges) -> None:
        xp, near = self.space.backend.xp, self.lists.near
        self._parents[merges.gone] = merges.kept
        self.live = self.live[self.space.sizes.take(self.live) > 0]
        changed: Array = xp.zeros(len(near), bool)
        changed[merges.kept] = changed[merges.gone] = True
        near[self.live[changed[near.take(self.live)]]] = -1
        near[merges.kept] = -1
        self.lists.dist[merges.kept] = xp.maximum(self.lists.low[merges.kept, 0], self.lists.dist[merges.kept])
