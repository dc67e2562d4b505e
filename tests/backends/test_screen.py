"""Every screen's lists hold lower bounds, pair by pair, which are tight enough to be of use."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust.backends import open_backend
from gpuclust.backends.protocol import Precision
from gpuclust.backends.views import Centres, Members, new_lists
from gpuclust.core.ties import ranks
from gpuclust.measures import single
from gpuclust.measures.formulas import (
    BRAYCURTIS,
    CITYBLOCK,
    EUCLIDEAN,
    GOWER,
    JENSENSHANNON,
    MINKOWSKI,
    SQEUCLIDEAN,
    Metric,
    evaluate,
)
from tests.support.data import hard_to_screen
from tests.support.exhaustive import sampled

ROWS = 33  # so that a list of 32 has the bound of every pair

WITH_COLUMNS = "canberra", "braycurtis", "gower", "even_gower", "weighted_cityblock"


def hard_tables(rng):
    yield from (table[-ROWS:] for table in hard_to_screen(rng))
    alike = np.repeat(rng.uniform(0.5, 1, (3, 1500)), 11, axis=0) + 1e-5 * rng.normal(size=(ROWS, 1500))
    yield from (alike, alike * rng.choice([-1, 1], (ROWS, 1)), rng.normal(size=(ROWS, 3)) * 2.0**340)
    # Half the rows round up in every column and half down, so that all the errors point one way.
    steps = rng.integers(-3, 4, (ROWS, 40)) + 0.499 * rng.choice([-1, 1], (ROWS, 1))
    yield np.c_[steps, np.full(ROWS, 127)] * rng.choice([-1, 1], (ROWS, 1))
    yield rng.normal(size=(ROWS, 50)) * 2.0 ** rng.uniform(-60, 0, (ROWS, 1))
    yield rng.choice([-1.0, 1.0], (ROWS, 4100))  # the largest sums of whole numbers


def summaries(device, table, sizes):
    """Ward's view of weighted rows, and its distances."""
    xp, squares = device.xp, cdist(table, table, "sqeuclidean")
    arrays = xp.zeros(table.shape), xp.zeros(len(table)), xp.asarray(0.5 / sizes)
    view = Centres(xp.asarray(table), Metric(SQEUCLIDEAN, xp.ones(table.shape[1])), *arrays)
    return view, squares / np.add.outer(0.5 / sizes, 0.5 / sizes)


def clusters(device, table, formula, farthest):
    """A view of runs of 1 to 4 rows, its slots, and their distances."""
    n, starts = len(table), np.array([0, *(at for at in range(1, len(table)) if at % 10 in (0, 1, 3, 6))], np.int32)
    counts, sizes = np.zeros(n, np.int32), np.diff([*starts, n])
    counts[starts] = sizes
    weights, order, unprofiled = np.repeat(1 / sizes, sizes), np.arange(n, dtype=np.int32), np.full(n, -1, np.int32)
    arrays = map(device.asarray, (order, order, counts, weights, unprofiled, np.empty((0, n))))
    view = Members(device.asarray(table), Metric(formula, device.xp.ones(table.shape[1])), farthest, *arrays)
    fold, pairs = (np.maximum if farthest else np.add).reduceat, cdist(table, table, formula.name)
    exact = np.zeros((n, n))
    exact[np.ix_(starts, starts)] = fold(
        fold(pairs if farthest else pairs * np.outer(weights, weights), starts), starts, 1
    )
    return view, starts, exact


def assert_below(device, lists, slots, exact):
    """Returns each row's bound."""
    ids, low, keys = (device.to_host(field) for field in (lists.ids, lists.low, lists.keys))
    bounds = np.repeat(low[:, -1:], len(exact) + 1, axis=1)
    np.put_along_axis(bounds, ids, low, axis=1)
    among = np.ix_(slots, slots)
    assert (bounds[among] <= ranks(exact, keys)[among])[~np.eye(len(slots), dtype=bool)].all()
    return low[:, -1]


