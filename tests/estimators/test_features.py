import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import FeatureAgglomeration

X = np.random.default_rng(0).normal(size=(12, 30))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(FeatureAgglomeration())


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 5},
        {"n_clusters": 7, "linkage": "average", "metric": "cosine", "pooling_func": np.median},
        {"n_clusters": None, "distance_threshold": 5.0, "linkage": "complete"},
    ],
)
def test_results_are_scikit_learns(parameters):
    ours, theirs = (kind(**parameters).fit(X) for kind in (FeatureAgglomeration, cluster.FeatureAgglomeration))
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_allclose(pooled := ours.transform(X), theirs.transform(X))
    assert_array_equal(ours.inverse_transform(pooled[0]), theirs.inverse_transform(pooled[0]))
    assert not hasattr(ours, "fit_predict")


def test_a_frame_comes_back_as_one():
    frame = pd.DataFrame(X, index=list("abcdefghijkl")).add_prefix("x")
    assert FeatureAgglomeration(3).set_output(transform="pandas").fit_transform(frame).index.equals(frame.index)


def test_errors_name_the_users_columns():
    with pytest.raises(ValueError, match="column 4 of X"):
        FeatureAgglomeration(linkage="average", metric="cosine").fit(X * (np.arange(30) != 4))
    with pytest.raises(ValueError, match="each of the 2 clusters"):
        FeatureAgglomeration().fit(X).inverse_transform(X)


def test_a_table_too_large_is_refused_before_it_is_read():
    with pytest.raises(MemoryError, match="needs at least"):
        FeatureAgglomeration().fit(np.broadcast_to(np.nan, (10**11, 2)))
