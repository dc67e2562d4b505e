"""Label the rows of a table by the nearest of some reference rows.

The table is read a run of rows at a time, so it may be memory-mapped, or larger than the device. Each run is stacked
under the references to make one view, which the back end's searches then take like any other.
"""

import math

import numpy as np

from gpuclust.backends.protocol import Backend, Screen
from gpuclust.backends.views import Array, Centres, new_lists
from gpuclust.core.jit import i64, kernel
from gpuclust.core.memory import require, waves
from gpuclust.core.progress import Advance
from gpuclust.core.threads import spans
from gpuclust.inputs import arrays
from gpuclust.measures.quantitative import sqeuclidean
from gpuclust.pairs.ladder import Ladder, screens

# Numbers of references, timed on two AVX-512 cores: from which the screen beats measuring every pair, and from which
# it pays to sort the stack in space, so that a search can pass over most of it.
SCREEN_FROM = 128
ARRANGE_FROM = 8192
# Up to this many columns the sorted stack is searched through a tree. The device's figure is an estimate.
HOST_TREE_COLUMNS, DEVICE_TREE_COLUMNS = 4, 2

_TIED = 1 + 2.0**-40  # squares within this factor are equal but for rounding, which differs between back ends
_SURELY_FARTHER = 1 + 2.0**-30  # beyond a tie, even as a rank in a list
_WIDTH = 4  # of a candidate list
_LEAST_NORMAL = 2.0**-1022
_LEAST_RUN = 64
_RUN_CHUNKS = 4  # a run has about this many of the back end's chunks


def least_memory(references: int, d: int) -> int:
    """The smallest budget that `nearest_rows` accepts."""
    return 2 * (references + _LEAST_RUN) * _row_bytes(d)


def _row_bytes(d: int) -> int:
    """For each row of the stack: itself, a rescaled or rearranged copy, the tree or screen, and a list."""
    return 40 * d + 12 * _WIDTH + 100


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
    by_tree = m >= ARRANGE_FROM and d <= (HOST_TREE_COLUMNS if backend.on_host else DEVICE_TREE_COLUMNS)
    # The tree's boxes hold rows and references alike, so they fit the references only if the rows are not many more.
    wanted = 2 * m if by_tree else max(_RUN_CHUNKS * backend.chunk // d, m)
    run = min(wanted, budget // 2 // _row_bytes(d) - m)
    backend.scratch = min(backend.scratch, budget // 4)
    nearest = np.empty(n, np.int32)
    for start in range(0, n, run):
        stack = xp.concatenate([references, arrays.read_table(backend, table[start : start + run])])
        view = Centres(*sqeuclidean(backend, stack)[:2])
        rows = xp.arange(m, len(stack), dtype=np.int32)
        if m < SCREEN_FROM:
            found = _measure_all(backend, view, rows, m, budget // 4)
        else:
            found = _search(backend, view, m, by_tree)
            unsure = xp.flatnonzero(found < 0)
            if len(unsure):
                found[unsure] = _measure_all(backend, view, rows[unsure], m, budget // 4)
        nearest[start : start + run] = backend.to_host(found)
        advance(min(start + run, n))
    return nearest


def _measure_all(backend: Backend, view: Centres, rows: Array, m: int, spare: int) -> Array:
    """The nearest of the first m slots to each of `rows`, within `spare` bytes."""
    xp = backend.xp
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


def _search(backend: Backend, view: Centres, m: int, by_tree: bool) -> Array:
    """The nearest of the first m slots to each later one, or -1 where another may be as near."""
    xp, count = backend.xp, len(view.points)
    order = slots = xp.arange(count, dtype=np.int32)
    if m >= ARRANGE_FROM:
        order = backend.arrange(view.points)
        view = view._replace(points=view.points[order])
    rows, lists = slots[order >= m], new_lists(xp, count, _WIDTH)
    if by_tree:  # the rows form one group, which the search leaves out
        backend.descend(view, lists, rows, slots, (order >= m).astype(np.int32))
    else:
        targets, left = slots[order < m], rows

        def attempt(screen: Screen, some: Array) -> Array:
            nonlocal left
            screen.scan(lists, some, targets)
            backend.settle(view, lists, some)
            left = left[lists.near.take(left) < 0]
            return left

        Ladder(screens(backend, view), math.inf, 1.0).climb(rows, m, attempt)
    near, found = lists.near.take(rows), xp.empty(count - m, np.int32)
    alone = (near >= 0) & (lists.low[:, 1].take(rows) > _SURELY_FARTHER * lists.dist.take(rows) + _LEAST_NORMAL)
    found[order.take(rows) - m] = xp.where(alone, order.take(near), -1)
    return found
