"""Label the rows of a table by the nearest of some reference rows.

The table is read a run of rows at a time, so it may be memory-mapped, or larger than the device. Each run is stacked
under the references to make one view, which the back end's searches then take like any other.
"""

import math

import numpy as np

from gpuclust.backends.protocol import Backend, Screen
from gpuclust.backends.views import Array, Centres, Lists, Members, new_lists
from gpuclust.core.jit import i64, kernel
from gpuclust.core.memory import require, waves
from gpuclust.core.progress import Advance
from gpuclust.core.threads import spans
from gpuclust.inputs import arrays
from gpuclust.measures.quantitative import sqeuclidean
from gpuclust.pairs.ladder import Ladder, Rung, screens

# Numbers of references, timed on two AVX-512 cores: from which the screen beats measuring every pair, and from which
# it pays to sort the stack in space, so that a search can pass over most of it.
SCREEN_FROM = 128
ARRANGE_FROM = 8192
# Up to this many columns the sorted stack is searched through a tree. The device's figure is an estimate.
HOST_TREE_COLUMNS, DEVICE_TREE_COLUMNS = 4, 2

_TIED = 1 + 2.0**-40  # squares within this factor are equal but for rounding, which differs between back ends
_WIDTH = 4  # of a candidate list
_BAND_SHARE, _MOST_BANDS = 32, 50  # rows are searched in bands of a share of a chunk for each thread, to show progress
_LEAST_RUN = 64
_RUN_CHUNKS = 4  # a run has about this many of the back end's chunks


def least_memory(references: int, d: int) -> int:
    """The smallest budget that `nearest_rows` accepts."""
    return 2 * (references + _LEAST_RUN) * row_bytes(d)


def row_bytes(d: int) -> int:
    """For each row of the stack: itself, a rescaled or rearranged copy, the tree or screen, and a list."""
    return 40 * d + 12 * _WIDTH + 100


def _by_tree(backend: Backend, references: int, d: int) -> bool:
    return references >= ARRANGE_FROM and d <= (HOST_TREE_COLUMNS if backend.on_host else DEVICE_TREE_COLUMNS)


