"""Every metric gives the textbook tree, with and without a matrix."""

import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial import distance

from gpuclust import cdist, linkage, pdist
from gpuclust.engine import plan
from gpuclust.engine.plan import Plan
from gpuclust.measures import MEASURES
from gpuclust.measures.function import _IN_USE
from tests.support.naive import assert_replays, assert_same_tree, depth, naive_linkage
from tests.support.routes import SCHEDULES
from tests.support.tables import expected, expected_pairwise, parameters, table_for, with_missing

METHODS = ("single", "complete", "average", "weighted")


def without_matrix(method, search="scan"):
    if method == "single":
        return Plan("spanning tree", "points", search, SCHEDULES[search])
    return Plan("rounds", "members", search, SCHEDULES[search], profiles=2)


@pytest.mark.parametrize("metric", MEASURES)
def test_every_metric_with_a_matrix(backend, metric):
    table, params = table_for(metric, n=24), parameters(metric)
    for method in METHODS:
        z = linkage(table, method, metric, backend=backend, **params)
        assert_replays(z, expected(table, metric, **params), method, atol=1e-14)


def test_packed_bits_without_a_matrix(backend, force):
    """Copies are not at distance zero under Russell and Rao, so they must not be merged first."""
    table = table_for("jaccard")
    table[30:] = table[:10]
    for metric, method in itertools.product(("jaccard", "russellrao"), METHODS):
        force(without_matrix(method))
        assert_replays(linkage(table, method, metric, backend=backend), expected(table, metric), method)


def test_zeros_between_different_rows_merge_by_the_tie_rule(backend, force):
    """Rows at distance zero differ in what they lack, so the order of their merges matters."""
    rng = np.random.default_rng(0)
    table = with_missing(np.c_[np.tile(np.arange(60)[:, None] % 2, 4), rng.integers(2, size=(60, 4))], share=0.5)
    for method in METHODS:
        force(Plan("spanning tree" if method == "single" else "ordered", "matrix"))
        z = linkage(table, method, "gower", backend=backend)
        assert_same_tree(z, naive_linkage(expected(table, "gower"), method))


@pytest.mark.exhaustive
def test_weighted_terms_in_every_search(backend, force):
    table, params = table_for("minkowski", n=90, d=3), {"p": 0.5, "w": [1e-3, 2, 0.3]}
    for method, search in itertools.product(("single", "average"), ("scan", "tree")):
        force(without_matrix(method, search))
        z = linkage(table, method, "minkowski", backend=backend, **params)
        assert_same_tree(z, hierarchy.linkage(expected(table, "minkowski", **params), method))


def test_haversine_through_the_tree(backend, force):
    table = table_for("haversine", n=90)
    force(without_matrix("single", "tree"))
    z = linkage(table, "single", "haversine", backend=backend)
    assert_same_tree(z, hierarchy.linkage(expected(table, "haversine")))


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean", "pearson", "spearman"])
def test_metrics_that_become_euclidean_are_screened(metric, monkeypatch):
    chosen, choose = [], plan.choose

    def record(job, budget):
        chosen.append(choose(job._replace(n=100_000), 1 << 32))
        return choose(job, budget)

    monkeypatch.setattr(plan, "choose", record)
    linkage(table_for("euclidean", n=60, d=40), "single", metric)
    assert chosen[0].search == "screen"


def test_copies_are_balanced_even_where_other_zeros_are_not():
    table = np.r_[np.tile([1, 2, np.nan], (512, 1)), [[1, 2, 3], [1, 2, 9], [4, 4, 4]]]
    for metric, params in (("gower", {}), ("euclidean", {"missing": "pairwise"})):
        assert depth(linkage(table, "average", metric, **params)) <= 12
    assert depth(linkage(np.nan_to_num(table), "average", distance.cityblock)) <= 12
    assert depth(linkage(sparse.csr_array(np.nan_to_num(table)), "average")) <= 12


@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_euclidean_methods_take_missing_values_and_sparse_rows(method):
    table = table_for("euclidean") * (table_for("euclidean", seed=1) > 0)
    assert_same_tree(linkage(sparse.csr_array(table), method), hierarchy.linkage(table, method))
    table = with_missing(table_for("euclidean"))
    wanted = hierarchy.linkage(expected_pairwise(table, "euclidean"), method)
    assert_same_tree(linkage(table, method, missing="pairwise"), wanted)


def test_centroid_linkage_with_missing_values_needs_its_matrix():
    with pytest.raises(MemoryError):
        linkage(with_missing(table_for("euclidean", n=4000)), "centroid", missing="pairwise", memory_limit="20MB")


@pytest.mark.exhaustive
def test_sparse_rows_without_a_matrix(force):
    table = abs(table_for("cosine", d=30)) * (table_for("cosine", d=30, seed=1) > 1)
    force(without_matrix("average"))
    wanted = hierarchy.linkage(table, "average", "cosine")
    assert_same_tree(linkage(sparse.csr_array(table), "average", "cosine"), wanted)


def lopsided(x, y, floor):
    return abs(x - y).sum() + floor


def test_a_function_with_and_without_a_matrix(force):
    table = table_for("euclidean", n=30)
    table[20:] = table[:10]
    for floor in (0, 1):
        for method, route in (("average", Plan("ordered", "matrix")), ("single", without_matrix("single"))):
            force(route)
            z = linkage(table, method, lopsided, floor=floor)
            assert_replays(z, distance.pdist(table, lopsided, floor=floor), method)


def test_a_function_is_called_as_scipy_calls_it(backend):
    table, calls = np.arange(40, dtype=np.int16).reshape(20, 2), []

    def difference(x, y):
        calls.append((x.dtype, threading.current_thread()))
        return x[0] - y[1]

    assert_array_equal(pdist(table, difference, backend=backend), distance.pdist(table, lambda x, y: x[0] - y[1]))
    assert calls == [(np.int16, threading.current_thread())] * 190
    assert_array_equal(cdist(table[:3], table, difference, backend=backend), table[:3, :1] - table[:, 1])
    assert len(calls) == 190 + 60
    words = np.array([["tree"], ["trek"], ["free"]])
    assert_allclose(pdist(words, lambda x, y: distance.hamming(list(x[0]), list(y[0]))), [0.25, 0.25, 0.5])
    assert_allclose(pdist(sparse.csr_array(table), distance.cityblock), distance.pdist(table, "cityblock"))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError, np.nan, -1.0, "far"])
def test_a_failing_function_stops_compiled_code(force, failure):
    def metric(x, y):
        if (x[0], y[0]) != (7, 31):
            return abs(x[0] - y[0])
        if isinstance(failure, type):
            raise failure
        return failure

    force(without_matrix("single"))
    error, text = (failure, None) if isinstance(failure, type) else (ValueError, "rows 7 and 31")
    with pytest.raises(error, match=text):
        linkage(np.arange(50)[:, None], "single", metric)


def test_a_function_is_let_go():
    before = set(_IN_USE)
    linkage(table_for("euclidean", n=5), "average", distance.cityblock)
    assert set(_IN_USE) <= before


def test_a_function_is_called_once_for_each_pair_if_the_matrix_fits():
    table, calls = np.random.default_rng(0).random((100, 1)), []
    linkage(table, "single", lambda x, y: calls.append(x) or abs(x[0] - y[0]))
    assert len(calls) == 4950
