"""Each metric has the values of SciPy, of R, or of its definition."""

import doctest
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial import distance

from gpuclust import AgglomerativeClustering, cdist, pdist, point_symmetry, similarity, standardize
from gpuclust.measures import MEASURES
from tests.support import tables
from tests.support.reference import REFERENCE, reference_cases
from tests.support.tables import expected, expected_pairwise, parameters, table_for, with_missing


def assert_close(found, wanted, atol=1e-14):
    assert_allclose(found, wanted, rtol=1e-11, atol=atol, equal_nan=False, strict=True)


@pytest.mark.parametrize("metric", MEASURES)
def test_every_metric(backend, metric):
    table, params = table_for(metric, n=70), parameters(metric)
    before = table.copy()
    assert_close(pdist(table, metric, backend=backend, **params), expected(table, metric, **params))
    square = distance.squareform(expected(table, metric, **params))
    assert_close(cdist(table[:21], table[21:], metric, backend=backend, **params), square[:21, 21:])
    assert_array_equal(table, before)


def test_every_name_that_scipy_takes():
    for name, info in distance._METRIC_ALIAS.items():
        table = table_for(info.canonical_name, n=12)
        assert_close(pdist(table, name), distance.pdist(table, name))


@pytest.mark.parametrize("metric", [name for name in (*tables.SCIPY, "nominal") if name not in tables.UNWEIGHTED])
def test_weights(backend, metric):
    table = table_for(metric)
    w = np.random.default_rng(2).uniform(0.1, 3, table.shape[1])
    w[3] = 0
    params = {"w": w, **parameters(metric)}
    assert_close(pdist(table, metric, backend=backend, **params), expected(table, metric, **params))


def test_given_variances_and_covariances(backend):
    table, rng = table_for("euclidean"), np.random.default_rng(3)
    root = rng.normal(size=(9, 9))
    given = [("seuclidean", {"V": rng.uniform(1, 5, 9)}), ("mahalanobis", {"VI": root @ root.T})]
    given += [("mahalanobis", {"VI": root[:, :4] @ root[:, :4].T}), ("mahalanobis", {"VI": 9 * np.eye(9) + root})]
    for metric, params in given:
        assert_close(pdist(table, metric, backend=backend, **params), expected(table, metric, **params))
    assert_close(
        pdist(table, "mahalanobis", ddof=0, backend=backend), expected(table, "mahalanobis") * (40 / 39) ** 0.5
    )


def test_one_value_that_swamps_the_rest_is_refused(backend):
    table = np.array([[0], [1], [3], [1e300]])
    with pytest.raises(ValueError, match=r"too small beside the largest, 1e\+300"):
        pdist(table, backend=backend)
    assert_array_equal(pdist(table, "cityblock", backend=backend)[:2], [1, 3])
    assert_array_equal(pdist(table.clip(max=1e200), backend=backend)[:2], [1, 3])


@pytest.mark.parametrize("p", [100, 1e4, 1e17, 1e300])
def test_a_large_power_keeps_small_distances(p):
    table = np.random.default_rng(0).normal(size=(9, 11)) * np.logspace(-6, 6, 9)[:, None]
    table[1, :5] = table[0, :5]
    apart = abs(np.subtract(*table[np.array(np.triu_indices(9, 1))]))
    norms = apart.max(axis=1) * ((apart / apart.max(axis=1, keepdims=True)) ** p).sum(axis=1) ** (1 / p)
    assert_allclose(pdist(table, "minkowski", p=p), norms, rtol=1e-14)
    assert_allclose(pdist(csr_array(table), "minkowski", p=p), norms, rtol=1e-14)
    table = np.column_stack([table, np.full((9, 11), np.nan)])
    assert_allclose(pdist(table, "minkowski", p=p, missing="pairwise"), norms * 2 ** (1 / p), rtol=1e-14)


@pytest.mark.parametrize("p", [0.05, 0.5, 1, 1.5, 2, np.int8(3), 17.3, np.inf])
def test_powers_keep_their_digits_at_any_scale(p):
    table = table_for("minkowski", d=19)
    table[1, :5] = table[0, :5]
    for scale in (1.0, 2.0**-900, 2.0**800):
        assert_allclose(
            pdist(table * scale, "minkowski", p=p) / scale, expected(table, "minkowski", p=p), rtol=5e-14 / min(p, 1)
        )


@pytest.mark.parametrize("w", [[1, 1e-4, 1], [1e-4, 2e-4, 3e-4], [0, 300, 0.1]])
def test_weights_at_a_small_power(backend, w):
    table, params = table_for("minkowski", d=3), {"p": 0.01, "w": w}
    table[1, :2] = table[0, :2]
    wanted = expected(table, "minkowski", **params)
    assert_allclose(pdist(table, "minkowski", backend=backend, **params), wanted, rtol=1e-11, atol=1e-300)
    assert_allclose(pdist(csr_array(table), "minkowski", **params), wanted, rtol=1e-11, atol=1e-300)
    incomplete, params = np.c_[table, np.full(40, np.nan)], {"p": 0.01, "w": [*w, 1], "missing": "pairwise"}
    factor = (1 + 1 / np.count_nonzero(w)) ** 100
    assert_allclose(pdist(incomplete, "minkowski", backend=backend, **params) / factor, wanted, rtol=1e-11, atol=1e-300)


