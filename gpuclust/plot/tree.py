"""The dendrogram."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.plot import axes
from gpuclust.plot.outline import outline
from gpuclust.tree.cuts import cut
from gpuclust.tree.nodes import LinkageTree, read_tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAF_SIDES: dict[str, Any] = {"top": "bottom", "left": "right", "bottom": "top", "right": "left"}  # by the root's
_STRIP_BARS = 2000  # the rest would be thinner than a pixel
_NEUTRAL = "0.3"
_CAPTION = 34.0, 22.0  # the points that a cluster's number and size take up, across and down


def dendrogram(
    Z: Any,
    n_clusters: int | None = None,
    *,
    height: float | None = None,
    min_size: int = 1,
    labels: Iterable[Any] | None = None,
    orientation: str = "top",
    max_leaves: int = axes.NAMED_LEAVES,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a tree of any size and depth.

    The i-th leaf of SciPy's `leaves_list` stands at position i, so a cluster is as wide as it is large.

    Parameters
    ----------
    Z : array_like of shape (n - 1, 4)
        A linkage matrix.
    n_clusters, height, min_size : optional
        Colour the clusters that `gpuclust.cut` gives for these.
    labels : sequence, optional
        A name for each row. By default the row numbers or, where those do not fit, each cluster's number and size.
    orientation : {"top", "left", "bottom", "right"}
        Where the root is.
    max_leaves : int
        A subtree that holds at most ``1 / max_leaves`` of the rows is drawn as a filled wedge.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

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
    if orientation not in _LEAF_SIDES:
        raise ValueError(f"orientation must be one of {', '.join(_LEAF_SIDES)}, not {orientation!r}")
    if not isinstance(max_leaves, Integral) or max_leaves < 1:
        raise ValueError(f"max_leaves must be an integer of at least 1, not {max_leaves!r}")
    tree = read_tree(Z)
    groups = leaf_groups(Z, tree, n_clusters, height, min_size)
    names = tree.order if labels is None else axes.ordered_labels(labels, tree.order, "labels")
    upright = orientation in ("top", "bottom")
    if ax is None:
        ax = axes.new_figure(
            *((axes.inches_for(tree.n, 9), 4.5) if upright else (6, axes.inches_for(tree.n, 8)))
        ).add_subplot()
    draw_tree(ax, tree, groups, orientation, max_leaves)

    leaf_axis, height_axis = (ax.xaxis, ax.yaxis) if upright else (ax.yaxis, ax.xaxis)
    leaf_axis.set_ticks_position(_LEAF_SIDES[orientation])
    if labels is None and tree.n > axes.room(leaf_axis):
        _caption_clusters(leaf_axis, groups)
    else:
        axes.label_leaves(leaf_axis, names)
    height_axis.set_label_text("height")
    for side, spine in ax.spines.items():
        spine.set_visible(side == ("left" if upright else "bottom"))
    if height is not None:
        (ax.axhline if upright else ax.axvline)(height, color="0.6", linewidth=0.8, linestyle="--")
    return ax


def leaf_groups(
    Z: Any, tree: LinkageTree, n_clusters: int | None, height: float | None, min_size: int = 1
) -> np.ndarray:
    """Each leaf's cluster, from left to right: -1 throughout where no cut is asked for."""
    if n_clusters is None and height is None:
        return np.full(tree.n, -1)
    if np.ndim(n_clusters) or np.ndim(height):  # type: ignore[arg-type]
        raise ValueError("a plot shows one cut: give one n_clusters or one height, not a list")
    return cut(Z, n_clusters, height=height, min_size=min_size)[tree.order]


def draw_tree(ax: "Axes", tree: LinkageTree, groups: np.ndarray, orientation: str, max_leaves: int) -> None:
    """Draw the branches and set the limits. Sideways, the first leaf is at the top, like an image's first row."""
    from matplotlib.collections import LineCollection, PolyCollection

    shapes = outline(tree, groups, max_leaves)
    colours = _colours(groups)
    upright = orientation in ("top", "bottom")
    turn = slice(None, None, 1 if upright else -1)
    style: dict[str, Any] = {"linewidths": 1.1 if tree.n <= 100 else 0.7, "joinstyle": "miter"}
    ax.add_collection(LineCollection(list(shapes.links[..., turn]), colors=colours[shapes.link_groups], **style))
    ax.add_collection(
        PolyCollection(list(shapes.wedges[..., turn]), color=colours[shapes.wedge_groups], linewidths=0.4)
    )
    margin = max(0.5, tree.n / 100)  # outliers stand at the very edge
    leaves = -margin, tree.n - 1 + margin
    heights = 0.0, 1.03 * (tree.heights.max(initial=0) or 1.0)
    heights = heights if orientation in ("top", "right") else heights[::-1]
    ax.set(xlim=leaves if upright else heights, ylim=heights if upright else leaves[::-1])


def draw_strip(ax: "Axes", groups: np.ndarray) -> None:
    """Put a bar of each cluster's colour at the leaves of a tree whose root is on the left."""
    from matplotlib.collections import PolyCollection

    starts, sizes = _runs(groups)
    largest = np.argsort(-sizes)[:_STRIP_BARS]
    starts, ends = starts[largest] - 0.5, (starts + sizes)[largest] - 0.5
    root = ax.get_xlim()[0]
    near, far = -0.02 * root, -0.12 * root
    bars = [[(near, start), (far, start), (far, end), (near, end)] for start, end in zip(starts, ends, strict=True)]
    colours = _colours(groups)[groups[(starts + 0.5).astype(int)]]
    ax.add_collection(PolyCollection(bars, facecolors=colours, linewidths=0), autolim=False)
    ax.set_xlim(root, far if bars else 0)


def _colours(groups: np.ndarray) -> np.ndarray:
    """A colour for each cluster, dealt from left to right so that neighbours differ, and a last one for -1."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba

    palette = np.delete(colormaps["tab10"](range(10)), 7, axis=0)  # its grey would look like no cluster
    clusters = groups[_runs(groups)[0]]
    colours = np.tile(to_rgba(_NEUTRAL), (len(clusters) + 1, 1))
    colours[clusters] = palette[np.arange(len(clusters)) % len(palette)]
    return colours


def _runs(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each cluster starts, and its size."""
    starts = np.flatnonzero(np.diff(groups, prepend=-2))
    real = groups[starts] >= 0
    return starts[real], np.diff(starts, append=len(groups))[real]


def _caption_clusters(axis: Any, groups: np.ndarray) -> None:
    """Write the number and size of as many clusters as fit, the largest first."""
    starts, sizes = _runs(groups)
    centres = starts + (sizes - 1) / 2
    spacing = _CAPTION[axis.axis_name == "y"] / axes.length(axis) * len(groups)
    shown: list[int] = []
    for run in np.argsort(-sizes, kind="stable")[: axes.room(axis)]:
        if all(abs(centres[run] - centres[shown]) >= spacing):
            shown.append(run)
    shown.sort()
    axis.set_ticks(centres[shown], [f"{groups[starts[run]]}\n({sizes[run]:,})" for run in shown])
    axis.set_tick_params(length=0, labelsize=8)
    axis.set_label_text(f"cluster (size), of {len(groups):,} rows" if shown else f"{len(groups):,} rows")