def scanned(device, view, precision, slots, width):
    lists, sent = new_lists(device.xp, len(view.points), width), device.asarray(slots)
    if isinstance(view, Members):
        device.screen(view.table, precision.name).scan(lists, sent, sent, members=view)
    else:
        device.screen(view, precision.name).scan(lists, sent, sent)
    return lists


@pytest.mark.parametrize("width", [4, 32])
def test_no_distance_is_below_its_bound(backend, width):
    rng, slots = np.random.default_rng(0), np.arange(ROWS, dtype=np.int32)
    with open_backend(backend, None, None, 0) as device:
        for table in hard_tables(rng):
            view, exact = summaries(device, table, 10 ** rng.uniform(0, 4, ROWS))
            assert device.precisions(view)
            for precision in device.precisions(view):
                assert_below(device, scanned(device, view, precision, slots, width), slots, exact)


@pytest.mark.parametrize(
    ("formula", "farthest"),
    [(SQEUCLIDEAN, True), (EUCLIDEAN, False), (CITYBLOCK, False)],
    ids=["complete", "average", "city block"],
)
def test_no_distance_between_clusters_is_below_its_bound(backend, formula, farthest):
    with open_backend(backend, None, None, 0) as device:
        for table in hard_tables(np.random.default_rng(1)):
            view, slots, exact = clusters(device, table, formula, farthest)
            for precision in device.precisions(view):
                assert_below(device, scanned(device, view, precision, slots, 16), slots, exact)


@pytest.mark.parametrize("formula", sampled([CITYBLOCK, MINKOWSKI], lambda formula: formula is CITYBLOCK))
def test_boxes_keep_the_bounds_of_a_norm(formula):
    rng = np.random.default_rng(4)
    groups = np.sort(rng.integers(40, size=2500))[:, None] + rng.normal(0, 0.3, (2500, 9))  # they rule out most
    view, slots = Centres(groups, Metric(formula, np.ones(9), (3.0, 0, 0, 0))), np.arange(2500, dtype=np.int32)
    exact = cdist(groups, groups, "minkowski", p=1 if formula is CITYBLOCK else 3)
    with open_backend("cpu", None, None, 0) as device:
        bounds = assert_below(device, scanned(device, view, *device.precisions(view), slots, 32), slots, exact)
    np.testing.assert_allclose(bounds, np.sort(exact)[:, 32], rtol=1e-4)


def tables_for(formula, rng):
    """Views of hard tables, as the formula's own preparation could leave them. The last is ordinary."""
    tiny_differences = 1 + 2.0**-23 * (rng.integers(9, size=(ROWS, 12)) + 0.499 * rng.choice([-1, 1], (ROWS, 1)))
    counts = rng.poisson(0.7, (ROWS, 30)) + np.eye(ROWS, 30)[np.arange(ROWS) % 30]
    near_the_series = (1 + 0.05 * rng.choice([-1, 1], (ROWS, 40))) * (1 + 1e-3 * rng.random((ROWS, 40)))
    hard = [table for table in hard_tables(rng) if abs(table).max() < 1e30 and table.shape[1] < 2000]
    hard += [tiny_differences, counts, near_the_series, 10 ** rng.uniform(-30, 30, (ROWS, 9)), 1e-25 * counts]
    for at, table in enumerate([*hard, rng.random((ROWS, 21))]):
        d, ordinary = table.shape[1], at == len(hard)
        columns = 10 ** rng.uniform(-13 * (at == 1), 0.3, d) if formula.name in WITH_COLUMNS else np.ones(d)
        if formula is JENSENSHANNON or (formula is BRAYCURTIS and at):
            table = abs(table) / (abs(table).sum(axis=1, keepdims=True) if formula is JENSENSHANNON else 1)
        if "incomplete" in formula.name or "gower" in formula.name:
            missing = np.inf if "gower" in formula.name and at % 2 else np.nan
            table = np.where((rng.random(table.shape) < 0.3) & (np.arange(d) > 0), missing, table)
        if formula is GOWER:  # see `mixed._coefficient`
            table, columns = np.c_[table, np.zeros(ROWS)], np.r_[columns, -0.49 * columns[0]]
        for p in [1.1, 8.0] if "minkowski" in formula.name and not ordinary else [3.0]:
            yield Centres(table, Metric(formula, columns, (p, float(d), 0.0, 0.0)))


