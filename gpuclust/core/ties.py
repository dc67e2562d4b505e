"""The tie rule, which makes the tree depend on the data alone and not on the route that built it.

Pairs of clusters are ranked by (level of their distance, lower key, higher key), and the first-ranked merges.

- A distance's *level* is its value rounded to 34 bits. That absorbs the last bits, in which routes differ.
- A row's *key* is a fixed scrambling of its number, and a cluster's is the least of its rows'. Scrambling keeps
  chains of ties short, so that many pairs can merge at once.

One cluster's neighbours therefore rank by (level, their own key). `ranked` packs the two into one float64 within the
level, with the key's leading bits in place of those that rounding frees. Searches sort such *ranks* as they would
distances. `kernels/ties.cuh` is the same for CUDA.
"""

from typing import Any

import numpy as np

from gpuclust.core.jit import helper, i64, u64

SPARE_BITS = 18
LEVEL = 1 << SPARE_BITS  # float64 values in a level
KEY_SHIFT = 32 - SPARE_BITS
_LAST = 0x7FF0000000000000  # the bits of infinity
# Fibonacci hashing spreads the keys evenly, so even among a million rows only a few share their leading bits.
_SCRAMBLE = np.uint32(0x9E3779B1)
# A bound on a distance, times this, is a bound on its rank too.
BELOW_RANK = 1 - 2.0**-32


def row_keys(rows: Any) -> Any:
    """The uint32 keys of an array of row numbers."""
    return rows.astype(np.uint32) * _SCRAMBLE


def levels(distances: Any) -> np.ndarray:
    """Whole numbers that are equal where distances tie, and otherwise in their order. Negative ones count as 0."""
    return (np.maximum(np.asarray(distances, np.float64).view(np.int64), LEVEL) + LEVEL // 2) >> SPARE_BITS


def ranks(distances: np.ndarray, keys: Any) -> np.ndarray:
    """`ranked` for arrays."""
    lowest = ((np.maximum(distances.view(np.int64), LEVEL) + LEVEL // 2) & -LEVEL) - LEVEL // 2
    return np.where(distances < np.inf, (lowest + (keys >> KEY_SHIFT)).view(np.float64), np.inf)


def pair_keys(first: Any, second: Any) -> Any:
    """`pair_key` for arrays."""
    return np.minimum(first, second).astype(np.uint64) << np.uint64(32) | np.maximum(first, second)


def ceiling_of(distance: float) -> float:
    """As `ceiling`, for Python: the distances and ranks below it are those that tie with `distance` or are less."""
    return float(np.minimum((levels(distance) << SPARE_BITS) + LEVEL // 2, _LAST).view(np.float64))


def floor_of(distance: float) -> float:
    """As `floor`, for Python."""
    return float(ranks(np.array(distance, np.float64), 0))


@helper
def _lowest_bits(distance: float) -> int:
    return ((max(i64(np.float64(distance).view(np.int64)), LEVEL) + LEVEL // 2) & -LEVEL) - LEVEL // 2


@helper
def ranked(distance: float, key: int) -> float:
    """The rank of a neighbour with this key at this distance."""
    return i64(_lowest_bits(distance) + (i64(key) >> KEY_SHIFT)).view(np.float64) if distance < np.inf else np.inf


@helper
def floor(distance: float) -> float:
    """The lowest value on a distance's or rank's level."""
    return ranked(distance, i64(0))


@helper
def ceiling(distance: float) -> float:
    """The lowest value on the next level."""
    return i64(min(_lowest_bits(distance) + LEVEL, _LAST)).view(np.float64)


@helper
def least_key(rank: float) -> int:
    """The lowest key that a rank can stand for."""
    return max(np.float64(rank).view(np.int64) - _lowest_bits(rank), 0) << KEY_SHIFT


@helper
def pair_key(first: int, second: int) -> np.uint64:
    """Orders pairs on one level, given their two keys."""
    return min(u64(first), u64(second)) << u64(32) | max(u64(first), u64(second))


@helper
def outranks(distance: float, tie: int, other: float, other_tie: int) -> bool:
    """Whether one distance goes before another, given what orders them on one level: keys, or `pair_key`s."""
    level, other_level = _lowest_bits(distance), _lowest_bits(other)
    return level < other_level or (level == other_level and tie < other_tie)
