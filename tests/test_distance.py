import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.stats import zscore

from gpuclust import DataError, standardize

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 3)), pd.Index(list("wxyz"), name="id"), list("abc"))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_frame_keeps_its_labels(axis):
    expected = FRAME * 0 + zscore(FRAME.to_numpy(), axis)
    pd.testing.assert_frame_equal(standardize(FRAME, axis=axis), expected)
    pd.testing.assert_frame_equal(standardize(pa.Table.from_pandas(FRAME), axis=axis).to_pandas(), expected)
    scores = standardize(pl.from_pandas(FRAME), axis=axis)
    assert scores.columns == list("abc")
    assert_allclose(scores.to_numpy(), expected)
    assert_allclose(standardize(FRAME.to_numpy(), axis=axis), expected)


def test_a_constant_row_is_named_as_a_row():
    with pytest.raises(DataError, match="rows") as error:
        standardize([[1, 2], [3, 3]], axis=1)
    assert (error.value.rows, error.value.columns) == ([1], [])
