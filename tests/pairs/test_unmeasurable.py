"""Leaving out the rows that a metric cannot measure."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array

from gpuclust import pdist
from gpuclust.inputs.errors import UndefinedDistanceError
from gpuclust.pairs.unmeasurable import unmeasurable_rows

nan = np.nan
PAIRWISE = {"missing": "pairwise"}
COUNTS = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 1], [0, 1, 0], [0, 0, 0]])


def left_out(y, metric, **params):
    return sorted(row for rows in unmeasurable_rows(y, metric, params).values() for row in rows)


@pytest.mark.parametrize("holder", [np.asarray, coo_array])
@pytest.mark.parametrize(
    ("metrics", "rows"),
    [("cosine jensenshannon braycurtis dice", [1, 4]), ("correlation spearman phi", [1, 2, 4]), ("jaccard l2", [])],
)
def test_empty_and_constant_rows(holder, metrics, rows):
    for metric in metrics.split():
        assert left_out(holder(COUNTS), metric) == rows


def test_what_can_be_measured_stays_and_other_faults_are_not_hidden():
    assert left_out(COUNTS[:4], "braycurtis") == []
    assert left_out([[0, 0], [40, 70]], "haversine") == []
    assert left_out([[1, nan], [1, 2]], "cosine") == []


def test_the_emptier_rows_go_with_their_reason():
    survey = pd.DataFrame([[None, "a", 1, 2], [None] * 4, [1, None, None, None], [2, None, None, None], [3, "b", 2, 1]])
    found = unmeasurable_rows(survey, "gower", {})
    assert {reason: rows.tolist() for reason, rows in found.items()} == {
        "each and some other row have no column in common": [1, 2, 3]
    }
    assert left_out([[1, 2, nan, nan, nan], [nan, nan, 1, nan, nan]], "cityblock", **PAIRWISE) == [1]


def test_one_row_goes_in_place_of_many():
    table = [[1, 2, nan, nan]] + [[nan, nan, value, nan] for value in range(5)] + [[1, 2, 3, 4]]
    assert left_out(table, "euclidean", **PAIRWISE) == [0]


@pytest.mark.parametrize("metric", ["euclidean", "gower", "cosine", "correlation"])
@pytest.mark.parametrize("seed", range(3))
def test_the_rest_can_be_measured_and_none_can_come_back(metric, seed):
    rng = np.random.default_rng(seed)
    table = np.where(rng.random((40, 9)) < rng.random((40, 1)), nan, rng.normal(size=(40, 9)))
    rows = left_out(table, metric, **PAIRWISE)
    assert 0 < len(rows) < 35
    assert np.isfinite(pdist(np.delete(table, rows, axis=0), metric, **PAIRWISE)).all()
    for row in rows:
        with pytest.raises(UndefinedDistanceError):
            pdist(np.delete(table, [other for other in rows if other != row], axis=0), metric, **PAIRWISE)
