"""Sorts that beat `np.argsort` several times over, by packing each value's position in with it."""

from typing import Any

import numpy as np


def rough_argsort(values: np.ndarray) -> np.ndarray:
    """The order of uint64 or float64 values, but for as many of their last bits as a position needs."""
    last_bits = np.uint64((1 << len(values).bit_length()) - 1)
    packed = values.view(np.uint64) & ~last_bits
    packed |= np.arange(len(values), dtype=np.uint64)
    packed.view(values.dtype).sort()
    packed &= last_bits
    return packed.view(np.int64)


def quick_argsort(values: np.ndarray) -> np.ndarray:
    """`np.argsort` of uint64, or of float64 that are not negative. Little is left for the merge sort to do."""
    order = rough_argsort(values.view(np.uint64))
    return order.take(values.take(order).argsort(kind="stable"))


def grouped(labels: Any, xp: Any = np) -> Any:
    """The int32 order that sorts labels below 2**31, stably."""
    return xp.sort(labels.astype(np.int64) << 32 | xp.arange(len(labels))).astype(np.int32)
