"""`cross`, `tabulate`, `scan` and `settle` on a `Members` view, against plain NumPy."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.backends.cuda import CudaBackend, budget
from gpuclust.backends.views import Members, new_lists
from gpuclust.core.ties import ranks
from gpuclust.measures.formulas import CHEBYSHEV, CITYBLOCK, EUCLIDEAN, MINKOWSKI, SQEUCLIDEAN, Metric
from tests.backends.cuda.helpers import blank_lists, download, slots, upload
from tests.backends.cuda.searches import assert_bounds, assert_nearest, hard_tables, searched
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator

# The sizes of the clusters. A negative one has a profile.
MIXES = {
    "single points": [1] * 70,
    "one cluster": [5],
    "small": [1, 2, 1, 3, 1, 1, 7] * 9,
    "on the edges of tiles": [8, 24, 32, 64, 1, 63, 31, 1, 33],
    "mixed": [3, 150, 1, -40, 1, 9, 70, -90, 2, -40, 33],
    "many": [1, 1, 1, 2] * 68 + [20],
}
BOTH_FOLDS = pytest.mark.parametrize("farthest", [True, False], ids=["maximum", "sum"])
BOTH_SCRATCHES = pytest.mark.parametrize("scratch", [2**30, 1], ids=["one block", "least scratch"])


def clusters(sizes, farthest, d=3):
    """Return a view, its live slots and their distances by slot. Points that a profile hides are not to be read."""
    rng, n = np.random.default_rng(0), int(np.abs(sizes).sum())
    points, weights = rng.normal(size=(n, d)), 0.1 + rng.random(n)
    order, starts = rng.permutation(n), np.cumsum([0, *np.abs(sizes)])
    parts = np.split(order, starts[1:-1])
    live = np.array([part.min() for part in parts])
    for part in parts:
        weights[part] /= weights[part].sum()

    def fold(values):
        return np.array([values[part].max(axis=0) if farthest else weights[part] @ values[part] for part in parts])

    profiles, hidden = fold(cdist(points, points)), np.flatnonzero(np.less(sizes, 0))
    distances, by_slot = np.zeros((n, n)), np.full((3, n), -1, np.int32)
    distances[np.ix_(live, live)] = fold(profiles.T)
    by_slot[0, live], by_slot[1, live], by_slot[2, live[hidden]] = starts[:-1], np.abs(sizes), range(len(hidden))
    for position in hidden:
        points[parts[position]] = 1e9
    first, count, profiled = by_slot
    metric, weights = Metric(EUCLIDEAN, np.ones(d)), np.full(n, np.nan) if farthest else weights
    view = Members(points, metric, farthest, slots(order), first, count, weights, profiled, profiles[hidden])
    return view, slots(np.sort(live)), distances


@BOTH_FOLDS
@BOTH_SCRATCHES
@pytest.mark.parametrize("mix", MIXES)
def test_tabulate_and_cross(cuda, mix, scratch, farthest):
    cuda.scratch = scratch
    view, live, distances = clusters(MIXES[mix], farthest)
    rows, columns = np.random.default_rng(1).choice(live, 6), live[::-1].copy()
    sent, send = upload(cuda, view), partial(upload, cuda)
    assert_allclose(cuda.cross(sent, send(rows), send(columns)).get(), distances[np.ix_(rows, columns)], rtol=1e-13)
    expected = distances[np.ix_(live, live)][np.triu_indices(len(live), 1)]
    assert_allclose(cuda.tabulate(sent, send(live)).get(), expected, rtol=1e-13)


def test_no_slots(cuda):
    view, live, _ = (upload(cuda, value) for value in clusters([2, 3], True))
    assert cuda.cross(view, live[:0], live).shape == (0, 2)
    assert cuda.tabulate(view, live[:0]).shape == (0,)


@BOTH_SCRATCHES
@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("few", [False, True], ids=["symmetric", "few rows in groups"])
def test_scan(cuda, mix, scratch, few):
    cuda.scratch = scratch
    view, live, distances = clusters(MIXES[mix], farthest=few)
    rows, groups = (live[:: len(live) // 4 + 1].copy(), slots(np.arange(len(distances)) % 3)) if few else (live, None)
    lists = searched(cuda, partial(cuda.scan, upload(cuda, view)), len(distances), 8, rows, live, groups)
    assert_nearest(lists, distances[rows], rows, live, groups)


@BOTH_FOLDS
@pytest.mark.parametrize("seconds", [budget.LAUNCH_SECONDS, 0], ids=["one launch", "many"])
@pytest.mark.parametrize("sizes", [[3, 150, 1, -40, 130, 9, -90, 2, -40], [550, 3, 600]], ids=["mixed", "giants"])
@pytest.mark.parametrize("screened", [True, False], ids=["screened", "float64 alone"])
def test_settle(cuda, monkeypatch, sizes, seconds, farthest, screened):
    """Lists name any point of every cluster, the row's own too, with bounds that rule none out."""
    monkeypatch.setattr(budget, "LAUNCH_SECONDS", seconds)
    if not screened:
        monkeypatch.setattr(cuda, "_bounds_on", lambda view: None)
    view, live, distances = clusters(sizes, farthest, d=1)
    n, rng = len(distances), np.random.default_rng(1)
    parents, lists = slots(rng.choice(live, n)), blank_lists(n, 16)
    parents[live] = live
    lists.low[live], lists.low[live, -1] = 0.0, np.inf
    for row in live:
        lists.ids[row] = [*rng.permutation([*live, *rng.integers(n, size=15 - len(live))]), -1]
    lists = upload(cuda, lists)
    cuda.settle(upload(cuda, view), lists, upload(cuda, live), upload(cuda, parents))
    lists = download(lists)
    assert_bounds(lists, distances[live], live, live, rtol=1e-16)
    others = distances[live][:, live] + np.diag([np.inf] * len(live))
    assert_array_equal(lists.near[live], live[others.argmin(axis=1)])
    assert_allclose(lists.dist[live], others.min(axis=1), rtol=1e-12)


