"""Loading and updating a stored matrix."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.arithmetic import update
from gpuclust.backends.cpu.strips import position
from gpuclust.backends.views import Merges, Stored
from gpuclust.jit import kernel


@kernel
def load_rows(
    source: Stored, out: Stored, first: int, last: int, scale: float, squared: bool, inertia: np.ndarray | None
) -> None:
    n = len(out.starts)
    for i in range(first, last):
        read, write = source.values[source.starts[i] + i + 1 :], out.values[out.starts[i] + i + 1 :]
        for t in range(n - i - 1):
            value = (read[t] if read[t] > 0 else 0.0) * scale
            value = value * value if squared else value
            write[t] = value if inertia is None else value / (inertia[i] + inertia[i + 1 + t])


@kernel
def update_bystanders(view: Stored, rule: Any, merges: Merges, sizes: np.ndarray, bystanders: np.ndarray) -> None:
    """Distances from each merged cluster to a few neighbouring slots that do not merge."""
    values = view.values
    for t in range(len(merges.kept)):
        a, b, height = merges.kept[t], merges.gone[t], merges.height[t]
        na, nb = sizes[a], sizes[b]
        for c in bystanders:
            at = position(view, a, c)
            values[at] = update(rule, values[at], values[position(view, b, c)], height, na, nb, sizes[c])


@kernel
def update_merged(view: Stored, rule: Any, merges: Merges, sizes: np.ndarray, first: int, last: int) -> None:
    """Distances from merged clusters first to last, to each later merged cluster."""
    values, (kept, gone, height) = view.values, merges
    for t in range(first + 1, len(kept)):
        c, e = kept[t], gone[t]
        for s in range(first, min(last, t)):
            a, b, at = kept[s], gone[s], position(view, kept[s], c)
            to_c = update(rule, values[at], values[position(view, b, c)], height[s], sizes[a], sizes[b], sizes[c])
            ae, be = values[position(view, a, e)], values[position(view, b, e)]
            to_e = update(rule, ae, be, height[s], sizes[a], sizes[b], sizes[e])
            values[at] = update(rule, to_c, to_e, height[t], sizes[c], sizes[e], sizes[a] + sizes[b])
