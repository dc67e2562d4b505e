import numpy as np
import pandas as pd
import polars as pl
import pytest
import seaborn
from matplotlib import colormaps, pyplot
from matplotlib.colors import to_rgba, to_rgba_array
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

import gpuclust
from gpuclust import plot
from tests.support.pictures import chain, forest, numbered, texts

X = np.random.default_rng(0).normal(size=(30, 5))
Z = hierarchy.linkage(X, "average")
FRAME = pd.DataFrame(X, index=[f"g{i}" for i in range(30)], columns=list("abcde"))


def cells(figure):
    return figure.axes[0].images[0].get_array()


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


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


def test_a_function_as_the_metric_deals_with_missing_values_itself():
    figure = plot.clustermap([[0, np.nan], [9, 8], [1, 1]], metric=lambda u, v: np.nansum(abs(u - v)))
    assert texts(figure.axes[0].yaxis) == ["1", "0", "2"]


def test_a_long_table_is_averaged_over_its_known_cells():
    table = np.random.default_rng(0).random((50_000, 3))
    table[table < 0.1] = np.nan
    z, figure = chain(50_000), pyplot.figure()
    assert plot.clustermap(table, row_linkage=z, col_linkage=False, figure=figure) is figure
    expected = np.nanmean(table[::-1].reshape(1000, 50, 3), axis=1)
    assert_allclose(figure.axes[0].images[0].get_array(), expected)


@pytest.mark.parametrize("shape", [(6, 6), (9, 4)])
@pytest.mark.parametrize(("metric", "name"), [("euclidean", "sample_weight"), ("euclidean", "w"), ("seuclidean", "V")])
def test_what_belongs_to_rows_or_columns_shapes_the_row_tree_only(shape, metric, name):
    table = np.random.default_rng(1).normal(size=shape)
    given = {name: np.arange(1.0, shape[name != "sample_weight"] + 1) ** 3}
    figure = plot.clustermap(table, "average", metric, **given)
    assert_allclose(figure.row_linkage, gpuclust.linkage(table, "average", metric, **given))
    assert_allclose(figure.col_linkage, hierarchy.linkage(table.T, "average", metric))


def test_weights_go_by_the_columns_names():
    w = pd.Series([100.0, 1, 1, 1, 1], list("edcba"))
    assert_allclose(plot.clustermap(FRAME, w=w).row_linkage, gpuclust.linkage(X, "average", w=w.to_numpy()[::-1]))


