"""`diana`: divisive clustering (Macnaughton-Smith et al. 1964; Kaufman and Rousseeuw 1990, chapter 6).

The back end measures every distance, and the host makes the moves (see `splinter`). A small cluster gets its whole
matrix. A large one gets rows in batches, for the members likeliest to leave next; they are kept from split to split,
so that data which sheds one point at a time costs no more than any other. The costly case is the reverse, where nearly
everyone leaves at split after split. Those moves cannot be skipped, but once rows are being measured twice, as many
are kept as memory allows.

No diameter is searched for. The rows of those who leave hold every distance between the two parts, so a cluster's
diameter is the largest of those and of its parts' diameters.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust import plan
from gpuclust.backends import gathered
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Merges, View
from gpuclust.memory import format_size, free_host_memory
from gpuclust.methods import splinter
from gpuclust.methods.splinter import Splits, Work
from gpuclust.pairs import Pairs, point_view
from gpuclust.precomputed import Distances
from gpuclust.progress import Advance, Progress, reporting
from gpuclust.tree.build import balance, by_height, clamp, linkage_matrix, rescale

_SQUARE = 512  # rows up to which a cluster gets its whole matrix
_BATCH = 48  # rows measured at once; packing the columns costs about as much as ten rows
_HELD = 256  # rows kept at first
_REMEASURED = 2  # rows measured for each member, at which more are kept
_SHRUNK = 0.7  # share of a cluster left at which the kept rows are too wide to be worth it
_ROW_BYTES = 200  # everything but distances, as measured with tracemalloc
_LEAST_CELLS = 4  # distances for each row: two kept, and two on their way
_PACKED_BYTES = 8192  # for each column: the CPU back end's blocks
_LEAST_CHUNK = 1024
_LARGEST = 2.0**960  # stored distances above this are scaled down before they are summed
_SCALED_BY = 64  # a power of two


def diana(
    y: Any,
    metric: Any = "euclidean",
    *,
    backend: Any = "auto",
    memory_limit: float | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
    **params: Any,
) -> np.ndarray:
    """Cluster from the top down, giving the tree of R's ``cluster::diana``.

    To split a cluster, the member with the largest mean distance to the rest starts a splinter group. Then, one at a
    time, the member joins it whose mean distance to the rest most exceeds that to the group, until none's does. Ties
    go to the lowest row. The height of a split is the diameter of the cluster. A table needs no distance matrix.

    Parameters
    ----------
    y : array_like
        A table, a condensed vector or a square matrix of distances, as in `linkage`.
    metric : str or callable
        How far apart two rows are: any metric of `pdist`, or ``"precomputed"``. Ignored for a condensed vector.
    backend, memory_limit, n_jobs, progress
        As in `linkage`.
    **params
        Parameters of the metric, such as ``p`` and ``w``.

    Returns
    -------
    Z : ndarray of shape (n - 1, 4)
        The splits read from the bottom up, as a linkage matrix. Heights ascend, and a cluster comes before its
        parent even where their diameters are equal.

    Raises
    ------
    ValueError
        For input that has no tree, such as NaN or negative distances.
    MemoryError
        Before any work, if the job cannot fit.

    Examples
    --------
    >>> from gpuclust import diana
    >>> diana([[0], [1], [5]])
    array([[0., 1., 1., 2.],
           [2., 3., 5., 3.]])
    """
    pairs = Pairs(gathered(y, backend), metric, params)
    n = pairs.n
    with pairs.open(backend, n_jobs) as device, reporting(progress, n - 1, "split") as advance:
        cells = _affordable_cells(device, pairs, memory_limit)
        data = pairs.read(device)
        if n == 1:
            return np.empty((0, 4))
        view, exponent = point_view(device, data)
        scaled_by = _SCALED_BY if isinstance(data, Distances) and data.largest > _LARGEST else 0
        splits = _divide(_Source(device, view, 2.0**-scaled_by, cells), n, advance)
    return _tree(splits, exponent + scaled_by)


def _affordable_cells(backend: Backend, pairs: Pairs, memory_limit: float | str | None) -> int:
    """How many distances may be held at once."""
    n = pairs.n
    fixed = pairs.held_as_points(backend) + _ROW_BYTES * n + _PACKED_BYTES * min(pairs.width, n)
    least, most = fixed + 8 * _LEAST_CELLS * n, fixed + 16 * n * n
    allowed = plan.admit(backend, memory_limit, least, f"DIANA of {n:,} rows", most=most)
    # The rows that are kept are on the host, whichever device measures them.
    spare = allowed - fixed if backend.name == "cpu" else min(allowed - fixed, free_host_memory() // 2)
    cells = max(spare // 8, _LEAST_CELLS * n)
    backend.chunk = min(backend.chunk, max(cells // 8, _LEAST_CHUNK))
    plan.logger.info("DIANA of %d rows on %s: %s allowed", n, backend.name, format_size(allowed))
    return cells


class _Source(NamedTuple):
    """Distances between rows, in tiles of at most half of `cells`."""

    backend: Backend
    view: View
    scale: float
    cells: int

    def tile(self, rows: Array, columns: Array) -> Array:
        tile = self.backend.cross(self.view, rows, columns)
        return tile if self.scale == 1 else self.backend.xp.multiply(tile, self.scale, out=tile)

    def sums(self, names: np.ndarray) -> np.ndarray:
        """Each row's sum of distances to the others. Each pair is measured once."""
        backend, m = self.backend, len(names)
        xp, rows, sums = backend.xp, backend.asarray(names), backend.xp.zeros(m)
        side = math.isqrt(min(self.cells // 4, 2 * backend.chunk))
        for top in range(0, m, side):
            for left in range(top, m, side):
                tile = self.tile(rows[top : top + side], rows[left : left + side])
                if left == top:
                    xp.fill_diagonal(tile, 0.0)
                else:
                    sums[left : left + side] += tile.sum(axis=0)
                sums[top : top + side] += tile.sum(axis=1)
        return backend.to_host(sums)


class _Rows:
    """Some rows of the matrix of distances among `names`. `held` has each one's place in `values`, or -1."""

    def __init__(self, source: _Source, names: np.ndarray) -> None:
        self._source, self._names, self._columns = source, names, source.backend.asarray(names)
        self._measured = 0
        self._make_room(min(_HELD, source.cells // 2 // len(names)))

    def _make_room(self, capacity: int) -> None:
        self.values = np.empty((capacity, len(self._names)))
        self.held = np.full(len(self._names), -1, np.int32)

    def fetch(self, work: Work, mover: int) -> None:
        """Measure the mover's row and the next likeliest: those who gain by leaving, then the most remote."""
        m = len(self._names)
        most = min(m, self._source.cells // m - 2 * _BATCH)
        if self._measured > _REMEASURED * m and most > 2 * len(self.values):
            del self.values
            self._make_room(most)
        places, capacity = self.held[work.members], len(self.values)
        promise = np.where(work.gains > 0, work.gains, work.sums - 2 * work.sums.max())
        promise[mover] = np.inf
        lacking = np.flatnonzero((work.sums > -np.inf) & (places < 0))
        wanted = work.members[_best(lacking, promise, min(_BATCH, capacity // 2))]
        kept = _best(np.flatnonzero(places >= 0), promise, capacity - len(wanted))
        self._measured += len(wanted)
        free = np.ones(capacity, bool)
        free[places[kept]] = False
        self.held[:] = -1
        self.held[work.members[kept]], self.held[wanted] = places[kept], np.flatnonzero(free)[: len(wanted)]
        backend = self._source.backend
        tile = self._source.tile(backend.asarray(self._names[wanted]), self._columns)
        self.values[self.held[wanted]] = backend.to_host(tile)


def _best(positions: np.ndarray, promise: np.ndarray, count: int) -> np.ndarray:
    return positions if len(positions) <= count else positions[np.argpartition(promise[positions], -count)[-count:]]


class _Cluster(NamedTuple):
    names: np.ndarray  # its rows, ascending
    sums: np.ndarray | None = None
    fresh: float = 0.0  # the largest sum before any terms were taken out


def _divide(source: _Source, n: int, advance: Advance) -> Splits:
    splits = Splits(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n))
    waiting = [_Cluster(np.arange(n, dtype=np.int32))]
    small, done = min(_SQUARE, math.isqrt(source.cells // 2)), 0
    advance(done)
    while waiting:
        names, sums, fresh = waiting.pop()
        if len(names) <= small:
            _divide_small(source, names, splits)
        elif (sums := source.sums(names) if sums is None else sums).max() <= 0:
            splinter.dissolve(np.arange(len(names), dtype=np.int32), names, splits)
        else:
            done -= 1
            for part in _shed(source, names, sums, max(fresh, sums.max()), splits):
                waiting += [part] if len(part.names) > 1 else []
                advance(done := done + 1)
            continue
        advance(done := done + len(names) - 1)
    return splits


def _divide_small(source: _Source, names: np.ndarray, splits: Splits) -> None:
    rows, m = source.backend.asarray(names), len(names)
    square = source.backend.to_host(source.tile(rows, rows))
    np.fill_diagonal(square, 0.0)
    work = splinter.new_work(square.sum(axis=1))
    splinter.divide_fully(work, square, work.members.copy(), names, splits, np.empty(m + 1, np.int32))


def _shed(source: _Source, names: np.ndarray, sums: np.ndarray, fresh: float, splits: Splits) -> Iterator[_Cluster]:
    """Split again and again while the kept rows serve. Yields the smaller part each time, and then what is left."""
    rows, work = _Rows(source, names), splinter.new_work(sums)
    while len(work.sums) > max(_SHRUNK * len(names), 1) and _sound(work, fresh):
        growth = splinter.Growth(*splinter.begin(work))
        while (growth := splinter.Growth(*splinter.grow(work, rows.values, rows.held, growth))).mover >= 0:
            if rows.held[work.members[growth.mover]] < 0:
                rows.fetch(work, growth.mover)
        stayed = splinter.separate(work, names, growth.reach, splits)
        stayers, leavers = (Work(*(array[part] for array in work)) for part in (slice(stayed), slice(stayed, None)))
        if len(leavers.sums) > stayed:
            yield _cluster(names, stayers, fresh)
            work, fresh = leavers, leavers.sums.max()
        else:
            yield _cluster(names, leavers, 0.0)
            work = stayers
    yield _cluster(names, work, fresh)


def _cluster(names: np.ndarray, work: Work, fresh: float) -> _Cluster:
    return (
        _Cluster(names[work.members], work.sums.copy(), fresh) if _sound(work, fresh) else _Cluster(names[work.members])
    )


def _sound(work: Work, fresh: float) -> bool:
    return bool(work.sums.max() * splinter.DECAY > fresh)


def _tree(splits: Splits, exponent: int) -> np.ndarray:
    gone = (np.argsort(splits.size[1:], kind="stable") + 1).astype(np.int32)  # parts before the whole
    merges = Merges(splits.lowest[gone], gone, splits.reach[gone])
    clamp(merges)
    merges = by_height(merges)
    balance(merges)
    rescale(merges.height, exponent)
    return linkage_matrix(merges)
