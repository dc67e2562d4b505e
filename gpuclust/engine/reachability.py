"""HDBSCAN's tree: single linkage under the *mutual reachability* distance, max(core(a), core(b), d(a, b) / alpha).

A row's *core* distance is that to its `min_samples`-th nearest row, itself included. Both steps measure tiles of pairs
and keep a few numbers a row. Rows are taken in the order of their keys, so the first of tied ones is the one that the
tie rule prefers, and the spanning tree is unique.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, View
from gpuclust.core.memory import admit, waves
from gpuclust.core.merges import Merges, concatenated, linkage_matrix, rescale
from gpuclust.core.options import Options
from gpuclust.core.orientation import in_order_of_reach
from gpuclust.core.progress import Advance, reporting
from gpuclust.core.threads import spans
from gpuclust.core.ties import LEVEL, levels, row_keys
from gpuclust.core.union_find import connect
from gpuclust.pairs.source import Pairs, point_view

_ROW_BYTES = 300  # the edges, the components, and building Z
_CELL_BYTES = 40  # of a tile, with its temporary arrays
_LEAST_SIDE = 32
_NO_EDGE = np.iinfo(np.int64).max


def mutual_reachability_tree(pairs: Pairs, min_samples: int, alpha: float, options: Options) -> np.ndarray:
    """The linkage matrix, for `min_samples` from 1 to n. Parts that are infinitely far apart join at infinity.

    The first child of each merge is the one that the spanning tree reaches first from row 0, as in scikit-learn, whose
    labels are numbered by that.
    """
    n = pairs.n
    with (
        pairs.open(options.backend, options.n_jobs, n * n) as backend,
        reporting(options.progress, 2 * n - 1, "step") as advance,
    ):
        held = pairs.held_as_points(backend) + _ROW_BYTES * n
        least = held + _tile_bytes(_LEAST_SIDE, pairs.width, min_samples)
        task = f"HDBSCAN of {n:,} rows"
        spare = admit(backend, options.memory_limit, least, task, most=least + _CELL_BYTES * n * n) - held
        side = math.isqrt(backend.chunk) * 7 // 8
        while side > _LEAST_SIDE and _tile_bytes(side, pairs.width, min_samples) * backend.threads > spare:
            side = max(side // 2, _LEAST_SIDE)
        view, exponent = point_view(backend, pairs.read(backend, infinite=True))
        order = np.argsort(row_keys(np.arange(n))).astype(np.int32)
        at_once = max(spare // _tile_bytes(side, pairs.width, min_samples), 1)
        tiles = _Tiles(backend, view, backend.asarray(order), side, at_once)
        cores = _core_distances(tiles, min_samples, advance)
        edges = concatenated(_spanning_forest(tiles, cores, alpha, lambda done: advance(n + done)))
        advance(2 * n - 1)
    rescale(edges.height, exponent)
    edges = Merges(order[edges.kept], order[edges.gone], edges.height)
    return in_order_of_reach(linkage_matrix(edges, n, ties="edges"), edges.kept, edges.gone)


def _tile_bytes(side: int, width: int, min_samples: int) -> int:
    return _CELL_BYTES * side * (side + min_samples) + 8 * max(side, 64) * (width + 16)


@dataclass(frozen=True)
class _Tiles:
    """The distance matrix by position in `order`, a band of rows at a time."""

    backend: Backend
    view: View
    order: Array
    side: int
    at_once: int  # bands that fit in memory together

    def band(self, rows: Array) -> Iterator[tuple[slice, Array]]:
        """Each run of positions, with a new array of the distances from `rows` to it."""
        for across in spans(len(self.order), self.side):
            yield across, self.backend.cross(self.view, self.order[rows], self.order[across])

    def each(self, function: Callable[[Array], Any], rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        """Bands of these positions, each with what the function makes of it."""
        for wave in waves(spans(len(rows), self.side), 1, min(self.at_once, 4 * self.backend.threads)):
            bands = [rows[at] for at in wave]
            yield from zip(
                bands, self.backend.each(lambda band: function(self.backend.asarray(band)), bands), strict=True
            )


def _core_distances(tiles: _Tiles, k: int, advance: Advance) -> np.ndarray:
    xp, cores = tiles.backend.xp, np.zeros(len(tiles.order))

    def kth(rows: Array) -> np.ndarray:
        nearest = xp.full((len(rows), k), np.inf)
        for across, values in tiles.band(rows):
            own = xp.flatnonzero((rows >= across.start) & (rows < across.stop))
            values[own, rows[own] - across.start] = 0.0  # a few metrics put a row at a distance from itself
            if len(nearer := xp.flatnonzero(values.min(axis=1) < nearest[:, -1])):
                nearest[nearer] = xp.partition(xp.concatenate([nearest[nearer], values[nearer]], axis=1), k - 1)[:, :k]
        return tiles.backend.to_host(nearest[:, -1])

    for rows, found in tiles.each(kth, np.arange(len(cores) if k > 1 else 0)):
        cores[rows] = found.clip(0)
        advance(int(rows[-1]) + 1)
    return cores


def _spanning_forest(tiles: _Tiles, cores: np.ndarray, alpha: float, advance: Advance) -> Iterator[Merges]:
    """Borůvka's rounds. Each row keeps its shortest edge out of its component, and later as a lower bound."""
    backend, xp, n = tiles.backend, tiles.backend.xp, len(cores)
    points, device_cores = np.arange(n, dtype=np.int32), backend.asarray(cores)
    groups, near, dist = points, points.copy(), cores.copy()

    def shortest(rows: Array) -> tuple[np.ndarray, np.ndarray]:
        down, best = xp.arange(len(rows)), xp.full(len(rows), _NO_EDGE)
        ends, lengths = rows.copy(), xp.full(len(rows), np.inf)
        for across, values in tiles.band(rows):
            if alpha != 1:
                values /= alpha
            xp.maximum(values, device_cores[across], out=values)
            xp.maximum(values, device_cores[rows, None], out=values)
            xp.copyto(values, np.inf, where=device_groups[rows, None] == device_groups[across])
            steps = (values.view(np.int64) + LEVEL // 2) & -LEVEL  # in the order of the levels
            first = steps.argmin(axis=1)
            better = steps[down, first] < best
            best = xp.minimum(steps[down, first], best)
            ends = xp.where(better, first + across.start, ends)
            lengths = xp.where(better, values[down, first], lengths)
        return backend.to_host(ends), backend.to_host(lengths)

    while (count := int(groups.max()) + 1) > 1:
        device_groups, inside, level = backend.asarray(groups), groups[near] == groups, levels(dist)
        ceilings = np.full(count, _NO_EDGE)
        np.minimum.at(ceilings, groups[~inside], level[~inside])
        # The largest component need not look: the others will come to it.
        looking = (groups != np.bincount(groups).argmax()) & (dist < np.inf)
        for rows, found in tiles.each(shortest, points[looking & inside & (level <= ceilings[groups])]):
            near[rows], dist[rows] = found
        rows = points[looking & (groups[near] != groups) & (dist < np.inf)]
        if not len(rows):
            return
        low, high = np.minimum(rows, near[rows]), np.maximum(rows, near[rows])
        rows = rows[np.lexsort((high, low, levels(dist[rows]), groups[rows]))]
        rows = rows[np.diff(groups[rows], prepend=-1) > 0]
        useful, labels = connect(count, groups[rows], groups[near[rows]])
        groups, rows = labels[groups], rows[useful]
        yield Merges(rows, near[rows], dist[rows])
        advance(n - count + len(rows))
