"""Every route, on every back end, gives the textbook tree."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpuclust import linkage
from gpuclust.engine.spaces import members
from tests.support.data import N, hard_to_screen, hub, tie_free
from tests.support.exhaustive import EXHAUSTIVE
from tests.support.naive import assert_replays, assert_same_tree, depth, naive_linkage
from tests.support.routes import distance_routes, each, name, table_routes


@pytest.fixture(autouse=True)
def _small_profiles(monkeypatch):
    monkeypatch.setattr(members, "_PROFILE_POINTS", 4)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 2)


@each(table_routes)
def test_tables_without_ties(backend, force, method, route):
    force(route)
    for table in tie_free(np.random.default_rng(0)):
        assert_same_tree(linkage(table, method, backend=backend), hierarchy.linkage(table, method))


@each(table_routes)
def test_rounding_never_decides(backend, force, method, route):
    force(route)
    for table in hard_to_screen(np.random.default_rng(1)):
        assert_replays(linkage(table, method, backend=backend), pdist(table), method)


@each(table_routes)
def test_tables_with_weights(backend, force, method, route):
    force(route)
    rng = np.random.default_rng(2)
    table, weights = rng.normal(size=(N, 4)), 10 ** rng.uniform(-3, 3, N)
    z = linkage(table, method, sample_weight=weights, backend=backend)
    assert_same_tree(z, naive_linkage(pdist(table), method, weights))


@each(table_routes)
def test_extreme_scales_and_tiny_inputs(backend, force, method, route):
    force(route)
    table = np.random.default_rng(3).normal(size=(24, 2))
    for scale in (2.0**565, 2.0**-565):
        z = linkage(table * scale, method, backend=backend)
        assert_same_tree(z / [1, 1, scale, 1], hierarchy.linkage(table, method))
    for n in (2, 3):
        assert_same_tree(linkage(table[:n], method, backend=backend), hierarchy.linkage(table[:n], method))
    z = linkage(np.concatenate([np.ones((64, 2)), table[:1]]), method, backend=backend)
    assert not z[:63, 2].any()
    assert depth(z) == 7


METRICS = {
    "sqeuclidean": {},
    "cityblock": {},
    "chebyshev": {},
    "minkowski": {"p": 3.5},
    "cosine": {},
    "correlation": {},
}


@pytest.mark.parametrize(
    ("metric", "method", "route"),
    [
        pytest.param(
            metric,
            method,
            route,
            id=f"{metric}-{method}-{name(route)}",
            marks=EXHAUSTIVE * (metric in ("chebyshev", "minkowski")),
        )
        for metric in METRICS
        for method in ("single", "complete", "average", "weighted")
        for route in table_routes(method, metric)
    ],
)
def test_metrics(backend, force, metric, method, route):
    force(route)
    table = hub(np.random.default_rng(4), 50, 11) + 0.3
    condensed = pdist(table, metric, **METRICS[metric])
    assert_replays(linkage(table, method, metric, backend=backend, **METRICS[metric]), condensed, method)


@each(distance_routes)
def test_stored_distances(backend, force, method, route):
    force(route)
    rng = np.random.default_rng(5)
    for condensed in (pdist(hub(rng, N, 19)), rng.uniform(size=N * (N - 1) // 2)):
        expected = hierarchy.linkage(condensed, method)
        assert_same_tree(linkage(condensed, method, backend=backend), expected)
        assert_same_tree(linkage(squareform(condensed), method, "precomputed", backend=backend), expected)
    for scale in (2.0**1020, 2.0**-1000):
        assert_same_tree(linkage(condensed * scale, method, backend=backend) / [1, 1, scale, 1], expected)
    condensed, weights = rng.integers(4, size=len(condensed)), rng.integers(1, 4, N)
    z = linkage(condensed, method, sample_weight=weights, backend=backend)
    assert_same_tree(z, naive_linkage(condensed, method, weights))


@each(distance_routes)
def test_stored_zeros_make_a_balanced_subtree(backend, force, method, route):
    force(route)
    condensed = pdist(np.r_[np.zeros(128), 1, 3][:, None])
    z = linkage(condensed, method, backend=backend)
    assert_replays(z, condensed, method)
    assert depth(z) <= 9
    # Points at distance zero that disagree about a third are not copies: their merges set later heights.
    square = squareform(condensed)
    square[:128, 128] = square[128, :128] = np.linspace(1, 2, 128)
    z = linkage(square, method, "precomputed", backend=backend)
    assert_same_tree(z, naive_linkage(squareform(square), method))


@each(table_routes)
def test_many_tiles_and_any_thread_count(force, method, route):
    force(route._replace(schedule=route.schedule._replace(window=100, handover=200, thin=0.03)))
    rng = np.random.default_rng(6)
    table = np.concatenate([hub(rng, 700, 21), rng.normal(2, size=(900, 21))])
    assert_same_tree(linkage(table, method, n_jobs=3), hierarchy.linkage(table, method))
    table = rng.integers(3, size=(2500, 8))
    first, *others = (linkage(table, method, n_jobs=n_jobs) for n_jobs in (1, 2, 5))
    assert all(np.array_equal(first, other) for other in others)


@each(table_routes, ("single", "average", "centroid", "ward"))
def test_many_blocks(backend, force, method, route):
    force(route._replace(schedule=route.schedule._replace(window=80, handover=140, thin=0.03)))
    table = np.random.default_rng(7).normal(size=(333, 35))
    assert_same_tree(linkage(table, method, backend=backend), hierarchy.linkage(table, method))
