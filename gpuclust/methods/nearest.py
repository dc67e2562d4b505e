"""Label the rows of a table by the nearest of some reference rows.

The table is read a run of rows at a time, so it may be memory-mapped, or larger than the device. Each run is stacked
under the references to make one view, which the back end's searches then take like any other.
"""

from collections.abc import Callable

import numpy as np

from gpuclust import inputs, plan
from gpuclust.backends.cpu.pool import spans
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Lists
from gpuclust.measures.quantitative import sqeuclidean
from gpuclust.memory import require, waves

# References from which a search beats measuring every pair, as timed on two AVX-512 cores.
SCREEN_FROM = 512
TREE_FROM = 4096

_WIDTH = 4  # of a candidate list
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
    advance: Callable[[int], object] = lambda done: None,
) -> np.ndarray:
    """For each row of `table`, the index of the nearest reference row by Euclidean distance; the first on ties.

    Both are finite, of any real type, and on the host or the device. At most `budget` bytes are used beyond the
    result, a host int32 array. `advance` is told how many rows are done.
    """
    xp, (n, d), m = backend.xp, table.shape, len(references)
    require(least_memory(m, d), budget, f"finding the nearest of {m:,} rows")
    table = backend.asarray(table) if inputs.on_gpu(table) else table
    references = inputs.read_table(backend, references)
    by_tree = m >= TREE_FROM and d <= plan.TUNING[backend.name].tree_columns
    # The tree's boxes hold rows and references alike, so they fit the references only if the rows are not many more.
    wanted = 2 * m if by_tree else max(_RUN_CHUNKS * backend.chunk // d, m)
    run = min(wanted, budget // 2 // _row_bytes(d) - m)
    backend.scratch = min(backend.scratch, budget // 4)
    nearest = np.empty(n, np.int32)
    for start in range(0, n, run):
        stack = xp.concatenate([references, inputs.read_table(backend, table[start : start + run])])
        view = Centres(*sqeuclidean(backend, stack)[:2])
        rows = xp.arange(m, len(stack), dtype=np.int32)
        if m < SCREEN_FROM:
            found = _measure_all(backend, view, rows, m, budget // 4)
        else:
            found = _descend(backend, view, m) if by_tree else _screen(backend, view, m)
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
        found[part] = backend.cross(view, rows[part], targets).argmin(axis=1)

    for wave in waves(spans(len(rows), step), 8 * step * m, spare):
        backend.each(measure, wave)
    return found


def _new_lists(backend: Backend, count: int) -> Lists:
    xp = backend.xp
    return Lists(
        xp.empty((count, _WIDTH), np.int32), xp.empty((count, _WIDTH)), xp.empty(count, np.int32), xp.empty(count)
    )


def _alone(backend: Backend, lists: Lists) -> Array:
    """Each slot's proven neighbour, or -1 where there is none or another may be as near."""
    return backend.xp.where(lists.low[:, 1] > lists.dist, lists.near, -1)


def _screen(backend: Backend, view: Centres, m: int) -> Array:
    """The only nearest of the first m slots to each later slot, or -1."""
    slots, lists = backend.xp.arange(len(view.points), dtype=np.int32), _new_lists(backend, len(view.points))
    backend.screen(view).scan(lists, slots[m:], slots[:m])
    backend.settle(view, lists, slots[m:])
    return _alone(backend, Lists(*(array[m:] for array in lists)))


def _descend(backend: Backend, view: Centres, m: int) -> Array:
    """As `_screen`. The rows form one group, so that the search passes over them."""
    xp, count = backend.xp, len(view.points)
    order, slots, lists = backend.arrange(view.points), xp.arange(count, dtype=np.int32), _new_lists(backend, count)
    groups = (order >= m).astype(np.int32)
    rows = slots[groups > 0]
    backend.descend(view._replace(points=view.points[order]), lists, rows, slots, groups)
    near, found = _alone(backend, Lists(*(array[rows] for array in lists))), xp.empty(count - m, np.int32)
    found[order[rows] - m] = xp.where(near < 0, -1, order[near])
    return found