@pytest.mark.parametrize(
    "given",
    [
        {"z_score": 0, "center": 0.5, "robust": True},
        {"z_score": 1, "row_cluster": False, "center": 1, "vmin": -1, "vmax": 2},
        {"standard_scale": 0, "col_cluster": False, "robust": False},
        {"standard_scale": 1, "mask": X > 1, "robust": False, "yticklabels": 4, "annot": True, "fmt": ".1f"},
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # seaborn's
def test_seaborns_arguments_mean_what_they_do_there(given):
    ours, theirs = (
        draw(FRAME, cmap="coolwarm", figsize=(4, 6), **given) for draw in (plot.clustermap, seaborn.clustermap)
    )
    image, mesh = ours.ax_heatmap.images[0], theirs.ax_heatmap.collections[0]
    assert_allclose(image.get_array().filled(np.nan), mesh.get_array().filled(np.nan), atol=1e-12)
    inside = (mesh.get_array() >= mesh.norm.vmin).filled(False) & (mesh.get_array() <= mesh.norm.vmax).filled(False)
    assert_allclose(image.to_rgba(image.get_array())[inside], mesh.to_rgba(mesh.get_array())[inside], atol=0.03)
    assert tuple(ours.get_size_inches()) == (4, 6)
    for side in ("dendrogram_row", "dendrogram_col"):
        assert len({str(getattr(getattr(grid, side), "reordered_ind", None)) for grid in (ours, theirs)}) == 1
    assert [text.get_text() for text in ours.ax_heatmap.texts] == [text.get_text() for text in theirs.ax_heatmap.texts]
    if "yticklabels" in given:
        assert texts(ours.ax_heatmap.yaxis) == texts(theirs.ax_heatmap.yaxis)


def test_a_constant_row_scales_to_zeros():
    figure = plot.clustermap([[0.1, 0.1, 0.1], [1, 2, 3]], z_score=0, row_cluster=False, col_cluster=False)
    assert_allclose(cells(figure), [[0, 0, 0], [-1, 0, 1]])


def test_it_gives_back_what_it_drew():
    figure = plot.clustermap(X, n_clusters=6, min_size=2, col_n_clusters=2)
    _, rows, columns, _ = figure.axes
    assert_array_equal(cells(figure), X[np.ix_(figure.row_order, figure.col_order)])
    assert_array_equal(figure.row_clusters, gpuclust.cut(Z, 6, min_size=2))
    assert_array_equal(figure.col_clusters, gpuclust.cut(hierarchy.linkage(X.T, "average"), 2))
    assert (set(numbered(rows)), set(numbered(columns))) == (set(figure.row_clusters) - {-1}, {0, 1})
    assert plot.clustermap(X).row_clusters is None


@pytest.mark.filterwarnings("error::UserWarning")
def test_without_room_for_trees_the_colour_bar_moves_aside():
    figure = plot.clustermap(X, dendrogram_ratio=0)
    figure.canvas.draw()
    assert figure.ax_cbar.bbox.x0 > figure.ax_heatmap.bbox.x1


def test_gaps_part_the_clusters_and_hide_no_row():
    table = np.random.default_rng(0).random((150, 1)) + np.arange(150)[:, None] % 3 * 2
    figure = plot.clustermap(table, n_clusters=3, figsize=(3, 6))
    figure.canvas.draw()
    pixels, image = np.asarray(figure.canvas.buffer_rgba())[::-1], figure.axes[0].images[0]

    def seen(positions):
        x, y = figure.axes[0].transData.transform([(0, position) for position in positions]).astype(int).T
        return pixels[y, x]

    assert_array_equal(seen(range(150)), image.to_rgba(cells(figure), bytes=True)[:, 0])
    assert (seen([49.5, 99.5]) == 255).all()


def test_a_forest():
    figure = plot.clustermap(X, row_linkage=forest(30, 4), col_linkage=forest(5, 5), n_clusters=4)
    figure.canvas.draw()
    assert set(numbered(figure.axes[1])) == {0, 1, 2, 3}


@pytest.mark.parametrize(("n", "given"), [(30, {}), (30, {"z_score": 1}), (3000, {"row_linkage": chain(3000)})])
def test_sparse_input_is_drawn_as_dense(n, given):
    table = np.random.default_rng(0).normal(size=(n, 12)).clip(0)
    ours, dense = (plot.clustermap(held, **given) for held in (sparse.coo_matrix(table), table))
    assert_allclose(cells(ours), cells(dense))
    assert texts(ours.axes[0].yaxis) == texts(dense.axes[0].yaxis)


def test_anndata_brings_names_and_annotations():
    class AnnData:
        X, obs_names, var_names = sparse.csr_array(X), FRAME.index, FRAME.columns
        obs, var = pd.DataFrame({"kind": ["T", "B"] * 15}, FRAME.index), pd.DataFrame({"on": X[0] > 0}, FRAME.columns)

    figure = plot.clustermap(AnnData(), row_colors="kind", col_colors=["on"])
    assert texts(figure.axes[0].yaxis) == list(FRAME.index[hierarchy.leaves_list(Z)])
    assert legend(figure) == ["kind", "B", "T", "", "on", "False", "True"]


COLOURS = ["red", "#00ff00", "0.5"] * 10


@pytest.mark.parametrize(
    ("given", "count"),
    [
        (COLOURS, 1),
        (np.array(COLOURS), 1),
        (to_rgba_array(COLOURS), 1),
        ([to_rgba(colour)[:3] for colour in COLOURS], 1),
        (pd.Series([to_rgba(colour) for colour in COLOURS], FRAME.index)[::-1], 1),
        (pd.Series(COLOURS), 1),
        (pd.Index(COLOURS), 1),
        ([COLOURS, COLOURS], 2),
        ([to_rgba_array(COLOURS)] * 2, 2),
        (pd.DataFrame({"a": COLOURS, "b": COLOURS}, FRAME.index).sample(frac=1, random_state=0), 2),
        (pl.DataFrame({"a": COLOURS}), 1),
    ],
)
def test_colours_stand_beside_their_rows(given, count):
    figure = plot.clustermap(FRAME, row_colors=given)
    expected = np.stack([to_rgba_array(COLOURS)[figure.row_order]] * count, axis=1)
    assert_allclose(figure.ax_row_colors.images[0].get_array(), expected)
    assert not figure.legends


def test_values_get_colours_and_a_legend():
    kinds, labels = ["_$x$", "ant", None] * 10, gpuclust.cut(Z, 3)
    figure = plot.clustermap(
        X,
        n_clusters=3,
        row_colors={"kind": kinds, "cut": labels},
        col_colors={"dose": [0, 0.5, 1, 2, 3]},
        palette={"ant": "red"},
    )
    figure.canvas.draw()
    assert legend(figure) == ["kind", r"_\$x\$", "ant", "missing", "", "cut", *"012", "", "dose", *"0123"]
    bars = figure.ax_row_colors.images[0].get_array()[np.argsort(figure.row_order)]
    assert_allclose(bars[:3, 0], [figure.legends[0].get_patches()[1].get_facecolor(), to_rgba("red"), to_rgba("white")])
    assert_allclose(bars[:, 1], [numbered(figure.axes[1])[label][1] for label in labels])
    assert_allclose(figure.ax_col_colors.images[0].get_array()[0, figure.col_order == 4][0], colormaps["Greens"](1.0))


def test_an_unknown_keyword_is_not_blamed_on_the_metric():
    with pytest.raises(TypeError, match=r"^clustermap\(\) got .* 'row_colours'; did you mean 'row_colors'"):
        plot.clustermap(X, row_colours=COLOURS, row_linkage=Z, col_cluster=False)
    with pytest.raises(TypeError, match="metric 'euclidean' takes"):
        plot.clustermap(X, p=3)
    figure = plot.clustermap(X, metric=lambda u, v, times: times * np.linalg.norm(u - v), times=2)
    assert_allclose(figure.row_linkage[:, 2], 2 * Z[:, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.clustermap(X[0]), "rows and columns"),
        (lambda: plot.clustermap([[1, np.inf]]), "row 0, column 1"),
        (lambda: plot.clustermap(X, col_linkage=Z), "30 leaves, but X needs 5"),
        (lambda: plot.clustermap(X, row_linkage=False, n_clusters=2), "row_linkage is False"),
        (lambda: plot.clustermap(X * [0, 1, 1, 1, 1], metric="cosine"), "col_linkage=False"),
        (lambda: plot.clustermap(sparse.csr_array([[1, np.inf]])), "row 0, column 1"),
        (lambda: plot.clustermap(X, z_score=0, standard_scale=1), "not both"),
        (lambda: plot.clustermap(X, z_score=2), r"0 \(rows\)"),
        (lambda: plot.clustermap(X, row_colors=["red"]), "30 values"),
        (lambda: plot.clustermap(FRAME, col_colors=pd.Series(["red"] * 5, list("vwxyz"))), "shares no name"),
        (lambda: plot.clustermap(FRAME, mask=FRAME[::-1] > 0), "index and columns"),
        (lambda: plot.clustermap(X, annot=True, fmt="d"), "fmt='d'"),
    ],
)
def test_bad_arguments_leave_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not pyplot.get_fignums()
