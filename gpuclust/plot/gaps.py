"""Gaps between clusters that hide no cell and move no position: the axis is stretched where two clusters meet."""

from functools import partial
from typing import Any

import numpy as np

from gpuclust.plot import axes
from gpuclust.plot.outline import runs

EDGE = 1e-3  # how far the stretch reaches into the rows on either side
_GAP = 3.0  # points, or a third of the smaller neighbour if that is less
_LEAST = 0.5  # points


def open_gaps(axis: Any, groups: np.ndarray, filled: list[Any]) -> None:
    """Stretch an axis and those that share it, and blank the gaps on the `filled` axes. This resets the ticks."""
    n = len(groups)
    starts, sizes = runs(groups)
    bounds, point = np.unique(np.concatenate([[0, n], starts, starts + sizes])), n / axes.length(axis)
    widths = np.minimum(np.minimum(np.diff(bounds)[1:], np.diff(bounds)[:-1]) / 3, _GAP * point)
    places, widths = (values[widths >= _LEAST * point] for values in (bounds[1:-1] - 0.5, widths))
    if not len(places):
        return
    far = 1000.0 * n  # np.interp is flat beyond its ends
    knots = np.array([-far, *(places[:, None] + [-EDGE, EDGE]).flat, far])
    stretched = knots + np.repeat(np.append(0, np.cumsum(widths)), 2)
    functions = partial(np.interp, xp=knots, fp=stretched), partial(np.interp, xp=stretched, fp=knots)
    across = axis.axis_name == "x"
    (axis.axes.set_xscale if across else axis.axes.set_yscale)("function", functions=functions)
    for ax in filled:
        for place in places:
            (ax.axvspan if across else ax.axhspan)(place - EDGE, place + EDGE, color="white", linewidth=0, zorder=2.5)
