"""The primitives that measure tiles of pairs in float64, for any view."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.budget import batches, tile_pairs
from gpuclust.backends.cuda.codegen import view_code
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import MAX_GRID, ceil_div, kernel
from gpuclust.backends.cuda.sweep import ENTRY_BYTES, collect, empty_lists
from gpuclust.backends.views import Array, Lists, View

TILE = source.constant(source.read("view.cuh"), "TILE")
# A scan is split until each multiprocessor has this many blocks, so that the last of them leaves little idle.
BLOCKS_PER_MULTIPROCESSOR = 8


def row_batches(xp: Any, view: View, rows: int, columns: int, most: int = MAX_GRID[1] * TILE) -> Iterator[slice]:
    """Split `rows` into runs of whole tiles that one launch can pair with all `columns`, or else into single tiles."""
    return batches(xp, rows, min(tile_pairs(view) // max(columns, 1), most), TILE)


def column_batches(xp: Any, view: View, columns: int) -> Iterator[slice]:
    """Split `columns` only if even one tile of rows is too much to pair with them all."""
    return batches(xp, columns, tile_pairs(view) // TILE, TILE)


def tabulate(xp: Any, view: View, slots: Array, out: Any = None) -> Array:
    count = len(slots)
    out = xp.empty(count * (count - 1) // 2) if out is None else out
    launch = kernel("distances.cu", "tabulate", view_code(view))
    for down in row_batches(xp, view, count, count):
        for across in column_batches(xp, view, count - down.start):
            launch((_tiles(across), _tiles(down)), view, slots, count, down.start, across.start, out)
    return out


def cross(xp: Any, view: View, rows: Array, columns: Array, out: Any = None) -> Array:
    out = xp.empty((len(rows), len(columns))) if out is None else out
    launch = kernel("distances.cu", "cross", view_code(view))
    for down in row_batches(xp, view, len(rows), len(columns)):
        for across in column_batches(xp, view, len(columns)):
            grid = _tiles(across), _tiles(down)
            launch(grid, view, rows, len(rows), columns, len(columns), down.start, across.start, out)
    return out


def scan(xp: Any, scratch: int, view: View, lists: Lists, rows: Array, targets: Array, groups: Array | None) -> None:
    k = lists.ids.shape[1]
    most_lists = scratch // (k * ENTRY_BYTES)
    launch = kernel("scan.cu", "scan", view_code(view))

    def search(own: Array, others: Array, places: Array, found: Lists) -> None:
        tiles = ceil_div(len(own), TILE)
        wanted = ceil_div(BLOCKS_PER_MULTIPROCESSOR * multiprocessors(), tiles)
        parts = max(min(wanted, len(others) // (2 * TILE), most_lists // len(own)), 1)
        shape = len(own) * parts, k
        partial = Lists(xp.empty(shape, np.int32), xp.empty(shape), None, None, lists.keys, lists.floors)
        launch((tiles, parts), view, own, len(own), others, len(others), groups, partial)
        collect(partial, parts, places, found)

    pieces = ceil_div(len(targets), max(tile_pairs(view) // TILE**2, 1) * TILE)
    for down in row_batches(xp, view, len(rows), len(targets), most_lists):
        own = rows[down]
        if pieces <= 1:
            search(own, targets, own, lists)
            continue
        by_piece = empty_lists(xp, len(own) * pieces, lists)
        for piece, across in enumerate(column_batches(xp, view, len(targets))):
            search(own, targets[across], xp.arange(piece, len(own) * pieces, pieces, dtype=np.int32), by_piece)
        collect(by_piece, pieces, own, lists)


def _tiles(batch: slice) -> int:
    return ceil_div(batch.stop - batch.start, TILE)
