"""The clustered heat map."""

import inspect
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.core.memory import require_host
from gpuclust.hierarchy import linkage
from gpuclust.inputs import arrays
from gpuclust.inputs.containers import contents, is_annotated
from gpuclust.inputs.frames import is_frame
from gpuclust.inputs.names import by_names, names_of
from gpuclust.measures import lookup
from gpuclust.plot import annotations, axes, cells, gaps, keywords
from gpuclust.plot.outline import outline
from gpuclust.plot.tree import draw_strip, draw_tree, leaf_groups, usual_leaves
from gpuclust.tree.description.table import read_names
from gpuclust.tree.nodes import LinkageTree, read_tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# These describe the rows, or the columns as the rows' coordinates, so they mean nothing for the transposed table.
_ROW_TREE_ONLY = {"sample_weight", "connectivity", "max_height", "w", "V", "VI", "types", "levels"}
_CORNER = 0.08  # the least share of the figure, each way, in which the colour bar fits between the trees
_SCALING_COPIES = 4  # of the table, in float64


class Side(NamedTuple):
    """The rows or the columns of a heat map, as drawn. The first two names are seaborn's."""

    reordered_ind: list[int]
    linkage: Any
    clusters: np.ndarray | None  # in the table's order


class _Axis(NamedTuple):
    order: np.ndarray
    linkage: Any
    tree: LinkageTree | None
    groups: np.ndarray  # each position's cluster, or -1


