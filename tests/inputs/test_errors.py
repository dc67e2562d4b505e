"""An error about particular rows or columns carries them."""

import pickle

import numpy as np
import pandas as pd
import pytest

import gpuclust
from gpuclust import DataError

nan = np.nan


def caught(function, *arguments, **parameters):
    with pytest.raises(DataError) as raised:
        function(*arguments, **parameters)
    return raised.value


@pytest.mark.parametrize(
    ("y", "metric", "params", "rows", "columns"),
    [
        ([[1, 2], [3, nan], [nan, 4]], "euclidean", {}, [1, 2], [1, 0]),
        ([[1, 2]] + [[0, 0]] * 8, "cosine", {}, list(range(1, 9)), []),
        ([[1, 2], [3, 2], [4, 2]], "seuclidean", {}, [], [1]),
        ([[1, nan], [3, 2], [nan, 2]], "euclidean", {"missing": "pairwise"}, [0, 2], []),
        ([1, 2, -3], "euclidean", {}, [1, 2], []),
        (pd.DataFrame({"a": [1, 2, 3], "{b}": ["1", "x", "3"]}), "gower", {}, [1], ["{b}"]),
    ],
)
def test_errors_carry_their_places(y, metric, params, rows, columns):
    error = caught(gpuclust.linkage, y, "average", metric, **params)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert (each.rows, each.columns, str(each)) == (rows, columns, error.args[0])


def test_rewording_touches_only_the_places():
    error = caught(gpuclust.pdist, pd.DataFrame({"row 2": ["1", "column 1", "3"]}), "euclidean")
    text = str(error.reworded(row=lambda row: f"line {row + 2}", column=str.upper))
    assert text.startswith("numbers are needed, but line 3, ROW 2 holds 'column 1'")


def test_rows_of_a_second_table_are_counted_from_its_own_top():
    good, bad = [[1, 2], [3, 1], [5, 9]], [[1, 1], [0, 0]]
    assert str(caught(gpuclust.cdist, good, bad, "cosine")).endswith("row 1 of XB")
    model = gpuclust.AgglomerativeClustering(metric="cosine", linkage="average").fit(good)
    assert str(caught(model.predict, bad)).endswith("new row 1")
