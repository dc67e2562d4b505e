"""The symmetries and invariances that each measure is said to have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust import cdist, linkage, pdist, similarity
from gpuclust.measures import MEASURES
from tests.support import tables
from tests.support.tables import parameters, table_for, with_missing

SEEDS = range(5)


@pytest.mark.parametrize(
    ("metric", "incomplete"), [*((name, False) for name in MEASURES), *((name, True) for name in tables.PAIRWISE)]
)
def test_symmetric_to_the_bit_and_zero_for_copies(metric, incomplete):
    table, params = table_for(metric, d=21), parameters(metric)
    if incomplete:
        table, params = with_missing(table), {**params, "missing": "pairwise"}
    square = cdist(table, table, metric, **params)
    assert_array_equal(square, square.T)
    assert square.min() >= 0
    assert square.diagonal().any() == (metric == "russellrao")


def moved(change, table, rng):
    n, d = table.shape
    return {
        "translation": lambda: table + rng.normal(size=d),
        "rotation": lambda: table @ np.linalg.qr(rng.normal(size=(d, d)))[0],
        "column scales": lambda: table * 10 ** rng.uniform(-3, 3, d),
        "linear map": lambda: table @ rng.normal(size=(d, d)),
        "row scales": lambda: table * 10 ** rng.uniform(-3, 3, (n, 1)),
        "row shifts": lambda: table + rng.uniform(size=(n, 1)),
        "increasing map": lambda: np.exp(table),
    }[change]()


CHANGES = {"translation", "rotation", "column scales", "linear map", "row scales", "row shifts", "increasing map"}
INVARIANCES = {
    "euclidean": {"translation", "rotation"},
    "cityblock": {"translation"},
    "chebyshev": {"translation"},
    "minkowski": {"translation"},
    "seuclidean": {"translation", "column scales"},
    "gower": {"translation", "column scales"},
    "mahalanobis": {"translation", "rotation", "column scales", "linear map"},
    "canberra": {"column scales"},
    "cosine": {"rotation", "row scales"},
    "pearson": {"row scales", "row shifts"},
    "spearman": {"row scales", "row shifts", "increasing map"},
    "ordinal": {"translation", "column scales", "increasing map"},
}


@pytest.mark.parametrize("metric", INVARIANCES)
def test_these_invariances_and_no_others(metric):
    params = parameters(metric)
    for seed in SEEDS:
        table, rng = table_for("euclidean", n=20, d=5, seed=seed), np.random.default_rng(seed)
        before = pdist(table, metric, **params)
        after = {change: pdist(moved(change, table, rng), metric, **params) for change in sorted(CHANGES)}
        assert {change for change in CHANGES if np.allclose(after[change], before, 1e-9, 1e-12)} == INVARIANCES[metric]


def test_mahalanobis_under_an_ill_conditioned_map(backend):
    table, rng = table_for("mahalanobis", d=6), np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(2, 6, 6)))[0]
    mapped = table @ (left * np.logspace(0, -6, 6) @ right)
    assert_allclose(pdist(mapped, "mahalanobis", backend=backend), pdist(table, "mahalanobis"), rtol=1e-8)


@pytest.mark.parametrize("metric", ["matching", "jaccard"])
def test_u_leaves_single_and_complete_merges_alone(metric):
    for seed in SEEDS:
        table = table_for(metric, d=3, seed=seed)
        for method in ("single", "complete"):
            first, *others = (linkage(table, method, metric, u=u) for u in (0.5, 1 / 3, 0.9, 2**-0.5))
            for other in others:
                assert_array_equal(other[:, [0, 1, 3]], first[:, [0, 1, 3]])
                assert not np.allclose(other[:, 2], first[:, 2])


def test_recoding():
    table = table_for("phi")
    some = table ^ (np.arange(table.shape[1]) % 3 == 2)
    for measure, under_some, under_all in (("matching", True, True), ("phi", False, True), ("jaccard", False, False)):
        before = similarity(table, measure)
        assert np.allclose(similarity(some, measure), before) == under_some
        assert np.allclose(similarity(~table, measure), before) == under_all
    table = table_for("nominal")
    assert_array_equal(pdist(np.array(list("cadb"))[table.astype(int)], "nominal"), pdist(table, "nominal"))
