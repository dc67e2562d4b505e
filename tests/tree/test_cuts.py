import dendropy
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gpuclust import coefficient, cut, to_newick
from gpuclust.tree.cuts import count_below
from gpuclust.tree.nodes import read_tree
from tests.support.trees import shaped


def by_first_row(labels):
    seen = {}
    return [seen.setdefault(label, len(seen)) for label in labels]


def random_tree(seed):
    """Heights tie for odd seeds, and fall for some methods."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rng.integers(2, 40), 3))
    return hierarchy.linkage(
        x.round() if seed % 2 else x, ["single", "centroid", "ward", "median", "average"][seed % 5]
    )


@pytest.mark.parametrize("seed", range(10))
def test_k_clusters_are_what_the_first_merges_leave(seed):
    z = random_tree(seed)
    n = len(z) + 1
    cuts, nodes = cut(z, range(n, 0, -1)), np.arange(n)
    for t in range(n):
        assert cuts[:, t].tolist() == cut(z, n - t).tolist() == by_first_row(nodes)
        if t < n - 1:
            nodes[np.isin(nodes, z[t, :2])] = n + t


@pytest.mark.parametrize("seed", range(10))
def test_heights_and_leaf_order_agree_with_scipy(seed):
    z = random_tree(seed)
    heights = [-1, *z[:, 2], np.inf]
    for height, labels in zip(heights, cut(z, height=heights).T, strict=True):
        assert labels.tolist() == by_first_row(hierarchy.fcluster(z, height * (1 + 1e-14), "distance"))
    assert read_tree(z).order.tolist() == hierarchy.leaves_list(z).tolist()


def test_tied_heights_still_give_k_clusters():
    assert len(set(cut(hierarchy.linkage([[0], [2], [4], [6], [8]]), 3))) == 3


def test_a_height_that_ties_with_the_cut_off_equals_it():
    assert cut([[0, 1, 0.2, 2]], height=[1 - 0.8, 0.2 - 1e-9]).T.tolist() == [[0, 0], [0, 1]]
    assert count_below(np.array([0.1, 1 - 0.8, 0.2]), 0.2) == 1
    assert count_below(np.array([0.0, 0.2, np.inf]), np.inf) == 2


def test_small_clusters_lose_their_labels():
    z = hierarchy.linkage([[50], [0], [20], [1], [21], [22]])
    assert cut(z, 3, min_size=2).tolist() == [-1, 0, 1, 0, 1, 1]
    assert cut(z, height=1, min_size=3).tolist() == [-1, -1, 0, -1, 0, 0]
    assert cut(z, 1, min_size=10**30).tolist() == [-1] * 6


def test_one_row():
    z = np.empty((0, 4))
    assert cut(z, 1).tolist() == cut(z, height=0).tolist() == [0]
    assert to_newick(z, ["only"]) == "only;"
    assert np.isnan(coefficient(z))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"n_clusters": 2, "height": 1}, "exactly one"),
        ({"n_clusters": 0}, "between 1 and"),
        ({"n_clusters": [2, 6]}, "5, not 6"),
        ({"n_clusters": 2.5}, "integer"),
        ({"n_clusters": True}, "integer"),
        ({"height": np.nan}, "must be a number"),
        ({"height": "1"}, "must be a number"),
        ({"n_clusters": 2, "min_size": 0}, "min_size"),
        ({"n_clusters": "stable", "min_size": 1}, "at least 2"),
        ({"n_clusters": "best"}, "'stable'"),
    ],
)
def test_bad_cuts_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        cut(shaped("chain", 5), **arguments)


@pytest.mark.parametrize(
    ("z", "message"),
    [
        ([0, 1, 1, 2], "shape"),
        ([[0, 1, 1]], "shape"),
        ([[0, 3, 1, 2], [1, 2, 1, 3]], "row 0.*does not exist yet"),
        ([[0, 1, 1, 2], [-1, 3, 1, 3]], "row 1.*does not exist yet"),
        ([[0, 1.5, 1, 2]], "whole number"),
        ([[0, np.nan, 1, 2]], "whole number"),
        ([[0, 1, 1, 2], [1, 3, 1, 3]], "already joined"),
        ([[0, 0, 1, 2]], "already joined"),
        ([[0, 1, -1, 2]], "height"),
        ([[0, 1, np.nan, 2]], "height"),
    ],
)
def test_a_malformed_tree_is_refused(z, message):
    for function in (lambda z: cut(z, 1), coefficient, to_newick):
        with pytest.raises(ValueError, match=message):
            function(z)


def test_coefficient_of_the_textbook_example():
    z = hierarchy.linkage([2, 6, 10, 9, 5, 9, 8, 4, 5, 3], "average")
    assert coefficient(z) == pytest.approx(0.6298, abs=5e-5)
    assert np.isnan(coefficient([[0, 1, 0, 2]]))


@pytest.mark.parametrize("seed", range(5))
def test_another_parser_reads_the_newick_text_back(seed):
    z = random_tree(seed)
    awkward = ["a b", "x_y", "it's", "(p,q):1;", "[note]", 'say "hi"', "naïve", "tab\there", "plain"]
    names = [f"{awkward[row % len(awkward)]}{row}" for row in range(len(z) + 1)]
    tree = dendropy.Tree.get(data=to_newick(z, names), schema="newick")
    assert [leaf.taxon.label for leaf in tree.leaf_node_iter()] == [names[row] for row in hierarchy.leaves_list(z)]
    taxa, paths = [tree.taxon_namespace.get_taxon(name) for name in names], tree.phylogenetic_distance_matrix()
    np.testing.assert_allclose([[paths(a, b) / 2 for a in taxa] for b in taxa], squareform(hierarchy.cophenet(z)))


@pytest.mark.parametrize("labels", [["a", "b"], "abc", 3])
def test_newick_needs_a_label_for_each_row(labels):
    with pytest.raises(ValueError, match="labels"):
        to_newick(shaped("chain", 3), labels)


def test_a_deep_chain_needs_no_recursion():
    z = shaped("chain", 100_000)
    assert sorted(np.bincount(cut(z, 3))) == [1, 1, 99_998]
    assert to_newick(z).count("(") == 99_999
    assert coefficient(z) == pytest.approx(0.5, abs=1e-4)
