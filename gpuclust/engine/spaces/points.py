"""Distances between rows of a table, computed when asked for."""

from typing import Literal

from gpuclust.backends.protocol import Backend, Screen
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.engine.spaces.space import Query, Search, Space
from gpuclust.rules import Rule

Index = Literal["tree", "screen", "scan"]


class Points(Space):
    """Enough for the spanning tree, which never asks for the distance between two clusters."""

    def __init__(self, backend: Backend, rule: Rule, sizes: Array, keys: Array, view: Centres, index: Index) -> None:
        super().__init__(backend, rule, sizes, keys)
        self.view = view
        self.index = index
        self.screen: Screen | None = backend.screen(view) if index == "screen" else None

    def searches(self) -> list[Search]:
        if self.index == "tree":
            return [self.bound]
        return [self._scan] if self.screen is None else [self._screened, self._scan]

    def bound(self, lists: Lists, query: Query) -> None:
        """Fill lists through the tree, which is exact, or with the screen's lower bounds."""
        if self.screen is None:
            self.backend.descend(self.view, lists, *query)
        else:
            self.screen.scan(lists, *query[:3])

    def _screened(self, lists: Lists, query: Query) -> None:
        query = query.widened(self.backend)
        self.bound(lists, query)
        self.backend.settle(self.view, lists, query.rows, groups=query.groups)
