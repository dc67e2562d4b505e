"""CURE (Guha, Rastogi and Shim 1998): clusters are as far apart as their closest representatives.

The merges are sequential and run on the host (see `representatives`). Few columns are searched there too, through a
tree. Otherwise the back end makes each search, which is then nearly all the work.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backends import open_cpu
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Centres, new_lists
from gpuclust.core.progress import Advance
from gpuclust.core.queue import bound, front, is_current, live_count, unsearched_queue
from gpuclust.core.threads import spans
from gpuclust.core.ties import row_keys
from gpuclust.core.union_find import connect
from gpuclust.measures.columns import exact_origin
from gpuclust.measures.quantitative import sqeuclidean
from gpuclust.measures.rounding import close_rows
from gpuclust.methods.cure import representatives
from gpuclust.methods.cure.representatives import NONE, Clusters

# Up to this many columns, or this many cells in all, the host's tree beats a search by the back end. The host's figures
# were timed on two AVX-512 cores; the device's are estimates.
HOST_TREE_COLUMNS, DEVICE_TREE_COLUMNS = 32, 12
TREE_CELLS = 100_000
_SEARCHES = 256  # in one call of a kernel, so that Ctrl-C works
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
    with open_cpu() as host:
        points, _, exponent = sqeuclidean(host, table)[:3]
        firsts = host.duplicates(points)
        repeats = np.flatnonzero(firsts != np.arange(len(points)))
        apart = repeats[: max(wanted - (len(points) - len(repeats)), 0)]  # there are too few distinct rows
        firsts[apart] = apart
        rows = np.flatnonzero(firsts == np.arange(len(points)))
        rows = rows[host.arrange(points[rows])]
        origin = exact_origin(host, points)
        distinct = points[rows] - origin
        as_offsets = bool(len(close_rows(host, distinct)))  # adding them to the points would lose digits
    clusters = representatives.new_clusters(distinct, row_keys(rows), picks, shrink, as_offsets)
    merger = _Merger(backend, clusters, np.bincount(firsts)[rows].astype(float))
    if prune:
        _drop_outliers(merger, wanted, len(points), advance)
    merger.merge_to(wanted, len(points), advance)
    slots = np.empty(len(points), np.int32)
    slots[rows] = np.arange(len(rows))
    labels, shrunk = merger.finish()
    return Result(labels[slots[firsts]], [np.ldexp(part + origin, exponent // 2) for part in shrunk])


class _Merger:
    def __init__(self, backend: Backend, clusters: Clusters, sizes: np.ndarray) -> None:
        (n, d), self._backend, self._clusters = clusters.points.shape, backend, clusters
        self.queue, self._index = unsearched_queue(sizes), None
        if d <= (HOST_TREE_COLUMNS if backend.on_host else DEVICE_TREE_COLUMNS) or n * d <= TREE_CELLS or n == 1:
            self._index = representatives.new_index(clusters)
            return
        points, metric, offsets = representatives.view_of(clusters)[:3]
        metric = metric._replace(columns=backend.asarray(metric.columns))
        self._view = Centres(backend.asarray(points), metric, None if offsets is None else backend.asarray(offsets))
        self._lists = new_lists(backend.xp, n, keys=backend.asarray(clusters.keys))
        self._scan(np.arange(n, dtype=np.int32))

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
        moved = self._view.points if self._view.offsets is None else self._view.offsets
        moved[asking] = backend.asarray(self._clusters.shrunk[rows])
        targets = asking if len(rows) == len(owners) else backend.asarray(np.flatnonzero(owners >= 0).astype(np.int32))
        view = self._view._replace(points=self._view.points[:])  # a back end may keep a copy of a table it has seen
        backend.scan(view, self._lists, asking, targets, backend.asarray(np.maximum(owners, 0)))
        near, dist = (backend.to_host(array[asking]) for array in (self._lists.near, self._lists.dist))
        representatives.record(self._clusters, self.queue, rows, near, dist)

    def by_key(self, chosen: np.ndarray) -> np.ndarray:
        """The slots where `chosen` holds, in an order that their layout has no say in."""
        slots = np.flatnonzero(chosen)
        return slots[np.argsort(self._clusters.keys[slots])]

    def isolation(self, slots: np.ndarray) -> np.ndarray:
        """Each one's squared distance to its nearest cluster. The queue's bounds depend on when it last searched."""
        if self._index is None:
            unsearched = np.flatnonzero((self.queue.sizes > 0) & (bound(self.queue, slice(None)) < 0))
            rows = [row for slot in np.union1d(slots, unsearched).tolist() for row in self._picks(slot)]
            self._scan(np.array(sorted(rows), np.int32))
        else:
            for part in spans(len(slots), _SEARCHES):
                representatives.search(self._clusters, self.queue, self._index, slots[part])
        return bound(self.queue, slots)

    def drop(self, slots: np.ndarray) -> None:
        representatives.drop(self._clusters, self.queue, self._index, slots)

    def finish(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each slot's label, and each label's representatives."""
        parents, live = self._clusters.parents, self.by_key(self.queue.sizes > 0)
        _, components = connect(len(parents), np.arange(len(parents), dtype=np.int32), parents)
        labels = np.full(len(parents), NONE)
        labels[components[live]] = np.arange(len(live))
        points, shrunk, as_offsets = self._clusters.points, self._clusters.shrunk, self._clusters.as_offsets
        picks = (self._picks(slot) for slot in live.tolist())
        return labels[components], [shrunk[rows] + as_offsets * points[rows] for rows in picks]


def _drop_outliers(merger: _Merger, wanted: int, total: int, advance: Advance) -> None:
    sizes, late = merger.queue.sizes, _LATE_MULTIPLE * wanted
    if (early := int(_EARLY_SHARE * merger.left)) > late:
        merger.merge_to(early, total, advance)
        small = merger.by_key((sizes > 0) & (sizes <= _EARLY_SIZE))
        small = small[np.argsort(-merger.isolation(small), kind="stable")]  # the most isolated first
        merger.drop(small[np.cumsum(sizes[small]) <= _EARLY_MOST * total][: merger.left - late])
    merger.merge_to(late, total, advance)
    small = merger.by_key((sizes > 0) & (sizes < _LATE_SIZE * total / wanted))
    merger.drop(small[np.argsort(sizes[small], kind="stable")][: merger.left - wanted])
