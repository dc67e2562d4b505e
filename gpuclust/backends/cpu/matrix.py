"""Loading and updating a stored matrix."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.simd.arithmetic import update
from gpuclust.backends.cpu.simd.selection import AHEAD, prefetch
from gpuclust.backends.cpu.strips import position
from gpuclust.backends.views import Stored
from gpuclust.core.jit import kernel, u32, u64
from gpuclust.core.merges import Merges


@kernel
def load_rows(
    source: Stored, out: Stored, first: int, last: int, scale: float, squared: bool, divisor: np.ndarray | None
) -> None:
    n = len(out.starts)
    for i in range(first, last):
        read, write = source.values[source.starts[i] + i + 1 :], out.values[out.starts[i] + i + 1 :]
        for t in range(n - i - 1):
            value = (read[t] if read[t] > 0 else 0.0) * scale
            value = value * value if squared else value
            write[t] = value if divisor is None else value / (divisor[i] + divisor[i + 1 + t])


@kernel
def update_merged(
    view: Stored, rule: Any, merges: Merges, sizes: np.ndarray, bystanders: np.ndarray, first: int, last: int
) -> None:
    """Distances from merged clusters first to last, to the slots that do not merge and to later merged clusters."""
    values, (kept, gone, heights) = view.values, merges
    for s in range(first, last):
        a, b, height = kept[s], gone[s], heights[s]
        na, nb = sizes[a], sizes[b]
        for t in range(len(bystanders)):
            c, ahead = u32(bystanders[u64(t)]), bystanders[u64(min(t + AHEAD // 2, len(bystanders) - 1))]
            prefetch(values, position(view, a, ahead))
            prefetch(values, position(view, b, ahead))
            at = position(view, a, c)
            values[at] = update(rule, values[at], values[position(view, b, c)], height, na, nb, sizes[c])
        for t in range(s + 1, len(kept)):
            c, e, at, ahead = kept[t], gone[t], position(view, a, kept[t]), min(t + AHEAD // 4, len(kept) - 1)
            for part in (a, b):
                prefetch(values, position(view, part, kept[ahead]))
                prefetch(values, position(view, part, gone[ahead]))
            to_c = update(rule, values[at], values[position(view, b, c)], height, na, nb, sizes[c])
            to_e = update(rule, values[position(view, a, e)], values[position(view, b, e)], height, na, nb, sizes[e])
            values[at] = update(rule, to_c, to_e, heights[t], sizes[c], sizes[e], na + nb)
