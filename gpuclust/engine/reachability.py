"""HDBSCAN's tree: single linkage under the *mutual reachability* distance, max(core(a), core(b), d(a, b) / alpha).

A row's *core* distance is that to its `min_samples`-th nearest row, itself included. Times alpha, the core distances
are the `floors` of single linkage's lists. They only raise distances, so every bound of every search holds.
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends.views import Array, Lists, new_lists
from gpuclust.core.merges import Merges, concatenated, linkage_matrix, rescale
from gpuclust.core.options import Options
from gpuclust.core.orientation import in_order_of_reach
from gpuclust.core.progress import Advance, reporting
from gpuclust.core.ties import levels
from gpuclust.engine import cores, drivers, effort, first_contact, plan
from gpuclust.engine.run import Slots, Units, merges_of
from gpuclust.engine.spaces import Space
from gpuclust.pairs.source import Pairs
from gpuclust.rules import RULES

_SINGLE = RULES["single"]
_ROW_BYTES = 48  # the core distances, and orienting the tree
_ENTRY_BYTES = 12  # of a list
_SETTLED_WIDTH = 64  # sorting a wider list again takes longer than a new search of the tree


@first_contact.retried
def mutual_reachability_tree(pairs: Pairs, min_samples: int, alpha: float, options: Options) -> np.ndarray:
    """The linkage matrix, for `min_samples` from 1 to n. Parts that are infinitely far apart join at infinity.

    The first child of each merge is the one that the spanning tree reaches first from row 0, as in scikit-learn, whose
    labels are numbered by that.
    """
    n, pairs = pairs.n, pairs.lazily()
    with (
        pairs.open(options.backend, options.n_jobs, 2 * effort.measured_pairs(_SINGLE, pairs)) as backend,
        reporting(options.progress, n - 1, "merge") as advance,
    ):
        budget = plan.budget(backend, options.memory_limit, _SINGLE, pairs) - _ROW_BYTES * n
        widest = _width(min_samples - 1, min(backend.widest_lists, budget // 3 // (_ENTRY_BYTES * n)))
        reach, rows = _Reach(min_samples, alpha, widest), np.arange(n, dtype=np.int32)
        budget -= _ENTRY_BYTES * widest * n
        edges = merges_of(backend, _SINGLE, pairs, rows, np.ones(n), budget, advance, drive=reach.drive)
        edges = reach.with_copies_raised(edges, n)
        rescale(edges.height, factor=1 / alpha)
        z = linkage_matrix(edges, n, ties="edges", assembler=first_contact.vetted_assembler(backend, n))
        advance(n - 1)
    return in_order_of_reach(z, edges.kept, edges.gone)


def _width(neighbours: int, most: int, search: str = "screen") -> int:
    """Of the lists that find so many neighbours, or 0 if none can.

    Further candidates prove most of the tree's edges. A screen's bounds are loose, so it needs more of them.
    """
    wanted = min(3 * neighbours, 1.5 * neighbours + 16) if search == "screen" else min(1.5 * neighbours, neighbours + 8)
    widths = [width for width in (4, 8, *range(16, most + 1, 16)) if 0 < neighbours <= width <= most]
    return next((width for width in widths if width >= wanted), max(widths, default=0))


@dataclass
class _Reach:
    min_samples: int
    alpha: float
    widest: int  # the lists that there is memory for
    copies: int = 0  # rows that others stand for
    anchors: Merges | None = None  # each row that stands for some, the row that they join, and the height

    def drive(
        self, space: Space, route: plan.Plan, slots: Slots, units: Units, max_height: float, advance: Advance
    ) -> Merges:
        """In place of single linkage's driver. Heights are alpha times too large."""
        backend = space.backend
        log, (lists, seeded) = drivers.Log(backend.xp, len(slots.rows), advance), self._lists(space, route, units)
        drivers.spanning_tree(space, lists, log, np.inf, seeded)
        edges = Merges(*map(backend.to_host, log.since(0)))
        if len(copied := np.flatnonzero(slots.weights > 1)):
            floors = backend.to_host(lists.floors) if len(lists.floors) else np.zeros(len(slots.rows))
            ends = slots.rows.take(copied), slots.rows.take(_anchors(edges, floors, slots)[copied])
            self.anchors = Merges(*ends, units.heights(floors[copied]))
            self.copies = int(slots.weights.sum()) - len(slots.rows)
        return Merges(slots.rows.take(edges.kept), slots.rows.take(edges.gone), units.heights(edges.height))

    def _lists(self, space: Space, route: plan.Plan, units: Units) -> tuple[Lists, bool]:
        """With their floors, and whether they are seeded with what the search for those has shown."""
        backend, xp, n, narrow = space.backend, space.backend.xp, len(space.sizes), route.schedule.width
        if self.min_samples == 1:
            return new_lists(xp, n, narrow, space.keys), False
        cores.vet(space)
        if not (width := _width(self.min_samples - 1, self.widest, route.search)):
            floors = self._floors(cores.from_tiles(space, self.min_samples, route.arranged), units)
            return new_lists(xp, n, narrow, space.keys)._replace(floors=floors), False
        lists = new_lists(xp, n, width, space.keys)
        lists = lists._replace(floors=self._floors(cores.from_lists(space, lists, self.min_samples), units))
        if seeded := route.search != "tree" or width <= _SETTLED_WIDTH:
            backend.settle(space.view, lists, xp.arange(n, dtype=np.int32))
        ids, low = (xp.ascontiguousarray(array[:, :narrow]) for array in lists[:2])
        return lists._replace(ids=ids, low=low), seeded

    def _floors(self, distances: Array, units: Units) -> Array:
        if self.alpha == 1:
            return distances
        with np.errstate(over="ignore"):
            floors = distances * self.alpha * (self.alpha if units.squared else 1.0)
        if bool(((floors == np.inf) & (distances < np.inf)).any()):
            raise ValueError(f"alpha={self.alpha:g} is too large for these distances")
        return floors

    def with_copies_raised(self, edges: Merges, n: int) -> Merges:
        """Single linkage began by joining each repeated row to its first copy, at 0. Put those where they belong."""
        if self.anchors is None:
            return edges
        count, firsts = self.copies, np.arange(n, dtype=np.int32)
        firsts[edges.gone[:count]] = edges.kept[:count]
        places = np.full(n, -1)
        places[firsts[self.anchors.kept]] = np.arange(len(self.anchors.kept))
        places = places[firsts]
        places[self.anchors.kept] = -1
        rows = np.flatnonzero(places >= 0).astype(np.int32)
        raised = Merges(rows, self.anchors.gone[places[rows]], self.anchors.height[places[rows]])
        return concatenated([raised, Merges(*(field[count:] for field in edges))])


def _anchors(edges: Merges, floors: np.ndarray, slots: Slots) -> np.ndarray:
    """The slot that the tie rule joins each slot's copies to: of the least key among all at the level of its floor.

    That is the slot itself or its first-ranked neighbour, to which the tree has an edge.
    """
    least, level = slots.keys.astype(np.uint64) << 32 | np.arange(len(floors), dtype=np.uint64), levels(edges.height)
    own = least.copy()
    for near, far in ((edges.kept, edges.gone), (edges.gone, edges.kept)):
        tied = level == levels(floors[near])
        np.minimum.at(least, near[tied], own[far[tied]])
    return least.astype(np.uint32)
