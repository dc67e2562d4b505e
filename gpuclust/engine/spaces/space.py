"""What a driver may ask of a space."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Lists
from gpuclust.core.merges import Merges
from gpuclust.pairs.ladder import Ladder
from gpuclust.rules import Rule


class Query(NamedTuple):
    """Arguments of a search, as in `Backend.descend`. Only a tree gains from ceilings; a scan ignores them."""

    rows: Array
    targets: Array
    groups: Array | None = None
    ceilings: Array | None = None

    def widened(self, backend: Backend) -> "Query":
        """With every target as a row, if symmetry makes that no dearer."""
        wide = len(self.rows) >= backend.symmetric_cost * len(self.targets)
        return self._replace(rows=self.targets, ceilings=None) if wide else self


class Space:
    """Clusters in slots, with `sizes`, the tie rule's `keys` and a `view` as in `gpuclust.backends.views`."""

    view: Any

    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array) -> None:
        self.backend = backend
        self.rule = rule
        self.sizes = sizes
        self.keys = keys
        self.ladder = Ladder([], 0, backend.symmetric_cost)

    def search(self, lists: Lists, query: Query, left: Callable[[Array], Query]) -> None:
        """Prove the neighbours of the query's rows. `left(rows)` takes stock, and gives those still to be proven."""

        def attempt(screen: Any, rows: Array) -> Array:
            nonlocal query
            wide = query._replace(rows=rows).widened(self.backend)
            screen.scan(lists, *wide[:3])
            self.backend.settle(self.view, lists, wide.rows, groups=query.groups)
            query = left(query.rows)
            return query.rows

        if len(self.ladder.climb(query.rows, len(query.targets), attempt)):
            self._search_exactly(lists, query)
            left(query.rows)

    def merge(self, merges: Merges, chained: bool = False) -> None:
        self.backend.merge(self.view, self.rule, merges, self.sizes, chained)

    def handover(self, planned: int) -> int:
        """How many clusters a matrix should have, as a window or to take over. There is room for `planned`."""
        return planned

    def tabulate(self, slots: Array, least: float) -> Array:
        """The condensed distances among `slots`, of which none is below `least`."""
        return self.backend.tabulate(self.view, slots)

    def _search_exactly(self, lists: Lists, query: Query) -> None:
        self.backend.scan(self.view, lists, *query.widened(self.backend)[:3])
