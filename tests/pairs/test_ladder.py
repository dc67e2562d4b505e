"""The ladder of precision, its rung of leading axes, and the close pairs that it finds."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform

from gpuclust import linkage, pairs_within
from gpuclust.backends import open_backend
from gpuclust.backends.views import Centres, new_lists
from gpuclust.engine.plan import Plan
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from gpuclust.pairs import axes, ladder, screened
from gpuclust.pairs.ladder import Ladder, Rung
from tests.support.naive import assert_same_tree


@pytest.fixture(autouse=True)
def _small_tables_qualify(monkeypatch):
    for module, sizes in (axes, {"_LEAST_CELLS": 0, "_SAMPLE": 200, "_QUERIES": 20}), (screened, {"_LEAST_ROWS": 0}):
        for name, size in sizes.items():
            monkeypatch.setattr(module, name, size)


def nearly_flat(rng, n, d=100, rank=6):
    return rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + 0.01 * rng.normal(size=(n, d))


def view_of(device, table):
    return Centres(device.asarray(table), Metric(SQEUCLIDEAN, device.xp.ones(table.shape[1])))


def test_axes_are_taken_only_where_they_pay(backend):
    rng = np.random.default_rng(0)
    with open_backend(backend, None, None, 0) as device:
        assert axes.leading_axes(device, view_of(device, nearly_flat(rng, 300)), np.inf, None).count == 31
        isotropic = view_of(device, rng.normal(size=(300, 100)))
        assert axes.leading_axes(device, isotropic, np.inf, None) is None
        assert axes.leading_axes(device, isotropic, np.inf, 4.0).count == 31


def test_no_distance_is_below_its_bound_on_the_axes(backend):
    rng = np.random.default_rng(1)
    basis = axes.Basis(np.zeros(100), np.linalg.qr(rng.normal(size=(100, 31)))[0])
    flat = rng.normal(size=(33, 31)) @ basis.axes.T  # the length of the rest is all rounding
    for table in (
        flat,
        flat[0] + 1e-9 * flat,
        flat[np.arange(33) % 2] * 1e6 + flat,
        rng.normal(size=(33, 100)) * 2.0**300,
    ):
        with open_backend(backend, None, None, 0) as device:
            lists, slots = new_lists(device.xp, 33, 32), device.xp.arange(33, dtype=np.int32)
            axes.AxesScreen(device, view_of(device, table), basis).scan(lists, slots, slots)
            exact = np.take_along_axis(cdist(table, table, "sqeuclidean"), device.to_host(lists.ids), axis=1)
            assert (device.to_host(lists.low) <= exact).all()


@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_tree_through_the_axes(backend, force, monkeypatch, method):
    made, make = [], axes.AxesScreen
    monkeypatch.setattr(ladder, "AxesScreen", lambda *arguments: made.append(1) or make(*arguments))
    route = Plan("spanning tree", "points", "screen") if method == "single" else Plan("rounds", "summaries", "screen")
    force(route._replace(schedule=route.schedule._replace(handover=20, window=20)))
    table = nearly_flat(np.random.default_rng(2), 250)
    assert_same_tree(linkage(table, method, backend=backend), hierarchy.linkage(table, method))
    assert made


@pytest.mark.parametrize(("metric", "radius"), [("euclidean", 9.0), ("cosine", 0.03), ("sqeuclidean", 0.0)])
def test_close_pairs_are_all_found_even_where_lists_overflow(backend, monkeypatch, metric, radius):
    monkeypatch.setattr(screened, "_SIDE", 130)
    rng = np.random.default_rng(3)
    table = nearly_flat(rng, 300)
    table[rng.choice(300, 80, replace=False)] = table[0] + 1e-3 * rng.normal(size=(80, 100)) * (radius > 0)
    found, square = pairs_within(table, radius, metric, backend=backend).tocoo(), squareform(pdist(table, metric))
    assert sorted(zip(found.row, found.col, strict=True)) == list(
        zip(*np.nonzero(np.triu(square <= radius, 1)), strict=True)
    )
    np.testing.assert_allclose(found.data, square[found.row, found.col], rtol=1e-9, atol=1e-15)


def test_a_rung_that_proves_little_is_dropped_after_a_probe():
    rows, tried = np.arange(10_000), []
    left = rows

    def attempt(screen, some):
        nonlocal left
        tried.append((screen, len(some)))
        left = np.setdiff1d(left, some[::10] if screen == "coarse" else some[1:])
        return left

    rungs = [Rung(lambda name=name: name, cost) for name, cost in (("coarse", 0.1), ("fine", 0.3), ("finer", 0.6))]
    assert len(Ladder(rungs, np.inf, 0.5).climb(rows, len(rows), attempt)) == 1
    assert sum(count for screen, count in tried if screen == "coarse") < 200
    assert {screen for screen, _ in tried} == {"coarse", "fine"}
