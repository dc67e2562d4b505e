"""The primitives for a `Members` view. All but `settle` work through blocks of distances; see ``members.cu``."""

import math
from collections.abc import Iterator
from itertools import product
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda import source, tiles
from gpuclust.backends.cuda.budget import block_pairs, lone_pairs, paced, tile_pairs
from gpuclust.backends.cuda.codegen import formula_code
from gpuclust.backends.cuda.device import multiprocessors, to_device
from gpuclust.backends.cuda.launch import MAX_GRID, ceil_div, kernel
from gpuclust.backends.cuda.sweep import ENTRY_BYTES, WARP, Request, collect, count_parts, empty_lists
from gpuclust.backends.cuda.tiles import TILE
from gpuclust.backends.views import Array, Lists, Members
from gpuclust.measures.formulas import Formula

CHORE_RESULTS = source.constant(source.read("members.cuh"), "CHORE_RESULTS")
_WARP_ROWS = TILE // CHORE_RESULTS
_PAIR_BYTES = 18  # scratch for a pair of single points: a cell of the block, and a little over one of the pieces
_MOST_CHORE_TILES = 256
_MOST_WARP_PAIRS = 16384
_BLOCK_CANDIDATES = 4 * WARP  # that a block of settle.cu may measure: a full list for each of its warps


class Settling(NamedTuple):
    """See ``members.cuh``."""

    members: SimpleNamespace
    chore_ends: Array
    results: Array


class Slab(NamedTuple):
    """See ``members.cu``."""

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
        profiled = view.profiled.take(slots) >= 0
        self._slots, self._profiled = slots, xp.flatnonzero(profiled).get()
        self._edges = xp.zeros(len(slots) + 1, np.int64)
        self._edges[1:] = xp.cumsum(xp.where(profiled, 1, view.count.take(slots)), dtype=np.int64)
        self._host_edges = self._edges.get()
        self.total = int(self._host_edges[-1])
        self.all_single = self.total == len(slots) and not len(self._profiled)
        places = xp.arange(self.total, dtype=np.int64)
        self._owners = xp.searchsorted(self._edges[1:], places, side="right")
        self._points = view.order.take(places + (view.first.take(slots) - self._edges[:-1]).take(self._owners))

    def bands(self, size: int) -> list[Band]:
        """Return bands whose slabs have at most `size` points."""
        return [self._band(at, size) for at in _runs(self._host_edges, size)]

    def _band(self, at: slice, size: int) -> Band:
        edges, (start, stop) = self._edges[at.start : at.stop + 1], self._host_edges[[at.start, at.stop]].tolist()
        cuts = (slice(first, min(first + size, stop)) for first in range(start, stop, size))
        slabs = [Slab(self._points[cut], self._owners[cut], edges, at.start, cut.start) for cut in cuts]
        profiled = self._profiled[(at.start <= self._profiled) & (self._profiled < at.stop)] - at.start
        return Band(at, self._slots[at], slabs, to_device(profiled.astype(np.int32)) if len(profiled) else ())


def members_code(formula: Formula, offsets: bool = False) -> str:
    return f'{formula_code(formula)}constexpr bool HAS_OFFSETS = {str(offsets).lower()};\n#include "members.cuh"\n'


