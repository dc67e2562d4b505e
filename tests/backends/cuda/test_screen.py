"""The screen's lists hold lower bounds on any data, and tight ones on ordinary data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.backends.cuda import CudaBackend, budget, screen
from tests.backends.cuda.helpers import blank_lists, make_view, matrix, slots, table, upload
from tests.backends.cuda.searches import assert_bounds, hard_tables, searched, some_slots, summarised
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator

BOTH_ROUTES = pytest.mark.parametrize("d", [9, 130], ids=["fused", "cublas"])


def screened(cuda, view, k, rows, targets, groups=None):
    return searched(cuda, cuda.screen(upload(cuda, view)).scan, len(view.points), k, rows, targets, groups)


def check_tight(lists, distances, rows, targets, groups=None):
    listed = assert_bounds(lists, distances, rows, targets, groups)
    assert_allclose(lists.low[rows], listed, rtol=0.004, atol=0.002)


@BOTH_ROUTES
@pytest.mark.parametrize("name", hard_tables(9, 1))
def test_bounds_hold_on_hard_data(cuda, name, d):
    plain, every = table(hard_tables(64, d)[name]), slots(range(64))
    for view in plain, summarised(plain, 2), summarised(plain, 80):
        assert_bounds(screened(cuda, view, 8, every, every), matrix(view), every, every)


@BOTH_ROUTES
def test_offsets_that_cancel_their_points(cuda, d):
    """Such centres are known only to the last digit of the points, which here is coarser than the centres' spacing."""
    rng, every = np.random.default_rng(0), slots(range(64))
    points = np.where(every[:, None] % 4, rng.normal(size=(64, d)), 2.0**55)
    view = summarised(table(points), 0)._replace(offsets=np.where(points < 9, 0.0, -points), spread=np.zeros(64))
    assert_bounds(screened(cuda, view, 32, every, every), matrix(view), every, every)


@BOTH_ROUTES
def test_spreads_beyond_single_precision(cuda, d):
    every = slots(range(20))
    view = make_view("summaries", 20, d)._replace(spread=np.where(every < 3, 1.0, 2.0**700))
    assert_bounds(screened(cuda, view, 8, every, every), matrix(view), every, every)


@pytest.mark.parametrize(
    ("n", "d", "k"), [(1, 1, 4), (5, 2, 8), (270, 32, 4), (130, 33, 16), (40, 96, 32), (140, 128, 4), (140, 129, 32)]
)
@pytest.mark.parametrize("kind", ["table", "summaries"])
def test_every_shape(cuda, kind, n, d, k):
    view, every = make_view(kind, n, d), slots(range(n))
    check_tight(screened(cuda, view, k, every, every), matrix(view), every, every)


@BOTH_ROUTES
@pytest.mark.parametrize("scratch", [2**30, 2**12], ids=["in parts", "in batches"])
def test_few_rows_in_groups(cuda, scratch, d):
    cuda.scratch = scratch
    view, groups = make_view("table", 600, d), slots(np.arange(600) % 3)
    rows, targets = slots(range(0, 600, 15 if scratch < 2**30 else 150)), some_slots(600, 0.9, 1)[1]
    distances = cdist(view.points[rows], view.points, "sqeuclidean")
    check_tight(screened(cuda, view, 8, rows, targets, groups), distances, rows, targets, groups)


@BOTH_ROUTES
def test_refresh_follows_the_view(cuda, d):
    view, every = make_view("summaries", 40, d), slots(range(40))
    sent = upload(cuda, view)
    rounded = cuda.screen(sent)
    for field in "offsets", "spread", "divisor":
        getattr(view, field)[::3] /= 4
        getattr(sent, field)[::3] /= 4
    rounded.refresh(upload(cuda, every[::3]))
    check_tight(searched(cuda, rounded.scan, 40, 4, every, every), matrix(view), every, every)


def ordinary(name, n):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, {"embeddings": 384, "blobs": 50}.get(name, 32)))
    if name == "embeddings":
        return points / np.linalg.norm(points, axis=1, keepdims=True)
    if name == "outliers":
        points[1::50] *= 2.0**350
    return points + {"blobs": rng.uniform(-10, 10, (4, 50))[np.arange(n) % 4], "offset": 1.7e9}.get(name, 0)


@pytest.mark.parametrize("name", ["normal", "embeddings", "blobs", "offset", "outliers"])
def test_settle_proves_every_ordinary_row(cuda, on_gpu, name):
    n = 200_000 if on_gpu else 1500
    points, every = ordinary(name, n), slots(range(n))
    rows = every if on_gpu else every[::50].copy()
    view, lists, sent = (upload(cuda, value) for value in (table(points), blank_lists(n, 16), rows))
    cuda.screen(view).scan(lists, sent, upload(cuda, every))
    cuda.settle(view, lists, sent)
    near, checked = lists.near.get(), every[:: n // 30 // 50 * 50]
    assert (near[rows[rows % 50 != 1]] >= 0).all()
    assert_array_equal(near[checked], cdist(points[checked], points).argpartition(1, axis=1)[:, 1])


@BOTH_ROUTES
def test_ties_fall_the_same_way_every_time(cuda, d):
    view, (rows, targets) = make_view("ties", 300, d), some_slots(300, 1, 10)
    first, second = (screened(cuda, view, 4, rows, targets) for _ in range(2))
    assert_array_equal(first.ids, second.ids)


@on_the_emulator
@BOTH_ROUTES
def test_scratch_and_launches_are_bounded(monkeypatch, d):
    with emulated() as gpu, CudaBackend() as cuda:
        every = upload(cuda, slots(range(900)))
        lists, rounded = upload(cuda, blank_lists(900, 4)), cuda.screen(upload(cuda, make_view("table", 900, d)))
        cuda.scratch = 2**19 if d > 128 else 2**16
        with gpu.counting() as counts:
            rounded.scan(lists, every[:200], every)
        assert counts.peak_bytes <= cuda.scratch
        monkeypatch.setattr(budget, "LAUNCH_SECONDS", 0)
        with gpu.counting() as counts:
            rounded.scan(lists, every[:8], every)
        assert counts.waits == 900 // screen.STAGE_TARGETS


@on_the_emulator
def test_cards_without_the_fused_instructions_use_cublas():
    view, every = make_view("table", 40), slots(range(40))
    with emulated(capability=70) as gpu, CudaBackend() as cuda:
        cublas, handle = cuda.xp.cuda.cublas, cuda.xp.cuda.get_cublas_handle()
        cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_DEVICE)  # as another user of the handle may leave it
        check_tight(screened(cuda, view, 4, every, every), matrix(view), every, every)
        assert gpu.counts.launches["gemmEx"] == 1
        assert cublas.getPointerMode(handle) == cublas.CUBLAS_POINTER_MODE_DEVICE
        cublas.setPointerMode(handle, cublas.CUBLAS_POINTER_MODE_HOST)