@pytest.mark.parametrize(
    ("metric", "make"), [("seuclidean", np.asarray), ("seuclidean", csr_array), ("mahalanobis", np.asarray)]
)
def test_new_rows_are_measured_at_any_scale(backend, metric, make):
    table, new = table_for(metric, d=3), 5 * table_for(metric, d=3, seed=1)

    def labels(scales):
        model = AgglomerativeClustering(6, linkage="average", metric=metric, backend=backend)
        return model.fit(make(table * scales)).predict(make(new * scales))

    for scales in (1e200, 1e-200, [1e200, 1, 1e-200]):
        assert_array_equal(labels(scales), labels(1))


def test_jensen_shannon_keeps_its_digits_for_nearly_equal_rows():
    for step in 2.0 ** -np.arange(1, 40):
        t = np.longdouble(step)
        exact = np.sqrt(sum(t ** (2 * k) / (2 * k * (2 * k - 1)) for k in range(1, 40)))
        assert_allclose(pdist([[1 + step, 1 - step], [1 - step, 1 + step]], "jensenshannon"), float(exact), rtol=2e-13)


def test_values_that_scipy_defines_at_the_edges(backend):
    table = np.array([[0, 0, 0], [0, 0, 0], [1, 1, 1], [1, 1, 1], [1, 0, 1]])
    for metric in ("jaccard", "yule", "canberra", "russellrao", "rogerstanimoto"):
        assert_close(pdist(table, metric, backend=backend), expected(table, metric))
    counts = np.array([[1, 2, 0], [1, 3, 4], [0, -1, 0.5]])
    for metric in ("jaccard", "hamming"):
        assert_close(pdist(counts, metric, backend=backend), expected(counts, metric))
    assert_close(cdist(table[:2], table[2:], "dice", backend=backend), np.ones((2, 3)))


@pytest.mark.parametrize("metric", tables.PAIRWISE)
def test_pairwise_missing_values(backend, metric):
    table, params = table_for(metric, d=13), parameters(metric)
    table[:, :2] = 0, 1
    incomplete = with_missing(table)
    found = pdist(incomplete, metric, missing="pairwise", backend=backend, **params)
    assert_close(found, expected_pairwise(incomplete, metric, **params))
    assert_array_equal(pdist(table, metric, missing="pairwise", **params), pdist(table, metric, **params))
    masked = np.ma.array(table, mask=np.isnan(incomplete))
    assert_array_equal(pdist(masked, metric, missing="pairwise", backend=backend, **params), found)


def test_pairwise_correlation_survives_offsets_outliers_and_scales():
    table = with_missing(table_for("correlation", d=30))
    table[0, 20], table[1:, 20] = 1e12, np.nan
    table[1] += 1e9
    wanted = expected_pairwise(table, "correlation")
    table[2:4] *= np.array([[2.0**600], [2.0**-600]])
    assert_allclose(pdist(table, "correlation", missing="pairwise"), wanted, rtol=1e-9)


def test_weights_with_missing_values_scale_the_columns():
    table, w = with_missing(table_for("euclidean")), np.arange(9.0)
    for metric in ("euclidean", "cosine"):
        wanted = expected_pairwise((table * np.sqrt(w))[:, 1:], metric)
        assert_close(pdist(table, metric, w=w, missing="pairwise"), wanted)


def test_the_lecture_example(backend):
    a = np.sin(np.arange(63) / 10)
    table = np.array([a, a / 2, a - 0.2])
    assert_allclose(pdist(table, backend=backend), [2.8025, 1.5875, 3.2211], atol=5e-5)
    assert_allclose(similarity(table, "cosine", backend=backend), [1, 0.9622, 0.9622], atol=5e-5)
    assert_allclose(similarity(table, "pearson", backend=backend), 1, atol=1e-15)
    assert_allclose(similarity([a, -a], "pearson", backend=backend), -1, atol=1e-15)


def test_standardize():
    table = with_missing(table_for("euclidean"))
    offsets = table - np.nanmean(table, axis=0)
    for q in (1, 2, 3.5):
        wanted = offsets / np.nanmean(abs(offsets) ** q, axis=0) ** (1 / q)
        for scale in (1, 1e300, 1e-300):
            assert_allclose(standardize(table * scale, q), wanted, rtol=1e-11)
    assert_allclose(standardize(1.7e15 + np.array([[0], [1], [1]]), np.inf).ravel(), [-1, 0.5, 0.5])


