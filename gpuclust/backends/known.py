"""Small jobs whose answers NumPy gives at once, to check a card's primitives against. See `trust`.

The answers do not come from the CPU back end, which would first have to be compiled.
"""

from typing import Any

import numpy as np

from gpuclust.backends.cuda.screen import possible
from gpuclust.backends.protocol import Backend
from gpuclust.backends.trust import Check, CheckError
from gpuclust.backends.views import Array, Centres, Members, View, new_lists
from gpuclust.core.lazy_table import LazyTable, new_offsets
from gpuclust.core.merges import Merges
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric, evaluate
from gpuclust.rules import RULES

ROWS = 150  # two whole tiles and a part of one
MOST_COLUMNS = 512
TOLERANCE = 1e-9  # of the largest distance: far above what float64 rounds away, and far below what float32 does
_GROUPS = 5
_LOOSEST = {
    "integer": 0.1,
    "half": 0.02,
    "single": 4e-3,
}  # how far below a distance a bound may be, as a share of the largest


def table(d: int) -> np.ndarray:
    """Rows in a few groups. They are positive and within the unit ball, where every formula is defined."""
    rng = np.random.default_rng(0)
    return (rng.random((_GROUPS, d))[rng.integers(_GROUPS, size=ROWS)] + rng.random((ROWS, d))) / (2 * d**0.5)


def lazily(backend: Backend, points: Array) -> LazyTable:
    """A known table on the device, rounded to float32."""
    return LazyTable(points.astype(np.float32), backend.xp.arange(ROWS, dtype=np.int32), backend.xp.ones(ROWS))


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


def check_screens(
    backend: Backend, view: Centres | Members, square: np.ndarray, slots: np.ndarray | None = None
) -> None:
    """Every precision that could serve the view, as in `check_view`. A job may never climb to some of them."""
    slots = np.arange(len(square), dtype=np.int32) if slots is None else slots
    sent, members, largest = backend.asarray(slots), view if isinstance(view, Members) else None, square.max()
    others = np.full((len(slots), ROWS + 1), np.inf)  # by slot, and then for padding
    others[:, slots] = square + np.diag([np.inf] * len(slots))
    for precision in possible(view):
        screen = backend.screen(view.table if isinstance(view, Members) else view, precision)
        lists, what = new_lists(backend.xp, ROWS, 16), f"the {precision} screen's"
        screen.scan(lists, sent, sent, members=members)
        ids, low = (backend.to_host(field)[slots] for field in (lists.ids, lists.low))
        bounds = np.repeat(low[:, -1:], ROWS + 1, axis=1)
        np.put_along_axis(bounds, ids, low, axis=1)
        slack = np.take_along_axis(others, ids, axis=1) - low
        if not ((bounds <= others).all() and (slack <= _LOOSEST[precision] * largest).all()):
            raise CheckError(f"{what} bounds do not fit the distances")
        if members is not None and members.farthest:
            found = backend.to_host(screen.measure_contenders(members, sent))  # type: ignore[attr-defined]
            require_close(found, square[np.triu_indices(len(slots), 1)], f"{what} farthest pairs")


def summarised(backend: Backend, points: Array) -> tuple[Centres, np.ndarray, np.ndarray]:
    """Each even row joins the next. Returns their summaries, their mean squared distances, and their slots."""
    kept, metric = np.arange(0, ROWS, 2, dtype=np.int32), Metric(SQEUCLIDEAN, np.ones(points.shape[1]))
    square, offsets = distances(backend.to_host(points[:]), metric), new_offsets(backend.xp, points, None)
    columns, spread, divisor = map(backend.asarray, (metric.columns, np.zeros(ROWS), np.full(ROWS, 0.5)))
    view = Centres(points, metric._replace(columns=columns), offsets, spread, divisor)
    merges = Merges(*map(backend.asarray, (kept, kept + 1, square[kept, kept + 1])))
    backend.merge(view, RULES["average"], merges, backend.asarray(np.ones(ROWS)))
    return view, square.reshape(len(kept), 2, -1, 2).mean(axis=(1, 3)), kept


def paired(
    backend: Backend, table: Centres, square: np.ndarray, farthest: bool
) -> tuple[Members, np.ndarray, np.ndarray]:
    """As `summarised`, but as lists of members, under the table's own metric."""
    slots, pairs = np.arange(ROWS, dtype=np.int32), square.reshape(ROWS // 2, 2, -1, 2)
    arrays = (
        slots,
        slots,
        np.full(ROWS, 2, np.int32),
        np.full(ROWS, 0.5),
        np.full(ROWS, -1, np.int32),
        np.empty((0, ROWS)),
    )
    view = Members(table.points, table.metric, farthest, *map(backend.asarray, arrays))
    return view, (pairs.max if farthest else pairs.mean)(axis=(1, 3)), slots[::2].copy()


def _euclidean(backend: Backend, d: int) -> tuple[Centres, np.ndarray]:
    points, ones = table(d), np.ones(d)
    view = Centres(backend.asarray(points), Metric(SQEUCLIDEAN, backend.asarray(ones)))
    return view, distances(points, Metric(SQEUCLIDEAN, ones))


def _check_searches(backend: Backend) -> None:
    slots = np.arange(ROWS, dtype=np.int32)
    sent = backend.asarray(slots)
    for d in 3, 160:  # one layer of a screen, and several
        view, square = _euclidean(backend, d)
        check_view(backend, view, square)
        check_screens(backend, view, square)
    (view, square), lists = _euclidean(backend, 3), new_lists(backend.xp, ROWS)
    order = backend.to_host(backend.arrange(view.points))
    require_close(np.sort(order), slots, "the arranged rows")
    backend.descend(view._replace(points=view.points[backend.asarray(order)]), lists, sent, sent)
    _require_nearest(backend, lists, square[np.ix_(order, order)], slots, "the tree's")


def _check_clusters(backend: Backend) -> None:
    _check_searches(backend)
    table, square = _euclidean(backend, 3)
    lazy = lazily(backend, table.points)
    for clusters in summarised(backend, table.points), summarised(backend, lazy), paired(backend, table, square, False):
        check_view(backend, *clusters)
        check_screens(backend, *clusters)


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
