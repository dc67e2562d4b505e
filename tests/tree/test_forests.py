"""Trees whose parts are joined at an infinite height."""

import dendropy
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.metrics import silhouette_score

from gpuclust import coefficient, cophenetic_correlation, cut, optimal_leaf_ordering, silhouettes, to_newick

SMALL = np.array([[0, 1, 1, 2], [2, 5, 4, 3], [3, 4, np.inf, 2], [6, 7, np.inf, 5]])


def forest(n, parts):
    x = np.random.default_rng(n).normal(size=(n, 3))
    whole = hierarchy.linkage(x, "average")
    z = whole.copy()
    z[n - parts :, 2] = np.inf
    return x, whole, z


def test_cuts_keep_the_parts_apart():
    assert cut(SMALL, height=1e308).tolist() == cut(SMALL, 3).tolist() == [0, 0, 0, 1, 2]
    assert cut(SMALL, height=np.inf).tolist() == cut(SMALL, 1).tolist() == [0] * 5
    with pytest.warns(UserWarning, match="forest of 3 parts"):
        assert cut(SMALL, 2).max() == 1


def test_rows_that_never_join_score_nothing():
    assert coefficient(SMALL) == pytest.approx(2 * 0.75 / 5)
    assert np.isnan(coefficient([[0, 1, np.inf, 2]]))


def test_the_parts_hang_from_the_newick_root():
    assert to_newick(SMALL) == "((2:4.0,(0:1.0,1:1.0):3.0),3,4);"
    tree = dendropy.Tree.get(data=to_newick(forest(40, 9)[2]), schema="newick")
    assert len(tree.seed_node.child_nodes()) == 9
    assert len(tree.leaf_nodes()) == 40


@pytest.mark.parametrize(("n", "parts"), [(30, 2), (30, 20), (900, 7), (900, 400)])
def test_the_cophenetic_correlation_is_over_the_pairs_that_join(n, parts):
    x, _, z = forest(n, parts)
    heights = hierarchy.cophenet(z)
    expected = np.corrcoef(heights[heights < np.inf], pdist(x)[heights < np.inf])[0, 1]
    assert cophenetic_correlation(z, x) == pytest.approx(expected, abs=1e-10)
    assert np.isnan(cophenetic_correlation(forest(n, n)[2], x))


def test_silhouettes_and_leaf_order_need_no_heights():
    x, whole, z = forest(30, 4)
    assert silhouettes(z, x, 4) == pytest.approx(silhouette_score(x, cut(z, height=1e9)))
    ordered = optimal_leaf_ordering(z, x)
    assert ordered[:, :2].tolist() == optimal_leaf_ordering(whole, x)[:, :2].tolist()
    assert ordered[:, 2].tolist() == z[:, 2].tolist()
