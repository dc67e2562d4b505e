"""The screen's lists hold lower bounds on any data, and tight ones on ordinary data."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gpuclust.backends.cuda import CudaBackend, screen
from gpuclust.core.ties import ranks
from gpuclust.measures.formulas import CHEBYSHEV, CITYBLOCK, EUCLIDEAN, MINKOWSKI, SQEUCLIDEAN, Metric
from tests.backends.cuda.helpers import blank_lists, download, make_view, matrix, slots, table, upload
from tests.backends.cuda.searches import assert_bounds, hard_tables, searched, some_slots, summarised
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator
from tests.support import cards

EVERY_PRECISION = pytest.mark.parametrize("precision", ["integer", "half", "single"])
LOOSENESS = {"integer": (0.04, 0.1), "half": (0.004, 0.002), "single": (1e-4, 1e-6)}  # relative, and absolute
NORMS = {
    "euclidean": (EUCLIDEAN, 2),
    "cityblock": (CITYBLOCK, 1),
    "chebyshev": (CHEBYSHEV, np.inf),
    "minkowski 1.1": (MINKOWSKI, 1.1),
    "minkowski 8": (MINKOWSKI, 8),
}


def screened(cuda, precision, view, k, rows, targets, groups=None):
    return searched(cuda, cuda.screen(upload(cuda, view), precision).scan, len(view.points), k, rows, targets, groups)


def check_every_pair(cuda, precision, view):
    """A list of 32 has room for all the others, so each pair shows its own bound."""
    every = slots(range(len(view.points)))
    lists = screened(cuda, precision, view, 32, every, every)
    assert (lists.ids[:, : len(every) - 1] >= 0).all()
    assert_bounds(lists, ranks(matrix(view), lists.keys), every, every)


def check_tight(precision, lists, distances, rows, targets, groups=None):
    assert_allclose(lists.low[rows], assert_bounds(lists, distances, rows, targets, groups), *LOOSENESS[precision])


def under(norm, points):
    formula, p = NORMS[norm]
    return table(points)._replace(metric=Metric(formula, np.ones(points.shape[1]), (p, 0.0, 0.0, 0.0)))


@EVERY_PRECISION
@pytest.mark.parametrize("name", hard_tables(9, 1))
def test_bounds_hold_on_hard_data(cuda, name, precision):
    for d in 1, 9, 130:
        plain = table(hard_tables(33, d)[name])
        for view in plain, summarised(plain, 2), summarised(plain, 80), under("euclidean", plain.points):
            check_every_pair(cuda, precision, view)


@pytest.mark.parametrize("norm", NORMS)
def test_bounds_hold_under_every_norm(cuda, norm):
    for d in 1, 20:
        for points in hard_tables(33, d).values():
            check_every_pair(cuda, "single", under(norm, points))
    view, every = under(norm, make_view("table", 70, 20).points), slots(range(70))
    check_tight("single", screened(cuda, "single", view, 8, every, every), matrix(view), every, every)


@EVERY_PRECISION
def test_offsets_that_cancel_their_points(cuda, precision):
    """Such centres are known only to the last digit of the points, which here is coarser than the centres' spacing."""
    points = np.where(np.arange(33)[:, None] % 4, np.random.default_rng(0).normal(size=(33, 9)), 2.0**55)
    view = summarised(table(points), 0)._replace(offsets=np.where(points < 9, 0.0, -points), spread=np.zeros(33))
    check_every_pair(cuda, precision, view)


@EVERY_PRECISION
def test_spreads_and_divisors_beyond_single_precision(cuda, precision):
    view = make_view("summaries", 20, 9)
    check_every_pair(cuda, precision, view._replace(spread=np.where(np.arange(20) < 3, 1.0, 2.0**700)))
    for factor in 2.0**-300, 2.0**300:
        check_every_pair(cuda, precision, view._replace(divisor=view.divisor * factor))


@EVERY_PRECISION
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 4), (5, 2, 8), (270, 32, 4), (130, 33, 16), (200, 129, 32)])
@pytest.mark.parametrize("kind", ["table", "summaries"])
def test_every_shape(cuda, kind, n, d, k, precision):
    view, every = make_view(kind, n, d), slots(range(n))
    check_tight(precision, screened(cuda, precision, view, k, every, every), matrix(view), every, every)


@EVERY_PRECISION
@pytest.mark.parametrize("scratch", [2**30, 2**10], ids=["in parts", "whole"])
def test_few_rows_in_groups(cuda, scratch, precision):
    cuda.scratch = scratch
    view, groups = make_view("table", 600, 70), slots(np.arange(600) % 3)
    rows, targets = slots(range(0, 600, 17)), some_slots(600, 0.9, 1)[1]
    distances = cdist(view.points[rows], view.points, "sqeuclidean")
    lists = screened(cuda, precision, view, 8, rows, targets, groups)
    check_tight(precision, lists, distances, rows, targets, groups)


@EVERY_PRECISION
def test_refresh_follows_the_view(cuda, precision):
    view, every = make_view("summaries", 40, 9), slots(range(40))
    sent = upload(cuda, view)
    rounded = cuda.screen(sent, precision)
    for field in "offsets", "spread", "divisor":
        getattr(view, field)[::3] /= 4
        getattr(sent, field)[::3] /= 4
    rounded.refresh(upload(cuda, every[::3]))
    check_tight(precision, searched(cuda, rounded.scan, 40, 4, every, every), matrix(view), every, every)


