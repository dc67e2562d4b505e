"""The pairs within a Euclidean distance, through the ladder of precision.

A row's list holds every target that may be close, unless it is full. So rows whose lists have room are done once those
few are measured in float64, and only the others climb.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpuclust.backends.protocol import Backend, Screen
from gpuclust.backends.views import Array, Centres, Lists, new_lists
from gpuclust.core.threads import spans
from gpuclust.core.ties import ceiling_of
from gpuclust.measures.formulas import EUCLIDEAN, SQEUCLIDEAN
from gpuclust.pairs.ladder import Ladder, screens
from gpuclust.pairs.listed import Edges

_WIDTH = 16
_LEAST_ROWS = 4096
_AMPLE_ROOM = 1 << 27
_SIDE = 1 << 16  # rows of a block: a row's close pairs in one of them should fit its list
_ROW_BYTES = 12 * _WIDTH + 64


def serves(backend: Backend, view: Centres, rows: np.ndarray, spare: int) -> bool:
    """Whether the search suits the metric, covers the whole of a table large enough to gain, and fits."""
    if view.metric.formula not in (SQEUCLIDEAN, EUCLIDEAN) or not _LEAST_ROWS <= len(rows) == len(view.points):
        return False
    offered = backend.precisions(_squared(view))
    return bool(offered) and len(rows) * (_ROW_BYTES + offered[0].row_bytes) <= spare // 2


def close_pairs(backend: Backend, view: Centres, limit: float, spare: int, count: Callable) -> Iterator[Edges]:
    """As `within`, for the distances below `limit`, in the view's units."""
    xp, n = backend.xp, len(view.points)
    reach = ceiling_of(ceiling_of(limit * limit if view.metric.formula is EUCLIDEAN else limit))
    lists = new_lists(xp, n, _WIDTH)._replace(ceiling=reach)
    # Most rows that climb have full lists, which no finer screen will shorten, so the screens share the finest's room.
    room = min(spare // 2 - n * _ROW_BYTES, max(n * backend.precisions(_squared(view))[-1].row_bytes, _AMPLE_ROOM))
    ladder = Ladder(screens(backend, _squared(view), room, reach), room, backend.symmetric_cost)
    blocks = [xp.arange(at.start, at.stop, dtype=np.int32) for at in spans(n, -(-n // -(-n // _SIDE)))]
    for at, rows in enumerate(blocks):
        for targets in blocks[at:]:
            for edges in _between_blocks(backend, view, ladder, lists, rows, targets, limit):
                yield edges.take(edges.distance < limit)
            count(len(rows) * (len(rows) - 1) // 2 if rows is targets else len(rows) * len(targets))


def _squared(view: Centres) -> Centres:
    return view._replace(metric=view.metric._replace(formula=SQEUCLIDEAN))


def _between_blocks(
    backend: Backend, view: Centres, ladder: Ladder, lists: Lists, rows: Array, targets: Array, limit: float
) -> Iterator[Edges]:
    """Each row answers for its pairs with later targets."""
    xp, found, left = backend.xp, [], rows

    def attempt(screen: Screen, some: Array) -> Array:
        nonlocal left
        whole = rows is targets and len(some) >= backend.symmetric_cost * len(targets)
        screen.scan(lists, targets if whole else some, targets)
        done = some[lists.low[some, -1] >= lists.ceiling]
        ids = lists.ids.take(done, axis=0)
        places, entries = xp.nonzero((ids > done[:, None]) & (lists.low.take(done, axis=0) < lists.ceiling))
        found.append(_measured(backend, view, done[places], ids[places, entries]))
        left = left[~xp.isin(left, done)]
        return left

    ladder.climb(rows, len(targets), attempt)
    yield from found
    for down in spans(len(left), 8 * backend.chunk // len(targets) + 1):
        own = left[down]
        later = targets[targets > own[0]]
        values = backend.cross(view, own, later)
        i, j = xp.nonzero((values < limit) & (own[:, None] < later))
        yield Edges(*map(backend.to_host, (own[i], later[j], values[i, j])))


def _measured(backend: Backend, view: Centres, first: Array, second: Array) -> Edges:
    if backend.on_host:
        return Edges(first, second, backend.between(view, first, second))  # type: ignore[attr-defined]
    xp, squares = backend.xp, backend.xp.empty(len(first))
    for at in spans(len(first), backend.chunk // view.points.shape[1] + 1):
        steps = view.points[first[at]] - view.points[second[at]]
        if view.offsets is not None:
            steps += view.offsets[first[at]] - view.offsets[second[at]]
        squares[at] = (steps * steps).sum(axis=1)
    return Edges(
        *map(backend.to_host, (first, second, xp.sqrt(squares) if view.metric.formula is EUCLIDEAN else squares))
    )