def clustermap(
    X: Any,
    method: str = "average",
    metric: Any = "euclidean",
    *,
    n_clusters: int | str | None = None,
    height: float | None = None,
    min_size: int | None = None,
    col_n_clusters: int | None = None,
    col_height: float | None = None,
    z_score: int | None = None,
    standard_scale: int | None = None,
    row_cluster: bool = True,
    col_cluster: bool = True,
    row_linkage: Any = True,
    col_linkage: Any = True,
    row_colors: Any = None,
    col_colors: Any = None,
    palette: Mapping[Any, Any] | None = None,
    row_labels: Iterable[Any] | None = None,
    col_labels: Iterable[Any] | None = None,
    xticklabels: Any = "auto",
    yticklabels: Any = "auto",
    cmap: Any = None,
    vmin: float | None = None,
    vmax: float | None = None,
    center: float | None = None,
    robust: bool | None = None,
    norm: Any = None,
    mask: Any = None,
    annot: Any = None,
    fmt: str = ".2g",
    annot_kws: dict[str, Any] | None = None,
    linewidths: float = 0,
    linecolor: Any = "white",
    rasterized: bool = True,
    cbar: bool = True,
    cbar_pos: Any = "auto",
    cbar_kws: dict[str, Any] | None = None,
    tree_kws: dict[str, Any] | None = None,
    dendrogram_ratio: Any = (0.16, 0.12),
    colors_ratio: Any = 0.025,
    figsize: tuple[float, float] | None = None,
    figure: "Figure | None" = None,
    **options: Any,
) -> "Figure":
    """Draw a table as a heat map, with its rows and columns in the order of their trees.

    Missing values are grey. Beyond 1,000 rows or columns, each band of the image is the mean of a run of neighbours.

    Parameters
    ----------
    X : array_like, data frame, sparse matrix or AnnData, of shape (n, d)
        Numbers, with NaN for missing values.
    method, metric
        As in `gpuclust.linkage`.
    n_clusters, height, min_size, col_n_clusters, col_height : optional
        Cut the row tree or the column tree. The clusters are coloured, numbered and set apart.
    z_score, standard_scale : {0, 1}, optional
        First bring each row (0) or column (1) to mean 0 and sample variance 1, or to the range 0 to 1.
    row_cluster, col_cluster : bool
        False keeps the table's order.
    row_linkage, col_linkage : array_like or bool
        A linkage matrix to use, True to compute one, or False to keep the table's order.
    row_colors, col_colors : optional
        Bars beside the rows or above the columns: one vector, or a list, dict or frame of vectors; for an AnnData, also
        names of columns of `obs` or `var`. A vector holds colours, or else categories or numbers, which get a legend.
        pandas objects are matched by their index.
    palette : dict, optional
        The colour of each category, or such a dict for each bar's name.
    row_labels, col_labels : sequence, optional
        By default the names that `X` has, else the positions in `X` if they all fit.
    xticklabels, yticklabels : "auto", bool, int or sequence
        As many labels as fit, all or none, every so many, or these.
    cmap, vmin, vmax, center, robust, norm : optional
        As in seaborn. By default the colours span the 1st to 99th percentile, and diverge from 0 if the values have
        both signs.
    mask, annot, fmt, annot_kws, linewidths, linecolor, rasterized, cbar, cbar_pos, cbar_kws, tree_kws : optional
        As in seaborn.
    dendrogram_ratio, colors_ratio, figsize : optional
        As in seaborn.
    figure : matplotlib.figure.Figure, optional
        An empty figure or subfigure to draw on. By default, a new one.
    **options
        Passed to `gpuclust.linkage`. Those that belong to particular rows or columns (`sample_weight`, `connectivity`,
        `w`, `V`, `VI`, `types`, `levels`) and `max_height` shape the row tree only. With missing values,
        ``missing="pairwise"`` is the default for the metrics that take it.

    Returns
    -------
    matplotlib.figure.Figure
        Its `axes` start with the heat map, the row tree, the column tree and the colour bar. It also has `row_order`
        and `col_order`; `row_clusters` and `col_clusters`, in the table's order; `row_linkage` and `col_linkage`; and
        seaborn's `dendrogram_row`, `dendrogram_col` and ``ax_*``. What was not drawn is None.

    Examples
    --------
    >>> from gpuclust import plot
    >>> figure = plot.clustermap([[0, 1], [9, 8], [1, 1]], row_labels=["ant", "bee", "cow"], n_clusters=2)
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['bee', 'ant', 'cow']
    >>> figure.row_order, figure.row_clusters
    (array([1, 0, 2]), array([0, 1, 0]))
    """
    axes.require_matplotlib()
    keywords.require_known(clustermap, options, metric, [*inspect.signature(linkage).parameters, "beta"])
    table = _read(X, z_score, standard_scale)
    n, d = table.shape
    row_index, col_index = names_of(X)
    row_names, row_step = _tick_names(row_labels, yticklabels, row_index, n, "row_labels", "yticklabels")
    col_names, col_step = _tick_names(col_labels, xticklabels, col_index, d, "col_labels", "xticklabels")
    painter = annotations.Painter(palette)
    obs, var = (X.obs, X.var) if is_annotated(X) else (None, None)
    row_bars = painter.bars(row_colors, n, X.index if hasattr(X, "reindex") else row_index, obs, "row_colors")
    col_bars = painter.bars(col_colors, d, col_index, var, "col_colors")
    hidden = None if mask is None else _like_table(mask, X, table, "mask").astype(bool)
    if annot is not None and annot is not False:
        if max(n, d) > cells.BANDS:
            raise ValueError(f"annot writes in every cell, which needs at most {cells.BANDS:,} rows and columns")
        annot = _like_table(table if annot is True else annot, X, table, "annot")
    else:
        annot = None

    measure = lookup(metric)
    if measure and "missing" in measure.parameters and not sparse.issparse(table) and np.isnan(table).any():
        options.setdefault("missing", "pairwise")
    options = by_names(X, metric, options)
    shared = {name: value for name, value in options.items() if name not in _ROW_TREE_ONLY}
    by_name = is_frame(X) and z_score is None and standard_scale is None
    row_z = _linkage(X if by_name else table, row_linkage if row_cluster else False, method, metric, options)
    rows = _arrange(row_z, n, "row", n_clusters, height, min_size)
    try:
        col_z = _linkage(table.T, col_linkage if col_cluster else False, method, metric, shared)
    except ValueError as error:
        raise ValueError(f"clustering the columns (col_linkage=False skips it), as the rows of X.T: {error}") from error
    columns = _arrange(col_z, d, "col", col_n_clusters, col_height, None)

    shown = table if hidden is None else np.where(hidden, np.nan, _dense(table))
    means = cells.band_means(shown, rows.order, columns.order)
    colouring, extend = cells.colouring(means, cells.Scale(cmap, vmin, vmax, center, robust, norm))
    texts = {} if annot is None else cells.cell_texts(annot[np.ix_(rows.order, columns.order)], means, fmt)

    if figure is None:
        legend = [text for bar in row_bars + col_bars if bar.legend for text, _ in [(bar.name, None), *bar.legend]]
        figure = axes.new_figure(*(figsize or (9 + axes.inches_of(legend) if legend else 8, 9)))
    grid = _grid(figure, dendrogram_ratio, colors_ratio, len(row_bars), len(col_bars))
    heat = figure.add_subplot(grid[-1, -1])
    side, top = figure.add_subplot(grid[-1, 0], sharey=heat), figure.add_subplot(grid[0, -1], sharex=heat)
    _draw_side(side, rows, "left", tree_kws)
    _draw_side(top, columns, "top", tree_kws)
    placing: dict[str, Any] = {"aspect": "auto", "origin": "upper", "interpolation": "nearest"}
    image = heat.imshow(means, extent=(-0.5, d - 0.5, n - 0.5, -0.5), rasterized=rasterized, **colouring, **placing)
    if hidden is not None:
        blank = cells.band_means(hidden, rows.order, columns.order) == 1
        heat.imshow(cells.masked_layer(blank), extent=image.get_extent(), **placing)
    cells.write_cells(image, texts, annot_kws or {})

    bar = None
    if cbar and cbar_pos is not None:
        bar = _draw_colour_bar(figure, grid, image, cbar_pos, {"extend": extend, **(cbar_kws or {})})
    beside = figure.add_subplot(grid[-1, 1], sharey=heat) if row_bars else None
    above = figure.add_subplot(grid[1, -1], sharex=heat) if col_bars else None
    gaps.open_gaps(heat.yaxis, rows.groups, [heat, beside] if beside else [heat])
    gaps.open_gaps(heat.xaxis, columns.groups, [heat, above] if above else [heat])
    for ax, bars, along in ((beside, row_bars, rows), (above, col_bars, columns)):
        if ax is not None:
            annotations.draw_bars(ax, bars, along.order, along is rows)
    annotations.draw_legend(figure, row_bars + col_bars)

    heat.set(xlim=(-0.5, d - 0.5), ylim=(n - 0.5, -0.5), frame_on=False)
    heat.yaxis.tick_right()
    _label(heat.yaxis, row_names, rows.order, row_step)
    _label(heat.xaxis, col_names, columns.order, col_step)
    if linewidths and max(n, d) <= cells.BANDS:
        heat.hlines(np.arange(1, n) - 0.5, -0.5, d - 0.5, linecolor, linewidths=linewidths)
        heat.vlines(np.arange(1, d) - 0.5, -0.5, n - 0.5, linecolor, linewidths=linewidths)

    vars(figure).update(ax_heatmap=heat, ax_row_dendrogram=side, ax_col_dendrogram=top, ax_cbar=bar)
    vars(figure).update(ax_row_colors=beside, ax_col_colors=above)
    _attach(figure, "row", rows, n_clusters is not None or height is not None)
    _attach(figure, "col", columns, col_n_clusters is not None or col_height is not None)
    return figure


