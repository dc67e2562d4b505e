"""The linkage matrix depends on the tree alone."""

import numpy as np
import pytest
from scipy.cluster import hierarchy

from gpuclust.core.merges import Merges, linkage_matrix
from gpuclust.core.ties import ceiling_of, floor_of, levels, ranks, row_keys
from tests.support.naive import depth


def shuffled(z, rng):
    """The merges of `z` in a random order that puts parts first, each naming random rows of its clusters."""
    n = len(z) + 1
    members, turns = [[row] for row in range(n)], np.zeros(2 * n - 1)
    for t, (a, b) in enumerate(z[:, :2].astype(int)):
        members.append(members[a] + members[b])
        turns[n + t] = max(turns[a], turns[b]) + rng.random()
    order = np.argsort(turns[n:])
    ends = np.array([[rng.choice(members[int(part)]) for part in row] for row in z[order, :2]], np.int32)
    return Merges(*ends.T.copy(), z[order, 2])


@pytest.mark.parametrize("method", ["average", "centroid"])
def test_untied_merges_come_in_scipys_order(method):
    rng = np.random.default_rng(0)
    z = hierarchy.linkage(rng.normal(size=(200, 8)), method)
    np.testing.assert_array_equal(linkage_matrix(shuffled(z, rng), monotone=method == "average"), z)


def test_tied_merges_come_in_one_order_whatever_their_rounding():
    rng = np.random.default_rng(1)
    z = hierarchy.linkage(rng.integers(4, size=(300, 3)), "average")
    trees = []
    for _ in range(3):
        merges = shuffled(z, rng)
        trees.append(linkage_matrix(merges._replace(height=merges.height * (1 + 1e-15 * rng.normal(size=299)))))
        assert hierarchy.is_monotonic(trees[-1])
        np.testing.assert_allclose(hierarchy.cophenet(trees[-1]), hierarchy.cophenet(z), rtol=1e-13)
        np.testing.assert_array_equal(trees[-1][:, [0, 1, 3]], trees[0][:, [0, 1, 3]])


@pytest.mark.parametrize("ties", ["clusters", "edges"])
def test_zeros_and_what_is_left_are_balanced(ties):
    chain = np.arange(64, dtype=np.int32)
    z = linkage_matrix(Merges(chain[:-1], chain[1:], np.zeros(63)), 64 + 31, ties=ties)
    assert z[:, 2].tolist() == [0] * 63 + [np.inf] * 31
    assert hierarchy.is_valid_linkage(z)
    assert depth(z) == 6 + 5
    assert depth(linkage_matrix(Merges(chain[:-1], chain[1:], np.zeros(63)), balanced=False)) == 63


def test_ranks_order_by_level_and_then_by_key():
    distances, keys = np.array([0.3, 0.1 + 0.2, 0.3 + 1e-9, 0.0, -1e-17, np.inf]), row_keys(np.arange(6)[::-1])
    ranked = ranks(distances, keys)
    assert (levels(ranked) == levels(distances)).all()
    assert np.argsort(ranked).tolist() == np.lexsort((keys, [1, 1, 2, 0, 0, 3])).tolist()
    assert floor_of(0.3) <= ranked[:2].min() <= ranked[:2].max() < ceiling_of(0.3) < 0.3 + 1e-9
    assert ceiling_of(np.inf) == np.inf