def tabulate(xp: Any, scratch: int, view: Members, slots: Array) -> Array:
    out, side = xp.empty(len(slots) * (len(slots) - 1) // 2), Side(xp, view, slots)
    for down, across, block in _blocks(xp, scratch, view, side, side):
        launch = kernel("members_blocks.cu", "condense_block")
        launch.over(block.size, block, *block.shape, down.at.start, across.at.start, len(slots), out)
    return out


def cross(xp: Any, scratch: int, view: Members, rows: Array, columns: Array) -> Array:
    out = xp.empty((len(rows), len(columns)))
    if out.size:
        for down, across, block in _blocks(xp, scratch, view, Side(xp, view, rows), Side(xp, view, columns)):
            out[down.at, across.at] = block
    return out


def scan(xp: Any, scratch: int, view: Members, lists: Lists, rows: Array, targets: Array, groups: Array | None) -> None:
    if not len(rows):
        return
    everyone, k, symmetric = Side(xp, view, targets), lists.ids.shape[1], rows is targets
    if everyone.all_single:
        table = view.table._replace(spread=view.slot_spread, divisor=view.slot_divisor)
        tiles.scan(xp, scratch, table, lists, rows, targets, groups)
        return
    parts = count_parts(len(rows), min(len(targets) // (2 * TILE), scratch // 16 // (len(rows) * k * ENTRY_BYTES)))
    partial = empty_lists(xp, len(rows) * parts, lists)

    def rank(block: Array, own: Band, others: Band, *strides: int) -> None:
        arguments = block, own.slots, len(own.slots), others.slots, len(others.slots), *strides, groups, own.at.start
        launch = kernel("members_blocks.cu", "rank_block")
        launch.over(len(own.slots) * parts, *arguments, parts, partial, threads_each=WARP)

    for down, across, block in _blocks(xp, scratch, view, everyone if symmetric else Side(xp, view, rows), everyone):
        rank(block, down, across, len(across.slots), 1)
        if symmetric and down is not across:
            rank(block, across, down, 1, len(across.slots))
    collect(partial, parts, rows, lists)


def settle(xp: Any, view: Members, lists: Lists, request: Request) -> None:
    rows, parents = request[:2]
    if not len(rows):
        return
    clusters, code = _clusters(view), members_code(view.metric.formula, view.offsets is not None)
    chores, work = xp.empty((len(rows), lists.ids.shape[1]), np.int64), xp.zeros(len(rows) + 1, np.int64)
    launch = kernel("members_chores.cu", "count_chores", code)
    launch.over(len(rows), clusters, lists, request, chores, work[1:], threads_each=WARP)
    ends = xp.cumsum(chores)
    total = int(ends[-1])
    settling = Settling(clusters, ends.reshape(chores.shape), xp.empty((total, CHORE_RESULTS)))
    at_once = max(tile_pairs(view) // (clusters.chore_tiles * TILE * TILE), multiprocessors())
    for first in paced(xp, range(0, total, at_once)):
        entries = xp.searchsorted(ends, xp.arange(first, min(first + at_once, total), dtype=np.int64), side="right")
        kernel("members_chores.cu", "do_chores", code)(len(entries), settling, lists, rows, parents, first, entries)
    for at in paced(xp, _runs(xp.cumsum(work).get(), lone_pairs(view) // WARP)):
        own, part = rows[at], settling._replace(chore_ends=settling.chore_ends[at])
        kernel("settle.cu", "settle", code).over(len(own), part, lists, request._replace(rows=own), threads_each=WARP)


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


def _blocks(xp: Any, scratch: int, view: Members, rows: Side, columns: Side) -> Iterator[tuple[Band, Band, Array]]:
    """Yield the distances between each two bands, in a buffer that the next overwrites.

    If the sides are one object, pairs below the diagonal and a lone cluster's distance to itself are left out.
    """
    if not rows.total:
        return
    pairs = min(scratch // _PAIR_BYTES, tile_pairs(view))
    height = max(min(math.isqrt(pairs) // TILE, ceil_div(rows.total, TILE), MAX_GRID[1] // TILE), 1) * TILE
    width = height if rows is columns else max(pairs // height // TILE, 1) * TILE
    downs = rows.bands(height)
    acrosses = downs if rows is columns else columns.bands(width)
    tallest, widest = (max(len(band.slots) for band in bands) for bands in (downs, acrosses))
    pieces = xp.empty((tallest + height // _WARP_ROWS, widest + min(width, columns.total) // WARP))
    cells = xp.empty(tallest * widest)
    clusters, code = _clusters(view), members_code(view.metric.formula, view.offsets is not None)
    fold_tiles, fold_pieces, read_profiles = (
        kernel("members.cu", name, code) for name in ("fold_tiles", "fold_pieces", "read_profiles")
    )
    steps = (
        (down, across, slabs)
        for i, down in enumerate(downs)
        for across in (acrosses[i + (len(down.slots) == 1) :] if rows is columns else acrosses)
        for slabs in product(down.slabs, across.slabs)
    )
    for down, across, (top, left) in paced(xp, steps, tile_pairs(view) // (height * width)):
        count = len(across.slots)
        block = cells[: len(down.slots) * count].reshape(-1, count)
        arguments = clusters, top, left, pieces, pieces.shape[1]
        fold_tiles((ceil_div(len(left.points), TILE), ceil_div(len(top.points), TILE)), *arguments)
        continued = top is not down.slabs[0] or left is not across.slabs[0]
        fold_pieces((ceil_div(count, fold_pieces.threads), len(down.slots)), *arguments, continued, block)
        if top is down.slabs[-1] and left is across.slabs[-1]:
            for own, others, strides in (down, across, (count, 1)), (across, down, (1, count)):
                if len(own.profiled):
                    sides = own.slots, own.profiled, len(own.profiled), others.slots, len(others.slots)
                    warps = len(own.profiled) * len(others.slots)
                    read_profiles.over(warps, clusters, *sides, *strides, block, threads_each=WARP)
            if view.slot_spread is not None:
                weigh_block = kernel("members.cu", "weigh_block", code)
                weigh_block.over(block.size, clusters, down.slots, len(down.slots), across.slots, count, block)
            yield down, across, block
