"""The searches that bound distances between clusters of members, each in the form of a screen for the ladder."""

from typing import NamedTuple

from gpuclust.backends.protocol import Backend, BoundMatrix, GuidedScreen, Screen
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.core.ties import BELOW_RANK
from gpuclust.engine.spaces.space import Space


class TreeScreen(NamedTuple):
    """The exact search through boxes, as a screen."""

    backend: Backend
    view: Centres

    def refresh(self, slots: Array) -> None:
        pass

    def scan(self, lists: Lists, rows: Array, targets: Array, groups: None = None) -> None:
        self.backend.descend(self.view, lists, rows, targets)


class ByMeans(NamedTuple):
    """A screen of the clusters' means. With a `floor`, the metric is at least that times their distance."""

    backend: Backend
    screen: Screen
    floor: float | None

    def refresh(self, slots: Array) -> None:
        self.screen.refresh(slots)

    def scan(self, lists: Lists, rows: Array, targets: Array, groups: None = None) -> None:
        self.screen.scan(lists, rows, targets)
        if self.floor is not None:
            xp, step = self.backend.xp, self.backend.chunk // lists.low.shape[1]
            for part in (rows[start : start + step] for start in range(0, len(rows), step)):
                lists.low[part] = xp.sqrt(xp.maximum(lists.low[part], 0.0)) * (self.floor * BELOW_RANK)


class ByMembers(NamedTuple):
    """A screen of the points, folded over the space's clusters."""

    screen: Screen
    space: Space

    def refresh(self, slots: Array) -> None:
        pass

    def scan(self, lists: Lists, rows: Array, targets: Array, groups: None = None) -> None:
        self.screen.scan(lists, rows, targets, members=self.space.view)


class Guided(NamedTuple):
    """For complete linkage: a screen of the points, for only the pairs of clusters that their means let through."""

    screen: GuidedScreen
    means: Screen
    space: Space

    def refresh(self, slots: Array) -> None:
        self.means.refresh(slots)

    def scan(self, lists: Lists, rows: Array, targets: Array, groups: None = None) -> None:
        self.screen.scan_farthest(lists, rows, targets, self.space.view, self.means)


class ByBounds(NamedTuple):
    """For complete linkage: a matrix of bounds, as a screen."""

    matrix: BoundMatrix
    space: Space

    def refresh(self, slots: Array) -> None:
        pass

    def scan(self, lists: Lists, rows: Array, targets: Array, groups: None = None) -> None:
        self.matrix.scan(lists, rows, targets, self.space.view)
