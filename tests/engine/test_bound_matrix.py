"""Complete linkage through a matrix of bounds, which takes the place of later passes over the points."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from gpuclust import linkage
from gpuclust.backends.cpu import CpuBackend, byte_matrix
from gpuclust.backends.views import Members, new_lists
from gpuclust.engine import run
from gpuclust.engine.spaces import members
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from tests.support.data import hard_to_screen, hub, tie_free, tied
from tests.support.exhaustive import sampled
from tests.support.memory import peak_of
from tests.support.naive import assert_replays, assert_same_tree, naive_linkage
from tests.support.routes import bounded_route


@pytest.fixture
def made(monkeypatch):
    """For each matrix that is asked for: its atoms, or 0 if it is refused."""
    sizes, make = [], CpuBackend.bound_matrix

    def noted(backend, view, slots):
        matrix = make(backend, view, slots)
        sizes.append(len(slots) * (matrix is not None))
        return matrix

    monkeypatch.setattr(CpuBackend, "bound_matrix", noted)
    return sizes


@pytest.fixture(params=[1, 0.6], ids=["of the rows", "of clusters"])
def _always(force, monkeypatch, request):
    """However little it will prove."""
    force(bounded_route())
    monkeypatch.setattr(run, "most_atoms", lambda route, rows: int(request.param * rows))
    monkeypatch.setattr(byte_matrix, "_PROVEN_SHARE", 0)
    monkeypatch.setattr(byte_matrix, "_LOOSEST", np.inf)
    monkeypatch.setattr(byte_matrix, "_LOPSIDED", 3)
    monkeypatch.setattr(members, "_UNPROVEN_PASSES", np.inf)
    monkeypatch.setattr(members, "_LARGEST_ATOM", 1)
    monkeypatch.setattr(members, "_PROFILE_POINTS", 4)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 2)


@pytest.mark.usefixtures("_always")
def test_the_textbook_tree(made):
    rng = np.random.default_rng(0)
    for table in (*tie_free(rng), hub(rng, 400, 30), *(rng.normal(size=(330, d)) for d in (2, 33, 130))):
        assert_same_tree(linkage(table, "complete"), hierarchy.linkage(table, "complete"))
    assert sum(map(bool, made)) >= 4
    for table in hard_to_screen(rng):
        assert_replays(linkage(table, "complete"), pdist(table), "complete")
    for name, table in tied(rng).items():
        assert_same_tree(linkage(table, "complete"), naive_linkage(pdist(table), "complete"), name=name)


def test_a_cluster_that_a_ceiling_left_out_is_still_measured():
    table, slots = np.random.default_rng(4).normal(size=(60, 9)), np.arange(60, dtype=np.int32)
    arrays = slots, slots, np.ones_like(slots), np.ones(60), np.full_like(slots, -1), np.empty((0, 60))
    view, lists = Members(table, Metric(SQEUCLIDEAN, np.ones(9)), True, *arrays), new_lists(np, 60)
    lists.ids[40, 0], lists.low[40, 1:] = 3, np.inf
    with CpuBackend() as cpu:
        cpu.settle(cpu.bound_matrix(view, slots[10:].copy()).attached(view), lists, slots[40:41])
    assert lists.dist[40] == pytest.approx(((table[40] - table[3]) ** 2).sum())


@pytest.mark.usefixtures("_always")
@pytest.mark.parametrize("metric", sampled(["cityblock", "braycurtis", "cosine"], lambda metric: False))
def test_other_metrics(made, metric):
    """Bray-Curtis has no bounds for a row with a negative cell, and under cosine the near copies have residues."""
    table = np.random.default_rng(1).random((300, 20))
    table[:3, 0], table[10:20] = -0.1, table[20:30] * (1 + 1e-9 * table[30:40])
    assert_replays(linkage(table, "complete", metric), pdist(table, metric), "complete", atol=1e-15)
    assert all(made)


@pytest.mark.slow
def test_the_planner_takes_it_within_the_limit(made):
    table, limit = np.random.default_rng(2).normal(size=(6000, 32)), 50 * 10**6
    z, peak = peak_of(lambda: linkage(table, "complete", memory_limit=limit))
    assert made[-1] > 2000
    assert peak <= limit
    assert_same_tree(z, hierarchy.linkage(table, "complete"))


def test_it_is_not_made_where_all_neighbours_tie(made, force, monkeypatch):
    force(bounded_route())
    monkeypatch.setattr(run, "most_atoms", lambda route, rows: rows)
    table = tied(np.random.default_rng(3))["one-hot"]
    assert_same_tree(linkage(table, "complete"), naive_linkage(pdist(table), "complete"))
    assert made == [0]
