"""No launch outlasts its budget. The card here is so slow that a few hundred rows take each primitive many."""

from collections import defaultdict

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpuclust.backends.cuda import CudaBackend, budget, launch
from gpuclust.backends.cuda.sweep import WARP
from gpuclust.backends.cuda.tiles import TILE
from gpuclust.backends.views import Centres, Members
from gpuclust.core.merges import Merges
from gpuclust.measures.formulas import EUCLIDEAN, JENSENSHANNON, MINKOWSKI, Metric
from gpuclust.rules import RULES
from tests.backends.cuda.helpers import blank_lists, condensed, download, make_view, matrix, run_ordered, slots, upload
from tests.backends.cuda.searches import assert_nearest
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator
from tests.support.cards import CARDS, RTX_3060

N, PAIRS = 200, 2 * TILE**2
EVERY = slots(range(N))


@pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)
@pytest.mark.parametrize("d", [2, 384])
@pytest.mark.parametrize(("formula", "instructions"), [(EUCLIDEAN, 2), (JENSENSHANNON, 72), (MINKOWSKI, 100)])
def test_the_budget_follows_the_formula_and_the_card(monkeypatch, card, d, formula, instructions):
    monkeypatch.setattr(budget, "current_card", lambda: card)
    view = Centres(np.empty((1, d)), Metric(formula, None))
    assert budget.lone_pairs(view) <= budget.tile_pairs(view)
    seconds = budget.tile_pairs(view) * d * instructions / card.float64_rate
    assert (0.05 if d > 2 else 0) < seconds < 0.5
    assert 0.05 < budget.pairs_in_launch(budget.fused_seconds(128, "half")) * 128 / card.tensor_rate < 0.5


@pytest.fixture
def cuda():
    with emulated(), CudaBackend() as backend:
        yield backend


@pytest.fixture
def launches(monkeypatch):
    """The threads and arguments of each launch, by kernel."""
    seen, call = defaultdict(list), launch.Kernel.__call__

    def record(kernel, blocks, *arguments):
        seen[kernel.name].append((int(np.prod(blocks)), arguments))
        call(kernel, blocks, *arguments)

    monkeypatch.setattr(launch.Kernel, "__call__", record)
    return seen


def slowed(cuda, monkeypatch, view):
    """Return `view` on a card that measures `PAIRS` of its pairs in a launch."""
    rate = (PAIRS + 0.5) * budget.pair_operations(view) / (budget.LAUNCH_SECONDS * budget._EFFICIENCY)
    card = RTX_3060._replace(clock=RTX_3060.clock * rate / RTX_3060.float64_rate)
    monkeypatch.setattr(budget, "current_card", lambda: card)
    monkeypatch.setattr(budget, "_SLOWEST_MULTIPROCESSOR", rate)
    assert budget.tile_pairs(view) == budget.lone_pairs(view) == budget.block_pairs(view) == PAIRS
    return upload(cuda, view)


def assert_bounded(pairs, most=PAIRS):
    assert len(pairs) > 1
    assert max(pairs) <= most


@on_the_emulator
def test_cross_and_tabulate(cuda, monkeypatch, launches):
    view, every = make_view("table", N), upload(cuda, EVERY)
    sent, square = slowed(cuda, monkeypatch, view), matrix(view)
    assert_allclose(cuda.cross(sent, every, every).get(), square, rtol=1e-13)
    assert_allclose(cuda.tabulate(sent, every).get(), square[np.triu_indices(N, 1)], rtol=1e-13)
    for name in "cross", "tabulate":
        assert_bounded([blocks * TILE**2 for blocks, _ in launches[name]])


