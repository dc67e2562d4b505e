"""The primitives for a `Members` view. All but `settle` work through blocks of distances; see ``members.cu``."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda.budget import batches, block_pairs, lone_pairs, paced, tile_pairs
from gpuclust.backends.cuda.codegen import table_code
from gpuclust.backends.cuda.device import multiprocessors, to_device
from gpuclust.backends.cuda.launch import MAX_GRID, Kernel, ceil_div, kernel
from gpuclust.backends.cuda.layout import value_code
from gpuclust.backends.cuda.source import constant, read
from gpuclust.backends.cuda.sweep import ENTRY_BYTES, WARP, Request, Rounded, collect, count_parts, empty_lists
from gpuclust.backends.cuda.tiles import TILE, Source, exact
from gpuclust.backends.views import Array, Centres, Lists, Members

CHORE_RESULTS = constant(read("settling.cuh"), "CHORE_RESULTS")
_WARP_ROWS = TILE // CHORE_RESULTS
_PAIR_BYTES = 18  # scratch for a pair of single points: a cell of the block, and a little over one of the pieces
_MOST_CHORE_TILES = 256
_MOST_WARP_PAIRS = 16384
_BLOCK_CANDIDATES = 4 * WARP  # that a block of settle.cu may measure: a full list for each of its warps


class Settling(NamedTuple):
    """See ``settling.cuh``."""

    members: SimpleNamespace
    chore_ends: Array
    results: Array
    rounded: Rounded
    exponent: int
    bounding: bool


class Slab(NamedTuple):
    """See ``slab.cuh``."""

    points: Array
    owners: Array
    edges: Array
    first_owner: int
    first_point: int


class Band(NamedTuple):
    """Consecutive clusters that make one side of a block. Only a lone cluster has more than one slab."""

    at: slice
    slots: Array
    slabs: list[Slab]
    profiled: Array  # positions in `slots`


class Side:
    """The points of some clusters, end to end. A cluster with a profile has one, as a placeholder."""

    def __init__(self, xp: Any, view: Members, slots: Array) -> None:
        sizes = xp.empty(len(slots), np.int32)
        kernel("members_sides.cu", "size_clusters").over(len(slots), view, slots, len(slots), sizes)
        counts = sizes.get()
        self._slots, self._profiled = slots, np.flatnonzero(counts == 0)
        self._host_edges = np.concatenate([[0], np.cumsum(np.maximum(counts, 1), dtype=np.int64)])
        self.total = int(self._host_edges[-1])
        self.all_single = self.total == len(slots) and not len(self._profiled)
        self._edges = to_device(self._host_edges)
        self._points, self._owners = xp.empty((2, self.total), np.int32)
        arguments = view, slots, len(slots), self._edges, self._points, self._owners
        kernel("members_sides.cu", "lay_out").over(len(slots), *arguments, threads_each=WARP)

    def bands(self, size: int) -> list[Band]:
        """Return bands whose slabs have at most `size` points."""
        return [self._band(at, size) for at in _runs(self._host_edges, size)]

    def _band(self, at: slice, size: int) -> Band:
        edges, (start, stop) = self._edges[at.start : at.stop + 1], self._host_edges[[at.start, at.stop]].tolist()
        cuts = (slice(first, min(first + size, stop)) for first in range(start, stop, size))
        slabs = [Slab(self._points[cut], self._owners[cut], edges, at.start, cut.start) for cut in cuts]
        profiled = self._profiled[(at.start <= self._profiled) & (self._profiled < at.stop)] - at.start
        return Band(at, self._slots[at], slabs, to_device(profiled.astype(np.int32)) if len(profiled) else ())


def members_code(view: Centres | Members) -> str:
    return f'{table_code(view)}#include "members.cuh"\n'


def settling_code(view: Centres | Members, screen: str = "") -> str:
    """`screen` is the code of a single-precision source of tiles, if there is one."""
    return f'{members_code(view)}{screen}{"#define SCREENED" * bool(screen)}\n#include "settling.cuh"\n'


def tabulate(xp: Any, scratch: int, view: Members, slots: Array, bounds: Source | None = None) -> Array:
    """With `bounds`, for a maximum, it measures only the contenders."""
    out, side = xp.empty(len(slots) * (len(slots) - 1) // 2), Side(xp, view, slots)
    launch = kernel("members_blocks.cu", "condense_block", value_code(np.float64))
    for down, across, block in _blocks(xp, scratch, view, bounds or exact(view), side, side, ascending=True):
        distances = block if bounds is None else _measure_contenders(xp, view, bounds, down, across, block)
        launch.over(block.size, distances, *block.shape, down.at.start, across.at.start, len(slots), out)
        del distances
    return out


def _measure_contenders(xp: Any, view: Members, bounds: Source, down: Band, across: Band, lows: Array) -> Array:
    launch = kernel("members_contenders.cu", "measure_contenders", members_code(view) + bounds.code)
    clusters, distances = _clusters(view), xp.zeros(lows.shape)
    for top, left in paced(xp, product(down.slabs, across.slabs)):
        launch(_grid(top, left), clusters, bounds.arrays, top, left, lows, distances)
    _read_profiles(view, exact(view), down, across, distances)
    return distances


def cross(xp: Any, scratch: int, view: Members, rows: Array, columns: Array) -> Array:
    out = xp.empty((len(rows), len(columns)))
    if out.size:
        sides = Side(xp, view, rows), Side(xp, view, columns)
        for down, across, block in _blocks(xp, scratch, view, exact(view), *sides):
            out[down.at, across.at] = block
    return out


def scan(
    xp: Any,
    scratch: int,
    view: Members,
    source: Source,
    lists: Lists,
    rows: Array,
    targets: Array,
    groups: Array | None,
    of_points: Callable[[], None],
) -> None:
    """`of_points` does the scan instead if every cluster is one point."""
    if not len(rows):
        return
    everyone, k, symmetric = Side(xp, view, targets), lists.ids.shape[1], rows is targets
    side = everyone if symmetric else Side(xp, view, rows)
    if everyone.all_single and side.all_single:
        of_points()
        return
    parts = count_parts(len(rows), min(len(targets) // (2 * TILE), scratch // 16 // (len(rows) * k * ENTRY_BYTES)))
    partial = empty_lists(xp, len(rows) * parts, lists)
    launch = kernel("members_blocks.cu", "rank_block", value_code(source.dtype))

    def rank(block: Array, own: Band, others: Band, *strides: int) -> None:
        sides = own.slots, len(own.slots), others.slots, len(others.slots)
        arguments = block, source.exponent, *sides, *strides, groups, own.at.start, parts, partial
        launch.over(len(own.slots) * parts, *arguments, threads_each=WARP)

    for down, across, block in _blocks(xp, scratch, view, source, side, everyone):
        rank(block, down, across, len(across.slots), 1)
        if symmetric and down is not across:
            rank(block, across, down, 1, len(across.slots))
    collect(partial, parts, rows, lists)


def settle(xp: Any, view: Members, lists: Lists, request: Request, bounds: Source | None) -> None:
    """With single-precision `bounds`, it first tightens the lists by them, so that float64 has few rivals left."""
    rows = request.rows
    if not len(rows):
        return
    code = settling_code(view, bounds.code if bounds else "")
    count, rank_lowest, do_chores = (
        kernel("members_chores.cu", name, code) for name in ("count_chores", "rank_lowest", "do_chores")
    )
    clusters, most = _clusters(view), lone_pairs(view) // WARP
    rounded, exponent = (bounds.arrays, bounds.exponent) if bounds else (Rounded(xp.empty(0, np.uint32), None, 0.0), 0)
    at_once = max(tile_pairs(view) // (clusters.chore_tiles * TILE * TILE), multiprocessors())

    def take_stock() -> tuple[Settling, list[slice]]:
        chores, work = xp.empty((len(rows), lists.ids.shape[1]), np.int64), xp.zeros(len(rows) + 1, np.int64)
        totals = xp.zeros(2, np.int64)
        count.over(len(rows), clusters, lists, request, chores, work[1:], totals, threads_each=WARP)
        total, steps = totals.tolist()
        ends = xp.cumsum(chores).reshape(chores.shape) if total else chores
        runs = [slice(0, len(rows))] if steps <= most else list(_runs(np.cumsum(work.get()), most))
        return Settling(clusters, ends, xp.empty((total, CHORE_RESULTS)), rounded, exponent, False), runs

    def by_rows(launch: Kernel, *arrays: Array) -> None:
        for at in paced(xp, runs):
            arguments = settling._replace(chore_ends=settling.chore_ends[at]), lists, request._replace(rows=rows[at])
            launch.over(at.stop - at.start, *arguments, *(array[at] for array in arrays), threads_each=WARP)

    def by_chores(bests: Array | None) -> None:
        for at in batches(xp, len(settling.results), at_once):
            do_chores(at.stop - at.start, settling, lists, request, at.start, bests)

    settling, runs = take_stock()
    for bounding in (True, False) if bounds and not request.exact else (False,):
        settling = settling._replace(bounding=bounding)
        if len(settling.results):
            by_chores(None)
            by_rows(rank_lowest, bests := xp.empty(len(rows)))
            by_chores(bests)
        by_rows(kernel("settle.cu", "settle", code))
        if bounding and len(settling.results):  # the entries have moved
            settling, runs = take_stock()


def _clusters(view: Members) -> SimpleNamespace:
    """Return the struct `Members` of ``members.cuh``."""
    return SimpleNamespace(
        table=view.table,
        warp_pairs=min(max(block_pairs(view) // _BLOCK_CANDIDATES, WARP), _MOST_WARP_PAIRS),
        chore_tiles=min(max(block_pairs(view) // TILE**2, 1), _MOST_CHORE_TILES),
        **view._asdict(),
    )


def _runs(edges: np.ndarray, size: int) -> Iterator[slice]:
    """Split items, the i-th from edges[i] to edges[i + 1], into runs within `size` and lone items beyond it."""
    start = 0
    while start < len(edges) - 1:
        stop = max(int(edges.searchsorted(edges[start] + size, side="right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def _grid(top: Slab, left: Slab) -> tuple[int, int]:
    return ceil_div(len(left.points), TILE), ceil_div(len(top.points), TILE)


def _blocks(
    xp: Any, scratch: int, view: Members, source: Source, rows: Side, columns: Side, ascending: bool = False
) -> Iterator[tuple[Band, Band, Array]]:
    """Yield the source's values between each two bands, in a buffer that the next overwrites.

    If the sides are one object, blocks below the diagonal and a lone cluster's distance to itself are left out. If
    `ascending`, so are the cells on or below it.
    """
    if not rows.total:
        return
    most = tile_pairs(view) if ascending else source.pairs  # in a tabulation, every pair could be a contender
    pairs = min(scratch // _PAIR_BYTES, most)
    height = max(min(math.isqrt(pairs) // TILE, ceil_div(rows.total, TILE), MAX_GRID[1] // TILE), 1) * TILE
    width = height if rows is columns else max(pairs // height // TILE, 1) * TILE
    downs = rows.bands(height)
    acrosses = downs if rows is columns else columns.bands(width)
    tallest, widest = (max(len(band.slots) for band in bands) for bands in (downs, acrosses))
    pieces = xp.empty((tallest + height // _WARP_ROWS, widest + min(width, columns.total) // WARP), source.dtype)
    cells, clusters = xp.empty(tallest * widest, source.dtype), _clusters(view)
    code = members_code(view) + source.code
    fold_tiles, fold_pieces = (kernel("members.cu", name, code) for name in ("fold_tiles", "fold_pieces"))
    steps = (
        (down, across, slabs)
        for i, down in enumerate(downs)
        for across in (acrosses[i + (len(down.slots) == 1) :] if rows is columns else acrosses)
        for slabs in product(down.slabs, across.slabs)
    )
    for down, across, (top, left) in paced(xp, steps, most // (height * width)):
        count, room = len(across.slots), (pieces, pieces.shape[1])
        block = cells[: len(down.slots) * count].reshape(-1, count)
        fold_tiles(_grid(top, left), clusters, source.arrays, top, left, ascending, *room)
        continued = top is not down.slabs[0] or left is not across.slabs[0]
        grid = ceil_div(count, fold_pieces.threads), len(down.slots)
        fold_pieces(grid, clusters, top, left, *room, continued, block)
        if top is down.slabs[-1] and left is across.slabs[-1]:
            _read_profiles(view, source, down, across, block)
            if view.slot_spread is not None:
                weigh_block = kernel("members.cu", "weigh_block", code)
                weigh_block.over(block.size, clusters, down.slots, len(down.slots), across.slots, count, block)
            yield down, across, block


def _read_profiles(view: Members, source: Source, down: Band, across: Band, block: Array) -> None:
    """Overwrite the cells of the clusters that have a profile."""
    count = len(across.slots)
    for own, others, strides in (down, across, (count, 1)), (across, down, (1, count)):
        if len(own.profiled):
            sides = own.slots, own.profiled, len(own.profiled), others.slots, len(others.slots)
            arguments = _clusters(view), *sides, *strides, source.exponent, block
            launch = kernel("members.cu", "read_profiles", members_code(view) + source.code)
            launch.over(len(own.profiled) * len(others.slots), *arguments, threads_each=WARP)