def nearest_rows(
    backend: Backend,
    table: Array,
    references: Array,
    budget: int,
    advance: Advance = lambda done: None,
) -> np.ndarray:
    """For each row of `table`, the index of the nearest reference row by Euclidean distance; the first on ties.

    Both are finite, of any real type, and on the host or the device. At most `budget` bytes are used beyond the
    result, a host int32 array. `advance` is told how many rows are done.
    """
    xp, (n, d), m = backend.xp, table.shape, len(references)
    require(least_memory(m, d), budget, f"finding the nearest of {m:,} rows")
    table = backend.asarray(table) if arrays.on_gpu(table) else table
    references = arrays.read_table(backend, references)
    # The tree's boxes hold rows and references alike, so they fit the references only if the rows are not many more.
    wanted = 2 * m if _by_tree(backend, m, d) else max(_RUN_CHUNKS * backend.chunk // d, m)
    run = min(wanted, budget // 2 // row_bytes(d) - m)
    backend.scratch = min(backend.scratch, budget // 4)
    nearest = np.empty(n, np.int32)
    for start in range(0, n, run):
        stack = xp.concatenate([references, arrays.read_table(backend, table[start : start + run])])
        view = Centres(*sqeuclidean(backend, stack)[:2])
        if m < SCREEN_FROM:
            found = _measure_all(backend, view, m, budget // 4)
        else:
            found = nearest_of_first(backend, view, np.arange(m), math.inf)[0]
        nearest[start : start + run] = backend.to_host(found)
        advance(min(start + run, n))
    return nearest


def _measure_all(backend: Backend, view: Centres, m: int, spare: int) -> Array:
    """The nearest of the first m slots to each later one, within `spare` bytes."""
    xp = backend.xp
    rows = xp.arange(m, len(view.points), dtype=np.int32)
    targets, found = xp.arange(m, dtype=np.int32), xp.empty(len(rows), np.int32)
    step = max(min(2 * backend.chunk, spare // 16) // m, 1)

    def measure(part: slice) -> None:
        squares = backend.cross(view, rows[part], targets)
        if backend.on_host:
            _first_least(squares, found[part])
        else:
            found[part] = (squares <= _TIED * squares.min(axis=1, keepdims=True)).argmax(axis=1)

    for wave in waves(spans(len(rows), step), 8 * step * m, spare):
        backend.each(measure, wave)
    return found


@kernel
def _first_least(squares: np.ndarray, out: np.ndarray) -> None:
    """NumPy would pay more for each short row than the back end did to measure it."""
    for i in range(len(out)):
        row, least, first = squares[i], i64(np.iinfo(np.int64).max), squares.shape[1]
        for c in range(len(row)):
            least = min(least, np.float64(row[c]).view(np.int64))  # they order as their bits do, and those vectorise
        limit = _TIED * i64(least).view(np.float64)
        for c in range(len(row)):
            first = min(first, c if row[c] <= limit else len(row))
        out[i] = first


def nearest_of_first(
    backend: Backend, view: Centres, order_on_ties: np.ndarray, room: float, count_done: Advance = lambda rows: None
) -> tuple[Array, Array]:
    """For each later slot, the nearest of the first few and its distance. Those have an `order_on_ties`, from 0 up.

    Screens take at most `room` bytes. `count_done` is told of each further number of slots that are done.
    """
    xp, count, m = backend.xp, len(view.points), len(order_on_ties)
    order = slots = xp.arange(count, dtype=np.int32)
    keys = backend.asarray(tie_keys(np.pad(order_on_ties, (0, count - m))))
    if m >= ARRANGE_FROM and view.metric.formula.boxed:
        order = backend.arrange(view.points)
        points, offsets, spread, divisor = (None if x is None else x[order] for x in (view.points, *view[2:]))
        view, keys = Centres(points, view.metric, offsets, spread, divisor), keys[order]
    rows, lists = slots[order >= m], new_lists(xp, count, _WIDTH, keys)
    if _by_tree(backend, m, view.points.shape[1]) and view.metric.formula.boxed:
        backend.descend(view, lists, rows, slots, (order >= m).astype(np.int32))  # it leaves out the rows' own group
    else:
        find_nearest(backend, view, screens(backend, view), room, lists, rows, slots[order < m], count_done)
    near, distances, places = xp.empty(count - m, np.int32), xp.empty(count - m), order.take(rows) - m
    near[places], distances[places] = order.take(lists.near.take(rows)), lists.dist.take(rows)
    return near, distances


def tie_keys(order_on_ties: np.ndarray) -> np.ndarray:
    """Keys in that order, spread out so that their leading bits tell them apart."""
    return order_on_ties.astype(np.uint32) << np.uint32(32 - max(int(order_on_ties.max()).bit_length(), 1))


def find_nearest(
    backend: Backend,
    view: Centres | Members,
    rungs: list[Rung],
    room: float,
    lists: Lists,
    rows: Array,
    targets: Array,
    count_done: Advance,
) -> None:
    """Prove the first-ranked target of each row, which is not one of them: by the ladder, or else by a scan."""
    ladder, left = Ladder(rungs, room), rows

    def attempt(screen: Screen, some: Array) -> Array:
        nonlocal left
        if isinstance(view, Members):
            screen.scan(lists, some, targets, members=view)
            some = some[lists.ids[some, 0].argsort()]  # so that a cluster's points stay in the cache
        else:
            screen.scan(lists, some, targets)
        backend.settle(view, lists, some)
        left = left[lists.near.take(left) < 0]
        return left

    for band in spans(len(rows), max(backend.chunk * backend.threads // _BAND_SHARE, len(rows) // _MOST_BANDS + 1)):
        left = rows[band]
        if len(ladder.climb(left, len(targets), attempt)):
            backend.scan(view, lists, left, targets)
        count_done(band.stop - band.start)
