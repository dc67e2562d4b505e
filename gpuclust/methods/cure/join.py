"""CURE (Guha, Rastogi and Shim 1998): clusters are as far apart as their closest representatives.

The merges are sequential and run on the host (see `representatives`). Few columns are searched there too, through a
tree. Otherwise the back end makes each search, which is then nearly all the work.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.cpu import tree as trees
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres, new_lists
from gpuclust.core.progress import Advance
from gpuclust.core.queue import bound, front, is_current, live_count, unsearched_queue
from gpuclust.core.threads import Pool
from gpuclust.core.union_find import connect
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from gpuclust.measures.quantitative import sqeuclidean
from gpuclust.methods.cure import representatives
from gpuclust.methods.cure.representatives import NONE, Clusters, Index

# Up to this many columns, or this many cells in all, the host's tree beats a search by the back end. The CPU's figures
# were timed on two AVX-512 cores; the GPU's are estimates.
TREE_COLUMNS = {"cpu": 32, "cuda": 12}
TREE_CELLS = 100_000
_LANES = 16  # representatives that a back end searches for at the price of one

# Outliers are slow to merge, so they are the small clusters at two moments.
_EARLY_SHARE = 1 / 3  # the first: this share of the rows are still clusters,
_EARLY_SIZE = 2  # and those of at most this many rows go,
_EARLY_MOST = 0.1  # but no more than this share of the rows, so that a merely sparse cluster survives
_LATE_MULTIPLE = 3  # the second: this many times the wanted clusters are left,
_LATE_SIZE = 0.05  # and those below this share of a wanted cluster's mean size go


class Result(NamedTuple):
    labels: np.ndarray  # by row, in no special order; NONE for an outlier
    representatives: list[np.ndarray]  # by label


def working_memory(n: int, d: int) -> int:
    """Peak bytes for n rows, as measured with tracemalloc."""
    return n * (48 * d + 220) + (1 << 16)


def cure(
    backend: Backend, table: np.ndarray, wanted: int, picks: int, shrink: float, prune: bool, advance: Advance
) -> Result:
    """Cluster the rows of a finite float64 host table, leaving out outliers if `prune`.

    `advance` counts merges, and a row that is left out as one.
    """
    with CpuBackend(1) as host:
        points, _, exponent = sqeuclidean(host, table)[:3]
        firsts = host.duplicates(points)
        repeats = np.flatnonzero(firsts != np.arange(len(points)))
        apart = repeats[: max(wanted - (len(points) - len(repeats)), 0)]  # there are too few distinct rows
        firsts[apart] = apart
        rows = np.flatnonzero(firsts == np.arange(len(points)))
        rows = rows[host.arrange(points[rows])]
    origin = np.median(points[rows], axis=0)  # means would lose digits far from it
    merger = _Merger(backend, points[rows] - origin, np.bincount(firsts)[rows].astype(float), picks, shrink)
    if prune:
        _drop_outliers(merger, wanted, len(points), advance)
    merger.merge_to(wanted, len(points), advance)
    slots = np.empty(len(points), np.int32)
    slots[rows] = np.arange(len(rows))
    labels, shrunk = merger.finish()
    return Result(labels[slots[firsts]], [np.ldexp(part + origin, exponent // 2) for part in shrunk])


class _Merger:
    def __init__(self, backend: Backend, points: np.ndarray, sizes: np.ndarray, picks: int, shrink: float) -> None:
        (n, d), self._backend = points.shape, backend
        slots, ends = np.arange(n, dtype=np.int32), np.full(n, NONE, np.int32)
        table, metric = np.concatenate([points, points]), Metric(SQEUCLIDEAN, np.ones(d))
        self._clusters = Clusters(
            table=table,
            source=lower(Centres(table, metric)),
            shrunk=points,
            owners=slots.copy(),
            parents=slots.copy(),
            next_member=ends,
            last_member=slots.copy(),
            first_pick=slots.copy(),
            next_pick=ends.copy(),
            shrink=shrink,
            picks=np.empty(1 if shrink == 1 else min(picks, n), np.int32),
            members=np.empty(n, np.int32),
            gaps=np.empty(n),
            compared=np.empty(n, np.int32),
        )
        self.queue = unsearched_queue(sizes)
        self._index = None
        if d <= TREE_COLUMNS[backend.name] or n * d <= TREE_CELLS or n == 1:
            view = Centres(points, metric)
            tree = trees.build(Pool(1), view, slots)
            trees.label(tree, slots)
            tree.group[:] = NONE  # owners change, so no node may be skipped as one cluster's own
            self._index = Index(lower(view), tree, trees.new_trail(tree), slots.astype(np.uint32))
        else:
            xp = backend.xp
            self._view = Centres(backend.asarray(points), metric._replace(columns=xp.ones(d)))
            self._lists = new_lists(xp, n)
            self._scan(slots)

    @property
    def left(self) -> int:
        return live_count(self.queue)

    def merge_to(self, wanted: int, total: int, advance: Advance) -> None:
        while True:
            representatives.advance(self._clusters, self.queue, self._index, wanted)
            advance(total - self.left)
            if self.left <= wanted:
                return
            if self._index is None:
                self._scan(self._due())

    def _due(self) -> np.ndarray:
        """The representatives of the clusters whose searches will be needed first."""
        bounds = bound(self.queue, slice(None))
        soon = np.argpartition(bounds, min(4 * _LANES, self.left - 1))[: min(4 * _LANES, self.left)]
        soon = np.append(front(self.queue), soon[np.argsort(bounds[soon], kind="stable")])
        rows: list[int] = []
        for slot in dict.fromkeys(soon[~is_current(self.queue, soon)].tolist()):
            own = self._picks(slot)
            if rows and len(rows) + len(own) > _LANES:
                break
            rows += own
        return np.array(sorted(rows), np.int32)

    def _picks(self, slot: int) -> list[int]:
        rows = [int(self._clusters.first_pick[slot])]
        while (row := int(self._clusters.next_pick[rows[-1]])) != NONE:
            rows.append(row)
        return rows

    def _scan(self, rows: np.ndarray) -> None:
        """Every new cluster is searched before the next merge, so that is when the device learns of it."""
        if not len(rows):
            return
        backend, owners = self._backend, self._clusters.owners
        asking = backend.asarray(rows)
        self._view.points[asking] = backend.asarray(self._clusters.shrunk[rows])
        targets = asking if len(rows) == len(owners) else backend.asarray(np.flatnonzero(owners >= 0).astype(np.int32))
        view = self._view._replace(points=self._view.points[:])  # a back end may keep a copy of a table it has seen
        backend.scan(view, self._lists, asking, targets, backend.asarray(np.maximum(owners, 0)))
        near, dist = (backend.to_host(array[asking]) for array in (self._lists.near, self._lists.dist))
        representatives.record(self._clusters, self.queue, rows, near, dist)

    def drop(self, slots: np.ndarray) -> None:
        representatives.drop(self._clusters, self.queue, self._index, slots)

    def finish(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each slot's label, and each label's representatives."""
        parents, live = self._clusters.parents, np.flatnonzero(self.queue.sizes)
        _, components = connect(len(parents), np.arange(len(parents), dtype=np.int32), parents)
        labels = np.full(len(parents), NONE)
        labels[components[live]] = np.arange(len(live))
        return labels[components], [self._clusters.shrunk[self._picks(slot)] for slot in live.tolist()]


def _drop_outliers(merger: _Merger, wanted: int, total: int, advance: Advance) -> None:
    sizes, late = merger.queue.sizes, _LATE_MULTIPLE * wanted
    if (early := int(_EARLY_SHARE * merger.left)) > late:
        merger.merge_to(early, total, advance)
        small = np.flatnonzero((sizes > 0) & (sizes <= _EARLY_SIZE))
        small = small[np.argsort(-bound(merger.queue, small), kind="stable")]  # the most isolated first
        merger.drop(small[np.cumsum(sizes[small]) <= _EARLY_MOST * total][: merger.left - late])
    merger.merge_to(late, total, advance)
    small = np.flatnonzero((sizes > 0) & (sizes < _LATE_SIZE * total / wanted))
    merger.drop(small[np.argsort(sizes[small], kind="stable")][: merger.left - wanted])
