"""Each cluster's nearest neighbour, kept up to date at the least cost as clusters merge.

Under a reducible rule a merge brings nothing nearer. So a cluster whose neighbour has merged keeps its old distance
as a lower bound, and can wait until that bound is low enough to matter. Then its list of candidates usually proves
the new neighbour; only if not is there a search.
"""

import numpy as np

from gpuclust.backends.views import Array, Lineage, new_lists
from gpuclust.core import ties
from gpuclust.core.merges import Merges
from gpuclust.engine.spaces.space import Query, Space


class Neighbours:
    def __init__(self, space: Space, width: int) -> None:
        backend, n = space.backend, len(space.sizes)
        self.space = space
        self.lists = new_lists(backend.xp, n, width, space.keys)
        self.live = backend.xp.arange(n, dtype=np.int32)
        self.everything = backend.asarray(np.array([np.inf]))  # a limit
        self._lineage = Lineage(self.live.copy(), backend.xp.zeros(n, np.int32))
        self._lightest = float(backend.to_host(space.sizes).min())

    def prove(self, limit: Array, ceiling: float, out: Merges) -> int:
        """Prove the neighbour of every cluster that is due under a limit, as in `Backend.limit_at`.

        Writes the pairs of mutual neighbours below `ceiling` to `out`, and returns how many there are.
        """
        backend = self.space.backend
        backend.settle(self.space.view, self.lists, self.live, parents=self._lineage.parents, limit=limit)
        pairs = 0

        def left(_: Array) -> Query:
            nonlocal pairs
            due, pairs = backend.review(self.lists, self.live, limit, ceiling, out)
            return Query(due, self.live)

        self.space.search(self.lists, left(self.live), left)
        return pairs

    def ranks(self) -> tuple[np.ndarray, np.ndarray]:
        """On the host: the live slots, and the `dist` of each ranked by its own key."""
        live, dist, keys = map(self.space.backend.to_host, (self.live, self.lists.dist, self.lists.keys))
        return live, ties.ranks(dist.take(live), keys.take(live))

    def merge(self, merges: Merges) -> None:
        """Merge disjoint pairs of mutual neighbours."""
        space = self.space
        space.backend.inherit(self.lists, space.rule, merges, space.sizes, self._lineage.parents, self._lightest)
        space.merge(merges)
        self.live = space.backend.retire(self.lists, self._lineage, merges, self.live)

    def merge_chain(self, merges: Merges, floor: float) -> None:
        """Apply a sequence of merges that leaves no pair below `floor`. The keys must be up to date already."""
        backend = self.space.backend
        self.space.merge(merges, chained=True)
        self.lists.ids[merges.kept], self.lists.low[merges.kept] = -1, floor
        self.live = backend.retire(self.lists, self._lineage, merges, self.live)
        backend.xp.maximum(self.lists.dist, floor, out=self.lists.dist)
