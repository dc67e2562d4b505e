"""`descend` against plain NumPy."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from gpuclust.backends.cuda import tree
from gpuclust.backends.views import Centres
from gpuclust.core.ties import ceiling_of
from gpuclust.measures.formulas import FORMULAS, Metric
from tests.backends.cuda.helpers import make_view, matrix, slots, table, upload
from tests.backends.cuda.searches import assert_nearest, hard_tables, searched, some_slots, summarised


def arranged(cuda, points):
    return points[cuda.arrange(upload(cuda, points)).get()]


def descended(cuda, view, k, rows, targets, groups=None, ceilings=None):
    search = partial(cuda.descend, upload(cuda, view))
    return searched(cuda, search, len(view.points), k, rows, targets, groups, ceilings)


def check(cuda, view, k, rows, targets):
    assert_nearest(descended(cuda, view, k, rows, targets), matrix(view)[rows], rows, targets)


@pytest.mark.parametrize("formula", [formula for formula in FORMULAS if formula.boxed], ids=lambda each: each.name)
def test_every_boxed_formula(cuda, formula):
    points = arranged(cuda, np.random.default_rng(0).normal(size=(400, 3)))
    check(cuda, Centres(points, Metric(formula, np.ones(3), (3.0, 0.0, 0.0, 0.0))), 8, *some_slots(400, 0.9, 7))


@pytest.mark.parametrize("kind", ["table", "ties", "summaries"])
@pytest.mark.parametrize(("n", "share", "k"), [(1, 1, 4), (5, 1, 8), (70, 1, 32), (1100, 1, 4), (1100, 0.1, 16)])
def test_any_order_and_any_share_of_live_slots(cuda, kind, n, share, k):
    check(cuda, make_view(kind, n, 2), k, *some_slots(n, share, int(n * share) // 30))


@pytest.mark.parametrize("name", hard_tables(9, 1))
def test_rounding_never_hides_a_neighbour(cuda, name):
    plain = table(arranged(cuda, hard_tables(200, 2)[name]))
    for view in plain, summarised(plain, 2), summarised(plain, 80):
        check(cuda, view, 4, *some_slots(200, 1, 3))


def test_offsets_below_the_last_digit_of_the_points(cuda):
    """Rounded to multiples of 8, the centres on either side of a leaf's edge seem 64 times as far apart."""
    offsets = (np.arange(200)[:, None] + 0.5) / 8
    view = summarised(table(np.full((200, 1), 2.0**55)), 0)._replace(offsets=offsets, spread=np.zeros(200))
    check(cuda, view, 4, *some_slots(200, 1, 1))


def test_three_levels_and_crowded_leaves(cuda, on_gpu):
    n = 1_100_000 if on_gpu else 34_000
    points, every = np.sort(np.random.default_rng(0).random((n, 1)), axis=0), slots(range(n))
    for targets in every, every[(every < 500) | (every % 300 == 0)]:
        rows = targets[:: 1 if on_gpu else len(targets) // 50].copy()
        lists = descended(cuda, table(points), 4, rows, targets)
        assert_allclose(lists.low[rows], KDTree(points[targets]).query(points[rows], 5)[0][:, 1:] ** 2, rtol=1e-10)


@pytest.mark.parametrize("pairs", [2**32, 2**13], ids=["one launch", "many"])
def test_groups_and_ceilings(cuda, monkeypatch, pairs):
    monkeypatch.setattr(tree, "tile_pairs", lambda view: pairs)
    rng = np.random.default_rng(0)
    points, (rows, targets) = arranged(cuda, rng.normal(size=(1200, 2))), some_slots(1200, 0.9, 2)
    groups, distances = slots(np.digitize(points[:, 0], [-0.5, 1])), cdist(points[rows], points, "sqeuclidean")
    assert_nearest(descended(cuda, table(points), 4, rows, targets, groups), distances, rows, targets, groups)

    ceilings = np.where(rng.random(len(rows)) < 0.3, 1e-3 * rng.random(len(rows)), np.inf)
    lists, again = (descended(cuda, table(points), 4, rows, targets, groups, ceilings) for _ in range(2))
    assert_array_equal(lists.low, again.low)
    bounds, padded = lists.low[rows, -1], lists.ids[rows, -1] < 0
    assert_nearest(lists, distances, rows, targets, groups, bounds)
    ceilings = np.array([ceiling_of(ceiling) for ceiling in ceilings])
    assert (bounds <= ceilings).all()
    lowered = rows[padded & (bounds < ceilings)]
    assert len(lowered) > len(rows) // 4
    found = {(groups[row], ceiling_of(lists.dist[row])) for row in rows if lists.near[row] >= 0}
    assert {(groups[row], lists.low[row, -1]) for row in lowered} <= found


def test_far_leaves_are_never_visited(cuda, monkeypatch):
    """After the tree is fitted, far targets move on top of the rows. Only a search that visits them can notice."""
    points, every = arranged(cuda, np.random.default_rng(0).random((4096, 2))), slots(range(4096))
    rows, fit = every[:32].copy(), tree.fit
    distances = cdist(points[rows], points, "sqeuclidean")

    def fit_then_move(xp, view, *arguments):
        fitted = fit(xp, view, *arguments)
        view.points[upload(cuda, distances.min(axis=0) > 0.3**2)] = view.points[0]
        return fitted

    monkeypatch.setattr(tree, "fit", fit_then_move)
    assert_nearest(descended(cuda, table(points), 4, rows, every), distances, rows, every)
