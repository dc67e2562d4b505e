"""Complete linkage in few columns, where the boxes of a cluster's own merges lead to its farthest points.

A merge costs one box, and a distance little more than a path down two trees, so the whole is near linear. It needs a
boxed formula, arranged rows and the host.
"""

from typing import cast

from gpuclust.backends.protocol import Backend, Host
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.engine.spaces.space import Query, Space
from gpuclust.rules import Rule


class SubtreeSpace(Space):
    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array, table: Centres) -> None:
        super().__init__(backend, rule, sizes, keys)
        self.view, self._table = cast(Host, backend).plant(table), table

    def _search_exactly(self, lists: Lists, query: Query) -> None:
        """Before any merge the table's own search does, and is much faster."""
        unmerged = len(query.targets) == len(self.sizes) and self._table.offsets is None
        self.backend.descend(self._table if unmerged else self.view, lists, query.rows, query.targets)
