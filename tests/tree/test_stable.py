import itertools

import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype, tree_to_labels
from sklearn.metrics import adjusted_rand_score

from gpuclust import cut
from gpuclust.tree.nodes import read_tree
from gpuclust.tree.stable import stable_clusters
from tests.support.trees import shaped


def blobs(seed, n=150):
    rng = np.random.default_rng(seed)
    centres = 4 * rng.normal(size=(rng.integers(1, 7), 2))
    return centres[rng.integers(len(centres), size=n)] + rng.normal(size=(n, 2))


@pytest.mark.parametrize("seed", range(12))
def test_labels_and_strengths_are_scikit_learns(seed):
    z = hierarchy.linkage(blobs(seed), ["single", "average", "ward"][seed % 3])
    if seed % 2:
        z[:, 2] = np.ceil(z[:, 2] * 64) / 64
    theirs, tree = np.array([tuple(row) for row in z], HIERARCHY_dtype), read_tree(z)
    for size, method, single, most in itertools.product((2, 9, 80), ("eom", "leaf"), (False, True), (None, 40)):
        labels, strengths = stable_clusters(tree, size, method=method, allow_single_cluster=single, max_size=most)
        expected = tree_to_labels(theirs, size, method, single, 0.0, most)
        assert labels.tolist() == expected[0].tolist()
        np.testing.assert_allclose(strengths, expected[1])


@pytest.mark.parametrize(
    ("epsilon", "single", "expected"),
    [
        (5, False, [1, 1, 2, 2, 0, 0, -1]),
        (10, False, [1, 1, 1, 1, 0, 0, -1]),
        (200, False, [1, 1, 1, 1, 0, 0, -1]),
        (200, True, [0, 0, 0, 0, 0, 0, -1]),
    ],
)
def test_splits_below_epsilon_are_undone(epsilon, single, expected):
    """scikit-learn 1.9 cannot run this option with NumPy 2.4."""
    tree = read_tree(hierarchy.linkage([[0], [1], [10], [11], [100], [101], [1000]]))
    assert stable_clusters(tree, 2, epsilon=epsilon, allow_single_cluster=single)[0].tolist() == expected


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_that_selection_numbered_by_first_row(seed):
    z = hierarchy.linkage(blobs(seed), "average")
    labels, expected = cut(z, "stable", min_size=8), stable_clusters(read_tree(z), 8)[0]
    assert adjusted_rand_score(labels, expected) == 1
    assert ((labels < 0) == (expected < 0)).all()
    assert list(dict.fromkeys(labels[labels >= 0])) == list(range(labels.max() + 1))


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_tied_merges_does_not_matter(seed):
    x, order = blobs(seed).round(), np.random.default_rng(seed).permutation(150)
    labels, shuffled = (cut(hierarchy.linkage(rows), "stable", min_size=4) for rows in (x, x[order]))
    assert adjusted_rand_score(labels[order], shuffled) == 1
    assert ((labels[order] < 0) == (shuffled < 0)).all()


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_copies_are_never_parted(method):
    z = shaped("balanced", 32)
    z[:-1, 2] = 0
    labels, strengths = stable_clusters(read_tree(z), 3, method=method)
    assert np.bincount(labels).tolist() == [16, 16]
    assert (strengths == 1).all()


def test_the_small_parts_of_a_forest_are_noise():
    z = hierarchy.linkage(np.r_[0, 1, 2.1, 100, 101, 102.1, 110:400:20][:, None], "complete")
    z[z[:, 2] > 5, 2] = np.inf
    assert cut(z, "stable", min_size=3).tolist() == [0, 0, 0, 1, 1, 1] + [-1] * 15
    assert (stable_clusters(read_tree(z), 4, allow_single_cluster=True)[0] == -1).all()


def test_a_falling_height_counts_as_the_highest_below_it():
    z = hierarchy.linkage(blobs(0, 400), "centroid")
    assert not hierarchy.is_monotonic(z)
    raised = np.column_stack([z[:, :2], hierarchy.maxdists(z), z[:, 3]])
    assert cut(z, "stable", min_size=3).tolist() == cut(raised, "stable", min_size=3).tolist()


def test_extreme_trees():
    assert cut(np.empty((0, 4)), "stable").tolist() == [-1]
    assert (cut(shaped("chain", 100_000), "stable") == -1).all()
    assert (cut(shaped("balanced", 8), "stable", min_size=10**30) == -1).all()
