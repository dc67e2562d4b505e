"""Core distances: how far each slot must look to find a given weight of rows, its own among them."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from gpuclust.backends import known, trust
from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres, Lists, Stored, new_lists
from gpuclust.core.memory import waves
from gpuclust.core.threads import spans
from gpuclust.engine.spaces.space import Query, Space
from gpuclust.pairs import boxes

_CELL_BYTES = 40  # of a tile, with its temporary arrays
_LEAST_SIDE = 16
_BOXED_SIDE = 512  # with larger runs, the boxes around a band's neighbours hold far more rows than it needs
_CHECKED_WEIGHT = 4


def from_lists(space: Space, lists: Lists, weight: int) -> Array:
    """By the space's own search, which fills the lists. They must have room for `weight` - 1 candidates."""
    backend, n = space.backend, len(space.sizes)
    points, cores = backend.xp.arange(n, dtype=np.int32), backend.xp.empty(n)

    def left(rows: Array) -> Query:
        backend.core_distances(space.view, lists, rows, space.sizes, weight, cores)
        return Query(rows[cores.take(rows) > lists.low[:, -1].take(rows)], points)

    space.search(lists, Query(points, points), left)
    return cores


def from_tiles(space: Space, weight: int, arranged: bool) -> Array:
    """For any weight: each band of slots keeps the least distances that it meets, tile by tile."""
    backend, view, xp, n = space.backend, space.view, space.backend.xp, len(space.sizes)
    slots, counts = xp.arange(n, dtype=np.int32), np.minimum(backend.to_host(space.sizes), weight).astype(np.intp)
    repeated, starts = backend.asarray(np.repeat(np.arange(n, dtype=np.int32), counts)), np.append(0, counts.cumsum())
    cells = min(backend.chunk, backend.scratch // _CELL_BYTES)
    side = 1 << max(math.isqrt(cells + weight**2 // 4) - weight // 2, _LEAST_SIDE).bit_length() - 1
    boxed = arranged and isinstance(view, Centres) and boxes.can_prune(view, n, min(side, _BOXED_SIDE))
    runs = spans(n, min(side, _BOXED_SIDE) if boxed else side)
    corners = boxes.fit(backend, view, slots, runs) if boxed else None

    def columns(run: slice) -> Iterator[Array]:
        """Each slot as often as it can count."""
        part = repeated[starts[run.start] : starts[run.stop]]
        return (part[at] for at in spans(len(part), side))

    def band(run: slice) -> Array:
        rows, index = slots[run], run.start // runs[0].stop
        nearest = xp.full((len(rows), weight), np.inf)
        gaps = np.zeros(len(runs)) if corners is None else boxes.gaps(backend, view, corners, index)
        for other in np.argsort(gaps).tolist():
            if gaps[other] > 0 and gaps[other] >= float(nearest[:, -1].max()):
                break
            for across in columns(runs[other]):
                values = backend.cross(view, rows, across)
                if other == index:  # a few metrics put a row at a distance from itself
                    xp.copyto(values, 0.0, where=rows[:, None] == across)
                if len(nearer := xp.flatnonzero(values.min(axis=1) < nearest[:, -1])):
                    met = xp.concatenate([nearest[nearer], values[nearer]], axis=1)
                    nearest[nearer] = xp.partition(met, weight - 1)[:, :weight]
        return xp.maximum(nearest[:, -1], 0.0)

    bands = waves(runs, _CELL_BYTES * side * (side + weight), backend.scratch)
    return xp.concatenate([cores for wave in bands for cores in backend.each(band, wave)])


def vet(space: Space) -> None:
    """Check a card on what HDBSCAN adds to single linkage, with the job's first rows. See `backends.trust`."""
    view, count = space.view, min(len(space.sizes), known.ROWS)
    if space.backend.name == "cuda" and trust.enabled():
        kind = "stored distances" if isinstance(view, Stored) else f"the formula {view.metric.formula.name}"
        name = f"the core distances of {'a few rows' if count < known.ROWS else 'rows'} under {kind}"
        trust.require(space.backend, trust.Check(name, partial(_check, view, count)))


def _check(view: Stored | Centres, count: int, backend: Backend) -> None:
    xp, weight = backend.xp, min(_CHECKED_WEIGHT, count)
    slots, lists, cores = xp.arange(count, dtype=np.int32), new_lists(xp, count), xp.empty(count)
    square = backend.to_host(backend.cross(view, slots, slots)).clip(0)
    np.fill_diagonal(square, np.inf)
    backend.scan(view, lists, slots, slots)
    backend.core_distances(view, lists, slots, xp.ones(count), weight, cores)
    backend.scan(view, lists._replace(floors=cores), slots, slots)
    expected = np.sort(square)[:, weight - 2]
    reach = np.maximum(square, np.maximum.outer(expected, expected)).min(axis=1)
    if not np.allclose([backend.to_host(cores), backend.to_host(lists.dist)], [expected, reach], atol=1e-300):
        raise trust.CheckError("they differ from the CPU's")