@pytest.mark.parametrize(
    "formula",
    sampled(single.FORMULAS, lambda formula: formula is JENSENSHANNON),
    ids=lambda formula: formula.name,
)
def test_float32_bounds_the_metrics_without_a_product(backend, formula):
    slots = np.arange(ROWS, dtype=np.int32)
    with open_backend(backend, None, None, 0) as device:
        for points, metric, *_ in tables_for(formula, np.random.default_rng(5)):
            exact = evaluate(formula, points[:, None], points[None], *metric[1:])
            view = Centres(device.asarray(points), metric._replace(columns=device.asarray(metric.columns)))
            lists = scanned(device, view, Precision("single", 0, 0), slots, 32)
            bounds = assert_below(device, lists, slots, exact)
            members, starts, _ = clusters(device, points, SQEUCLIDEAN, True)
            found = device.screen(view).measure_contenders(members._replace(metric=view.metric), device.asarray(starts))
            farthest = np.maximum.reduceat(np.maximum.reduceat(exact, starts), starts, 1)
            np.testing.assert_allclose(device.to_host(found), farthest[np.triu_indices(len(starts), 1)], 1e-9, 1e-300)
    np.testing.assert_allclose(bounds, exact.max(axis=1), rtol=2e-3)


def test_the_farthest_pairs_are_exact(backend):
    rng = np.random.default_rng(2)
    with open_backend(backend, 3, None, 0) as device:
        for table in (*hard_tables(rng), rng.normal(size=(500, 20)), rng.integers(2, size=(300, 9)).astype(float)):
            view, slots, exact = clusters(device, table, SQEUCLIDEAN, True)
            slots = rng.permutation(slots)
            for precision in device.precisions(view):
                found = device.screen(view.table, precision.name).measure_contenders(view, device.asarray(slots))
                expected = exact[np.ix_(slots, slots)][np.triu_indices(len(slots), 1)]
                np.testing.assert_allclose(device.to_host(found), expected, rtol=1e-12)


@pytest.mark.parametrize("d", [2, 50, 400])
def test_the_bounds_are_tight_on_ordinary_data(backend, d):
    slots = np.arange(150, dtype=np.int32)
    with open_backend(backend, None, None, 0) as device:
        view, exact = summaries(device, np.random.default_rng(d).normal(100, size=(150, d)), np.ones(150))
        for precision in device.precisions(view):
            bounds = assert_below(device, scanned(device, view, precision, slots, 16), slots, exact)
            assert ((exact + np.diag([np.inf] * 150)).min(axis=1) < bounds).all()


def test_guided_bounds_hold_and_are_tight():
    rng = np.random.default_rng(3)
    with open_backend("cpu", None, None, 0) as device:
        for table in (*hard_tables(rng), ordinary := rng.normal(size=(200, 70))):
            view, slots, exact = clusters(device, table, SQEUCLIDEAN, True)
            means, _ = summaries(device, table, np.ones(len(table)))
            for slot in slots:
                steps = table[slot : slot + view.count[slot]] - table[slot]
                means.offsets[slot], means.spread[slot] = steps.mean(axis=0), steps.var(axis=0).sum()
            for name, *_ in device.precisions(view):
                lists = new_lists(np, len(table), 8)
                device.screen(view.table, name).scan_farthest(lists, slots, slots, view, device.screen(means, name))
                assert_below(device, lists, slots, exact)
                if table is ordinary:
                    found = np.take_along_axis(exact[slots], lists.ids[slots], axis=1)
                    np.testing.assert_allclose(lists.low[slots], found, rtol=0.05)
