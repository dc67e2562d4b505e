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
