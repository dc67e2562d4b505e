"""`merge` and `ordered` against the textbook loop on a full matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage

from gpuclust.backends.cuda import CudaBackend, merging
from gpuclust.backends.views import Stored, condensed_starts
from gpuclust.core.merges import Merges
from gpuclust.core.ties import levels, row_keys
from gpuclust.rules import RULES
from tests.backends.cuda.helpers import (
    blank_lists,
    condensed,
    download,
    make_view,
    matrix,
    run_ordered,
    slots,
    table,
    upload,
)
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator

ON_CENTRES = ["average", "weighted", "centroid", "median", "ward"]


def merge_naively(square, sizes, rule, kept, gone, height):
    merged = rule.update(square[kept], square[gone], height, sizes[kept], sizes[gone], sizes, rule.beta)
    square[kept] = square[:, kept] = merged
    sizes[kept], sizes[gone] = sizes[kept] + sizes[gone], 0


def among_live(square, sizes):
    """The matrix, with infinity outside the pairs i < j of live slots."""
    return np.where(np.triu(np.outer(sizes > 0, sizes > 0), 1), square, np.inf)


def textbook(square, sizes, rule, ceiling=np.inf):
    merges, keys = [], row_keys(np.arange(len(sizes)))
    while np.count_nonzero(sizes) > 1:
        among = levels(among_live(square, sizes))
        kept, gone = min(np.argwhere(among == among.min()).tolist(), key=lambda pair: sorted(keys[pair]))
        if square[kept, gone] > ceiling:
            break
        keys[kept] = min(keys[kept], keys[gone])
        merges.append((kept, gone, square[kept, gone]))
        merge_naively(square, sizes, rule, *merges[-1])
    return np.array(merges).reshape(-1, 3)


def summaries(rule, sizes, d):
    """Single points as a `Centres` view on which `rule` works."""
    n = len(sizes)
    view = table(1e6 + np.random.default_rng(5).normal(size=(n, d)))._replace(offsets=np.zeros((n, d)))
    return view._replace(spread=np.zeros(n), divisor=np.full(n, rule.divisor(sizes)))


def some_sizes(n, gone=0.2):
    rng = np.random.default_rng(6)
    return np.where(rng.random(n) < gone, 0, rng.uniform(1, 4, n))


def disjoint_pairs(square, sizes, count):
    pairs = np.sort(np.random.default_rng(7).permutation(np.flatnonzero(sizes))[: 2 * count].reshape(count, 2))
    kept, gone = pairs[pairs[:, 0].argsort()].T.copy()
    return Merges(slots(kept), slots(gone), square[kept, gone])


def check_merge(cuda, view, rule, merges, sizes, **options):
    square, on_device, device_sizes = matrix(view), upload(cuda, view), upload(cuda, sizes)
    cuda.merge(on_device, rule, upload(cuda, merges), device_sizes, **options)
    for kept, gone, _ in zip(*merges, strict=True):
        merge_naively(square, sizes, rule, kept, gone, square[kept, gone])
    assert_array_equal(device_sizes.get(), sizes)
    assert_allclose(among_live(matrix(download(on_device)), sizes), among_live(square, sizes), rtol=1e-11)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("kind", "n", "count"), [("condensed", 300, 100), ("square", 300, 1), ("condensed", 9, 0)])
def test_merge_stored(cuda, name, kind, n, count):
    view, sizes = make_view(kind, n), some_sizes(n)
    check_merge(cuda, view, RULES[name], disjoint_pairs(matrix(view), sizes, count), sizes)


@pytest.mark.parametrize("name", ON_CENTRES)
def test_merge_centres(cuda, name):
    sizes = some_sizes(40, gone=0)
    view = summaries(RULES[name], sizes, d=35)
    check_merge(cuda, view, RULES[name], disjoint_pairs(matrix(view), sizes, 13), sizes)


@pytest.mark.parametrize("name", ON_CENTRES)
def test_chained_merges_build_on_each_other(cuda, name, monkeypatch):
    monkeypatch.setattr(merging, "LAUNCH_STEPS", 8)
    rule, sizes = RULES[name], some_sizes(40, gone=0)
    view = summaries(rule, sizes, d=35)
    kept, gone, height = textbook(matrix(view), sizes.copy(), rule)[:30].T.copy()
    check_merge(cuda, view, rule, Merges(slots(kept), slots(gone), height), sizes, chained=True)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("kind", ["table", "ties"])
def test_ordered_stored_is_the_textbook_loop_to_the_bit(cuda, name, kind):
    square, sizes = matrix(make_view(kind, 90, d=3)), some_sizes(90)
    device_sizes = upload(cuda, sizes)
    found = run_ordered(cuda, upload(cuda, condensed(square)), RULES[name], device_sizes)
    assert_array_equal(found, textbook(square, sizes, RULES[name]))
    assert_array_equal(device_sizes.get(), sizes)


@pytest.mark.parametrize("name", ON_CENTRES)
def test_ordered_centres(cuda, name):
    rule, sizes = RULES[name], some_sizes(80, gone=0)
    view = summaries(rule, sizes, d=6)
    on_device, lists, every = (upload(cuda, value) for value in (view, blank_lists(80, 4), slots(range(80))))
    cuda.scan(on_device, lists, every, every)
    found = run_ordered(cuda, on_device, rule, upload(cuda, sizes), lists=lists)
    assert_allclose(found, textbook(matrix(view), sizes, rule), rtol=1e-11)


@pytest.mark.parametrize("stored", [True, False], ids=["stored", "centres"])
def test_ordered_across_blocks_and_launches_stops_at_the_ceiling(cuda, stored, monkeypatch):
    monkeypatch.setattr(merging, "LAUNCH_STEPS", 7)
    monkeypatch.setattr(merging, "ONE_BLOCK_CELLS", 0)
    monkeypatch.setattr(merging, "multiprocessors", lambda: 2)  # so that some threads own two slots
    rule, sizes = RULES["centroid"], some_sizes(1100, gone=0)
    view = summaries(rule, sizes, d=2)
    square = matrix(view)
    ceiling = np.sort(square[np.triu_indices(1100, 1)])[60] * 1.001
    on_device = upload(cuda, condensed(square) if stored else view)
    found = run_ordered(cuda, on_device, rule, upload(cuda, sizes), ceiling=ceiling)
    assert 30 < len(found) < 100
    assert_allclose(found, textbook(square, sizes, rule, ceiling), rtol=1e-11)
    assert_allclose(among_live(matrix(download(on_device)), sizes), among_live(square, sizes), rtol=1e-9)


@pytest.mark.parametrize("sizes", [[1.0], [0.0, 1.0], [1.0, 1.0]])
def test_ordered_with_nothing_to_merge(cuda, sizes):
    view = upload(cuda, condensed(1 - np.eye(len(sizes))))
    assert not len(run_ordered(cuda, view, RULES["median"], upload(cuda, np.array(sizes)), ceiling=0.5))


@on_the_emulator
def test_the_ordered_loop_makes_no_round_trip_per_merge():
    with emulated() as gpu, CudaBackend() as cuda:
        view, sizes = upload(cuda, make_view("condensed", 200)), cuda.xp.ones(200)
        with gpu.counting() as counts:
            assert len(run_ordered(cuda, view, RULES["centroid"], sizes)) == 199
        assert counts.launches["merge_in_order"] == 1
        assert counts.launches.total() <= 20
        assert counts.waits <= 5
        assert counts.bytes_to_host <= 25 * 200


def test_ordered_on_a_full_grid_matches_scipy(cuda, on_gpu):
    n = 6000 if on_gpu else 300
    view = make_view("table", n, d=8)
    every, starts = upload(cuda, slots(range(n))), condensed_starts(cuda.xp, n)
    stored = Stored(cuda.tabulate(upload(cuda, view), every), starts)
    found = run_ordered(cuda, stored, RULES["centroid"], cuda.xp.ones(n))
    assert_allclose(np.sqrt(found[:, 2]), linkage(view.points, "centroid")[:, 2], rtol=1e-9)


def test_the_far_end_of_a_matrix(cuda, on_gpu):
    n = 66_000 if on_gpu else 100  # more than 2**31 cells on a GPU
    if cuda.free_memory() < 4.2 * n * n:
        pytest.skip("needs 19 GB of device memory")
    line = np.cumsum(np.arange(n, 0, -1.0))  # the gaps shrink, so the last cells decide
    every = upload(cuda, slots(range(n)))
    view = Stored(cuda.tabulate(upload(cuda, table(line[:, None])), every), condensed_starts(cuda.xp, n))
    sizes, lists, rule = cuda.xp.ones(n), upload(cuda, blank_lists(n, 4)), RULES["single"]
    cuda.merge(view, rule, upload(cuda, Merges(slots([n - 2]), slots([n - 1]), np.ones(1))), sizes)
    cuda.scan(view, lists, every[:-1], every[:-1])
    assert_array_equal(lists.near.get()[:-2], np.arange(1, n - 1))
    assert run_ordered(cuda, view, rule, sizes, ceiling=9.5).tolist() == [[n - 3, n - 2, 4], [n - 4, n - 3, 9]]
