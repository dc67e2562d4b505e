"""Search through a tree of boxes, fitted afresh to the targets of each call. See ``tree.cu``."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.budget import paced, tile_pairs
from gpuclust.backends.cuda.codegen import view_code
from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.cuda.sweep import WARP
from gpuclust.backends.views import Array, Centres, Lists

SCOUT_STEP = source.constant(source.read("tree.cu"), "SCOUT_STEP")
_OTHER_FEATURES = 4  # those before `BOX`
_VISIT_COST = 256  # a query costs about as much as a tile spends on this many times 2^d pairs


class BoxTree(NamedTuple):
    minima: Array
    targets: Array
    starts: Array
    groups: Array | None
    first_leaf: int


def fit(xp: Any, view: Centres, targets: Array, groups: Array | None) -> BoxTree:
    """Leaves cover as many slots as leave them half to all of a warp's worth of targets, on average."""
    n, d = view.points.shape
    span = 1 << ((WARP * n // len(targets)).bit_length() - 1)
    leaves = ceil_div(n, span * WARP) * WARP
    firsts = [0]  # of each level
    while WARP ** len(firsts) < leaves:
        firsts.append(WARP * (firsts[-1] + 1))
    starts = xp.searchsorted(targets, xp.arange(0, (leaves + 1) * span, span, dtype=np.int64))
    tree = BoxTree(xp.empty((_OTHER_FEATURES + 2 * d, firsts[-1] + leaves)), targets, starts, groups, firsts[-1])
    stop = firsts[-1] + leaves
    for first in reversed(firsts):
        launch = kernel("tree.cu", "fit_level", view_code(view))
        launch.over((stop - first) * len(tree.minima), view, tree, first, stop - first)
        stop = first
    return tree


def descend(
    xp: Any, view: Centres, lists: Lists, rows: Array, targets: Array, groups: Array | None, ceilings: Array | None
) -> None:
    if not len(rows):
        return
    tree, launch = fit(xp, view, targets, groups), kernel("tree.cu", "descend", view_code(view))
    pairs = min(_VISIT_COST << view.points.shape[1], 4 * len(targets))
    at_once = max(tile_pairs(view) // pairs, 1)

    def search(step: int, scouted: bool) -> None:
        for first in paced(xp, range(0, len(rows), at_once * step)):
            stop = min(first + at_once * step, len(rows))
            arguments = view, tree, lists, rows, len(rows), ceilings, first, stop, step, scouted
            launch.over(ceil_div(stop - first, step), *arguments, threads_each=WARP)

    # Rows that go ahead lower the ceilings of their groups. Sharing what is found as it is found would be quicker, but
    # the lists would then depend on timing.
    scouted = groups is not None and ceilings is not None
    if scouted:
        search(SCOUT_STEP, False)
    search(1, scouted)
