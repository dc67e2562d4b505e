"""`gpuclust.hierarchy` and `gpuclust.distance` stand in for SciPy's modules."""

import numpy as np
import pytest
import scipy.cluster.hierarchy
import scipy.spatial.distance
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust import distance, hierarchy

METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
X = np.random.default_rng(0).normal(size=(40, 3))


@pytest.mark.parametrize(
    ("ours", "theirs", "own"),
    [
        (hierarchy, scipy.cluster.hierarchy, {"linkage", "fclusterdata", "optimal_leaf_ordering", *METHODS}),
        (distance, scipy.spatial.distance, {"pdist", "cdist"}),
    ],
)
def test_every_name_is_there_and_only_builders_are_ours(ours, theirs, own):
    names = {}
    exec(f"from {ours.__name__} import *", names)
    assert {name for name in theirs.__all__ if names[name] is not getattr(theirs, name)} == own
    assert set(theirs.__all__) <= set(dir(ours))
    with pytest.raises(AttributeError, match=ours.__name__):
        _ = ours.warnings


def test_the_top_level_has_what_usually_goes_with_linkage():
    assert gpuclust.fcluster is scipy.cluster.hierarchy.fcluster
    assert gpuclust.squareform is scipy.spatial.distance.squareform
    assert hierarchy.ClusterWarning is scipy.cluster.hierarchy.ClusterWarning


@pytest.mark.parametrize("method", METHODS)
def test_a_method_by_its_own_name(method):
    assert_allclose(getattr(hierarchy, method)(X, n_jobs=1), getattr(scipy.cluster.hierarchy, method)(X))


@pytest.mark.parametrize(
    "arguments",
    [(0.9,), (4, "maxclust", "cityblock", 2, "average"), (1.1, "inconsistent", "cosine", 3, "ward")],
)
def test_fclusterdata(arguments):
    expected = scipy.cluster.hierarchy.fclusterdata(X, *arguments)
    assert_array_equal(hierarchy.fclusterdata(X, *arguments, memory_limit="1GB"), expected)
    with pytest.raises(TypeError, match="table"):
        hierarchy.fclusterdata(X[0], *arguments)
