"""The ladder of precision: cheap searches by lower bounds, of which a row climbs only as many as it takes to prove.

Every rung fills lists, and `settle` then decides in float64. So a rung can cost time, but never correctness.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres
from gpuclust.measures.formulas import SQEUCLIDEAN
from gpuclust.pairs.axes import AxesScreen, leading_axes

_PROBED_ROWS = 128
_PROBED_PAIRS = 1 << 24  # a smaller search is over before a probe of it would pay
_BUILD_ROWS = 48  # making a screen takes about as long as a float64 scan for so many rows
_AXES_OVERHEAD = 40  # columns that a screened pair costs besides its own
_SURE_SHARE = 0.05  # of its rows: a rung that fails on fewer stays, even where the next is hardly dearer
_MARGIN = 1.3  # a rung must save this many times its cost, since its lists also wear out sooner


@dataclass(eq=False)
class Rung:
    make: Callable[[], Any]  # a `Screen`, or anything with its `scan` and `refresh`
    cost: float  # of a pair of clusters, as a share of what it costs in the float64 scan
    bytes: int = 0
    build_rows: float = _BUILD_ROWS
    screen: Any = None
    tried: float = 0.0  # rows, with the older ones counting for less
    failed: float = 0.0


def screens(backend: Backend, view: Centres, axes_room: float = 0, radius: float | None = None) -> list[Rung]:
    """A rung for each precision in which the back end can screen the view.

    One of leading axes goes first if a trial fits in `axes_room` bytes, and shows that they tell near rows from far
    ones: those within the squared `radius` if there is one, or else each row's nearest.
    """
    n, offered = len(view.points), backend.precisions(view)
    rungs = [Rung(partial(backend.screen, view, name), cost, row_bytes * n) for name, cost, row_bytes in offered]
    if offered and view.metric.formula is SQEUCLIDEAN and (basis := leading_axes(backend, view, axes_room, radius)):
        share = (basis.count + _AXES_OVERHEAD) / (view.points.shape[1] + _AXES_OVERHEAD)
        rungs.insert(0, Rung(partial(AxesScreen, backend, view, basis), share * offered[0].cost, basis.row_bytes * n))
    return rungs


class Ladder:
    """`rungs` come cheapest first. The screens that are made take at most `room` bytes together.

    `symmetric_cost` is the back end's, if the rows are among the targets.
    """

    def __init__(self, rungs: list[Rung], room: float, symmetric_cost: float = math.inf) -> None:
        self.rungs, self._room, self._symmetric_cost = rungs, room, symmetric_cost

    def climb(self, rows: Array, targets: int, attempt: Callable[[Any, Array], Array]) -> Array:
        """Return the rows that no rung proves. `attempt(screen, some)` searches some, and returns all that are left."""
        for rung in list(self.rungs):
            if not len(rows) or not self._make(rung, len(rows)):
                continue
            if not rung.tried and len(rows) > 8 * _PROBED_ROWS and len(rows) * targets > _PROBED_PAIRS:
                rows = self._try(rung, rows, rows[:: len(rows) // _PROBED_ROWS].copy(), attempt)
            if self._pays(rung, len(rows), targets):
                rows = self._try(rung, rows, rows, attempt)
            else:
                self.rungs.remove(rung)
        return rows

    def refresh(self, slots: Array) -> None:
        for rung in self.rungs:
            if rung.screen is not None:
                rung.screen.refresh(slots)

    def _make(self, rung: Rung, rows: int) -> bool:
        """Whether the rung has its screen, which is made if there is room, and enough work or none below it."""
        made = [other for other in self.rungs if other.screen is not None]
        fits = rung.bytes + sum(other.bytes for other in made) <= self._room
        if rung.screen is None and fits and (not made or rows * (1 - rung.cost) > rung.build_rows):
            rung.screen = rung.make()
        return rung.screen is not None

    def _try(self, rung: Rung, rows: Array, some: Array, attempt: Callable[[Any, Array], Array]) -> Array:
        left = attempt(rung.screen, some)
        proven = min(len(rows) - len(left), len(some))
        rung.tried, rung.failed = rung.tried / 2 + len(some), rung.failed / 2 + len(some) - proven
        return left

    def _pays(self, rung: Rung, rows: int, targets: int) -> bool:
        """Whether trying this rung first is cheaper than giving all the rows to the next."""
        if rung.tried < _PROBED_ROWS / 2 or rung.failed < _SURE_SHARE * rung.tried:
            return True
        above = self.rungs[self.rungs.index(rung) + 1 :]
        next_cost = next((other.cost for other in above if other.bytes <= self._room), 1.0)

        def pairs(count: float) -> float:
            return min(count, self._symmetric_cost * targets)

        saved = (pairs(rows) - pairs(rows * rung.failed / rung.tried)) * next_cost
        return saved >= _MARGIN * pairs(rows) * rung.cost
