"""`missing="pairwise"`: which rows share too few columns."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from gpuclust.inputs.arrays import Array, Device, pieces, refuse_cells, require_finite
from gpuclust.measures.bits import pack
from gpuclust.measures.formulas import COMMON_BITS
from gpuclust.measures.magnitudes import Span, magnitudes
from gpuclust.measures.measure import PairCheck, by_pieces, make_metric

PARAMETERS = ("missing", "min_overlap")
ADVICE = "; to compare rows on the columns that both have, pass missing='pairwise'"


def allowed_overlap(missing: Any = "raise", min_overlap: Any = None, usual: int = 1) -> int:
    """The fewest columns that two rows may share, or 0 if no value may be missing."""
    if not isinstance(missing, str) or missing not in ("raise", "pairwise"):
        raise ValueError(f"missing must be 'raise' or 'pairwise', not {missing!r}")
    if min_overlap is None:
        return usual if missing == "pairwise" else 0
    if not isinstance(min_overlap, Integral) or min_overlap < 1:
        raise ValueError(f"min_overlap must be a positive integer, not {min_overlap!r}")
    if missing == "raise":
        raise ValueError("min_overlap needs missing='pairwise'")
    return int(min_overlap)


def inspect(device: Device, table: Array, **options: Any) -> tuple[Span, int]:
    """The known magnitudes, and `allowed_overlap`, which is 0 too where the table makes it idle."""
    xp, overlap = device.xp, allowed_overlap(**options)
    least, largest = magnitudes(device, table)
    if math.isfinite(largest):
        return (least, largest), overlap if overlap > table.shape[1] else 0
    if not overlap:
        require_finite(device, table, ADVICE if math.isnan(largest) else "")
    largest = max(device.each(lambda piece: float(known_magnitudes(xp, piece).max()), pieces(device, table)))
    if math.isinf(largest):
        refuse_cells(device, table, xp.isinf, "a missing value must be NaN, but the table has infinite cells")
    return (least, largest), overlap


def known_magnitudes(xp: Any, rows: Array) -> Array:
    return xp.where(xp.isnan(rows), 0.0, abs(rows))


def known_counts(device: Device, table: Array) -> Array:
    return by_pieces(device, lambda rows: (rows == rows).sum(axis=1), table)


def too_few(device: Device, table: Array, overlap: int) -> PairCheck:
    """Rows that know a and b of d columns share at least a + b - d, so only rows that lack many are suspects."""
    known = pack(device, table, lambda rows: rows == rows)
    reason = "have no column in common" if overlap == 1 else f"share fewer than min_overlap={overlap} columns"
    suspects = 2 * known_counts(device, table) - table.shape[1] < overlap
    return PairCheck(suspects, known, make_metric(device, COMMON_BITS, known, -overlap, 1), reason)


def surely_shared(device: Device, table: Array, overlap: int) -> Array:
    """For each row, how many columns it shares with any other that it has enough in common with."""
    counts = known_counts(device, table)
    return device.xp.maximum(counts - (table.shape[1] - int(counts.min())), np.int64(overlap))
