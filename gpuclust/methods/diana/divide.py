"""`diana`: divisive clustering (Macnaughton-Smith et al. 1964; Kaufman and Rousseeuw 1990, chapter 6).

The back end measures every distance, and the host makes the moves (see `splinter`). A cluster gets its whole matrix if
it is small, or if its pairs are costly and the matrix is not huge; its parts then inherit theirs. Any other gets rows
in batches, for the members likeliest to leave next; they are kept from split to split, so that data which sheds one
point at a time costs no more than any other. The costly case is the reverse, where nearly everyone leaves at split
after split. Those moves cannot be skipped, but once rows are being measured twice, as many are kept as memory allows.

No diameter is searched for. The rows of those who leave hold every distance between the two parts, so a cluster's
diameter is the largest of those and of its parts' diameters.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends import gathered
from gpuclust.backends.protocol import Backend
from gpuclust.core.memory import admit, format_size, free_host_memory
from gpuclust.core.merges import Merges, linkage_matrix, rescale
from gpuclust.core.progress import Advance, Progress, reporting
from gpuclust.engine import plan
from gpuclust.inputs.precomputed import Distances
from gpuclust.methods.diana import splinter
from gpuclust.methods.diana.splinter import Splits, Work
from gpuclust.pairs.source import Pairs, point_view
from gpuclust.pairs.tiling import Tiling

_SQUARE = 512  # rows up to which a cluster gets its whole matrix
_COSTLY = 96  # work in a pair from which the CPU stores and copies it faster than it measures it a few times
_COSTLY_SQUARE = 12_000  # rows up to which such pairs are stored: 1.2 GB
_BATCH = 48  # rows measured at once; packing the columns costs about as much as ten rows
_HELD = 256  # rows kept at first
_REMEASURED = 2  # rows measured for each member, at which more are kept
_SHRUNK = 0.7  # share of a cluster left at which the kept rows are too wide to be worth it
_ROW_BYTES = 200  # everything but distances, as measured with tracemalloc
_LEAST_CELLS = 4  # distances for each row: two kept, and two on their way
_PACKED_BYTES = 8192  # for each column: the CPU back end's blocks
_LEAST_CHUNK = 1024
_ROUNDING = 1e-13  # of a distance, by which routes and back ends may differ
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
        slots = device.xp.arange(n, dtype=np.int32)
        tiling = Tiling(device, view, slots, exponent + scaled_by, 2.0**-scaled_by, 8 * cells, lambda pairs: None)
        splits = _divide(tiling, advance)
    return _tree(splits, tiling.exponent)


def _affordable_cells(backend: Backend, pairs: Pairs, memory_limit: float | str | None) -> int:
    """How many distances may be held at once."""
    n = pairs.n
    fixed = pairs.held_as_points(backend) + _ROW_BYTES * n + _PACKED_BYTES * min(pairs.width, n)
    least, most = fixed + 8 * _LEAST_CELLS * n, fixed + 16 * n * n
    allowed = admit(backend, memory_limit, least, f"DIANA of {n:,} rows", most=most)
    # The rows that are kept are on the host, whichever device measures them.
    spare = allowed - fixed if backend.on_host else min(allowed - fixed, free_host_memory() // 2)
    cells = max(spare // 8, _LEAST_CELLS * n)
    backend.chunk = min(backend.chunk, max(cells // 8, _LEAST_CHUNK))
    plan.logger.info("DIANA of %d rows on %s: %s allowed", n, backend.name, format_size(allowed))
    return cells


class _Cluster(NamedTuple):
    names: np.ndarray  # its rows, ascending
    sums: np.ndarray | None = None
    fresh: float = 0.0  # the largest sum before any terms were taken out
    square: np.ndarray | None = None  # its matrix


class _Rows:
    """Some rows of the matrix of a cluster. `held` has each one's place in `values`, or -1."""

    def __init__(self, tiling: Tiling, square: np.ndarray | None) -> None:
        self._tiling, self._measured, m = tiling, 0, len(tiling.order)
        if square is None:
            self._make_room(min(_HELD, tiling.spare // 16 // m))
        else:
            self.values, self.held = square, np.arange(m, dtype=np.int32)

    def _make_room(self, capacity: int) -> None:
        self.values = np.empty((capacity, len(self._tiling.order)))
        self.held = np.full(len(self._tiling.order), -1, np.int32)

    def fetch(self, work: Work, mover: int) -> None:
        """Measure the mover's row and the next likeliest: those who gain by leaving, then the most remote."""
        tiling, backend, m = self._tiling, self._tiling.backend, len(self.held)
        most = min(m, tiling.spare // 8 // m - 2 * _BATCH)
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
        tile = backend.to_host(backend.cross(tiling.view, tiling.order[backend.asarray(wanted)], tiling.order))
        self.values[self.held[wanted]] = tile if tiling.scale == 1 else np.multiply(tile, tiling.scale, out=tile)


def _best(positions: np.ndarray, promise: np.ndarray, count: int) -> np.ndarray:
    return positions if len(positions) <= count else positions[np.argpartition(promise[positions], -count)[-count:]]


def _divide(whole: Tiling, advance: Advance) -> Splits:
    n, done = len(whole.order), 0
    splits = Splits(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n))
    waiting = [_Cluster(np.arange(n, dtype=np.int32))]
    advance(done)
    while waiting:
        for count in _split_last(whole, waiting, splits):
            advance(done := done + count)
    return splits


def _split_last(whole: Tiling, waiting: list[_Cluster], splits: Splits) -> Iterator[int]:
    """Replace the last cluster by those of its parts that are still to be split. Yields numbers of splits made."""
    names, sums, fresh, square = waiting.pop()
    m, tiling = len(names), replace(whole, order=whole.backend.asarray(names))
    fits = 32 * m * m <= tiling.spare  # with room for tiles, and for the parts' copies
    costly = tiling.backend.on_host and tiling.pair_cells >= _COSTLY
    if square is None and fits and m <= (_COSTLY_SQUARE if costly else _SQUARE):
        square = tiling.matrix(mirrored=True)
    if square is not None and m <= _SQUARE:
        work = splinter.new_work(square.sum(axis=1))
        splinter.divide_fully(work, square, work.members.copy(), names, splits, np.empty(m + 1, np.int32))
        yield m - 1
        return
    if sums is None:
        sums = tiling.sums(tiling.triangle(0, m), np.zeros(m, np.int8)) if square is None else square.sum(axis=1)
    if sums.max() <= 0:
        splinter.dissolve(np.arange(m, dtype=np.int32), names, splits)
        yield m - 1
        return
    for part, largest, last in _shed(_Rows(tiling, square), names, sums, max(fresh, sums.max()), splits):
        if len(part.members) > 1:
            sums, largest = (part.sums.copy(), largest) if _sound(part, largest) else (None, 0.0)
            own = None if square is None else _narrowed(square, part.members, in_place=last)
            waiting.append(_Cluster(names[part.members], sums, largest, own))
        yield int(not last)


def _shed(
    rows: _Rows, names: np.ndarray, sums: np.ndarray, fresh: float, splits: Splits
) -> Iterator[tuple[Work, float, bool]]:
    """Split again and again while the kept rows serve. Yields the smaller part each time, and last what is left."""
    work = splinter.new_work(sums)
    while len(work.sums) > max(_SHRUNK * len(names), 1) and _sound(work, fresh):
        growth = splinter.Growth(*splinter.begin(work))
        while (growth := splinter.Growth(*splinter.grow(work, rows.values, rows.held, growth))).mover >= 0:
            if rows.held[work.members[growth.mover]] < 0:
                rows.fetch(work, growth.mover)
        stayed = splinter.separate(work, names, growth.reach, splits)
        stayers, leavers = (Work(*(array[part] for array in work)) for part in (slice(stayed), slice(stayed, None)))
        if len(leavers.sums) > stayed:
            yield stayers, fresh, False
            work, fresh = leavers, leavers.sums.max()
        else:
            yield leavers, 0.0, False
            work = stayers
    yield work, fresh, True


def _narrowed(square: np.ndarray, members: np.ndarray, in_place: bool) -> np.ndarray:
    m = len(members)
    part = square.reshape(-1)[: m * m].reshape(m, m) if in_place else np.empty((m, m))
    splinter.copy_square(square, members, part)
    return part


def _sound(work: Work, fresh: float) -> bool:
    return bool(work.sums.max() * splinter.DECAY > fresh)


def _evened(heights: np.ndarray) -> np.ndarray:
    """Heights that differ only by rounding, raised to the largest of them. Otherwise that would order the splits."""
    ascending = np.sort(heights)
    tops = ascending[np.append(ascending[1:] > ascending[:-1] * (1 + _ROUNDING), True)]
    return tops[np.searchsorted(tops, heights)]


def _tree(splits: Splits, exponent: int) -> np.ndarray:
    gone = (np.argsort(splits.size[1:], kind="stable") + 1).astype(np.int32)  # parts before the whole
    merges = Merges(splits.lowest[gone], gone, _evened(splits.reach[gone]))
    rescale(merges.height, exponent)
    return linkage_matrix(merges, ties="given")
