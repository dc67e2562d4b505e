"""Columns brought to one scale: standardised, or whitened."""

import math
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.inputs.arrays import Array, Device, host_reals, read_table, require_finite
from gpuclust.inputs.errors import (
    DataError,
    at_all,
)
from gpuclust.measures import incomplete
from gpuclust.measures.magnitudes import magnitudes
from gpuclust.measures.measure import Prepared, by_pieces, refuse, row_scales
from gpuclust.measures.quantitative import minkowski
from gpuclust.measures.scores import usual_scores

CONSTANT_COLUMNS = "constant or empty columns have no spread to scale by"
_LONG_ROW = 256
_ROUNDING = float(np.finfo(np.float64).eps)


def standardized(device: Device, table: Array, q: float = 2.0, ddof: float = 0.0, fitted: int | None = None) -> Array:
    """A new table of (x - mean) / (sum(|x - mean|**q) / (known - ddof))**(1/q) by column. Gaps stay.

    The means and sums are over the first `fitted` rows, or over all.
    """
    xp, n, d = device.xp, fitted or len(table), table.shape[1]
    if q in (1, 2) and xp is np and (out := usual_scores(device, table, q, ddof, n)) is not None:
        return out
    table = read_table(device, table)
    if not (complete := math.isfinite(magnitudes(device, table)[1])):
        incomplete.inspect(device, table, missing="pairwise")

    def down(source: Array, reduce: str, function: Any = None, blank: float = 0.0) -> Array:
        """Reduce the known cells of each column, or a function of them."""

        def part(rows: Array) -> Array:
            cells = function(rows) if function else rows
            cells = cells if complete else xp.where(xp.isnan(rows), blank, cells)
            # NumPy pays for each row of a reduction, so short rows are first laid side by side.
            whole = len(cells) - len(cells) % side
            if side > 1 and whole > side:
                folded = getattr(cells[:whole].reshape(-1, side * d), reduce)(axis=0)
                cells = xp.concatenate([folded.reshape(side, d), cells[whole:]])
            return getattr(cells, reduce)(axis=0, keepdims=True)

        parts = by_pieces(device, part, source[:n])
        return parts[0] if len(parts) == 1 else getattr(parts, reduce)(axis=0)

    side = min(math.isqrt(n), _LONG_ROW // d) if n > _LONG_ROW > 4 * d else 1
    ends = xp.stack([down(table, "min", blank=np.inf), down(table, "max", blank=-np.inf)])
    refuse(device, ends[0] >= ends[1], CONSTANT_COLUMNS, "column")
    known = n if complete else down(table, "sum", xp.ones_like)
    scales = row_scales(xp, abs(ends).max(axis=0)).T
    out, ends = xp.multiply(table, scales, out=xp.empty(table.shape)), ends * scales
    for _ in range(2):  # the second pass removes the rounding of the first mean
        mean = down(out, "sum") / known
        out -= mean
        ends -= mean
    if q == 2:  # no square of these differences can overflow, nor the largest vanish
        out /= xp.sqrt(down(out, "sum", xp.square) / (known - ddof))
        return out
    out /= abs(ends).max(axis=0)
    if q != math.inf:
        out /= (down(out, "sum", lambda rows: abs(rows) ** q) / (known - ddof)) ** (1 / q)
    return out


def standardize(device: Device, table: Array, q: Any) -> Array:
    if not isinstance(q, Real) or not float(q) > 0:
        raise ValueError(f"q must be a positive number, not {q!r}")
    return standardized(device, table, float(q))


def inverse_variances(device: Device, V: Any, d: int) -> np.ndarray:
    variances = host_reals(device, V)
    if variances.shape != (d,):
        raise ValueError(f"V needs one variance for each of the {d} columns, but has shape {variances.shape}")
    refuse(
        device,
        ~(np.isfinite(variances) & (variances > 0)),
        "V must be positive and finite, but is not in columns",
        "column",
    )
    return 1 / variances


def seuclidean(device: Device, table: Array, V: Any = None, fitted: int | None = None) -> Prepared:
    require_finite(device, table)
    if V is not None:
        return minkowski(device, table, w=inverse_variances(device, V, table.shape[1]))
    return minkowski(device, standardized(device, table, ddof=1.0, fitted=fitted) if len(table) > 1 else table)


def mahalanobis(device: Device, table: Array, VI: Any = None, ddof: Any = None, fitted: int | None = None) -> Prepared:
    """Euclidean distance after whitening."""
    n, d = fitted or len(table), table.shape[1]
    require_finite(device, table)
    copies = device.duplicates(table)
    if VI is not None:
        if ddof is not None:
            raise ValueError("ddof is for estimating the covariance, so it cannot be given together with VI")
        points = table - table[0]
        _transform(device, points, _square_root(host_reals(device, VI), d))
    else:
        ddof = 1 if ddof is None else ddof
        if n <= d:
            raise ValueError(f"the covariance of {d} columns is singular with only {n} rows: pass VI, or fewer columns")
        if not isinstance(ddof, Real) or not 0 <= float(ddof) < n:
            raise ValueError(f"ddof must be at least 0 and below the number of rows, not {ddof!r}")
        refuse(
            device,
            (table[:n] == table[0]).all(axis=0),
            "the covariance is singular, since columns are constant",
            "column",
        )
        points = standardized(device, table, fitted=n)
        for _ in range(2):  # the second pass restores the digits that an ill-conditioned covariance loses
            _transform(device, points, _whitener(device.to_host(points[:n].T @ points[:n]) / (n - float(ddof))))
    # A matrix product may round equal rows differently.
    repeats = device.xp.flatnonzero(copies != device.xp.arange(len(table)))
    points[repeats] = points[copies[repeats]]
    return minkowski(device, points)


def _transform(device: Device, points: Array, matrix: np.ndarray) -> None:
    """In place. The product has its own threads."""
    right, step = device.asarray(matrix), max(device.chunk // len(matrix), len(matrix))
    for at in range(0, len(points), step):
        points[at : at + step] = points[at : at + step] @ right


def _whitener(covariance: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(covariance)
    if (null := values <= 8 * len(values) * _ROUNDING * values[-1]).any():
        columns = np.flatnonzero(abs(vectors[:, null]).max(axis=1) > 1e-5).tolist()
        raise DataError(
            "the covariance is singular, since these columns depend on each other: ", at_all("column", columns)
        )
    return vectors / np.sqrt(values)


def _square_root(inverse: np.ndarray, d: int) -> np.ndarray:
    """R such that x @ inverse @ x = |x @ R|^2."""
    if inverse.shape != (d, d) or not np.isfinite(inverse).all():
        raise ValueError(f"VI must be a finite matrix of shape ({d}, {d}), but has shape {inverse.shape}")
    scales = np.sqrt(abs(inverse.diagonal()))
    scales[scales == 0] = 1.0
    values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / scales / scales[:, None])
    if values[0] < -(_ROUNDING**0.5) * values[-1]:
        raise ValueError("VI must be positive semi-definite, as the inverse of a covariance is")
    return scales[:, None] * vectors * np.sqrt(np.maximum(values, 0.0))
