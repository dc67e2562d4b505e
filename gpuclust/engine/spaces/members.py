"""Distances between clusters recomputed from their points: complete, average and weighted linkage, any metric.

Searching for a cluster's neighbours costs a pass over the table for each of its points. Two things keep that
affordable. The distance between means bounds a norm from below, so summaries can propose the candidates. And the
largest clusters keep a *profile*, their distance to every point, so a cluster that swallows the rest one by one pays
for each point once.
"""

import math
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from gpuclust.backends.protocol import Backend, GuidedScreen, Host
from gpuclust.backends.views import Array, Centres, Lists, Members
from gpuclust.core.jit import kernel
from gpuclust.core.memory import waves
from gpuclust.core.merges import Merges
from gpuclust.core.sorting import grouped
from gpuclust.core.threads import spans
from gpuclust.engine.spaces.member_screens import ByBounds, ByMeans, ByMembers, Guided, TreeScreen
from gpuclust.engine.spaces.points import Search
from gpuclust.engine.spaces.space import Query, Space
from gpuclust.engine.spaces.summaries import Summaries
from gpuclust.measures import Prepared
from gpuclust.measures.formulas import SQEUCLIDEAN
from gpuclust.pairs.ladder import Ladder, Rung, screens
from gpuclust.rules import RULES, Rule

_TABULATED_POINTS = 3  # in the mean cluster: with fewer, too many pairs of points are the farthest for bounds to pay
_UNPROVEN_PASSES = 0.1  # in float64, which take about as long as the larger matrix that would have spared them
_GUIDED_BUILD_ROWS = 8  # see `Rung`; a cluster's float64 scan is a pass for each of its points
_GUIDED_CLUSTERS, _STORED_CLUSTERS = 12, 7  # times the root of the rows
_LARGEST_ATOM = 0.05  # of the points; a larger one is measured so often that it needs its profile
_STORED_COST = 0.01  # see `Rung`
_PROFILE_POINTS = 32  # a profile costs about three searches, so a cluster needs this many points
_PROFILE_ROWS = 4096  # more beyond these rows, where many such clusters would take turns to have one
_PROFILE_SKEW = 16  # and this many times the mean


def guided_handover(rows: int) -> int:
    """The clusters at which guided searches give way to a matrix, which measures a few pairs for each entry."""
    return int(_GUIDED_CLUSTERS * math.sqrt(rows))


def stored_handover(rows: int) -> int:
    """The same for searches of a `BoundMatrix`."""
    return int(_STORED_CLUSTERS * math.sqrt(rows))


@kernel
def _follow(merges: Merges, halves: bool, sizes: np.ndarray, roots: np.ndarray, shares: np.ndarray) -> None:
    """Apply merges to `sizes`, and find the slot that each slot ends in and its share of that cluster."""
    for t in range(len(merges.kept)):
        a, b = merges.kept[t], merges.gone[t]
        sizes[a], sizes[b] = sizes[a] + sizes[b], 0.0
    for t in range(len(merges.kept) - 1, -1, -1):
        a, b = merges.kept[t], merges.gone[t]
        roots[b] = roots[a]
        shares[a] = shares[b] = shares[a] / 2 if halves else 1.0


