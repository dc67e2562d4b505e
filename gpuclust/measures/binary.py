"""Coefficients of 0/1 data. Without weights the rows are packed, and compared 64 columns at a time."""

from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.arrays import Array, Device, first_cells, read_table, refuse_cells, require_finite
from gpuclust.inputs.columns import WHOLE
from gpuclust.measures.bits import counted, pack
from gpuclust.measures.formulas import (
    AGREEMENT,
    AGREEMENT_BITS,
    COMMON_BITS,
    PHI,
    PHI_BITS,
    UNEQUAL,
    YULE,
    YULE_BITS,
    Formula,
)
from gpuclust.measures.measure import PairCheck, Prepared, by_pieces, column_weights, make_metric, refuse

NOT_BINARY = "this metric needs 0/1 data (see 'hamming', 'nominal' and 'gower' for others), but some cells are neither"


@lru_cache
def _as_ratio(u: float) -> tuple[float, int]:
    share = Fraction(u).limit_denominator(2**32)
    return share.as_integer_ratio() if abs(share - u) <= 1e-15 * min(share, 1 - share) else (u, 1)


class Coefficient(NamedTuple):
    """A binary measure."""

    reals: Formula = AGREEMENT
    bits: Formula = AGREEMENT_BITS
    absences: int = 0  # two zeros are a match (1), a mismatch (-1) or left out (0)
    u: Any = 0.5  # the weight of a match; a mismatch weighs 1 - u
    strict: bool = True  # or else any value but zero counts as 1, as in SciPy's Jaccard
    needs_ones: bool = False  # undefined for two all-zero rows
    zeros: Any = "equivalent"  # as in `Prepared`

    def constants(self, total: float, u: Any = None) -> tuple[float, ...]:
        """With whole weights the last step is one division of exact numbers, so equal ratios tie whatever u is."""
        u = self.u if u is None else u
        if not isinstance(u, (float, Real)) or not 0 < float(u) < 1:
            raise ValueError(f"u must be between 0 and 1, not {u!r}")
        match, whole = _as_ratio(float(u))
        return total, whole - match, match, self.absences

    def checked(self, device: Device, data: Prepared, ones: Array, total: float) -> Prepared:
        """Account for the rows that the coefficient fails on, given the weight of the ones in each."""
        if self.reals is PHI:
            refuse(device, (ones == 0) | (ones == total), "phi is undefined for constant rows")
        if self.needs_ones and not bool(ones.all()):
            empty = pack(device, ones[:, None], lambda count: count == 0)
            reason = "are both all zero, which leaves this metric undefined; 'jaccard' puts such rows at distance 0"
            data = data._replace(
                checks=(PairCheck(ones == 0, empty, make_metric(device, COMMON_BITS, empty, 0, -1), reason),)
            )
        return data._replace(zeros=self.zeros)


COEFFICIENTS = {
    "matching": Coefficient(absences=1),
    "rogerstanimoto": Coefficient(absences=1, u=1 / 3),
    "jaccard": Coefficient(strict=False),
    "dice": Coefficient(u=2 / 3, needs_ones=True),
    "sokalsneath": Coefficient(u=1 / 3, needs_ones=True),
    "russellrao": Coefficient(absences=-1, zeros="none"),
    "yule": Coefficient(YULE, YULE_BITS, zeros="some"),
    "phi": Coefficient(PHI, PHI_BITS),
}


def not_binary(cells: Array) -> Array:
    return (cells != 0) & (cells != 1)


def binary(coefficient: Coefficient, device: Device, table: Array, w: Any = None, u: Any = None) -> Prepared:
    weights = column_weights(device, w, table.shape[1])
    total = float(weights.sum())
    constants = coefficient.constants(total, u)
    if table.dtype.kind == "f":
        require_finite(device, table, "; metric='gower' allows missing values")
    if coefficient.strict and table.dtype.kind != "b":
        refuse_cells(device, table, not_binary, NOT_BINARY)
    if w is None:
        points = counted(device, pack(device, table, lambda rows: rows.astype(bool, copy=False)))
        metric = make_metric(device, coefficient.bits, points, *constants)
    else:
        points = device.xp.ascontiguousarray(device.asarray(table) != 0, np.float64)
        metric = make_metric(device, coefficient.reals, points, *constants, weights=weights)
    ones = None
    if coefficient.needs_ones or coefficient.reals is PHI:
        used = device.asarray(weights > 0)
        ones = by_pieces(device, lambda rows: ((device.asarray(rows) != 0) & used).sum(axis=1), table)
    return coefficient.checked(device, Prepared(points, metric), ones, total)


def hamming(device: Device, table: Array, w: Any = None) -> Prepared:
    """The share of unequal columns, whatever numbers they hold."""
    truths = table.dtype.kind == "b"
    largest = 1 if truths else require_finite(device, table, "; metric='gower' allows missing values")
    if w is None and (truths or (largest <= 1 and not first_cells(device, table, not_binary))):
        return binary(COEFFICIENTS["matching"]._replace(strict=False), device, table)
    weights, xp = column_weights(device, w, table.shape[1]), device.xp
    if largest >= WHOLE and table.dtype.kind != "f":
        table, points = device.asarray(table), xp.empty(table.shape)
        for at in range(table.shape[1]):  # ranks keep them apart
            points[:, at] = xp.searchsorted(xp.sort(table[:, at]), table[:, at])
    else:
        points = read_table(device, table)
    return Prepared(points, make_metric(device, UNEQUAL, points, weights.sum(), weights=weights))
