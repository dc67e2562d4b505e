"""The primitives that measure tiles of pairs in float64, for any view."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.codegen import view_code
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import MAX_GRID, ceil_div, kernel
from gpuclust.backends.views import Array, Lists, Stored, View

WARP = source.constant(source.read("common.cuh"), "WARP")
TILE = source.constant(source.read("view.cuh"), "TILE")
# Pairs times columns in one launch. At two float64 operations each, this is under a second on the slowest cards.
LAUNCH_WORK = 2**36
# A scan is split until each multiprocessor has this many blocks, so that the last of them leaves little idle.
BLOCKS_PER_MULTIPROCESSOR = 8


def pair_work(view: View) -> int:
    """Return the cost of one distance, in the units of `LAUNCH_WORK`."""
    return 16 if isinstance(view, Stored) else 16 + view.points.shape[1]


def row_batches(xp: Any, rows: int, row_work: int, most: int = MAX_GRID[1] * TILE) -> Iterator[slice]:
    """Split `rows` into runs of whole tiles, and wait for the device between them so that Ctrl-C works."""
    step = max(min(LAUNCH_WORK // max(row_work, 1), most) // TILE, 1) * TILE
    for start in range(0, rows, step):
        if start:
            xp.cuda.get_current_stream().synchronize()
        yield slice(start, min(start + step, rows))


def tabulate(xp: Any, view: View, slots: Array) -> Array:
    count = len(slots)
    out = xp.empty(count * (count - 1) // 2)
    launch = kernel("distances.cu", "tabulate", view_code(view))
    for batch in row_batches(xp, count, count * pair_work(view)):
        grid = ceil_div(count - batch.start, TILE), ceil_div(batch.stop - batch.start, TILE)
        launch(grid, view, slots, count, batch.start, out)
    return out


def cross(xp: Any, view: View, rows: Array, columns: Array) -> Array:
    out = xp.empty((len(rows), len(columns)))
    launch = kernel("distances.cu", "cross", view_code(view))
    for batch in row_batches(xp, len(rows), len(columns) * pair_work(view)):
        grid = ceil_div(len(columns), TILE), ceil_div(batch.stop - batch.start, TILE)
        launch(grid, view, rows, len(rows), columns, len(columns), batch.start, out)
    return out


def scan(xp: Any, scratch: int, view: View, lists: Lists, rows: Array, targets: Array, groups: Array | None) -> None:
    k = lists.ids.shape[1]
    most_lists = scratch // (k * (lists.ids.itemsize + lists.low.itemsize))
    search = kernel("scan.cu", "scan", view_code(view))
    for batch in row_batches(xp, len(rows), len(targets) * pair_work(view), most_lists):
        own = rows[batch]
        tiles = ceil_div(len(own), TILE)
        wanted = ceil_div(BLOCKS_PER_MULTIPROCESSOR * multiprocessors(), tiles)
        parts = max(min(wanted, len(targets) // (2 * TILE), most_lists // len(own)), 1)
        shape = len(own) * parts, k
        partial = Lists(xp.empty(shape, np.int32), xp.empty(shape), None, None)
        search((tiles, parts), view, own, len(own), targets, len(targets), groups, partial)
        kernel("collect.cu", "collect").over(len(own), partial, parts, own, len(own), lists, threads_each=WARP)
