"""The least and largest magnitudes in a table, which tell at once whether it is finite and whether to rescale it."""

import math
import struct

import numpy as np

from gpuclust.core.jit import frozen, kernel, u64
from gpuclust.inputs.arrays import LIGHT, Array, Device, pieces, require_finite

Span = tuple[float, float]  # the least magnitude that is not zero, and the largest, which is NaN if a cell is

_MAGNITUDE = u64(2**63 - 1)
_WORDS, _REALS = struct.Struct("2Q"), struct.Struct("2d")


@kernel
def _word_ends(words: np.ndarray) -> tuple[np.uint64, np.uint64]:
    low, high = ~u64(0), u64(0)
    for at in range(len(words)):
        word = words[at] & _MAGNITUDE
        low, high = min(low, word - u64(1)), max(high, word)
    return low, high


def _ends(piece: Array) -> tuple[int, int]:
    """Magnitudes order as their bits do, and subtracting one sends zero to the top."""
    if isinstance(piece, np.ndarray):
        return _word_ends(frozen(piece.ravel("K"), np.uint64))
    words = abs(piece).view(np.uint64)
    high = int(words.max())
    words -= np.uint64(1)
    return int(words.min()), high


def magnitudes(device: Device, table: Array) -> Span:
    """Of a float64 array."""
    if table.size <= device.chunk:
        low, high = _ends(table)
    else:
        lows, highs = zip(*device.each(_ends, pieces(device, table, LIGHT if device.on_host else 1)), strict=True)
        low, high = min(lows), max(highs)
    return _REALS.unpack(_WORDS.pack((low + 1) % 2**64, high))


def finite_magnitudes(device: Device, table: Array) -> Span:
    span = magnitudes(device, table)
    if not math.isfinite(span[1]):
        require_finite(device, table)
    return span