@on_the_emulator
@BOTH_FOLDS
def test_settle_measures_only_what_can_decide(farthest):
    view, live, _ = clusters([640, 64, 3200], farthest, d=1)
    row, near, far = (int(live[view.count[live] == count][0]) for count in (640, 64, 3200))
    view.points[view.order[view.first[far] :]] += 100
    lists = blank_lists(len(view.points), 4)
    lists.ids[row], lists.low[row] = [far, near, -1, -1], [0, 0, np.inf, np.inf]
    with emulated() as gpu, CudaBackend() as cuda:
        lists = upload(cuda, lists)
        cuda.settle(upload(cuda, view), lists, upload(cuda, slots([row])))
        assert lists.near.get()[row] == near
    pairs = sum(gpu.counts.float64_fmas[name] for name in ("do_chores", "rank_lowest", "settle"))
    assert 0 < pairs < (0.1 if farthest else 1.1) * 640 * 64


@BOTH_FOLDS
@BOTH_SCRATCHES
@pytest.mark.parametrize("precision", ["integer", "single"])
@pytest.mark.parametrize("mix", MIXES)
def test_screened_scan(cuda, mix, precision, scratch, farthest):
    cuda.scratch = scratch
    view, live, distances = clusters(MIXES[mix], farthest)
    sent = upload(cuda, view)
    search = partial(cuda.screen(sent.table, precision).scan, members=sent)
    for rows, groups in (live, None), (live[::4].copy(), slots(np.arange(len(distances)) % 3)):
        lists = searched(cuda, search, len(distances), 8, rows, live, groups)
        listed = assert_bounds(lists, ranks(distances[rows], 0), rows, live, groups)
        if min(MIXES[mix]) > 0:  # else the hidden points stretch the frame
            assert_allclose(lists.low[rows], listed, *((0.02, 0.1) if precision == "integer" else (1e-4, 1e-6)))


