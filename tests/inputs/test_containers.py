"""What may hold a table, and the names that come with it."""

from collections import UserList, deque
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csc_array, csr_matrix

import gpuclust
from gpuclust.inputs.names import names_of

TABLE = np.array([[0.0, 1], [4, 0], [0, 3], [9, 9]])
ROWS, COLUMNS = list("wxyz"), ["a", "b"]
FRAME = pd.DataFrame(TABLE, ROWS, COLUMNS)


class Endless:
    def __len__(self):
        return 4

    def __getitem__(self, at):
        pytest.fail("this would never end")


class Annotated(Endless):
    """The part of AnnData that is used. That library is not installed for the tests, since it holds pandas back."""

    X, obs_names, var_names, isbacked = None, FRAME.index, FRAME.columns, False

    def __init__(self, X):
        self.X = X


class Stored:
    """As a dataset of HDF5."""

    chunks, dtype = None, TABLE.dtype

    def __init__(self, shape):
        self.shape = shape

    def __array__(self, dtype=None, copy=None):
        assert self.shape == TABLE.shape
        return TABLE.copy()


CALLS = {
    "linkage": gpuclust.linkage,
    "gower": lambda y: gpuclust.pdist(y, "gower"),
    "function": lambda y: gpuclust.pdist(y, lambda a, b: abs(a - b).sum()),
    "cdist": lambda y: gpuclust.cdist(TABLE, y),
    "standardize": lambda y: np.asarray(gpuclust.standardize(y))[:, :2],
    "estimator": lambda y: gpuclust.AgglomerativeClustering().fit(y).predict(y),
    "rock": lambda y: gpuclust.Rock().fit_predict(y),
}


@pytest.mark.parametrize("call", list(CALLS)[:-1])
def test_every_holder_gives_the_same_result(call):
    holders = [Annotated(TABLE), Annotated(Stored(TABLE.shape)), deque(TABLE), UserList(TABLE.tolist())]
    holders += [pa.Table.from_pandas(FRAME), pa.RecordBatch.from_pandas(FRAME, preserve_index=False)]
    for y in holders:
        assert_array_equal(CALLS[call](y), CALLS[call](TABLE))


@pytest.mark.parametrize("matrix", [csr_matrix, csc_array])
def test_annotated_sparse_data(matrix):
    assert_array_equal(gpuclust.linkage(Annotated(matrix(TABLE))), gpuclust.linkage(TABLE))


@pytest.mark.parametrize("call", CALLS)
def test_other_objects_are_refused_unread(call):
    others = [Endless(), [Endless()] * 3, [Annotated(TABLE)], {0: [1, 2], 1: [3, 4]}, [{0: 1}, {0: 2}], {1, 2, 3}, None]
    others += [iter(TABLE), (row for row in TABLE), "123", b"123", Path("table.csv"), pl.LazyFrame(TABLE)]
    for y in others:
        with pytest.raises(ValueError, match=f"must be an array, .* not (a )?{type(y).__name__}"):
            CALLS[call](y)


def test_stored_data_is_refused_unread_if_too_large_or_absent():
    for y in (Stored((10**9, 10**6)), Annotated(Stored((10**9, 10**6)))):
        with pytest.raises(MemoryError, match="reading the input"):
            gpuclust.linkage(y)
    with pytest.raises(ValueError, match="no X"):
        gpuclust.linkage(Annotated(None))


def test_names():
    for y in (FRAME, Annotated(TABLE), pa.Table.from_pandas(FRAME)):
        assert names_of(y) == (ROWS, COLUMNS)
    for y in (FRAME.reset_index(drop=True), pl.from_pandas(FRAME), pa.record_batch({"a": [1], "b": [2]})):
        assert names_of(y) == (None, COLUMNS)
    assert names_of(TABLE) == names_of(csr_matrix(TABLE)) == (None, None)


def test_parameters_go_by_the_names_of_annotated_data():
    for metric, params in (("gower", {"types": {"b": "nominal"}}), ("cityblock", {"w": pd.Series({"b": 5, "a": 1})})):
        assert_array_equal(gpuclust.pdist(Annotated(TABLE), metric, **params), gpuclust.pdist(FRAME, metric, **params))


def test_an_index_stored_in_arrow_is_no_feature():
    frame = FRAME > 2
    model = gpuclust.Mona().fit(table := pa.Table.from_pandas(frame))
    assert model.n_features_in_ == 2
    assert_array_equal(model.predict(table), gpuclust.Mona().fit_predict(frame))
