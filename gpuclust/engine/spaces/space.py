"""What a driver may ask of a space."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Lists
from gpuclust.core.merges import Merges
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


Search = Callable[[Lists, Query], None]


class Space:
    """Clusters in slots, with `sizes`, the tie rule's `keys` and a `view` as in `gpuclust.backends.views`."""

    view: Any

    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array) -> None:
        self.backend = backend
        self.rule = rule
        self.sizes = sizes
        self.keys = keys

    def searches(self) -> list[Search]:
        """Ways to fill lists and prove neighbours, cheapest first. The last proves them all."""
        return [self._scan]

    def merge(self, merges: Merges, chained: bool = False) -> None:
        self.backend.merge(self.view, self.rule, merges, self.sizes, chained)

    def tabulate(self, slots: Array, least: float) -> Array:
        """The condensed distances among `slots`, of which none is below `least`."""
        return self.backend.tabulate(self.view, slots)

    def _scan(self, lists: Lists, query: Query) -> None:
        self.backend.scan(self.view, lists, *query.widened(self.backend)[:3])