def test_standardize_long_narrow_table():
    table = np.random.default_rng(0).standard_cauchy((70_001, 3))
    for cells in (table, with_missing(table)):
        wanted = (cells - np.nanmean(cells, axis=0)) / np.nanstd(cells, axis=0)
        assert_allclose(standardize(cells), wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("shape", [(2, 1), (1001, 7), (90, 700), (6000, 200)])
@pytest.mark.parametrize("first", [0, 1e9])
def test_standardize_keeps_its_digits_far_from_the_origin(shape, first):
    whole = np.random.default_rng(0).permutation(shape[0] * shape[1]).reshape(shape).astype(np.longdouble)
    whole[0] += first
    wanted = ((whole - whole.mean(axis=0)) / whole.std(axis=0)).astype(np.float64)
    assert_allclose(standardize(whole + 1.7e15), wanted, rtol=1e-14, atol=1e-14)
    assert_allclose(standardize(whole + 1.7e15, 1), wanted / abs(wanted).mean(axis=0), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_standardize_with_a_missing_value_first(dtype):
    assert_array_equal(standardize(np.array([[np.nan], [2**23 + 1], [2**23 + 3]], dtype)), [[np.nan], [-1], [1]])
    for cells, problem in (([np.nan, 0.1, 0.1, 0.1], "constant"), ([np.inf, 1, 2], "infinite")):
        with pytest.raises(ValueError, match=problem):
            standardize(np.array(cells, dtype)[:, None])


def test_constant_rows_of_any_length_are_found():
    for d in range(2, 200):
        with pytest.raises(ValueError, match="constant rows: 1, 2"):
            pdist([np.arange(d), np.full(d, 0.1), np.full(d, 1e15 / 3)], "correlation")


def test_point_symmetry(backend):
    table = table_for("euclidean", n=70)
    centres = np.array([table[5], (table[0] + table[1]) / 2, table.mean(axis=0)])
    wanted = np.empty((70, 3))
    for k, centre in enumerate(centres):
        u = table - centre
        lengths = np.linalg.norm(u, axis=1)
        for i in range(70):
            others = np.arange(70) != i
            wanted[i, k] = min(np.linalg.norm(u[i] + u[others], axis=1) / (lengths[i] + lengths[others]))
    assert_close(point_symmetry(table, centres, backend=backend), wanted)
    assert_close(point_symmetry(table * 2.0**700, centres * 2.0**700, backend=backend), wanted)
    assert_allclose([wanted[5, 0], wanted[0, 1]], [1, 0], atol=1e-15)


def test_the_documented_examples():
    page = Path(__file__).parents[2] / "docs" / "measures.md"
    failed, attempted = doctest.testfile(str(page), module_relative=False)
    assert attempted
    assert not failed
    assert all(f"`{metric}`" in page.read_text() for metric in MEASURES)


def read(case):
    return pd.read_csv(REFERENCE / case["input"])[case["columns"]], np.array(case["expected"]["condensed"], float)


@pytest.mark.parametrize("case", reference_cases("distance"))
def test_distances_from_r(backend, case):
    (table, wanted), params = read(case), dict(case["params"]["distance"])
    name = params.pop("metric")
    if "standardize_q" in params:
        table = standardize(table, params.pop("standardize_q"))
    params = {"p" if key == "q" else key: value for key, value in params.items()}
    params |= {"missing": "pairwise"} if case["id"].endswith("_na") else {}
    metric = {"one_minus_cosine": "cosine", "half_one_minus_pearson": "pearson"}.get(name, name)
    assert_allclose(pdist(table, metric, backend=backend, **params), wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("case", reference_cases("similarity"))
def test_similarities_from_r(backend, case):
    (table, wanted), params = read(case), dict(case["params"]["similarity"])
    measure, _, coefficient = params.pop("metric").partition("_")
    params |= {"coefficient": coefficient} if coefficient else {}
    if "u" in params:
        params["u"] = int(params["u"][0]) / int(params["u"][2])
    if "weights" in params:
        assert_allclose(similarity(table, measure, w="levels", backend=backend), wanted, rtol=1e-9)
        params["w"] = params.pop("weights")
    assert_allclose(similarity(table, measure, backend=backend, **params), wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("case", reference_cases("gower"))
def test_gower_from_r(backend, case):
    (table, wanted), given = read(case), case["params"]["distance"]
    types = dict(zip(case["columns"], given["types"], strict=True))
    params = {"types": types, "w": given["weights"], "levels": given["levels"], "backend": backend}
    if not np.isnan(wanted).any():
        assert_allclose(pdist(table, "gower", **params), wanted, rtol=1e-9, atol=1e-12)
        return
    square = distance.squareform(wanted)
    i, j = np.argwhere(np.isnan(square))[0]
    with pytest.raises(ValueError, match=f"rows {i} and {j} have no column in common"):
        pdist(table, "gower", **params)
    whole = ~np.isnan(square).any(axis=1)
    found = cdist(table[whole], table, "gower", **params)
    assert_allclose(found, square[whole], rtol=1e-9, atol=1e-12)
