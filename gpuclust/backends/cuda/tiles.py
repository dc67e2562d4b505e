"""The primitives that measure tiles of pairs, for any view. A scan can also take its tiles from a screen."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda.budget import batches, tile_pairs
from gpuclust.backends.cuda.codegen import view_code
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import MAX_GRID, ceil_div, kernel
from gpuclust.backends.cuda.source import constant, read
from gpuclust.backends.cuda.sweep import ENTRY_BYTES, collect, empty_lists, unwritten_lists
from gpuclust.backends.views import Array, Lists, Members, Stored, View

TILE = constant(read("view.cuh"), "TILE")
# A scan is split until each multiprocessor has this many blocks, so that the last of them leaves little idle.
BLOCKS_PER_MULTIPROCESSOR = 8


class Source(NamedTuple):
    """What tiles are computed from: a view, or a screen's rounded centres. See ``values.cuh``."""

    arrays: Any
    code: str  # follows that of the view, and defines `Source` and `Value`
    dtype: type
    exponent: int
    pairs: int  # in a launch


def exact_code(view: View) -> str:
    return f"using Source = {'Stored' if isinstance(view, Stored) else 'Centres'};\nusing Value = double;\n"


def exact(view: View) -> Source:
    return Source(view.table if isinstance(view, Members) else view, exact_code(view), np.float64, 0, tile_pairs(view))


def row_batches(xp: Any, pairs: int, rows: int, columns: int, most: int = MAX_GRID[1] * TILE) -> Iterator[slice]:
    """Split `rows` into runs of whole tiles that one launch can pair with all `columns`, or else into single tiles."""
    return batches(xp, rows, min(pairs // max(columns, 1), most), TILE)


def column_batches(xp: Any, pairs: int, columns: int) -> Iterator[slice]:
    """Split `columns` only if even one tile of rows is too much to pair with them all."""
    return batches(xp, columns, pairs // TILE, TILE)


def tabulate(xp: Any, view: View, slots: Array, out: Any = None) -> Array:
    count = len(slots)
    out = xp.empty(count * (count - 1) // 2) if out is None else out
    launch, pairs = kernel("distances.cu", "tabulate", view_code(view)), tile_pairs(view)
    for down in row_batches(xp, pairs, count, count):
        for across in column_batches(xp, pairs, count - down.start):
            launch((_tiles(across), _tiles(down)), view, slots, count, down.start, across.start, out)
    return out


def cross(xp: Any, view: View, rows: Array, columns: Array, out: Any = None) -> Array:
    out = xp.empty((len(rows), len(columns))) if out is None else out
    launch, pairs = kernel("distances.cu", "cross", view_code(view)), tile_pairs(view)
    for down in row_batches(xp, pairs, len(rows), len(columns)):
        for across in column_batches(xp, pairs, len(columns)):
            grid = _tiles(across), _tiles(down)
            launch(grid, view, rows, len(rows), columns, len(columns), down.start, across.start, out)
    return out


def scan(
    xp: Any, scratch: int, view: View, source: Source, lists: Lists, rows: Array, targets: Array, groups: Array | None
) -> None:
    k, pairs = lists.ids.shape[1], source.pairs
    most_lists = scratch // (k * ENTRY_BYTES)
    launch = kernel("scan.cu", "scan", view_code(view) + source.code)

    def search(own: Array, others: Array, places: Array, found: Lists) -> None:
        tiles = ceil_div(len(own), TILE)
        wanted = ceil_div(BLOCKS_PER_MULTIPROCESSOR * multiprocessors(), tiles)
        parts = max(min(wanted, len(others) // (2 * TILE), most_lists // len(own)), 1)
        partial = unwritten_lists(xp, len(own) * parts, lists)
        launch((tiles, parts), source.arrays, source.exponent, own, len(own), others, len(others), groups, partial)
        collect(partial, parts, places, found)

    pieces = ceil_div(len(targets), max(pairs // TILE**2, 1) * TILE)
    for down in row_batches(xp, pairs, len(rows), len(targets), most_lists):
        own = rows[down]
        if pieces <= 1:
            search(own, targets, own, lists)
            continue
        by_piece = empty_lists(xp, len(own) * pieces, lists)
        for piece, across in enumerate(column_batches(xp, pairs, len(targets))):
            search(own, targets[across], xp.arange(piece, len(own) * pieces, pieces, dtype=np.int32), by_piece)
        collect(by_piece, pieces, own, lists)


def _tiles(batch: slice) -> int:
    return ceil_div(batch.stop - batch.start, TILE)