class MemberSpace(Space):
    """Who belongs where is kept on the host; it changes once a round, and is small beside the distances."""

    def __init__(
        self, backend: Backend, rule: Rule, sizes: Array, keys: Array, data: Prepared, search: Search, profiles: int
    ) -> None:
        super().__init__(backend, rule, sizes, keys)
        n = len(sizes)
        self._data = data
        self._owners = np.arange(n, dtype=np.int32)
        self._weights = np.ones(n)
        self._profiled = np.full(n, -1, np.int32)
        self._profiles = backend.xp.empty((profiles, n))
        self._weakly = weakref.proxy(self)  # for the screens: a cycle would keep their memory after the call
        self._atoms = search.atoms
        self._stored: Rung | None = None  # the rung of a matrix of bounds
        self._publish(np.ones(n, np.int32))
        self._means: Summaries | None = None
        self._by_means: list[Rung] = []
        self._guided, self._unproven = search.kind == "guided", 0.0  # passes in float64 that no screen has spared
        self._by_members = [] if search.kind == "scan" or self._guided else self._member_rungs()
        squares = data.metric.formula is SQEUCLIDEAN
        if search.kind != "scan" and (squares or data.floor):
            # The mean square is exact for an average of squares and bounds their maximum; else only means do.
            bounding = RULES["average" if squares else "median" if rule.halves else "centroid"]
            table = Centres(data.points, data.metric._replace(formula=SQEUCLIDEAN), data.residues)
            self._means = Summaries(backend, bounding, sizes.copy(), keys, table, Search("scan"))
            self._by_means = self._mean_rungs(self._means.view, search, None if squares else data.floor)
        self._mean_costs = [rung.cost for rung in self._by_means]
        self.ladder = Ladder([*self._by_means, *self._by_members], search.room, backend.symmetric_cost)

    def _member_rungs(self) -> list[Rung]:
        """One cluster's float64 scan is a pass for each of its points, so a screen is made at the first need."""
        space = self._weakly

        def make(name: str) -> ByMembers:
            return ByMembers(space.backend.screen(space.view.table, name), space)

        return [
            Rung(partial(make, name), cost, row_bytes * len(self._owners), build_rows=0)
            for name, cost, row_bytes in self.backend.precisions(self.view)
        ]

    def _mean_rungs(self, means: Centres, search: Search, floor: float | None) -> list[Rung]:
        backend, space = self.backend, self._weakly

        def guided(precision: str) -> Guided:
            points = cast(GuidedScreen, backend.screen(space.view.table, precision))
            return Guided(points, backend.screen(means, precision), space)

        def by_means(rung: Rung) -> Rung:
            return replace(rung, make=lambda: ByMeans(backend, rung.make(), floor))

        if search.kind == "tree":
            return [by_means(Rung(partial(TreeScreen, backend, means), 0.0))]
        if search.kind == "screen":
            # What means cannot prove, finer means cannot either. So there is one rung, and of bytes only to save room.
            rungs, offered = screens(backend, means), backend.precisions(means)
            if len(rungs) > 1 and offered[0].name == "integer" and 2 * rungs[1].bytes <= search.room:
                del rungs[0]
            return [by_means(rung) for rung in rungs[:1]]
        return [
            Rung(partial(guided, name), cost, 2 * row_bytes * len(self._owners), _GUIDED_BUILD_ROWS)
            for name, cost, row_bytes in backend.precisions(means)
        ]

    def search(self, lists: Lists, query: Query, left: Callable[[Array], Query]) -> None:
        if len(query.rows) and len(query.targets) <= self._atoms:
            self._atoms = 0
            has_hub = self.view.count.max() > _LARGEST_ATOM * len(self._owners)
            if not has_hub and (matrix := cast(Host, self.backend).bound_matrix(self.view, query.targets)):
                screen, self._profiled = ByBounds(matrix, self._weakly), np.full_like(self._profiled, -1)
                self._stored = Rung(lambda: screen, _STORED_COST, screen=screen)
                self._publish(self.view.count)
                self.ladder.rungs.insert(0, self._stored)
        super().search(lists, query, left)

    def _search_exactly(self, lists: Lists, query: Query) -> None:
        self._unproven += len(query.rows) / len(query.targets)
        self._guided &= self._unproven < _UNPROVEN_PASSES
        super()._search_exactly(lists, query)

    def handover(self, planned: int) -> int:
        """The planned one is for when the cheap searches prove too little, as on tied data."""
        if self._stored in self.ladder.rungs and self._unproven < _UNPROVEN_PASSES:
            return min(planned, stored_handover(len(self._owners)))
        return min(planned, guided_handover(len(self._owners))) if self._guided else planned

    def tabulate(self, slots: Array, least: float) -> Array:
        if self._stored and self._stored in self.ladder.rungs and len(slots) <= stored_handover(len(self._owners)):
            return self._stored.screen.matrix.tabulate(self.view, slots)
        self.ladder.rungs = rungs = [rung for rung in self.ladder.rungs if rung is not self._stored]
        self._stored, self.view = None, self.view._replace(atoms=None)  # a larger matrix needs the memory
        rung = next((rung for rung in rungs if rung in self._by_members or isinstance(rung.screen, Guided)), None)
        if rung is None or not self.rule.ordinal or len(slots) * _TABULATED_POINTS > len(self._owners):
            return super().tabulate(slots, least)
        rung.screen = rung.screen or rung.make()
        return rung.screen.screen.tabulate(self.view, slots)

    def merge(self, merges: Merges, chained: bool = False) -> None:
        backend, n = self.backend, len(self._owners)
        if chained and self._guided and self._stored not in self.ladder.rungs:  # a hub needs profiles and large windows
            self._guided, self._by_members = False, self._member_rungs()
            self.ladder.rungs = list(self._by_members)
        if not any(rung in self.ladder.rungs for rung in self._by_means):
            self._means, self._by_means = None, []
        if self._means is not None:
            self._means.merge(merges, chained)
            self.ladder.refresh(backend.xp.unique(merges.kept) if chained else merges.kept)
        before = backend.to_host(self.sizes).copy()
        sizes, roots, shares = before.copy(), np.arange(n, dtype=np.int32), np.ones(n)
        _follow(Merges(*map(backend.to_host, merges)), self.rule.halves, sizes, roots, shares)
        if not self.rule.halves:
            shares = np.divide(before, sizes[roots], out=shares, where=before > 0)
        self.sizes[:] = backend.asarray(sizes)
        self._weights *= shares[self._owners]
        unprofiled = self._profiled[self._owners] < 0
        self._owners = roots[self._owners]
        counts = np.bincount(self._owners, minlength=n).astype(np.int32)
        if not (self._guided or self._stored in self.ladder.rungs):
            self._update_profiles(roots, shares, counts, unprofiled)
        self._publish(counts)
        for rung, cost in zip(self._by_means, self._mean_costs, strict=False):
            rung.cost = cost * (np.count_nonzero(counts) / n) ** 2

    def _update_profiles(self, roots: Array, shares: Array, counts: Array, unprofiled: Array) -> None:
        """Give the largest clusters profiles, built on those of their parts."""
        least = _PROFILE_POINTS * min(max(len(counts) / _PROFILE_ROWS, 1), 4)
        large = np.flatnonzero(counts >= max(least, _PROFILE_SKEW * len(counts) / np.count_nonzero(counts)))
        parts = np.flatnonzero(self._profiled >= 0)
        large = np.union1d(large, roots[parts])
        large = large[np.argsort(-counts[large], kind="stable")[: len(self._profiles)]]
        parts = parts[np.isin(roots[parts], large)]
        rows, self._profiled = self._profiled[parts], np.full_like(self._profiled, -1)
        for part, row in zip(parts.tolist(), rows.tolist(), strict=True):
            if shares[part] != 1 and not self.rule.ordinal:
                self._profiles[row] *= float(shares[part])
            if self._profiled[roots[part]] < 0:
                self._profiled[roots[part]] = row
            else:
                self._fold(int(self._profiled[roots[part]]), self._profiles[row])
        new = large[self._profiled[large] < 0]
        self._profiled[new] = np.setdiff1d(np.arange(len(self._profiles)), self._profiled[large])[: len(new)]
        self._profiles[self.backend.asarray(self._profiled[new])] = 0.0
        joining = np.flatnonzero(unprofiled & (self._profiled[self._owners] >= 0)).astype(np.int32)
        for slot in np.unique(self._owners[joining]):
            self._add_points(int(slot), joining[self._owners[joining] == slot])

    def _fold(self, row: int, values: Array, columns: Array = slice(None)) -> None:
        fold = self.backend.xp.maximum if self.rule.ordinal else self.backend.xp.add
        self._profiles[row, columns] = fold(self._profiles[row, columns], values)

    def _add_points(self, slot: int, points: np.ndarray) -> None:
        """To a cluster's profile, whose entries for its own points are never read."""
        backend, view, row = self.backend, Centres(*self._data.table), int(self._profiled[slot])
        others = backend.asarray(np.flatnonzero(self._owners != slot).astype(np.int32))
        cells = min(backend.scratch // 16, backend.chunk // 2)  # in a tile
        height = min(len(points), math.isqrt(cells))
        members, shares = backend.asarray(points), backend.asarray(self._weights[points])

        def add(columns: slice) -> None:
            for at in spans(len(points), height):
                tile = backend.cross(view, members[at], others[columns])
                reduced = tile.max(axis=0) if self.rule.ordinal else backend.xp.einsum("i,ij->j", shares[at], tile)
                self._fold(row, reduced, others[columns])

        for wave in waves(spans(len(others), cells // height), 8 * cells, backend.scratch):
            backend.each(add, wave)

    def _publish(self, counts: np.ndarray) -> None:
        order = grouped(self._owners)
        first = (np.cumsum(counts) - counts).astype(np.int32)
        order, first, counts, weights, profiled = map(
            self.backend.asarray, (order, first, counts, self._weights, self._profiled)
        )
        points, metric, residues = self._data.table
        self.view = Members(
            points, metric, self.rule.ordinal, order, first, counts, weights, profiled, self._profiles, residues
        )
        if self._stored is not None:
            self.view = self._stored.screen.matrix.attached(self.view)