def _dense(table: Any) -> Any:
    return table.toarray() if sparse.issparse(table) else table


def _read(X: Any, z_score: Any, standard_scale: Any) -> Any:
    """The values to cluster and draw. A sparse matrix stays sparse unless it is scaled."""
    if z_score is not None and standard_scale is not None:
        raise ValueError("give z_score or standard_scale, not both")
    if (axis := standard_scale if z_score is None else z_score) not in (None, 0, 1):
        raise ValueError(f"z_score and standard_scale must be 0 (rows) or 1 (columns), not {axis!r}")
    X = contents(X)
    table = sparse.csr_array(X) if sparse.issparse(X) else arrays.as_array(X)
    if arrays.on_gpu(table):
        raise ValueError("a heat map is drawn on the host: copy X there first")
    if table.ndim != 2 or 0 in table.shape:
        raise ValueError(f"X must be a table with rows and columns, not of shape {table.shape}")
    if np.isinf(table.data if sparse.issparse(table) else table).any():
        row, column = (places[0] for places in (abs(table) == np.inf).nonzero())
        raise ValueError(f"X is infinite at row {row}, column {column}; write a missing value as NaN")
    if axis is None:
        return table
    require_host(8 * _SCALING_COPIES * table.shape[0] * table.shape[1], "scaling a dense copy of X")
    return cells.scaled(_dense(table), int(axis), z_score is not None)


