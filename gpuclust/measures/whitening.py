"""The Mahalanobis distance, as the Euclidean one after a linear map."""

import operator
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from gpuclust.inputs.arrays import Array, Device, host_reals, require_finite
from gpuclust.inputs.errors import DataError, at_all
from gpuclust.measures.columns import by_column, exact_origin
from gpuclust.measures.doubled import Doubled
from gpuclust.measures.measure import Prepared, Rounding, by_pieces, row_scales
from gpuclust.measures.quantitative import in_range, minkowski, scaled_norm
from gpuclust.measures.rounding import lengths
from gpuclust.measures.scaling import centred, unit_ranges

_ROUNDING = float(np.finfo(np.float64).eps)
_MOST_STAGES = 5  # each resolves about seven more digits, of the 32 that doubled precision has
_INDEPENDENT = 1e-6  # the least share of the largest eigenvalue that rounding is sure not to explain


def mahalanobis(device: Device, table: Array, VI: Any = None, ddof: Any = None, fitted: int | None = None) -> Prepared:
    n, d = fitted or len(table), table.shape[1]
    require_finite(device, table)
    if VI is not None:
        if ddof is not None:
            raise ValueError("ddof is for estimating the covariance, so it cannot be given together with VI")
        scales, root = _square_root(inverse := host_reals(device, VI), d)
        if np.count_nonzero(inverse) == np.count_nonzero(inverse.diagonal()):
            return scaled_norm(device, table, np.sqrt(np.maximum(inverse.diagonal(), 0.0)))
        powers = row_scales(np, 1 / scales).ravel()
        return _mapped(device, table, exact_origin(device, table), powers, [(scales / powers)[:, None] * root])
    ddof = 1 if ddof is None else ddof
    if n <= d:
        raise DataError(f"the covariance of {d} columns is singular with only {n} rows: pass VI, or fewer columns")
    if not isinstance(ddof, Real) or not 0 <= float(ddof) < n:
        raise ValueError(f"ddof must be at least 0 and below the number of rows, not {ddof!r}")
    origin, powers = unit_ranges(device, table, n, "the covariance is singular, since columns are constant")
    stages = _whitening(device, (table[:n] - device.asarray(origin)) * device.asarray(powers), n - float(ddof))
    return _mapped(device, table, origin, powers, stages)


def _mapped(device: Device, table: Array, origin: np.ndarray, powers: np.ndarray, stages: list[np.ndarray]) -> Prepared:
    """Euclidean distances once each row, less the origin and times the powers of two, has been through the stages."""
    points, first = in_range(device, (table - device.asarray(origin)) * device.asarray(powers))
    matrix = reduce(operator.matmul, stages)
    reach = lengths(device.xp, points) * np.sqrt((matrix * matrix).sum() / len(matrix))
    if len(stages) > 2:  # their product is lost to rounding
        _transform_exactly(device, points, 0.0, stages, points)
        reach = lengths(device.xp, points)
    else:
        _transform(device, points, matrix)
    data = minkowski(device, points)
    second = np.int32(-data.exponent)

    def exact(rows: np.ndarray) -> Doubled:
        mapped = reduce(operator.matmul, stages, Doubled.of(np.ldexp((rows - origin) * powers, -first)))
        return Doubled(np.ldexp(mapped.high, second), np.ldexp(mapped.low, second))

    rounding = Rounding(table, device.xp.ldexp(reach, second), exact)
    return data._replace(exponent=data.exponent + first, rounding=rounding)


def _transform(device: Device, points: Array, matrix: np.ndarray) -> None:
    """In place. The product has its own threads."""
    right, step = device.asarray(matrix), max(device.chunk // len(matrix), len(matrix))
    for at in range(0, len(points), step):
        points[at : at + step] = points[at : at + step] @ right


def _transform_exactly(device: Device, points: Array, origin: Any, stages: list[np.ndarray], out: Array) -> None:
    def transform(rows: Array, part: Array) -> None:
        part[...] = device.asarray(reduce(operator.matmul, stages, Doubled.of(device.to_host(rows)) - origin).high)

    by_pieces(device, transform, points, out, cells=16 * points.shape[1])


def _whitening(device: Device, rows: Array, divisor: float) -> list[np.ndarray]:
    """Matrices that, one after another, make the rows' covariance the identity.

    The last restores the digits that an ill-conditioned covariance loses. There are more than two only if a few far
    rows, or far groups, hide the spread of the rest.
    """
    stages: list[np.ndarray] = []
    points = centred(device, rows)
    while True:
        matrix, dependent = _whitener(device.to_host(points.T @ points) / divisor)
        if dependent and (len(stages) == _MOST_STAGES or not (stages or _independent_nearby(device, rows))):
            problem = "the covariance is singular, since these columns depend on each other: "
            raise DataError(problem, at_all("column", dependent))
        stages.append(matrix)
        if dependent or len(stages) > 1:
            _transform_exactly(device, rows, device.to_host(by_column(device, rows, "sum")) / len(rows), stages, points)
            points = centred(device, points)
        else:
            _transform(device, points, matrix)
        if not dependent:
            return [*stages, _whitener(device.to_host(points.T @ points) / divisor)[0]]


def _whitener(covariance: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """As far as rounding allows; and the columns that depend on each other beyond that."""
    spreads = np.sqrt(covariance.diagonal())
    spreads[spreads == 0] = 1.0
    values, vectors = np.linalg.eigh(covariance / spreads / spreads[:, None])
    least = 8 * len(values) * _ROUNDING * values[-1]
    dependent = np.flatnonzero(abs(vectors[:, values <= least]).max(axis=1, initial=0) > 1e-5).tolist()
    return vectors / np.sqrt(np.maximum(values, least)) / spreads[:, None], dependent


def _independent_nearby(device: Device, rows: Array) -> bool:
    """Whether the directions from each row to the next in sorted order span all the columns. No outlier sways that."""
    rows = device.to_host(rows)
    steps = np.diff(rows[np.lexsort(rows.T)], axis=0)
    steps /= np.nanmedian(np.where(steps == 0, np.nan, abs(steps)), axis=0)
    steps = steps[steps.any(axis=1)]
    steps /= abs(steps).max(axis=1, keepdims=True)
    values = np.linalg.eigvalsh(steps.T @ steps)
    return bool(values[0] > _INDEPENDENT * values[-1])


def _square_root(inverse: np.ndarray, d: int) -> tuple[np.ndarray, np.ndarray]:
    """s and R such that x @ inverse @ x = |(x * s) @ R|^2."""
    if inverse.shape != (d, d) or not np.isfinite(inverse).all():
        raise ValueError(f"VI must be a finite matrix of shape ({d}, {d}), but has shape {inverse.shape}")
    scales = np.sqrt(abs(inverse.diagonal()))
    scales[scales == 0] = 1.0
    values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / scales / scales[:, None])
    if values[0] < -(_ROUNDING**0.5) * values[-1]:
        raise DataError("VI must be positive semi-definite, as the inverse of a covariance is")
    return scales, vectors * np.sqrt(np.maximum(values, 0.0))
