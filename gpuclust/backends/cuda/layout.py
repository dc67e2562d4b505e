"""The primitives that prepare input: finding equal rows, ordering rows in space, and copying distances."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda.launch import ceil_div, kernel
from gpuclust.backends.views import Array, Stored

LEAF = 16


class Table(NamedTuple):
    points: Array


class Words(NamedTuple):
    words: Array


def duplicates(xp: Any, points: Array) -> Array:
    n = len(points)
    buckets = xp.full(2 * n + 1, -1, np.int32)
    homes = xp.empty(n, np.int64)
    kernel("layout.cu", "group_rows").over(n, Words(points.view(np.uint32)), n, buckets, len(buckets), homes)
    return buckets[homes]


def arrange(xp: Any, points: Array) -> Array:
    """Split all the ranges of one depth at once. They are the aligned runs of `size` positions."""
    n, width = points.shape
    order = xp.arange(n, dtype=np.int32)
    positions = xp.arange(n, dtype=np.int32)
    size = 1 << (n - 1).bit_length()
    while size > LEAF:
        ranges, run = ceil_div(n, size), min(size, 8 * LEAF)
        lowest, highest = (xp.empty((ranges, size // run, width)) for _ in range(2))
        boxes = ranges * (size // run)
        kernel("layout.cu", "bound_runs").over(lowest.size, Table(points), order, n, run, boxes, lowest, highest)
        widest = (highest.max(axis=1) - lowest.min(axis=1)).argmax(axis=1)
        owner = positions // size
        by_value = points[order, widest[owner]].argsort()
        order = order[by_value[owner[by_value].argsort()]]
        size //= 2
    return order


def value_code(dtype: Any) -> str:
    return f"using Value = {'float' if dtype == np.float32 else 'double'};\n"


def load(xp: Any, source: Stored, scale: float, squared: bool, divisor: Array | None) -> Array:
    n = len(source.starts)
    out = xp.empty(n * (n - 1) // 2)
    launch = kernel("load.cu", "load", value_code(source.values.dtype))
    launch(n, source.values, source.starts, n, scale, squared, divisor, out)
    return out