@BOTH_SCRATCHES
@pytest.mark.parametrize("precision", ["integer", "single"])
@pytest.mark.parametrize("mix", MIXES)
def test_contenders_give_the_exact_maximum(cuda, mix, precision, scratch):
    cuda.scratch = scratch
    sent, live = (upload(cuda, value) for value in clusters(MIXES[mix], True)[:2])
    found = cuda.screen(sent.table, precision).measure_contenders(sent, live)
    assert_array_equal(found.get(), cuda.tabulate(sent, live).get())


@pytest.mark.parametrize(
    ("precision", "formula"),
    [("integer", EUCLIDEAN), *(("single", norm) for norm in (SQEUCLIDEAN, EUCLIDEAN, CITYBLOCK, CHEBYSHEV, MINKOWSKI))],
    ids=lambda x: getattr(x, "name", x),
)
def test_contenders_on_hard_data(cuda, precision, formula):
    view, live, _ = clusters([1, 2, 9, 4, 17], True, d=9)
    for points in hard_tables(33, 9).values():
        metric = Metric(formula, np.ones(9), (2.5, 0.0, 0.0, 0.0))
        sent, every = upload(cuda, view._replace(points=points.astype(float), metric=metric)), upload(cuda, live)
        found = cuda.screen(sent.table, precision).measure_contenders(sent, every)
        assert_array_equal(found.get(), cuda.tabulate(sent, every).get())


@BOTH_FOLDS
@pytest.mark.parametrize("seconds", [budget.LAUNCH_SECONDS, 0], ids=["by warps", "by chores"])
def test_settle_on_hard_data(cuda, monkeypatch, seconds, farthest):
    """The screen must never change what float64 alone would find."""
    monkeypatch.setattr(budget, "LAUNCH_SECONDS", seconds)
    view, live, _ = clusters([1, 2, 9, 4, 17], farthest, d=9)
    for points in hard_tables(33, 9).values():
        sent, every = upload(cuda, view._replace(points=points.astype(float))), upload(cuda, live)
        lists, distances = blank_lists(33, 8), np.zeros((len(live), 33))
        lists.ids[live], lists.low[live] = [*live, -1, -1, -1], [0] * 5 + [np.inf] * 3
        cuda.settle(sent, lists := upload(cuda, lists), every)
        lists, distances[:, live] = download(lists), cuda.cross(sent, every, every).get()
        assert_bounds(lists, distances, live, live, rtol=1e-16)
        assert_allclose(lists.dist[live], (distances[:, live] + np.diag([np.inf] * 5)).min(axis=1), rtol=1e-10)


@on_the_emulator
def test_the_copy_for_settling_goes_with_its_points():
    view, live, _ = clusters([2, 3], True)
    with emulated() as gpu, CudaBackend() as cuda:
        rows, lists = upload(cuda, live), new_lists(cuda.xp, 5)
        before = gpu.used_bytes
        cuda.settle(upload(cuda, view), lists, rows)
        assert gpu.counts.launches["round_centres"] == 1
        assert gpu.used_bytes == before


def test_sums_repeat_to_the_bit(cuda, on_gpu):
    view, live, distances = clusters(MIXES["mixed"] * (10 if on_gpu else 1), False, d=17)
    search = partial(cuda.scan, upload(cuda, view))
    first, second = (searched(cuda, search, len(distances), 4, live, live) for _ in range(2))
    assert_bounds(first, distances[live], live, live, rtol=1e-12)
    assert_array_equal(first.low, second.low)


@on_the_emulator
def test_scratch_and_launches_are_bounded(monkeypatch):
    with emulated() as gpu, CudaBackend() as cuda:
        view, live, _ = (upload(cuda, value) for value in clusters([1] * 400 + [200], False))
        lists, cuda.scratch = upload(cuda, blank_lists(600, 4)), 2**19
        with gpu.counting() as counts:
            cuda.scan(view, lists, live, live)
        assert counts.peak_bytes <= cuda.scratch
        monkeypatch.setattr(budget, "LAUNCH_SECONDS", 0)
        largest = live[view.count[live] > 1]
        with gpu.counting() as counts:
            cuda.cross(view, largest, largest)
        assert counts.waits >= counts.launches["fold_tiles"] == 4 * 4
