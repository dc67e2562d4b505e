"""Totals down the columns of a table, and a shift of them that rounds nothing."""

import math
from collections.abc import Callable

import numpy as np

from gpuclust.inputs.arrays import Array, Device
from gpuclust.measures.measure import by_pieces

_LONG_ROW = 256
_SAMPLE = 16  # rows


def by_column(device: Device, table: Array, reduce: str, function: Callable[[Array], Array] | None = None) -> Array:
    """The "sum", "min" or "max" of each column, or of a function of its cells."""
    n, d = table.shape
    side = min(math.isqrt(n), _LONG_ROW // d) if n > _LONG_ROW > 4 * d else 1

    def part(rows: Array) -> Array:
        cells = function(rows) if function else rows
        # NumPy pays for each row of a reduction, so short rows are first laid side by side.
        whole = len(cells) - len(cells) % side
        if side > 1 and whole > side:
            folded = getattr(cells[:whole].reshape(-1, side * d), reduce)(axis=0)
            cells = device.xp.concatenate([folded.reshape(side, d), cells[whole:]])
        return getattr(cells, reduce)(axis=0, keepdims=True)

    parts = by_pieces(device, part, table)
    return parts[0] if len(parts) == 1 else getattr(parts, reduce)(axis=0)


def exact_origin(device: Device, table: Array) -> np.ndarray:
    """A host row that can be subtracted from every row without rounding, and leaves no column a large offset.

    It is the middle of a column whose values are within a factor of two of each other (Sterbenz 1974), and otherwise 0:
    the column's range is then at least half of its largest magnitude.
    """

    def middles(rows: Array) -> np.ndarray:
        low, high = (device.to_host(by_column(device, rows, end)) / 2 for end in ("min", "max"))
        return np.where((high / 2 <= low) | (high <= low / 2), low + high, 0.0)

    origin = middles(table[:_SAMPLE])
    return middles(table) if origin.any() and len(table) > _SAMPLE else origin