def _like_table(given: Any, X: Any, table: Any, argument: str) -> np.ndarray:
    if (
        hasattr(given, "reindex")
        and hasattr(X, "reindex")
        and not all(map(lambda a, b: a.equals(b), given.axes, X.axes))
    ):
        raise ValueError(f"{argument} must have the index and columns of X")
    values = np.asarray(_dense(given))
    if values.shape != table.shape:
        raise ValueError(f"{argument} must have the shape of X, {table.shape}, not {values.shape}")
    return values


def _tick_names(labels: Any, ticks: Any, own: Any, n: int, *arguments: str) -> tuple[np.ndarray | None, int | None]:
    """The names in the table's order, and every how many to show: 0 for none, and None for as many as fit."""
    if ticks is None or isinstance(ticks, Integral):
        step = None if ticks is None else int(ticks)
    elif isinstance(ticks, str) and ticks == "auto":
        step = None
    else:
        return (read_names(ticks, n, arguments[1]), 1) if len(ticks) else (None, 0)
    labels = own if labels is None else labels
    return None if labels is None else read_names(labels, n, arguments[0]), step


def _linkage(table: Any, given: Any, method: str, metric: Any, options: dict[str, Any]) -> Any:
    if given is False:
        return None
    return linkage(table, method, metric, **options) if given is True or given is None else given


def _arrange(z: Any, n: int, side: str, n_clusters: Any, height: float | None, min_size: int | None) -> _Axis:
    if z is None:
        if n_clusters is not None or height is not None:
            raise ValueError(f"a cut needs a tree, but {side}_cluster or {side}_linkage is False")
        return _Axis(np.arange(n), None, None, np.full(n, -1))
    tree = read_tree(z)
    if tree.n != n:
        raise ValueError(f"{side}_linkage has {tree.n} leaves, but X needs {n}")
    return _Axis(tree.order.astype(np.intp), z, tree, leaf_groups(z, tree, n_clusters, height, min_size))


def _grid(figure: Any, tree_shares: Any, bar_shares: Any, *bar_counts: int) -> Any:
    """Across and down: the tree, the bars if there are any, and the heat map."""
    ratios = []
    for tree, bar, count in zip(
        np.broadcast_to(tree_shares, 2), np.broadcast_to(bar_shares, 2), bar_counts, strict=True
    ):
        shares = [max(tree, 1e-3), *[bar * count] * bool(count)]
        ratios.append([*shares, max(1 - sum(shares), 0.1)])
    across, down = ratios
    return figure.add_gridspec(len(down), len(across), width_ratios=across, height_ratios=down, wspace=0, hspace=0)


def _draw_side(ax: Any, along: _Axis, orientation: str, style: dict[str, Any] | None) -> None:
    if along.tree is not None:
        shapes = outline(along.tree, along.groups, usual_leaves(along.tree))
        draw_tree(ax, along.tree, shapes, orientation, **(style or {}))
        draw_strip(ax, along.groups, orientation)
    ax.set_axis_off()


def _draw_colour_bar(figure: Any, grid: Any, image: Any, position: Any, style: dict[str, Any]) -> Any:
    if not isinstance(position, str):
        ax = figure.add_axes(position)
    elif min(grid.get_width_ratios()[0], grid.get_height_ratios()[0]) < _CORNER:
        ax, style = None, {"ax": image.axes, "shrink": 0.3} | style
    elif style.setdefault("orientation", "horizontal") == "horizontal":
        ax = figure.add_subplot(grid[0, 0].subgridspec(4, 1)[1])
    else:
        ax = figure.add_subplot(grid[0, 0].subgridspec(1, 5)[1])
    colour_bar = figure.colorbar(image, ax, **style)
    ax = colour_bar.ax
    colour_bar.outline.set_linewidth(0.4)
    ax.tick_params(labelsize=7)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_size(8)
    return ax


def _label(axis: Any, names: np.ndarray | None, order: np.ndarray, step: int | None) -> None:
    if step == 0 or (step is None and names is None and len(order) > axes.room(axis)):
        axis.set_ticks([])
    else:
        axes.label_leaves(axis, order if names is None else names[order], step)


def _attach(figure: Any, side: str, along: _Axis, was_cut: bool) -> None:
    clusters = along.groups[np.argsort(along.order)] if was_cut else None
    drawn = None if along.tree is None else Side(along.order.tolist(), along.linkage, clusters)
    results = {"order": along.order, "clusters": clusters, "linkage": along.linkage}
    vars(figure).update({f"{side}_{name}": value for name, value in results.items()}, **{f"dendrogram_{side}": drawn})
