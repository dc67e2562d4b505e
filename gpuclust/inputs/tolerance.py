"""How much of what is wrong with stored distances can be put down to rounding.

Their dtype does not tell, since single precision reaches float64 through a file or a cast. Nor does their largest
value, which may only mark the pairs that are never to join. So noise is judged against a sample of the ordinary ones.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.inputs.arrays import Array, Device, pieces

_SAMPLE = 4096  # cells
_ENOUGH = 16  # distinct values in a sample; if it has fewer, every cell is looked at
_OPPOSITE = 2.0  # 1 minus a similarity is at most this
_MARKED = 0.999  # of the largest value; a marker may have been added to the distances
_NOISE_SHARE = 0.01  # of the small distances; more would blur them
_DIAGONAL_SHARE = 0.1  # of the middle distance; the diagonal is never used, so it need only look like zeros
_CODE = 0.5  # -1 and its kin stand for missing values


class Tolerance(NamedTuple):
    below_zero: float
    diagonal: float
    absolute: float  # between a pair's two entries
    relative: float
    squares: float  # the root of that between their squares, where noise often arises


def noise_level(dtype: np.dtype, scale: float) -> float:
    """How far arithmetic in this dtype may have moved distances of about this size."""
    rounding = float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)
    # Noise is relative to 1 as well as to the distances, which are often 1 minus a similarity, unless they are too
    # small to have come about that way.
    return rounding**0.75 * (scale if 0 < scale < rounding / 8 else max(scale, 1.0))


def find_tolerance(device: Device, cells: Array, dtype: np.dtype, largest: float) -> Tolerance:
    """For a 2-D array of distances that were given in `dtype`, of which `largest` is the largest finite one."""
    if dtype.kind != "f" or not cells.size:
        return Tolerance(0.0, 0.0, 0.0, 0.0, 0.0)
    sample = _ordinary(device, cells, _MARKED * largest if largest > _OPPOSITE else math.inf)
    top = float(sample[-1]) if len(sample) else 0.0
    relative = noise_level(dtype if dtype.itemsize < 4 else np.dtype(np.float32), 1.0)
    for floor in (relative, noise_level(dtype, top)):  # values below a floor may be noise themselves
        if len(clear := sample[sample > floor]):
            break
    else:
        return Tolerance(floor, floor, min(floor, _NOISE_SHARE * top) or floor, relative, 0.0)
    low, middle, high = (float(clear[int(share * (len(clear) - 1))]) for share in (0.1, 0.5, 0.9))
    noise = min(max(relative * high, floor), _NOISE_SHARE * low)
    root = math.sqrt(relative) * max(high, 1.0)
    below_zero = min(noise, max(_CODE, noise_level(dtype, high)))
    diagonal = max(min(root, _DIAGONAL_SHARE * middle), noise_level(dtype, middle))
    return Tolerance(below_zero, diagonal, noise, relative, min(root, _NOISE_SHARE * low))


def _ordinary(device: Device, cells: Array, marker: float) -> np.ndarray:
    """Some distinct values between 0 and the marker, ascending. So a smaller marker counts only once."""

    def some(piece: Array, count: int) -> np.ndarray:
        found = np.unique(device.to_host(piece[(piece > 0) & (piece < marker)]))
        return found[:: len(found) // count + 1]

    down = -(-len(cells) // max(math.isqrt(_SAMPLE), _SAMPLE // cells.shape[1]))
    thinned = cells[::down, :: -(-cells.shape[1] * (len(cells) // down) // _SAMPLE)]
    sample = some(thinned, _SAMPLE)
    if len(sample) < _ENOUGH and thinned.size < cells.size:
        sample = np.unique(np.concatenate(device.each(lambda piece: some(piece, _ENOUGH), pieces(device, cells))))
    return sample
