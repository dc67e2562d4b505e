"""Complete linkage by branch and bound on each cluster's own merges."""

import numpy as np
import pytest
from scipy.cluster import hierarchy

from gpuclust import linkage, pdist
from gpuclust.backends.cpu.simd.stack import STACK
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.plan import Plan
from tests.support.data import hard_to_screen, hub, tie_free, tied
from tests.support.exhaustive import sampled
from tests.support.naive import assert_same_tree, depth, naive_linkage

ROUTE = Plan("rounds", "subtrees", "tree", Schedule(4, thin=0.1, window=8, handover=3))
METRICS = {"euclidean": {}, "minkowski": {"p": 0.5}, "haversine": {}}


@pytest.fixture(autouse=True)
def _route(force):
    force(ROUTE)


@pytest.mark.parametrize("metric", sampled(METRICS, lambda metric: metric in ("euclidean", "cityblock")))
def test_every_boxed_metric(metric):
    """The points cover the globe, so some clusters face each other across it."""
    table = np.random.default_rng(0).uniform([-1.5, -3.1], [1.5, 3.1], (1100, 2))
    wanted = hierarchy.linkage(pdist(table, metric, **METRICS[metric]), "complete")
    assert_same_tree(linkage(table, "complete", metric, **METRICS[metric]), wanted)


def test_hard_tables_follow_the_tie_rule():
    rng = np.random.default_rng(1)
    circle = np.exp(2j * np.pi * np.arange(72) / 72)
    others = [*tie_free(rng), *hard_to_screen(rng), hub(rng, 70, 2), np.c_[circle.real, circle.imag]]
    for name, table in (*tied(rng).items(), *enumerate(others), ("two rows", np.eye(2))):
        assert_same_tree(linkage(table, "complete"), naive_linkage(pdist(table), "complete"), name=str(name))


@pytest.mark.slow
def test_rows_nearer_than_their_rounding():
    """Scaling rounds these rows by as much as they differ, so boxes hold them only with a margin."""
    rng = np.random.default_rng(2)
    table = rng.normal(size=(3, 2))[rng.integers(3, size=150)] * (1 + 2.0**-50 * rng.integers(20, size=(150, 2)))
    wanted = naive_linkage(pdist(table, "seuclidean"), "complete")
    assert_same_tree(linkage(table, "complete", "seuclidean"), wanted)


def test_a_chain_deeper_than_the_stack():
    table = 2.1 ** np.arange(2 * STACK)[:, None] / 1e50
    z = linkage(table, "complete")
    assert depth(z) == len(z)
    assert_same_tree(z, hierarchy.linkage(table, "complete"))
