import re
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import gpuclust
from gpuclust import plot
from tests.support.pictures import balanced, chain, forest, numbered, texts

X = np.random.default_rng(0).normal(size=(30, 5))
Z = hierarchy.linkage(X, "average")


@pytest.mark.parametrize("method", ["average", "centroid"])
@pytest.mark.parametrize("orientation", ["top", "left", "bottom", "right"])
def test_a_small_tree_is_scipys_drawing(method, orientation):
    z = hierarchy.linkage(X, method)
    ax, theirs = plot.dendrogram(z, orientation=orientation), hierarchy.dendrogram(z, no_plot=True)
    upright = orientation in ("top", "bottom")
    links = np.array(ax.collections[0].get_segments())[..., :: 1 if upright else -1]
    expected = np.stack([(np.array(theirs["icoord"]) - 5) / 10, theirs["dcoord"]], axis=2)
    assert_allclose(links[np.argsort(links[:, 1, 1])], expected[np.argsort(expected[:, 1, 1])])
    assert texts(ax.xaxis if upright else ax.yaxis) == theirs["ivl"]
    assert (ax.yaxis if upright else ax.xaxis).get_inverted() == (orientation in ("bottom", "left"))


@pytest.mark.parametrize("cut", [{"n_clusters": 7}, {"height": 2.2, "min_size": 3}])
def test_colours_follow_the_cut(cut):
    links = plot.dendrogram(Z, **cut).collections[0]
    labels = gpuclust.cut(Z, **cut)[hierarchy.leaves_list(Z)]
    pairs = set()
    for link, colour in zip(links.get_segments(), links.get_colors(), strict=True):
        left, right = labels[int(link[0, 0])], labels[int(link[3, 0])]
        pairs.add((left if left == right else -1, tuple(colour)))
    assert len(pairs) == len({label for label, _ in pairs}) == len({colour for _, colour in pairs}) > 3


def test_wedges_cover_the_leaves_of_a_large_tree():
    ax = plot.dendrogram(balanced(2**17), 2, max_leaves=64)
    wedges = np.array([path.vertices[:3] for path in ax.collections[1].get_paths()])
    assert_array_equal(np.sort(wedges[:, 0, 0]), np.arange(0, 2**17, 2**11))
    assert_array_equal(wedges[:, 2, 0] - wedges[:, 0, 0], 2**11 - 1)
    assert len(ax.collections[0].get_segments()) == 63
    assert texts(ax.xaxis) == ["65,536", "65,536"]
    assert set(numbered(ax)) == {0, 1}


def test_a_deep_chain_is_thinned():
    links = np.array(plot.dendrogram(chain(100_000)).collections[0].get_segments())
    assert 40 < len(links) < 100
    assert links[..., 1].max() == 99_999


@pytest.mark.parametrize("z", [np.empty((0, 4)), [[0, 1, 0, 2]]])
def test_trees_with_no_height(z):
    ax = plot.dendrogram(z, 1)
    assert len(texts(ax.xaxis)) == len(z) + 1
    assert ax.get_ylim()[1] > 0


def test_labels_are_not_mathematics():
    ax = plot.dendrogram([[0, 1, 1, 2]], labels=["$5 to $10", r"$\nonsense_$"])
    ax.figure.canvas.draw()  # mathematics would fail to parse
    assert texts(ax.xaxis) == [r"\$5 to \$10", r"\$\nonsense_\$"]


def test_labels_that_do_not_fit_appear_on_zooming_in():
    ax = pyplot.subplot()
    assert plot.dendrogram(balanced(1024), labels=[f"r{i}" for i in range(1024)], ax=ax) is ax
    assert 5 < len(texts(ax.xaxis)) < 100
    ax.set_xlim(500, 505)
    assert texts(ax.xaxis) == [f"r{i}" for i in range(500, 506)]


def test_a_large_tree_names_subtrees_by_their_medoids():
    table = np.random.default_rng(1).normal(size=(600, 3))
    z, names = hierarchy.linkage(table, "ward"), [f"r{i}" for i in range(600)]
    order, cophenetic = hierarchy.leaves_list(z), squareform(hierarchy.cophenet(z))
    for given, distances in (
        ({"data": table, "metric": "cityblock"}, squareform(pdist(table, "cityblock"))),
        ({}, cophenetic),
    ):
        axis = plot.dendrogram(z, labels=names, max_leaves=8, **given).xaxis
        assert len(texts(axis)) > 8
        for centre, text in zip(axis.get_ticklocs(), texts(axis), strict=True):
            row, size = map(int, re.findall(r"\d+", text))
            members = order[round(centre - (size - 1) / 2) :][:size]
            assert row in members
            assert_allclose(distances[row, members].sum(), distances[np.ix_(members, members)].sum(axis=1).min())


@pytest.mark.parametrize("orientation", ["top", "left", "bottom", "right"])
def test_a_cluster_has_its_number_and_one_colour_in_every_picture(orientation):
    labels = gpuclust.cut(Z, 5)
    here = numbered(plot.dendrogram(Z, 5, orientation=orientation))
    for number, (place, _) in here.items():
        assert labels[hierarchy.leaves_list(Z)[round(place[orientation in ("left", "right")])]] == number
    assert len({colour for _, colour in here.values()}) == 5
    for other in (plot.clustermap(X, n_clusters=5).axes[1], plot.dendrogram(balanced(64), 5)):
        assert {k: v[1] for k, v in numbered(other).items()} == {k: v[1] for k, v in here.items()}


@pytest.mark.parametrize(("n", "parts"), [(12, 3), (12, 12), (900, 4), (900, 600), (900, 900)])
def test_the_trees_of_a_forest_are_linked_by_dotted_lines(n, parts):
    z = forest(n, parts)
    ax = plot.dendrogram(z, height=1e9, min_size=2, labels=range(n))
    solid, _, dotted = ax.collections[:3]
    ax.figure.canvas.draw()
    assert np.isfinite(ax.get_ylim()).all()
    assert {link[1, 1] for link in solid.get_segments()} <= set(z[: n - parts, 2])
    assert len(dotted.get_segments()) == parts - 1 if parts < 100 else len(dotted.get_segments()) < 300


def test_rows_in_no_cluster_are_counted_and_not_coloured():
    z = forest(900, 1)
    labels = gpuclust.cut(z, 30, min_size=40)
    ax = plot.dendrogram(z, 30, min_size=40)
    assert set(numbered(ax)) == set(labels) - {-1}
    assert f"{(labels < 0).sum()} in no cluster" in ax.get_xlabel()


def test_the_axis_starts_high_where_all_subtrees_are_tall():
    z = balanced(1024)
    z[:, 2] += 100_000
    links = np.array((ax := plot.dendrogram(z)).collections[0].get_segments())
    assert 99_000 < ax.get_ylim()[0] < links[..., 1].min()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.dendrogram(Z, labels=["a"]), "30 names"),
        (lambda: plot.dendrogram(Z, [2, 3]), "one cut"),
        (lambda: plot.dendrogram(Z, orientation="up"), "orientation"),
        (lambda: plot.dendrogram(Z, max_leaves=0), "max_leaves"),
    ],
)
def test_bad_arguments_leave_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not pyplot.get_fignums()


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        plot.dendrogram(Z)
