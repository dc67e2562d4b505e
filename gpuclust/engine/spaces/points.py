"""Distances between rows of a table, computed when asked for."""

from functools import partial
from typing import Literal, NamedTuple

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.engine.spaces.ladder import Ladder, Rung
from gpuclust.engine.spaces.space import Query, Space
from gpuclust.rules import Rule

Index = Literal["tree", "screen", "scan"]


class Search(NamedTuple):
    kind: Index
    room: float = float("inf")  # bytes for screens


def screens(backend: Backend, view: Centres) -> list[Rung]:
    """A rung for each precision in which the back end can screen the view."""
    return [
        Rung(partial(backend.screen, view, name), cost, row_bytes * len(view.points))
        for name, cost, row_bytes in backend.precisions(view)
    ]


class Points(Space):
    """Enough for the spanning tree, which never asks for the distance between two clusters."""

    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array, view: Centres, search: Search) -> None:
        super().__init__(backend, rule, sizes, keys)
        self.view, self._index = view, search.kind
        if search.kind == "screen":
            self.ladder = Ladder(screens(backend, view), search.room, backend.symmetric_cost)

    def _search_exactly(self, lists: Lists, query: Query) -> None:
        if self._index == "tree":
            self.backend.descend(self.view, lists, *query)
        else:
            super()._search_exactly(lists, query)
