"""The exact distances between clusters under complete linkage, from a screen of their points.

A tile bounds each pair of points from both sides. The pair with the greatest lower bound is measured in float64, and
then only those whose upper bound is greater than that.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cpu.pairwise import LARGEST_TASK, pair_cells
from gpuclust.backends.cpu.rounded import Screened, pack_rounded, upper_bounds
from gpuclust.backends.cpu.simd.arithmetic import ROWS, pair
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.products import LANES, TERMS, bounds
from gpuclust.backends.cpu.simd.vectors import WIDTH, load, store, where
from gpuclust.backends.views import Members, condensed_starts
from gpuclust.core.jit import aligned, helper, i64, kernel, u32
from gpuclust.core.threads import Pool

ENTRY_CELLS = 1500  # of work for two clusters, mostly in branches that cannot be predicted
_BAND = 192  # points across a tile: their float64 rows stay in the level-2 cache
_HEIGHT = 64  # points down it


class _Points(NamedTuple):
    """The clusters' points, end to end."""

    rows: np.ndarray  # int32, padded with ROWS repeats
    owners: np.ndarray  # the position of each one's cluster
    ends: np.ndarray  # by cluster: where its points end
    slacks: np.ndarray  # by point, in the view's units
    gain: float


class _Scratch(NamedTuple):
    panels: np.ndarray
    pairs: np.ndarray  # (_HEIGHT, _BAND)
    tops: np.ndarray  # (_BAND,): for each lane, its greatest bound against one cluster


@helper
def _farthest(
    view: Any,
    points: _Points,
    scratch: _Scratch,
    top: int,
    down: tuple,
    left: int,
    across: tuple,
    best: float,
    slack: float,
) -> float:
    """The greater of `best` and the farthest pair of two runs of the tile, whose corner is points (top, left)."""
    tops, pairs, lane = scratch.tops, scratch.pairs, across[0]
    for c in range(across[0] + 1, across[1]):
        lane = c if tops[u32(c)] > tops[u32(lane)] else lane
    row = down[0]
    for r in range(down[0] + 1, down[1]):
        row = r if pairs[u32(r), u32(lane)] > pairs[u32(row), u32(lane)] else row
    if tops[u32(lane)] * points.gain + slack + points.slacks[u32(left + lane)] > best:
        best = max(best, pair(view, points.rows[u32(top + row)], points.rows[u32(left + lane)]))
    pairs[u32(row), u32(lane)] = -np.inf
    for c in range(across[0], across[1]):
        margin = slack + points.slacks[u32(left + c)]
        for r in range(down[0], down[1] if tops[u32(c)] * points.gain + margin > best else 0):
            if pairs[u32(r), u32(c)] * points.gain + margin > best:
                best = max(best, pair(view, points.rows[u32(top + r)], points.rows[u32(left + c)]))
    return best


@kernel
def _fill(
    screened: Screened, view: Any, points: _Points, scratch: _Scratch, across: tuple, down: tuple, starts: Any, out: Any
) -> None:
    """Raise the cells between the clusters of a run of points and those of a run of later ones."""
    for left in range(across[0], across[1], _BAND):
        lanes = min(_BAND, across[1] - left)
        pack_rounded(screened.table, scratch.panels, points.rows[left:], lanes)
        for top in range(max(down[0], points.ends[points.owners[left]]), down[1], _HEIGHT):
            height = min(_HEIGHT, down[1] - top)
            for r in range(0, height, ROWS):
                rows = points.rows[top + r :]
                bounds(screened.table, rows, scratch.panels, lanes, scratch.pairs[r:], False, screened.unit)
            first = 0
            while first < height:
                later = i64(points.owners[top + first])
                last, slack = min(points.ends[later] - top, height), 0.0
                for r in range(first, last):
                    slack = max(slack, points.slacks[u32(top + r)])
                for c in range(0, lanes, WIDTH):
                    tops = load(scratch.pairs, first * _BAND + c)
                    for r in range(first + 1, last):
                        line = load(scratch.pairs, r * _BAND + c)
                        tops = where(tops < line, line, tops)
                    store(scratch.tops, c, tops)
                lane = 0
                while lane < lanes and points.owners[left + lane] < later:
                    earlier = i64(points.owners[left + lane])
                    end, cell = min(points.ends[earlier] - left, lanes), starts[earlier] + later
                    out[cell] = _farthest(
                        view, points, scratch, top, (first, last), left, (lane, end), out[cell], slack
                    )
                    lane = end
                first = last


def tabulate(pool: Pool, screened: Screened, view: Members, slots: np.ndarray) -> np.ndarray:
    """As `Screen.tabulate`, for a screen that takes no roots."""
    counts, m = view.count[slots].astype(np.int64), len(slots)
    ends, owners = np.cumsum(counts), np.repeat(np.arange(m, dtype=np.int32), counts)
    rows = view.order[np.arange(ends[-1]) + (view.first[slots] - (ends - counts))[owners]]
    gain, slacks = upper_bounds(screened.table)
    points = _Points(np.pad(rows, (0, ROWS), "edge"), owners, ends, slacks[rows] * screened.unit, gain)
    out, starts, lowered = np.zeros(m * (m - 1) // 2), condensed_starts(np, m), lower(view)

    def task(tile: tuple) -> None:
        panels = aligned((_BAND // LANES, screened.table.words.shape[1] + TERMS, LANES), np.int32)
        scratch = _Scratch(panels, aligned((_HEIGHT, _BAND), np.float64), aligned((_BAND,), np.float64))
        _fill(screened, lowered, points, scratch, *tile, starts, out)

    # Tasks part between clusters, so that no two write one cell.
    side = min(len(rows) / (4 * pool.threads), (LARGEST_TASK / 4 / pair_cells(screened.table, slots)) ** 0.5)
    cuts = [
        0,
        *np.unique(ends[np.searchsorted(ends, np.arange(side, len(rows), max(side, _BAND)))]).tolist(),
        len(rows),
    ]
    runs = [run for run in pairwise(cuts) if run[0] < run[1]]
    pool.each(task, [(across, down) for at, across in enumerate(runs) for down in runs[at:]])
    return out
