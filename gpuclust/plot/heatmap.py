"""The clustered heat map."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.hierarchy import linkage
from gpuclust.inputs import arrays
from gpuclust.measures import lookup
from gpuclust.plot import axes
from gpuclust.plot.tree import draw_strip, draw_tree, leaf_groups
from gpuclust.tree.nodes import LinkageTree, read_tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BANDS = 1000  # rows or columns of the image; more would not get a pixel each
_CELLS = 1 << 16  # averaged at once
_TREE_LEAVES = 150
_GAP_COLOUR = "0.55"
# These describe the rows, or the columns as the rows' coordinates, so they mean nothing for the transposed table.
_ROW_TREE_ONLY = {"sample_weight", "connectivity", "max_height", "w", "V", "VI", "types", "levels"}
_CLIPPED = 1  # percent of the cells at each end, so that a few outliers do not wash out the rest


def clustermap(
    X: Any,
    method: str = "average",
    metric: Any = "euclidean",
    *,
    n_clusters: int | None = None,
    height: float | None = None,
    row_linkage: Any = True,
    col_linkage: Any = True,
    row_labels: Iterable[Any] | None = None,
    col_labels: Iterable[Any] | None = None,
    cmap: Any = None,
    vmin: float | None = None,
    vmax: float | None = None,
    figure: "Figure | None" = None,
    **options: Any,
) -> "Figure":
    """Draw a table as a heat map, with its rows and columns in the order of their trees.

    Gaps are grey. Beyond 1,000 rows or columns, each band of the image is the mean of a run of neighbours.

    Parameters
    ----------
    X : array_like or data frame of shape (n, d)
        Numbers, with NaN for gaps.
    method, metric
        As in `gpuclust.linkage`.
    n_clusters, height : optional
        Colour the row tree by this cut.
    row_linkage, col_linkage : array_like or bool
        A linkage matrix to use, True to compute one, or False to keep the table's order.
    row_labels, col_labels : sequence, optional
        By default a frame's index and column names, else the positions in `X` if they all fit.
    cmap, vmin, vmax : optional
        As in matplotlib's `imshow`. By default the colours span the 1st to 99th percentile, and diverge from 0 if the
        values have both signs.
    figure : matplotlib.figure.Figure, optional
        An empty figure or subfigure to draw on. By default, a new one.
    **options
        Passed to `gpuclust.linkage`. With gaps, ``missing="pairwise"`` is the default for the metrics that take it.

    Returns
    -------
    matplotlib.figure.Figure
        Its `axes` are the heat map, the row tree, the column tree and the colour bar.

    Examples
    --------
    >>> from gpuclust import plot
    >>> figure = plot.clustermap([[0, 1], [9, 8], [1, 1]], row_labels=["ant", "bee", "cow"])
    >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
    ['bee', 'ant', 'cow']
    """
    axes.require_matplotlib()
    table = _read(X)
    if (measure := lookup(metric)) is not None and "missing" in measure.parameters and np.isnan(table).any():
        options.setdefault("missing", "pairwise")
    if row_linkage is False and (n_clusters is not None or height is not None):
        raise ValueError("n_clusters and height cut the row tree, but row_linkage is False")
    row_z, row_tree = _tree(table, row_linkage, "row_linkage", method, metric, options)
    shared = {name: value for name, value in options.items() if name not in _ROW_TREE_ONLY}
    _, col_tree = _tree(table.T, col_linkage, "col_linkage", method, metric, shared)
    rows = np.arange(table.shape[0]) if row_tree is None else row_tree.order
    columns = np.arange(table.shape[1]) if col_tree is None else col_tree.order
    if hasattr(X, "columns"):
        row_labels = getattr(X, "index", None) if row_labels is None else row_labels
        col_labels = X.columns if col_labels is None else col_labels
    row_names = rows if row_labels is None else axes.ordered_labels(row_labels, rows, "row_labels")
    col_names = columns if col_labels is None else axes.ordered_labels(col_labels, columns, "col_labels")
    groups = None if row_tree is None else leaf_groups(row_z, row_tree, n_clusters, height)

    figure = axes.new_figure(8, 9) if figure is None else figure
    grid = figure.add_gridspec(2, 2, width_ratios=(1, 5), height_ratios=(1, 7), wspace=0, hspace=0)
    heat = figure.add_subplot(grid[1, 1])
    side, top = figure.add_subplot(grid[1, 0], sharey=heat), figure.add_subplot(grid[0, 1], sharex=heat)
    if row_tree is not None and groups is not None:
        draw_tree(side, row_tree, groups, "left", _TREE_LEAVES)
        draw_strip(side, groups)
    if col_tree is not None:
        draw_tree(top, col_tree, np.full(col_tree.n, -1), "top", _TREE_LEAVES)
    side.set_axis_off()
    top.set_axis_off()
    image, extend = _draw_cells(heat, _band_means(table, rows, columns), table.shape, cmap, vmin, vmax)
    heat.yaxis.tick_right()
    heat.set(xlim=image.get_extent()[:2], ylim=image.get_extent()[2:])
    for axis, given, names in ((heat.yaxis, row_labels, row_names), (heat.xaxis, col_labels, col_names)):
        if given is None and len(names) > axes.room(axis):
            axis.set_ticks([])
        else:
            axes.label_leaves(axis, names)
    bar = figure.add_subplot(grid[0, 0].subgridspec(4, 1)[1])
    figure.colorbar(image, bar, orientation="horizontal", extend=extend).ax.tick_params(labelsize=7)
    return figure


def _read(X: Any) -> np.ndarray:
    table = arrays.as_array(X)
    if arrays.on_gpu(table):
        raise ValueError("a heat map is drawn on the host: copy X there first")
    if table.ndim != 2 or not table.size:
        raise ValueError(f"X must be a table with rows and columns, not of shape {table.shape}")
    if len(cells := np.argwhere(np.isinf(table))):
        raise ValueError(f"X is infinite at row {cells[0, 0]}, column {cells[0, 1]}; write a gap as NaN")
    return table


def _tree(
    table: np.ndarray, given: Any, argument: str, method: str, metric: Any, options: dict[str, Any]
) -> tuple[Any, LinkageTree | None]:
    """The linkage matrix of the table's rows and its layout, if they are to be ordered."""
    if given is False:
        return None, None
    try:
        z = linkage(table, method, metric, **options) if given is True or given is None else given
    except ValueError as error:
        if argument == "row_linkage":
            raise
        raise ValueError(f"clustering the columns (col_linkage=False skips it), as the rows of X.T: {error}") from error
    tree = read_tree(z)
    if tree.n != len(table):
        raise ValueError(f"{argument} has {tree.n} leaves, but X needs {len(table)}")
    return z, tree


