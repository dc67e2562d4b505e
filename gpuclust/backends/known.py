"""Small jobs whose answers NumPy gives at once, to check a card's primitives against. See `trust`.

The answers do not come from the CPU back end, which would first have to be compiled.
"""

from typing import Any

import numpy as np

from gpuclust.backends.protocol import Backend
from gpuclust.backends.trust import Check, CheckError
from gpuclust.backends.views import Centres, Members, View, new_lists
from gpuclust.core.merges import Merges
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric, evaluate
from gpuclust.rules import RULES

ROWS = 150  # two whole tiles and a part of one
MOST_COLUMNS = 512
TOLERANCE = 1e-9  # of the largest distance: far above what float64 rounds away, and far below what float32 does
_GROUPS = 5


def table(d: int) -> np.ndarray:
    """Rows in a few groups. They are positive and within the unit ball, where every formula is defined."""
    rng = np.random.default_rng(0)
    return (rng.random((_GROUPS, d))[rng.integers(_GROUPS, size=ROWS)] + rng.random((ROWS, d))) / (2 * d**0.5)


def width_class(d: int) -> str:
    """Tables whose widths round up to the same multiple of 32 run the same kernels."""
    return f"up to {-(-d // 32) * 32} columns" if d < MOST_COLUMNS - 31 else "many columns"


def distances(points: np.ndarray, metric: Metric) -> np.ndarray:
    """The square matrix, from the formula as it is written."""
    formula, columns, constants = metric
    return np.array([evaluate(formula, row, points, columns, constants) for row in points])


def require_close(found: Any, expected: Any, what: str, largest: float | None = None) -> None:
    largest = np.nanmax(expected) if largest is None else largest
    if not np.allclose(found, expected, 0, TOLERANCE * largest + 1e-14, equal_nan=True):
        raise CheckError(f"{what} differ from the CPU's")


def check_view(backend: Backend, view: View, square: np.ndarray, slots: np.ndarray | None = None) -> None:
    """The passes over pairs, where `square` has the distances among `slots`, or else among all."""
    slots = np.arange(len(square), dtype=np.int32) if slots is None else slots
    sent, apart = backend.asarray(slots), ~np.eye(len(slots), dtype=bool)
    require_close(backend.to_host(backend.cross(view, sent, sent))[apart], square[apart], "the distances")
    if isinstance(view, Centres | Members):
        require_close(backend.to_host(backend.tabulate(view, sent)), square[np.triu(apart)], "the condensed distances")
    lists = new_lists(backend.xp, ROWS)
    backend.scan(view, lists, sent, sent)
    _require_nearest(backend, lists, square, slots, "the scan's")


def _require_nearest(backend: Backend, lists: Any, square: np.ndarray, slots: np.ndarray, whose: str) -> None:
    """A search may leave a few neighbours unproven, with a lower bound. It is broken if it proves hardly any."""
    near, dist = (backend.to_host(field)[slots] for field in (lists.near, lists.dist))
    others = np.where(np.eye(len(slots), dtype=bool), np.inf, square)
    least, proven, largest = np.fmin.reduce(others, axis=1), np.isin(near, slots), np.nanmax(square)
    require_close(np.where(proven, dist, np.maximum(dist, least)), least, f"{whose} least distances", largest)
    require_close(others[proven, slots.searchsorted(near[proven])], least[proven], f"{whose} neighbours", largest)
    if proven.mean() < 0.5:
        raise CheckError(f"most of {whose} neighbours are missing")


def _euclidean(backend: Backend, d: int) -> tuple[Centres, np.ndarray]:
    points, ones = table(d), np.ones(d)
    view = Centres(backend.asarray(points), Metric(SQEUCLIDEAN, backend.asarray(ones)))
    return view, distances(points, Metric(SQEUCLIDEAN, ones))


def _check_searches(backend: Backend) -> None:
    slots = np.arange(ROWS, dtype=np.int32)
    sent = backend.asarray(slots)
    for d in 3, 160:  # narrow and wide tables have different screens
        view, square = _euclidean(backend, d)
        check_view(backend, view, square)
        lists = new_lists(backend.xp, ROWS)
        backend.screen(view).scan(lists, sent, sent)
        backend.settle(view, lists, sent)
        _require_nearest(backend, lists, square, slots, "the screen's")
    (view, square), lists = _euclidean(backend, 3), new_lists(backend.xp, ROWS)
    order = backend.to_host(backend.arrange(view.points))
    require_close(np.sort(order), slots, "the arranged rows")
    backend.descend(view._replace(points=view.points[backend.asarray(order)]), lists, sent, sent)
    _require_nearest(backend, lists, square[np.ix_(order, order)], slots, "the tree's")


def _check_clusters(backend: Backend) -> None:
    """Each even row joins the next, as a summary and as a list of members. Both give mean squared distances."""
    _check_searches(backend)
    (view, square), xp = _euclidean(backend, 3), backend.xp
    kept, slots = np.arange(0, ROWS, 2, dtype=np.int32), xp.arange(ROWS, dtype=np.int32)
    means = square.reshape(len(kept), 2, -1, 2).mean(axis=(1, 3))
    summaries = view._replace(offsets=xp.zeros((ROWS, 3)), spread=xp.zeros(ROWS), divisor=xp.full(ROWS, 0.5))
    merges = Merges(*map(backend.asarray, (kept, kept + 1, square[kept, kept + 1])))
    backend.merge(summaries, RULES["average"], merges, xp.ones(ROWS))
    check_view(backend, summaries, means, kept)
    sizes, unprofiled = xp.full(ROWS, 2, np.int32), (xp.full(ROWS, -1, np.int32), xp.empty((0, ROWS)))
    members = Members(view.points, view.metric, False, slots, slots, sizes, xp.full(ROWS, 0.5), *unprofiled)
    check_view(backend, members, means, kept)


def searches() -> Check:
    return Check("the searches for nearest neighbours", _check_searches)


def clusters() -> Check:
    """All that a Dask worker does."""
    return Check("the searches among clusters", _check_clusters)


def formula(metric: Metric) -> Check:
    """The passes over pairs under one metric, whose columns are on the host."""

    def run(backend: Backend) -> None:
        columns = np.array(metric.columns[:MOST_COLUMNS])
        points = table(len(columns))
        if metric.formula.counted:
            points[:, -1] = np.bitwise_count(points[:, :-1].view(np.uint64)).sum(axis=1)
        view = Centres(backend.asarray(points), metric._replace(columns=backend.asarray(columns)))
        square = distances(points, metric._replace(columns=columns))
        if np.isfinite(square).all():  # as bits, these rows need not suit the metric's count of columns
            check_view(backend, view, square)

    return Check(f"the formula {metric.formula.name}", run)
