"""The dendrogram."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.plot import axes, colours, gaps, keywords
from gpuclust.plot.outline import Outline, outline, runs
from gpuclust.tree.cuts import cut
from gpuclust.tree.description.table import read_data, read_names
from gpuclust.tree.nodes import LinkageTree, read_tree
from gpuclust.tree.typical import group_medoids, tree_medoids

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAF_SIDES: dict[str, Any] = {"top": "bottom", "left": "right", "bottom": "top", "right": "left"}  # by the root's
_WEDGES = 40  # the default `max_leaves` of a tree too large to show every leaf
_TINT = 0.3  # the opacity of a wedge's fill
_STRIP_BARS = 2000  # the rest would be thinner than a pixel
STRIP = 12.0  # points: the thickness of the bar that numbers the clusters
_NUMBER_SIZE = 8.0
_CAPTION = 34.0, 12.0  # the points that a cluster's size takes up, across and down
_NAME = 8.0  # the points that a subtree's name takes up


def dendrogram(
    Z: Any,
    n_clusters: int | str | None = None,
    *,
    height: float | None = None,
    min_size: int | None = None,
    labels: Iterable[Any] | None = None,
    data: Any = None,
    metric: Any = None,
    orientation: str = "top",
    max_leaves: int | None = None,
    ax: "Axes | None" = None,
    **options: Any,
) -> "Axes":
    """Draw a tree of any size and depth.

    The i-th leaf of SciPy's `leaves_list` stands at position i, so a cluster is as wide as it is large.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix. The trees of a forest are linked by dotted lines.
    n_clusters, height, min_size : optional
        Colour and number the clusters that `gpuclust.cut` gives for these.
    labels : sequence, optional
        A name for each row; by default those of `data`, or the row numbers. Where the names do not fit, each subtree
        shows its medoid's name and its size. Where the numbers do not, each cluster shows its size.
    data, metric : optional
        What the tree was made from, as in `gpuclust.describe`, to find the medoids by. Without it, they go by the
        tree's own (cophenetic) distances.
    orientation : {"top", "left", "bottom", "right"}
        Where the root is.
    max_leaves : int, optional
        A subtree that holds at most ``1 / max_leaves`` of the rows is drawn as a wedge. By default, a tree of up to 200
        rows is drawn whole, and a larger one with ``max_leaves=40``.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.
    **options
        The common arguments and the metric's parameters, for `data`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from gpuclust import linkage, plot
    >>> ax = plot.dendrogram(linkage([[0], [1], [5]]), 2, labels=["ant", "bee", "cow"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['cow', 'ant', 'bee']
    """
    axes.require_matplotlib()
    keywords.require_known(dendrogram, options, metric)
    if orientation not in _LEAF_SIDES:
        raise ValueError(f"orientation must be one of {', '.join(_LEAF_SIDES)}, not {orientation!r}")
    if max_leaves is not None and (not isinstance(max_leaves, Integral) or max_leaves < 1):
        raise ValueError(f"max_leaves must be an integer of at least 1, not {max_leaves!r}")
    tree = read_tree(Z)
    groups = leaf_groups(Z, tree, n_clusters, height, min_size)
    source = None if data is None else read_data(data, tree.n, "data", metric, options)
    labels = source.row_names if labels is None and source else labels
    names = np.arange(tree.n) if labels is None else read_names(labels, tree.n, "labels")
    shapes = outline(tree, groups, max_leaves or usual_leaves(tree))
    typical = None
    if labels is not None and len(shapes.tips) < tree.n:
        members = [tree.order[tree.starts[tip] :][: tree.sizes[tip]] for tip in shapes.tips]
        typical = group_medoids(members, *source.measuring) if source else tree_medoids(tree)[shapes.tips]

    upright = orientation in ("top", "bottom")
    if ax is None:
        depth = (4.5 if upright else 6) + (0 if labels is None else axes.inches_of(names[tree.order[:200]]))
        size = (axes.inches_for(tree.n, 9), depth) if upright else (depth, axes.inches_for(tree.n, 8))
        figure = axes.new_figure(*size)
        # Labels are fitted before the layout runs, so start from about the room that it will leave.
        margins = {"left": 0.07, "right": 0.99} if upright else {"bottom": 0.07, "top": 0.99}
        ax = figure.add_subplot(figure.add_gridspec(**margins)[0])
    draw_tree(ax, tree, shapes, orientation)
    draw_strip(ax, groups, orientation)

    leaf_axis, height_axis = (ax.xaxis, ax.yaxis) if upright else (ax.yaxis, ax.xaxis)
    leaf_axis.set_ticks_position(_LEAF_SIDES[orientation])
    if typical is not None:
        _name_by_zoom(leaf_axis, tree, shapes.tips, names, typical)
    elif labels is None and (tree.n > axes.room(leaf_axis) or len(shapes.tips) < tree.n):
        _caption_clusters(leaf_axis, groups)
    else:
        axes.label_leaves(leaf_axis, names[tree.order])
    _draw_scale(height_axis, shapes)
    if height is not None and shapes.floor <= height <= shapes.top:
        (ax.axhline if upright else ax.axvline)(height, color="0.5", linewidth=0.8, linestyle="--")
    return ax


def usual_leaves(tree: LinkageTree) -> int:
    return axes.NAMED_LEAVES if tree.n <= axes.NAMED_LEAVES else _WEDGES


def leaf_groups(
    Z: Any, tree: LinkageTree, n_clusters: Any, height: float | None, min_size: int | None = None
) -> np.ndarray:
    """Each leaf's cluster, from left to right: -1 throughout where no cut is asked for."""
    if n_clusters is None and height is None:
        return np.full(tree.n, -1)
    if np.ndim(n_clusters) or np.ndim(height):  # type: ignore[arg-type]
        raise ValueError("a plot shows one cut: give one n_clusters or one height, not a list")
    return cut(Z, n_clusters, height=height, min_size=min_size)[tree.order]


def draw_tree(ax: "Axes", tree: LinkageTree, shapes: Outline, orientation: str, **line_style: Any) -> None:
    """Draw the branches and set the limits. Sideways, the first leaf is at the top, like an image's first row."""
    from matplotlib.collections import LineCollection, PolyCollection

    upright = orientation in ("top", "bottom")
    turn = slice(None, None, 1 if upright else -1)
    width = 1.1 if tree.n <= 100 else 0.7
    lines, edges = (
        colours.cluster_colours(groups, colours.NEUTRAL) for groups in (shapes.link_groups, shapes.wedge_groups)
    )
    links = LineCollection(list(shapes.links[..., turn]), colors=lines, linewidths=width, joinstyle="miter")
    links.set(**line_style)
    ax.add_collection(links)
    fills = edges * [1, 1, 1, _TINT]
    ax.add_collection(PolyCollection(list(shapes.wedges[..., turn]), facecolors=fills, edgecolors=edges, lw=0.5))
    ax.add_collection(LineCollection(list(shapes.unjoined[..., turn]), colors="0.55", linewidths=0.7, linestyles=":"))
    margin = max(0.5, tree.n / 200)  # outliers stand at the very edge
    leaves, heights = (-margin, tree.n - 1 + margin), (shapes.floor, shapes.top + 0.03 * (shapes.top - shapes.floor))
    heights = heights if orientation in ("top", "right") else heights[::-1]
    ax.set(xlim=leaves if upright else heights, ylim=heights if upright else leaves[::-1])


def draw_strip(ax: "Axes", groups: np.ndarray, orientation: str) -> None:
    """Put a bar with each cluster's colour and number at the leaves. Where numbers collide, larger clusters win."""
    from matplotlib.collections import PolyCollection

    starts, sizes = runs(groups)
    if not len(starts):
        return
    upright = orientation in ("top", "bottom")
    turn = slice(None, None, 1 if upright else -1)
    leaf_axis, height_axis = (ax.xaxis, ax.yaxis) if upright else (ax.yaxis, ax.xaxis)
    digits = 0.7 * _NUMBER_SIZE * len(str(groups.max()))
    thickness = STRIP if upright else max(STRIP, digits + 4)
    floor, root = sorted(height_axis.get_view_interval())
    point = (root - floor) / max(axes.length(height_axis) - thickness - 2, thickness)
    near, far = floor - 2 * point, floor - (thickness + 2) * point
    (ax.set_ylim if upright else ax.set_xlim)((far, root) if orientation in ("top", "right") else (root, far))

    largest = np.argsort(-sizes, kind="stable")[:_STRIP_BARS]
    low, high = starts[largest] - 0.5 + gaps.EDGE, (starts + sizes)[largest] - 0.5 - gaps.EDGE
    bars = np.stack([np.column_stack([low, low, high, high]), np.tile([near, far, far, near], (len(low), 1))], axis=2)
    fills = colours.cluster_colours(groups[starts[largest]])
    ax.add_collection(PolyCollection(list(bars[..., turn]), facecolors=fills, linewidths=0), autolim=False)
    centres = ((low + high) / 2)[: _captioned(leaf_axis, sizes)]
    for at in axes.spaced(leaf_axis, centres, (digits if upright else _NUMBER_SIZE) + 1):
        ax.annotate(
            str(groups[starts[largest[at]]]),
            (centres[at], (near + far) / 2) if upright else ((near + far) / 2, centres[at]),
            ha="center",
            va="center_baseline",
            color="white",
            size=_NUMBER_SIZE,
            weight="bold",
            bbox={"boxstyle": "square,pad=0.05", "fc": fills[at], "lw": 0},  # for a cluster narrower than its number
            in_layout=False,
        )


def _captioned(axis: Any, sizes: np.ndarray) -> int:
    """How many of the largest clusters may get a caption. Among many, one on a sliver would hide its neighbours."""
    points = sizes * axes.length(axis) / np.ptp(axis.get_view_interval())
    return len(sizes) if len(sizes) <= len(colours.CLUSTERS) else int((points >= _NUMBER_SIZE / 2).sum())


def _draw_scale(axis: Any, shapes: Outline) -> None:
    """The axis of heights, which stops short of the strip."""
    from matplotlib.ticker import MaxNLocator

    side = "left" if axis.axis_name == "y" else "bottom"
    for name, spine in axis.axes.spines.items():
        spine.set_visible(name == side)
    axis.axes.spines[side].set_bounds(shapes.floor, shapes.top)
    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(shapes.floor, shapes.top))
    axis.set_ticks(ticks[(ticks >= shapes.floor) & (ticks <= shapes.top)])
    axis.set_label_text("height (dotted: never joined)" if len(shapes.unjoined) else "height")


def _caption_clusters(axis: Any, groups: np.ndarray) -> None:
    """Write the size of as many clusters as fit, the largest first."""
    starts, sizes = runs(groups)
    largest = np.argsort(-sizes, kind="stable")[: _captioned(axis, sizes)]
    centres, sizes = (starts + (sizes - 1) / 2)[largest], sizes[largest]
    shown = axes.spaced(axis, centres, _CAPTION[axis.axis_name == "y"])
    axis.set_ticks(centres[shown], [f"{size:,}" for size in sizes[shown]])
    axis.set_tick_params(length=0, labelsize=8)
    caption = f"{len(groups):,} rows"
    if len(starts):
        caption = f"sizes of {len(starts):,} clusters; {caption}" if len(starts) > 1 else f"one cluster; {caption}"
        caption += f", {outside:,} in no cluster" if (outside := np.count_nonzero(groups < 0)) else ""
    axis.set_label_text(caption)


def _name_by_zoom(axis: Any, tree: LinkageTree, tips: np.ndarray, names: np.ndarray, typical: np.ndarray) -> None:
    """Name the subtrees, or the leaves once the view is so close that they fit."""

    def relabel(_: Any = None) -> None:
        if np.ptp(axis.get_view_interval()) < min(axes.room(axis), tree.n / 2):
            axes.label_leaves(axis, names[tree.order])
            axis.set_label_text("")
        else:
            _name_subtrees(axis, tree, tips, names[typical])

    relabel()
    axis.axes.callbacks.connect(f"{axis.axis_name}lim_changed", relabel)


def _name_subtrees(axis: Any, tree: LinkageTree, tips: np.ndarray, names: np.ndarray) -> None:
    """Write the medoid and size of as many subtrees as fit, the largest first."""
    largest = np.argsort(-tree.sizes[tips], kind="stable")
    names, sizes = names[largest], tree.sizes[tips[largest]]
    centres = tree.starts[tips[largest]] + (sizes - 1) / 2
    low, high = sorted(axis.get_view_interval())
    visible = np.flatnonzero((low <= centres) & (centres <= high))
    shown = visible[axes.spaced(axis, centres[visible], _NAME)]
    texts = [axes.literal(names[at]) + (f" ({sizes[at]:,})" if sizes[at] > 1 else "") for at in shown]
    axis.set_ticks(centres[shown], texts)
    axis.set_tick_params(length=2, labelsize=7, labelrotation=90 * (axis.axis_name == "x"))
    axis.set_label_text(f"each subtree's most central row (size); {tree.n:,} rows")
    axis.set_label_position(axis.get_ticks_position())
