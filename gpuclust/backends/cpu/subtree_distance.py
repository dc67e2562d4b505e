"""The farthest pair of points of two clusters, by branch and bound on the merges that made them.

See docs/internals/members.md.
"""

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import apart, pair
from gpuclust.backends.cpu.simd.stack import STACK, new_stack
from gpuclust.backends.views import Subtrees
from gpuclust.core.jit import helper, u32

_DEEP = STACK - 64  # from here the smaller part goes first, so each further entry halves one of two counts of 31 bits


@helper
def farthest(view: Subtrees, i: int, j: int, enough: float, hopeless: float) -> float:
    """The distance between two slots, or the first between two of their points that it finds to be `enough`.

    On its first way down it also tries one point of each node, and stops if those are `hopeless` apart.
    """
    a, b, n, found, depth = view.tops[u32(i)], view.tops[u32(j)], len(view.tops), 0.0, 0
    firsts, seconds, bounds = new_stack(a), new_stack(b), new_stack(found)
    while True:
        a, b = (b, a) if view.heights[a] < view.heights[b] else (a, b)
        if a < n:
            found = max(found, pair(view, a, b))
            if found >= enough:
                return found
        else:
            if hopeless < np.inf and not found:
                tried = pair(view, a - n, b if b < n else b - n)
                if tried >= hopeless:
                    return tried
            a, later = view.parts[u32(a - n), 0], view.parts[u32(a - n), 1]
            bound, later_bound = (
                apart(view, view.boxes, a, view.boxes, b),
                apart(view, view.boxes, later, view.boxes, b),
            )
            if bound < later_bound if depth < _DEEP else view.counts[a] > view.counts[later]:
                a, later, bound, later_bound = later, a, later_bound, bound
            firsts[depth], seconds[depth], bounds[depth] = later, b, later_bound
            depth += later_bound > found
            if bound > found:
                continue
        while depth and bounds[depth - 1] <= found:
            depth -= 1
        if not depth:
            return found
        depth -= 1
        a, b = firsts[depth], seconds[depth]


def subtrees_between(view: Subtrees, i: int, j: int) -> float:
    return farthest(view, i, j, np.inf, np.inf)