@EVERY_PRECISION
@pytest.mark.parametrize("formula", [SQEUCLIDEAN, EUCLIDEAN], ids=["squares", "roots"])
def test_targets_are_raised_to_their_floors(cuda, precision, formula):
    view, every = make_view("table", 100, 9), slots(range(100))
    view = view._replace(metric=view.metric._replace(formula=formula))
    floors = np.where(every % 2, 1000.0, 0.0)
    lists = upload(cuda, blank_lists(100, 8)._replace(floors=floors))
    cuda.screen(upload(cuda, view), precision).scan(lists, upload(cuda, every[::2].copy()), upload(cuda, every))
    assert not (lists.ids.get()[::2] % 2).any()
    check_tight(precision, download(lists), np.maximum(matrix(view), floors)[::2], every[::2], every)


def ordinary(name, n):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n, {"embeddings": 384, "blobs": 50}.get(name, 32)))
    if name == "embeddings":
        return points / np.linalg.norm(points, axis=1, keepdims=True)
    if name == "outliers":
        points[1::50] *= 2.0**350
    if name == "far groups":
        return points + 1e3 * rng.normal(size=(4, 32))[np.arange(n) % 4]
    return points + {"blobs": rng.uniform(-10, 10, (4, 50))[np.arange(n) % 4], "offset": 1.7e9}.get(name, 0)


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *product(["normal", "embeddings", "offset", "outliers"], LOOSENESS),
        *product(["blobs"], ["half", "single"]),
        ("far groups", "single"),
    ],
)
def test_settle_proves_every_ordinary_row(cuda, on_gpu, name, precision):
    n = 200_000 if on_gpu and precision != "integer" else 1500
    points, every = ordinary(name, n), slots(range(n))
    rows = every if on_gpu else every[::50].copy()
    view, lists, sent = (upload(cuda, value) for value in (table(points), blank_lists(n, 16), rows))
    cuda.screen(view, precision).scan(lists, sent, upload(cuda, every))
    cuda.settle(view, lists, sent)
    near, checked = lists.near.get(), every[:: n // 30 // 50 * 50]
    assert (near[rows[rows % 50 != 1]] >= 0).all()
    assert_array_equal(near[checked], cdist(points[checked], points).argpartition(1, axis=1)[:, 1])


@EVERY_PRECISION
def test_ties_fall_the_same_way_every_time(cuda, precision):
    view, (rows, targets) = make_view("ties", 300, 9), some_slots(300, 1, 10)
    first, second = (screened(cuda, precision, view, 4, rows, targets) for _ in range(2))
    assert_array_equal(first.ids, second.ids)


@on_the_emulator
@EVERY_PRECISION
def test_scratch_is_bounded(precision):
    with emulated(multiprocessors=40) as gpu, CudaBackend() as cuda:
        every, view = upload(cuda, slots(range(900))), upload(cuda, make_view("table", 900, 9))
        lists, rounded, cuda.scratch = upload(cuda, blank_lists(900, 4)), cuda.screen(view, precision), 2**15
        with gpu.counting() as counts:
            rounded.scan(lists, every[:200], every)
        assert 0 < counts.peak_bytes <= cuda.scratch


@on_the_emulator
def test_cards_without_the_tensor_instructions_multiply_bytes_in_tiles():
    with emulated(capability=70) as gpu, CudaBackend() as cuda:
        view, every = make_view("summaries", 70, 70), slots(range(70))
        assert screen.possible(view) == ["integer", "single"]
        check_tight("integer", screened(cuda, "integer", view, 4, every, every), matrix(view), every, every)
        for points in hard_tables(33, 9).values():
            check_every_pair(cuda, "integer", table(points))
    assert "screen_fused" not in gpu.counts.launches


@on_the_emulator
@pytest.mark.parametrize(
    ("card", "formula", "d", "names"),
    [
        (cards.RTX_4090, SQEUCLIDEAN, 16, ["half", "single"]),
        (cards.RTX_4090, SQEUCLIDEAN, 384, ["integer", "half", "single"]),
        (cards.T4, CITYBLOCK, 3, ["single"]),
        (cards.H100, CITYBLOCK, 3, []),
    ],
)
def test_a_precision_is_offered_only_where_it_saves_time(card, formula, d, names):
    with emulated(card), CudaBackend() as cuda:
        offered = cuda.precisions(table(np.empty((1, d)))._replace(metric=Metric(formula, None)))
    assert [precision.name for precision in offered] == names
    assert (np.diff([0, *(precision.cost for precision in offered), 1]) > 0).all()


@on_the_emulator
@pytest.mark.parametrize("p", [0.5, 9.0])
def test_minkowski_is_not_screened_beyond_what_its_bound_covers(p):
    view = table(np.zeros((1, 2)))._replace(metric=Metric(MINKOWSKI, np.ones(2), (p, 0.0, 0.0, 0.0)))
    with emulated(cards.T4), CudaBackend() as cuda:
        assert not cuda.precisions(upload(cuda, view))
