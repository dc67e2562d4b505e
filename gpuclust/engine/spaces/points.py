"""Distances between rows of a table, computed when asked for."""

from typing import Literal, NamedTuple

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.engine.spaces.space import Query, Space
from gpuclust.pairs.ladder import Ladder, screens
from gpuclust.rules import Rule

Index = Literal["tree", "screen", "guided", "scan"]  # "guided" is for complete linkage; see `GuidedScreen`


class Search(NamedTuple):
    kind: Index
    room: float = float("inf")  # bytes for screens
    atoms: int = 0  # the most clusters that a `BoundMatrix` may be made for


class Points(Space):
    """Enough for the spanning tree, which never asks for the distance between two clusters."""

    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array, view: Centres, search: Search) -> None:
        super().__init__(backend, rule, sizes, keys)
        self.view, self._index = view, search.kind
        if search.kind == "screen":
            self.ladder = Ladder(screens(backend, view, search.room), search.room, backend.symmetric_cost)

    def _search_exactly(self, lists: Lists, query: Query) -> None:
        if self._index == "tree":
            self.backend.descend(self.view, lists, *query)
        else:
            super()._search_exactly(lists, query)
