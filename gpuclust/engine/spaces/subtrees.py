"""Complete linkage in few columns, where the boxes of a cluster's own merges lead to its farthest points.

A merge costs one box, and a distance little more than a path down two trees, so the whole is near linear. It needs a
boxed formula, arranged rows and the host.
"""

from gpuclust.backends.cpu import subtrees
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.core.merges import Merges
from gpuclust.engine.spaces.space import Query, Space
from gpuclust.rules import Rule


class SubtreeSpace(Space):
    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array, table: Centres) -> None:
        super().__init__(backend, rule, sizes, keys)
        self.view = subtrees.plant(backend, table)
        self._merged = False

    def merge(self, merges: Merges, chained: bool = False) -> None:
        self._merged = True
        subtrees.merge(self.backend, self.view, merges, self.sizes, chained)

    def tabulate(self, slots: Array, least: float) -> Array:
        return subtrees.tabulate(self.backend, self.view, slots)

    def _search_exactly(self, lists: Lists, query: Query) -> None:
        if self._merged or self.view.offsets is not None:
            subtrees.search(self.backend, self.view, lists, query.rows, query.targets)
        else:
            self.backend.descend(Centres(self.view.points, self.view.metric), lists, query.rows, query.targets)
