"""Distances keep nine digits beside outliers, among near-duplicates and within far groups, in any row order."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import silhouette_score

from gpuclust import (
    AgglomerativeClustering,
    cdist,
    cophenetic_correlation,
    cut,
    linkage,
    medoids,
    pdist,
    point_symmetry,
    silhouettes,
    standardize,
)
from gpuclust.backends.cpu import CpuBackend
from gpuclust.engine.plan import Plan
from gpuclust.measures import MEASURES
from gpuclust.pairs.source import Pairs
from tests.support.exact import exact_pdist
from tests.support.exhaustive import sampled
from tests.support.memory import peak_of

N, D = 12, 5
W = np.array([0.3, 1.7, 2.9, 0.01, 5.0])
VI = np.diag(W) + 0.1
CASES = [
    *((name, {}) for name in ("euclidean", "seuclidean", "mahalanobis", "haversine", "jensenshannon", "spearman")),
    *((name, {"w": W}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "canberra", "braycurtis")),
    *(("minkowski", {"p": p, "w": W}) for p in (0.5, 3, 40)),
    *((name, params) for name in ("cosine", "correlation") for params in ({}, {"w": W})),
    ("pearson", {}),
    ("seuclidean", {"V": W}),
    ("mahalanobis", {"VI": VI}),
    ("mahalanobis", {"VI": np.diag(W)}),
]


def named(value):
    return "-".join(f"p{value['p']}" if key == "p" else key for key in value) if isinstance(value, dict) else None


def hostile(rng, n=N, d=D):
    """Tables by name, with their rows in a random order."""
    base = rng.normal(size=(n, d))
    half, groups = base[: n // 2], rng.integers(3, size=n)
    tables = {"offset": base + 1.7e9}
    for size in (-9999, 1e12, 1e20):
        tables[f"row of {size}"] = np.vstack([size * rng.uniform(1, 2, d), base[1:]])
        tables[f"cells of {size}"] = np.where((groups == 0)[:, None] & (np.arange(d) == 1), size, base)
    for size in (1e-7, 1e-10, 1e-14):
        tables[f"near-duplicates at {size}"] = np.vstack([half, half + size * base[n // 2 :]])
    tables["near-multiples"] = np.vstack([half, 3.3 * half + 1e-9 * base[n // 2 :]])
    tables["all nearly equal"] = base[0] * (1 + 1e-14 * base)
    for size in (1e6, 1e12):
        tables[f"groups {size} apart"] = base + size * rng.normal(size=(3, d))[groups] * (groups > 0)[:, None]
    return {name: table[rng.permutation(n)] for name, table in tables.items()}


def fit_for(metric, table):
    if metric == "haversine":
        return table[:, :2] / abs(table[:, :2]).max(axis=0) * [1.5, 2.5]
    return abs(table) if metric == "jensenshannon" else table


def assert_digits(got, want, name):
    assert_allclose(got, want, rtol=1e-9, atol=0, err_msg=name)


@pytest.mark.parametrize(("metric", "params"), CASES, ids=named)
def test_dense(metric, params):
    for name, table in hostile(np.random.default_rng(0)).items():
        table = fit_for(metric, table)
        want = exact_pdist(table, metric, **params)
        assert_digits(pdist(table, metric, **params), want, name)
        assert_digits(cdist(table[:3], table[3:], metric, **params), squareform(want)[:3, 3:], name)


@pytest.mark.parametrize(
    ("metric", "params"),
    sampled(
        [case for case in CASES if MEASURES[case[0]].sparse and (case[0], list(case[1])) != ("correlation", ["w"])],
        lambda metric, params: metric in ("euclidean", "cosine"),
    ),
    ids=named,
)
def test_sparse(metric, params):
    for name, table in hostile(np.random.default_rng(1)).items():
        table = fit_for(metric, table)
        table[::4, 0] = 0
        got = pdist(scipy.sparse.csr_array(table), metric, **params)
        assert_digits(got, exact_pdist(table, metric, **params), name)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        (metric, params)
        for metric, params in CASES
        if "missing" in MEASURES[metric].parameters and (metric, list(params)) != ("correlation", ["w"])
    ],
    ids=named,
)
def test_missing_values(metric, params):
    for name, table in hostile(np.random.default_rng(2)).items():
        table[::3, 0] = table[1::4, 4] = np.nan
        got = pdist(table, metric, missing="pairwise", **params)
        assert_digits(got, exact_pdist(table, metric, **params), name)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "cosine", "haversine", "jensenshannon", "pearson"])
def test_on_each_back_end(backend, metric):
    tables = hostile(np.random.default_rng(3))
    for name in ("near-duplicates at 1e-14", "groups 1000000000000.0 apart"):
        table, params = fit_for(metric, tables[name]), {}
        if metric == "pearson":
            table[::3, 0], params = np.nan, {"missing": "pairwise"}
        square = cdist(table, table, metric, backend=backend, **params)
        assert_array_equal(square, square.T)
        assert_digits(pdist(table, metric, backend=backend, **params), exact_pdist(table, metric), name)


def test_mahalanobis_where_only_near_duplicates_span_the_columns():
    table = hostile(np.random.default_rng(12), n=2 * D)["near-duplicates at 1e-10"]
    assert_digits(pdist(table, "mahalanobis"), exact_pdist(table, "mahalanobis"), "")


def test_spearman_of_long_rows_that_differ_by_one_swap():
    table = np.tile(np.arange(2000.0), (2, 1))
    table[1, [5, 6]], table[0, 0] = table[1, [6, 5]], np.nan
    assert_digits(pdist(table, "spearman", missing="pairwise"), 6 / (1999 * (1999**2 - 1)), "missing")
    assert_digits(pdist(table[:, 1:], "spearman"), 6 / (1999 * (1999**2 - 1)), "complete")


@pytest.mark.parametrize(
    ("method", "metric", "params"),
    sampled(
        [
            ("single", "haversine", {}),
            ("single", "cosine", {}),
            ("complete", "cosine", {}),
            ("average", "correlation", {}),
            ("average", "euclidean", {"w": W}),
            ("complete", "cityblock", {"w": W}),
            ("ward", "euclidean", {"w": W}),
            ("single", "seuclidean", {}),
            ("centroid", "euclidean", {"w": W}),
        ],
        lambda method, metric, params: metric in ("cosine", "correlation") or method == "ward",
    ),
    ids=named,
)
def test_trees_with_and_without_a_matrix(method, metric, params):
    tables = hostile(np.random.default_rng(4), n=1500)
    for name in ("cells of 1000000000000.0", "near-duplicates at 1e-10", "groups 1000000.0 apart"):
        table = fit_for(metric, tables[name])
        want = np.sort(hierarchy.linkage(pdist(table, metric, **params), method)[:, 2])
        for limit in (None, "5MB"):
            assert_digits(np.sort(linkage(table, method, metric, memory_limit=limit, **params)[:, 2]), want, name)


@pytest.mark.parametrize(
    ("method", "route"),
    [
        ("single", Plan("spanning tree", "points", "tree")),
        ("single", Plan("spanning tree", "points", "screen")),
        ("complete", Plan("rounds", "members", "screen", profiles=2)),
        ("average", Plan("rounds", "summaries", "tree")),
    ],
    ids=lambda value: getattr(value, "search", value),
)
def test_each_space_takes_the_residues(backend, method, route, force):
    tables = hostile(np.random.default_rng(9), n=70)
    force(route)
    for name in ("near-duplicates at 1e-14", "all nearly equal"):
        want = hierarchy.linkage(pdist(tables[name], "cosine"), method)
        assert_digits(linkage(tables[name], method, "cosine", backend=backend), want, name)


@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
def test_silhouettes_and_medoids(metric):
    for name, table in hostile(np.random.default_rng(5), n=60).items():
        distances = squareform(pdist(table, metric))
        Z = linkage(table, "average", metric)
        want = silhouette_score(distances, labels := cut(Z, 6), metric="precomputed")
        assert_digits(silhouettes(Z, table, 6, metric), want, name)
        sums = (distances * (labels == labels[:, None])).sum(axis=1)
        assert_digits(sums[medoids(labels, table, metric)], [sums[labels == k].min() for k in range(6)], name)


@pytest.mark.parametrize("size", [1e12, 1e20])
def test_predict_with_an_outlier_in_any_row(size):
    table, new = np.random.default_rng(6).normal(size=(2, 100, 3))
    table[0] = size
    for rows in (table, table[::-1]):
        model = AgglomerativeClustering(6).fit(rows)
        parts = [rows[model.labels_ == k] for k in range(6)]
        costs = [((new - part.mean(axis=0)) ** 2).sum(axis=1) * len(part) / (len(part) + 1) for part in parts]
        assert_array_equal(model.predict(new), np.argmin(costs, axis=0))


def test_cophenetic_correlation_and_standard_scores():
    for name, table in hostile(np.random.default_rng(10), n=60).items():
        Z = linkage(table, "average")
        assert_digits(cophenetic_correlation(Z, table), hierarchy.cophenet(Z, pdist(table))[0], name)
        offsets = (cells := np.vectorize(Fraction)(table)) - cells.sum(axis=0) / len(table)
        want = offsets.astype(float) / np.sqrt((offsets**2).mean(axis=0).astype(float))
        assert_allclose(standardize(table), want, rtol=1e-9, atol=1e-15, err_msg=name)


def test_point_symmetry_of_near_mirror_images(backend):
    centre, table = 0.3, np.array([[0.01], [0.59 + 1e-13], [7.0]])
    u, v = (Fraction(x) - Fraction(centre) for x in table[:2, 0])
    want = float(abs(u + v) / (abs(u) + abs(v)))
    assert_digits(point_symmetry(table, [[centre]], backend=backend)[:2], want, "mirror images")


@pytest.mark.parametrize("params", [{}, {"w": W}], ids=named)
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_exact_multiples_become_one_point(backend, metric, params):
    rng = np.random.default_rng(7)
    rows = rng.integers(-9, 10, (20, D))
    others = rows * rng.integers(2, 50, (20, 1)) + (metric == "correlation") * rng.integers(-99, 99, (20, 1))
    assert not cdist(rows, others, metric, backend=backend, **params).diagonal().any()
    data = Pairs(np.vstack([rows, others]), metric, params).prepare(CpuBackend(1))
    assert data.residues is None
    assert data.points[:20].tobytes() == data.points[20:].tobytes()


@pytest.mark.parametrize(("metric", "params"), CASES, ids=named)
def test_ordinary_tables_take_no_slower_way(metric, params):
    table = np.random.default_rng(8).normal(size=(500, D))
    table = fit_for(metric, np.vstack([table, table[:9]]) + 1e9 * (metric == "seuclidean"))
    data = Pairs(table, metric, params).prepare(CpuBackend(1))
    assert data.residues is None
    assert data.metric.formula is MEASURES[metric].prepare(CpuBackend(1), table, **params).metric.formula


@pytest.mark.parametrize("method", sampled(["complete", "average"], lambda method: method == "average"))
def test_residues_count_towards_the_memory_limit(method):
    table = hostile(np.random.default_rng(11), n=2000, d=200)["near-duplicates at 1e-10"]
    limit = 7 * table.nbytes
    linkage(table[::3], method, "cosine")
    assert peak_of(lambda: linkage(table, method, "cosine", memory_limit=limit))[1] <= limit
