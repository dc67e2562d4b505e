"""In few columns, the boxes around runs of nearby rows rule out most tiles of a search within a radius."""

from collections.abc import Callable, Iterator

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.views import Array, Centres
from gpuclust.core.threads import spans

_MOST_COLUMNS = 16  # beyond this the boxes nearly all touch
_LEAST_RUNS = 8
_SLACK = 2.0**-48  # of a coordinate: more than rounding can have moved it


def can_prune(view: Centres, count: int, side: int) -> bool:
    """Whether `near_tiles` may help for `count` of the view's rows."""
    n, d = view.points.shape
    return view.metric.formula.boxed and d <= _MOST_COLUMNS and n == count > _LEAST_RUNS * side


def fit(backend: Backend, view: Centres, order: Array, runs: list[slice]) -> Array:
    """The low corners and the high ones of a box around each run of `order`."""
    lows, highs = backend.xp.empty((2, len(runs), view.points.shape[1]))
    for at, run in enumerate(runs):
        points = view.points.take(order[run], axis=0)
        lows[at], highs[at] = points.min(axis=0), points.max(axis=0)
    return backend.xp.stack([lows - _SLACK * abs(lows), highs + _SLACK * abs(highs)])


def gaps(backend: Backend, view: Centres, corners: Array, at: int) -> np.ndarray:
    """On the host: a lower bound on the distances from one box to each."""
    xp, (lows, highs) = backend.xp, corners
    spaces = xp.maximum(xp.maximum(lows - highs[at], lows[at] - highs), 0.0)  # its own is the origin
    slots = xp.arange(len(spaces), dtype=np.int32)
    return backend.to_host(backend.cross(Centres(spaces, view.metric), slots[at : at + 1], slots))[0]


def near_tiles(
    backend: Backend, view: Centres, order: Array, side: int, limit: float, skip: Callable[[int], object]
) -> Iterator[tuple[slice, slice]]:
    """The tiles on and above the diagonal that may hold a distance below `limit`, for an `order` from `arrange`.

    `skip` is told of the pairs in the others.
    """
    runs = spans(len(order), 1 << side.bit_length() - 1)  # a power of two makes each a k-d subtree
    corners = fit(backend, view, order, runs)
    for at, down in enumerate(runs):
        near = [runs[at + later] for later in np.flatnonzero(gaps(backend, view, corners[:, at:], 0) < limit).tolist()]
        skip((down.stop - down.start) * (len(order) - down.start - sum(run.stop - run.start for run in near)))
        yield from ((down, across) for across in near)