def _band_means(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The reordered table, averaged over its known cells down to `_BANDS` each way."""
    row_edges, column_edges = (np.linspace(0, n, min(n, _BANDS), endpoint=False).astype(int) for n in table.shape)
    means = np.full((len(row_edges), len(column_edges)), np.nan)
    step = _CELLS * len(means) // table.size + 1
    for top in range(0, len(means), step):
        edges = np.append(row_edges, len(rows))[top : top + step + 1]
        cells = table[rows[edges[0] : edges[-1]]]
        known = ~np.isnan(cells)
        by_band = (
            np.add.reduceat(part, edges[:-1] - edges[0], dtype=np.float64)
            for part in (np.where(known, cells, 0), known)
        )
        sums, counts = (np.add.reduceat(part[:, columns], column_edges, axis=1) for part in by_band)
        np.divide(sums, counts, out=means[top : top + step], where=counts > 0)
    return means


def _draw_cells(
    ax: Any, cells: np.ndarray, shape: tuple[int, ...], cmap: Any, vmin: float | None, vmax: float | None
) -> tuple[Any, str]:
    """Returns the image, and at which ends its values pass the colour bar."""
    from matplotlib import colormaps

    known = cells[~np.isnan(cells)]
    least, greatest = (known.min(), known.max()) if known.size else (0.0, 0.0)
    low, high = np.percentile(known, [_CLIPPED, 100 - _CLIPPED]) if known.size else (0.0, 0.0)
    if math.isclose(low, high):
        low, high = least, greatest
    if diverging := low < 0 < high:
        low, high = min(low, -high), max(high, -low)
    low, high = low if vmin is None else vmin, high if vmax is None else vmax
    colours = colormaps.get_cmap(("RdBu_r" if diverging else "viridis") if cmap is None else cmap)
    image = ax.imshow(
        cells,
        colours.with_extremes(bad=_GAP_COLOUR),
        vmin=low,
        vmax=high,
        aspect="auto",
        origin="upper",
        extent=(-0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5),
        interpolation="nearest",
    )
    return image, ("neither", "min", "max", "both")[int(least < low) + 2 * int(greatest > high)]