@on_the_emulator
def test_scan_and_settle(cuda, monkeypatch, launches):
    view, every, lists = make_view("table", N), upload(cuda, EVERY), upload(cuda, blank_lists(N, 4))
    sent = slowed(cuda, monkeypatch, view)
    cuda.scan(sent, lists, every, every)
    assert_nearest(download(lists), matrix(view), EVERY, EVERY)
    assert_bounded([len(arguments[2]) * len(arguments[4]) for _, arguments in launches["scan"]])
    nearest = lists.near.get()
    lists.near.fill(-1)
    cuda.settle(sent, lists, every)
    assert lists.near.get().tolist() == nearest.tolist()
    assert_bounded([len(arguments[2]) * 2 * WARP for _, arguments in launches["settle"]])


@on_the_emulator
def test_descend(cuda, monkeypatch, launches):
    view, every, lists = make_view("table", N, d=2), upload(cuda, EVERY), upload(cuda, blank_lists(N, 4))
    cuda.descend(slowed(cuda, monkeypatch, view), lists, every, every)
    assert_nearest(download(lists), matrix(view), EVERY, EVERY)
    assert_bounded([blocks * 4 * N for blocks, _ in launches["descend"]], PAIRS + 4 * N)


@on_the_emulator
def test_screen(cuda, monkeypatch, launches):
    n = 3 * N
    view, every, lists = (upload(cuda, x) for x in (make_view("table", n, d=32), slots(range(n)), blank_lists(n, 4)))
    monkeypatch.setattr(budget, "current_card", lambda: RTX_3060._replace(clock=4000.0))
    cuda.screen(view, "half").scan(lists, every, every)
    pairs = [len(search.rows) * len(search.targets) for _, (_, search, _) in launches["screen_fused"]]
    assert_bounded(pairs, budget.pairs_in_launch(budget.fused_seconds(32, "half")))


@on_the_emulator
def test_the_ordered_loop_and_chained_merges(cuda, monkeypatch, launches):
    rule, view = RULES["centroid"], make_view("summaries", N)
    sent = slowed(cuda, monkeypatch, condensed(matrix(make_view("table", N))))
    assert len(run_ordered(cuda, sent, rule, cuda.asarray(np.ones(N)))) == N - 1
    assert_bounded([(arguments[5] - arguments[4]) * N for _, arguments in launches["find_neighbours"]])
    assert_bounded([arguments[5] * arguments[7] for _, arguments in launches["merge_in_order"]])

    chain, sizes = Merges(slots(np.zeros(N - 1)), EVERY[1:], np.ones(N - 1)), cuda.asarray(np.ones(N))
    cuda.merge(slowed(cuda, monkeypatch, view), rule, upload(cuda, chain), sizes, chained=True)
    assert sizes.get()[0] == N
    assert_bounded([len(arguments[1].kept) * WARP for _, arguments in launches["merge_centres"]])


@on_the_emulator
def test_members(cuda, monkeypatch, launches):
    points, live = make_view("table", 3 * N, d=1).points, slots([0, N, 2 * N])
    first, count = np.arange(3 * N, dtype=np.int32), np.full(3 * N, N, np.int32)
    unprofiled = np.full(3 * N, -1, np.int32), np.empty((0, 3 * N))
    view = Members(points, Metric(EUCLIDEAN, np.ones(1)), True, first, first, count, np.ones(3 * N), *unprofiled)
    farthest = np.abs(points - points.T).reshape(3, N, 3, N).max(axis=(1, 3)) + np.diag([np.inf] * 3)
    sent, rows, lists = slowed(cuda, monkeypatch, view), upload(cuda, live), upload(cuda, blank_lists(3 * N, 4))
    cuda.scan(sent, lists, rows, rows)
    assert_bounded([blocks * TILE**2 for blocks, _ in launches["fold_tiles"]])
    lists.low[:, :2] = 0.0
    cuda.settle(sent, lists, rows)
    assert_allclose(lists.dist.get()[live], farthest.min(axis=1))
    # Multiprocessors work side by side, each on one chore.
    assert_bounded([arguments[0].members.chore_tiles * TILE**2 for _, arguments in launches["do_chores"]])
