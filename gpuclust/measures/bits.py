"""Tables of truth values, 64 to a cell."""

from collections.abc import Callable

import numpy as np

from gpuclust.inputs.arrays import Array, Device
from gpuclust.measures.measure import by_pieces


def words(columns: int) -> int:
    return -(-columns // 64)


def pack(device: Device, table: Array, test: Callable[[Array], Array]) -> Array:
    """The bits of `test(rows)`, as float64 cells on the device. A host table goes there a piece at a time."""
    xp, (n, d) = device.xp, table.shape
    packed = xp.empty((n, 8 * words(d)), np.uint8)

    def fill(rows: Array, out: Array) -> None:
        padded = xp.zeros((len(rows), 64 * words(d)), np.uint8)
        padded[:, :d] = test(device.asarray(rows))
        out[...] = xp.packbits(padded).reshape(out.shape)

    by_pieces(device, fill, table, packed, cells=64 * words(d))
    return packed.view(np.float64)


def counted(device: Device, bits: Array) -> Array:
    """Rows of words, each followed by its count of ones: the points of a `counted` formula."""
    xp, (n, width) = device.xp, bits.shape
    points = xp.empty((n, width + 1), np.uint64)

    def fill(rows: Array, out: Array) -> None:
        out[:, :-1] = rows
        out[:, -1] = xp.bitwise_count(rows).sum(axis=1, dtype=np.float64).view(np.uint64)

    by_pieces(device, fill, bits.view(np.uint64), points)
    return points.view(np.float64)
