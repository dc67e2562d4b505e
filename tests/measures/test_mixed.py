"""Gower's coefficient and the ordinal ones keep their digits, whatever else a column holds."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

from gpuclust import AgglomerativeClustering, linkage, pdist
from tests.support.tables import by_loop

STEPS = np.array([0, 1, 3, 7, 12, 20, 30, 44.0])
COLUMNS = {
    "below": np.r_[-1e20, STEPS[1:]],
    "above": np.r_[9.97e36, STEPS[1:]],
    "offset": 1.7e15 + STEPS,
    "far groups": np.r_[-3e11, 0, 5e11, 5e11].repeat(2) + STEPS / 1000,
    "near copies": 0.3 + np.r_[0.6, STEPS[1:] * 1e-14],
    "huge": np.r_[-1.7e308, 1.7e308, STEPS[2:] * 1e290],
    "tiny": STEPS * 5e-324,
}


def exact_gower(table, weights):
    """The last column is nominal."""
    spans = [Fraction(np.nanmax(column)) - Fraction(np.nanmin(column)) for column in table.T[:-1]]

    def one(x, y):
        shared = np.flatnonzero(~np.isnan(x) & ~np.isnan(y))
        parts = [
            abs(Fraction(x[j]) - Fraction(y[j])) / spans[j] if j < len(spans) else int(x[j] != y[j]) for j in shared
        ]
        return np.dot(parts, weights[shared].tolist()) / int(weights[shared].sum())

    return by_loop(table, one)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("form", ["norm", "categories", "missing"])
@pytest.mark.parametrize("weights", [[1, 1, 1], [3, 1, 7]], ids=["even", "weighted"])
def test_gower_keeps_its_digits_in_any_order(name, form, weights):
    table = np.c_[COLUMNS[name], COLUMNS[name] * -0.75, [1, 1 + (form != "norm"), 0, 0, 0, 0, 0, 0]]
    table[3, 1] = np.nan if form == "missing" else table[3, 1]
    params = {"types": {2: "nominal"}, "w": weights}
    for rows in (table, table[::-1], np.roll(table, 3, axis=0)):
        wanted = exact_gower(rows, np.array(weights))
        assert_allclose(pdist(rows, "gower", **params), wanted, rtol=1e-9)
    assert_allclose(linkage(rows, "single", "gower", **params)[:, 2], hierarchy.linkage(wanted)[:, 2], rtol=1e-9)


@pytest.mark.parametrize("w", [None, [3, 1, 7]])
def test_gower_keeps_its_digits_on_every_back_end(backend, w):
    table = np.c_[COLUMNS["far groups"], np.r_[COLUMNS["below"][:-1], np.nan], [1, 2, 0, 0, 0, 0, 0, 0]]
    wanted = exact_gower(table, np.array(w or [1, 1, 1]))
    assert_allclose(pdist(table, "gower", types={2: "nominal"}, w=w, backend=backend), wanted, rtol=1e-9)


@pytest.mark.parametrize("unit", ["ms", "us", "ns", "O"])
def test_times_that_lie_close(unit):
    times = np.datetime64("2024-05-06T07:08:09.123") + STEPS.astype("m8[ms]")[:, None]
    assert_allclose(
        pdist(times.astype(unit if unit == "O" else f"M8[{unit}]"), "gower"), pdist(STEPS[:, None]) / 44, rtol=1e-9
    )


def test_logarithms_of_close_values():
    column = np.r_[1e-30, 1e12 + STEPS]
    found = pdist(column[:, None], "gower", types=["log"])
    assert_allclose(found[8:15], np.log1p(STEPS[1:] / 1e12) / np.log(column[-1] / column[0]), rtol=1e-9)


@pytest.mark.parametrize("name", COLUMNS)
def test_ranks_ignore_the_values(name):
    column = COLUMNS[name][:, None]
    ranks = column.argsort(axis=0).argsort(axis=0)
    for metric, params in (("ordinal", {}), ("gower", {"types": ["rank"]}), ("gower", {"types": ["ordinal"]})):
        assert_array_equal(pdist(column, metric, **params), pdist(ranks, metric, **params))


def test_large_integers_keep_their_ranks():
    for column in (np.array([[2**60 + 1], [2**60], [2**60 + 2]]), [[10**30 + 1], [10**30], [10**30 + 2]]):
        assert_allclose(pdist(column, "ordinal"), [1 / 3, 1 / 3, 2 / 3])


def test_new_rows_beside_an_outlier():
    model = AgglomerativeClustering(3, metric="gower", linkage="average").fit([[-1e20], [1], [2], [10], [11]])
    assert_array_equal(model.predict([[3], [9], [1e30]]), model.labels_[[1, 3, 4]])


def test_a_model_of_the_first_release_keeps_its_asymmetric_booleans():
    rows = np.array([[True, 0], [True, 1], [False, 9], [False, 10]], object)
    new = np.array([[False, 0]], object)
    model = AgglomerativeClustering(2, metric="gower", linkage="single").fit(rows)
    assert pickle.loads(pickle.dumps(model)).predict(new) == model.labels_[2]
    del model._leaves, model._weights  # which that release did not have
    assert pickle.loads(pickle.dumps(model)).predict(new) == model.labels_[0]
