"""Tied data has one tree: that of the naive version, on every route and back end, from a table or its distances."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from gpuclust import linkage
from gpuclust.backends.cpu import ordered
from gpuclust.engine.spaces import members
from tests.support.data import tied
from tests.support.naive import EUCLIDEAN_METHODS, METHODS, assert_same_tree, naive_linkage
from tests.support.routes import distance_routes, each, table_routes

ALL_METHODS = (*METHODS, "flexible")
TABLES = tied(np.random.default_rng(0), 64)


@pytest.fixture(autouse=True)
def _small_profiles(monkeypatch):
    monkeypatch.setattr(members, "_PROFILE_POINTS", 4)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 2)


def weights_of(name):
    return np.random.default_rng(1).integers(1, 4, len(TABLES[name])) if name in ("tenths", "bits") else None


@cache
def expected(name, method, metric="euclidean"):
    distances = pdist(TABLES[name].astype(float), metric)
    distances[distances < 1e-15] = 0  # SciPy's cosine of copies
    return naive_linkage(distances, method, weights_of(name))


@each(table_routes, ALL_METHODS)
def test_tables(backend, force, method, route):
    force(route)
    for name, table in TABLES.items():
        z = linkage(table, method, sample_weight=weights_of(name), backend=backend)
        assert_same_tree(z, expected(name, method), name=name)


@each(distance_routes, ALL_METHODS)
def test_their_distances(backend, force, method, route):
    force(route)
    for name, table in TABLES.items():
        z = linkage(pdist(table.astype(float)), method, sample_weight=weights_of(name), backend=backend)
        assert_same_tree(z, expected(name, method), name=name)


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted"])
@pytest.mark.parametrize(
    ("name", "metric"), [("bits", "jaccard"), ("wider integers", "cityblock"), ("two-hot", "cosine")]
)
def test_other_metrics(backend, force, method, name, metric):
    for route in table_routes(method, metric):
        if metric != "jaccard" or route.search == "scan":
            force(route)
            z = linkage(TABLES[name], method, metric, sample_weight=weights_of(name), backend=backend)
            assert_same_tree(z, expected(name, method, metric))


@pytest.mark.parametrize("method", ALL_METHODS[1:])
def test_the_ordered_loop_by_key(force, monkeypatch, method):
    monkeypatch.setattr(ordered, "_TIED_REPAIRS", -1)
    monkeypatch.setattr(ordered, "_BATCH_PAIRS", 0)
    force(next(distance_routes(method)))
    for name, table in TABLES.items():
        z = linkage(pdist(table.astype(float)), method, sample_weight=weights_of(name))
        assert_same_tree(z, expected(name, method), name=name)


@pytest.mark.slow
@pytest.mark.parametrize("method", ALL_METHODS)
def test_memory_threads_and_the_kind_of_input_change_nothing(method):
    rng = np.random.default_rng(2)
    tables = [(rng.integers(4, size=(3000, 6)), "euclidean"), (rng.random((2500, 64)) < 0.1, "jaccard")]
    for table, metric in tables[: 2 - (method in EUCLIDEAN_METHODS)]:
        z = linkage(pdist(table, metric), method)
        assert_same_tree(linkage(table, method, metric, n_jobs=3), z)
        if method != "flexible":
            assert_same_tree(linkage(table, method, metric, memory_limit="8MB", n_jobs=1), z)


def test_dense_ties_do_not_make_the_ordered_loop_cubic(monkeypatch):
    """Each half ties with all of the other, so every merge takes away everyone's neighbour."""
    searches, advance = [], ordered._advance
    monkeypatch.setattr(ordered, "_advance", lambda *arguments: searches.append(arguments[4]) or advance(*arguments))
    sides = np.arange(1200) % 2
    z = linkage(squareform(1.0 + (sides == sides[:, None]), checks=False), "complete")
    assert (z[:600, 2] == 1).all()
    assert sum(searches) <= 20 * 1200
