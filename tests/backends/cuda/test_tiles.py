"""`tabulate`, `cross` and `scan` against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.backends.cuda import budget
from gpuclust.backends.cuda.codegen import Body, Value
from gpuclust.backends.views import Centres
from gpuclust.core.ties import ranks
from gpuclust.measures.formulas import FORMULAS, Formula, Metric
from gpuclust.measures.trace import OPERATORS
from tests.backends.cuda.helpers import VIEW_KINDS, blank_lists, download, make_view, matrix, slots, table, upload


def _real_terms(x, y, column, k):
    gap = np.where(np.isnan(x) | np.isnan(y), k[1], abs(x - y))
    low, high = np.minimum(gap, 0.5), np.maximum(gap, -np.inf)
    tests = ((x < y) ^ (y >= x), ~(x > y) & (gap <= 1), (x == y) | (gap != k[1]))
    return column * np.sin(-gap) + np.arcsin(low), np.log(1 + high) ** k[0], sum(np.where(t, 1, 0) for t in tests)


def _word_terms(x, y, column, k):
    return np.bitwise_count(x ^ y), np.bitwise_count(~x & ~y), np.bitwise_count(x | y)


EVERY_REAL_OPERATOR = Formula("every_real", _real_terms, lambda t, k: t[0] / 3 + np.sqrt(t[1]) - t[2], totals=3)
EVERY_WORD_OPERATOR = Formula("every_word", _word_terms, lambda t, k: (t[0] - t[1]) / t[2], totals=3, binary=True)


def formula_view(formula, points):
    columns = np.linspace(0.5, 1.5, points.shape[1])
    if formula.counted:
        points[:, -1] = np.bitwise_count(points[:, :-1].view(np.uint64)).sum(axis=1)
    return Centres(points, Metric(formula, columns, (3.0, 0.25, 1.0, 1.0)))


def all_pairs(cuda, view):
    every = upload(cuda, slots(range(len(view.points))))
    return cuda.cross(upload(cuda, view), every, every).get()


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.name)
def test_every_formula_matches_numpy_and_is_symmetric(cuda, formula):
    view = formula_view(formula, 0.1 + 0.8 * np.random.default_rng(0).random((20, 19)))
    found = all_pairs(cuda, view)
    assert_allclose(found, matrix(view), rtol=1e-12, atol=1e-14)
    assert_array_equal(found, found.T)


@pytest.mark.parametrize("formula", [EVERY_REAL_OPERATOR, EVERY_WORD_OPERATOR], ids=["reals", "words"])
def test_every_operator_matches_numpy(cuda, formula):
    points = np.random.default_rng(0).normal(size=(20, 3)).round(1)
    points[::3, 1] = np.nan
    view = formula_view(formula, points)
    assert_allclose(all_pairs(cuda, view), matrix(view), rtol=1e-12, atol=1e-14)


def test_every_operator_has_cuda_code():
    for operator in OPERATORS:
        body = Body()
        body.apply(operator, [Value("x"), Value("y"), Value("z")])
        assert "x" in body.lines[0].partition("=")[2]


@pytest.mark.parametrize("kind", ["table", "summaries"])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (2, 16), (64, 17), (65, 1), (150, 33)])
def test_tabulate(cuda, kind, n, d):
    view = make_view(kind, 2 * n, d)
    chosen = slots(np.sort(np.random.default_rng(1).choice(2 * n, n, replace=False)))
    found = cuda.tabulate(upload(cuda, view), upload(cuda, chosen)).get()
    assert_allclose(found, matrix(view)[np.ix_(chosen, chosen)][np.triu_indices(n, 1)], rtol=1e-13)


@pytest.mark.parametrize("kind", VIEW_KINDS)
@pytest.mark.parametrize("shape", [(1, 1), (70, 130), (0, 5), (5, 0)])
def test_cross(cuda, kind, shape):
    view, rng = make_view(kind, 50), np.random.default_rng(1)
    rows, columns = (slots(rng.integers(0, 50, count)) for count in shape)
    found = cuda.cross(*(upload(cuda, value) for value in (view, rows, columns))).get()
    assert_allclose(found, matrix(view)[np.ix_(rows, columns)], rtol=1e-13)


def test_offsets_keep_their_digits_far_from_the_origin(cuda):
    view = table([[1e17], [1e17]])._replace(offsets=np.array([[0.25], [0.75]]))
    assert all_pairs(cuda, view)[0, 1] == 0.25


def check_scan(cuda, view, k, rows, targets, groups=None):
    square = matrix(view)
    lists = upload(cuda, blank_lists(len(square), k))
    cuda.scan(upload(cuda, view), lists, *(upload(cuda, value) for value in (rows, targets, groups)))
    found, expected = download(lists), blank_lists(len(square), k)
    ranked = ranks(square, expected.keys)
    labels = np.arange(len(square)) if groups is None else groups
    for row in rows:
        others = targets[labels[targets] != labels[row]]
        nearest = others[np.argsort(ranked[row, others])][:k]
        expected.ids[row], expected.low[row] = -1, np.inf
        expected.ids[row, : len(nearest)], expected.low[row, : len(nearest)] = nearest, ranked[row, nearest]
        expected.near[row], expected.dist[row] = expected.ids[row, 0], np.append(square[row, nearest], np.inf)[0]
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-13)


@pytest.mark.parametrize("kind", VIEW_KINDS)
@pytest.mark.parametrize(("n", "k"), [(1, 4), (5, 8), (70, 32), (130, 4)])
def test_scan_of_all_slots(cuda, kind, n, k):
    every = slots(range(n))
    check_scan(cuda, make_view(kind, n), k, every, every)


@pytest.mark.parametrize("kind", VIEW_KINDS)
@pytest.mark.parametrize("grouped", [False, True])
def test_scan_of_a_few_rows_is_split_over_the_targets(cuda, kind, grouped):
    rng = np.random.default_rng(2)
    targets = slots(np.flatnonzero(rng.random(500) < 0.9))
    rows = targets[::45].copy()
    groups = slots(rng.integers(0, 3, 500)) if grouped else None
    check_scan(cuda, make_view(kind, 500), 16, rows, targets, groups)


def test_work_in_several_launches(cuda, monkeypatch):
    monkeypatch.setattr(budget, "LAUNCH_SECONDS", 0)
    view, every = make_view("table", 140), slots(range(140))
    square = matrix(view)
    assert_allclose(all_pairs(cuda, view), square, rtol=1e-13)
    assert_allclose(cuda.tabulate(upload(cuda, view), upload(cuda, every)).get(), square[np.triu_indices(140, 1)])
    check_scan(cuda, view, 4, every, every)
