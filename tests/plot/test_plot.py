import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy

import gpuclust
from gpuclust import plot

X = np.random.default_rng(0).normal(size=(30, 5))
Z = hierarchy.linkage(X, "average")


@pytest.fixture(autouse=True)
def _off_screen():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def chain(n):
    steps = np.arange(1, n)
    return np.column_stack([steps, np.r_[0, n : 2 * n - 2], steps, steps + 1]).astype(float)


def balanced(n):
    """For n a power of two."""
    return np.column_stack([np.arange(2 * n - 2).reshape(-1, 2), np.arange(1, n), np.zeros(n - 1)])


def texts(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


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
    assert texts(ax.xaxis) == ["0\n(65,536)", "1\n(65,536)"]


def test_a_deep_chain_is_thinned():
    links = np.array(plot.dendrogram(chain(100_000)).collections[0].get_segments())
    assert 1000 < len(links) < 10_000
    assert links[..., 1].max() > 99_900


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


def test_the_heat_map_is_the_table_in_leaf_order():
    frame = pd.DataFrame(np.where(X > 2, np.nan, X), index=[f"g{i}" for i in range(30)], columns=list("abcde"))
    heat = plot.clustermap(frame, n_clusters=3).axes[0]
    rows, columns = (
        hierarchy.leaves_list(gpuclust.linkage(table, "average", missing="pairwise")) for table in (frame, frame.T)
    )
    ordered = frame.iloc[rows, columns]
    assert_array_equal(heat.images[0].get_array().filled(np.nan), ordered)
    assert (texts(heat.yaxis), texts(heat.xaxis)) == (list(ordered.index), list(ordered.columns))
    assert heat.get_ylim() == (29.5, -0.5)
    assert sum(heat.images[0].get_clim()) == 0


def test_a_function_as_the_metric_deals_with_gaps_itself():
    figure = plot.clustermap([[0, np.nan], [9, 8], [1, 1]], metric=lambda u, v: np.nansum(abs(u - v)))
    assert texts(figure.axes[0].yaxis) == ["1", "0", "2"]


def test_a_long_table_is_averaged_over_its_known_cells():
    table = np.random.default_rng(0).random((50_000, 3))
    table[table < 0.1] = np.nan
    z, figure = chain(50_000), pyplot.figure()
    assert plot.clustermap(table, row_linkage=z, col_linkage=False, figure=figure) is figure
    expected = np.nanmean(table[::-1].reshape(1000, 50, 3), axis=1)
    assert_allclose(figure.axes[0].images[0].get_array(), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.dendrogram(Z, labels=["a"]), "30 names"),
        (lambda: plot.dendrogram(Z, [2, 3]), "one cut"),
        (lambda: plot.dendrogram(Z, orientation="up"), "orientation"),
        (lambda: plot.dendrogram(Z, max_leaves=0), "max_leaves"),
        (lambda: plot.clustermap(X[0]), "rows and columns"),
        (lambda: plot.clustermap([[1, np.inf]]), "row 0, column 1"),
        (lambda: plot.clustermap(X, col_linkage=Z), "30 leaves, but X needs 5"),
        (lambda: plot.clustermap(X, row_linkage=False, n_clusters=2), "row_linkage is False"),
        (lambda: plot.clustermap(X * [0, 1, 1, 1, 1], metric="cosine"), "col_linkage=False"),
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
