"""Every screen's lists hold lower bounds, pair by pair, which are tight enough to be of use."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust.backends import open_backend
from gpuclust.backends.views import Centres, Members, new_lists
from gpuclust.core.ties import ranks
from gpuclust.measures.formulas import CHEBYSHEV, CITYBLOCK, EUCLIDEAN, SQEUCLIDEAN, Metric
from tests.support.data import hard_to_screen

ROWS = 33  # so that a list of 32 has the bound of every pair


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


@pytest.mark.parametrize(
    "formula", [CITYBLOCK, pytest.param(CHEBYSHEV, marks=pytest.mark.exhaustive)], ids=["sum", "maximum"]
)
def test_norms_without_a_product(formula):
    rng = np.random.default_rng(4)
    groups = np.sort(rng.integers(40, size=2500))[:, None] + rng.normal(0, 0.3, (2500, 9))  # boxes rule out most
    with open_backend("cpu", None, None, 0) as device:
        for table in (*(np.tile(table, 3) for table in hard_tables(rng)), groups):
            view, exact = Centres(table, Metric(formula, np.ones(table.shape[1]))), cdist(table, table, formula.name)
            slots, (precision,) = np.arange(len(table), dtype=np.int32), device.precisions(view)
            bounds = assert_below(device, scanned(device, view, precision, slots, 32), slots, exact)
    np.testing.assert_allclose(bounds, np.sort(exact)[:, 32], rtol=1e-4)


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
