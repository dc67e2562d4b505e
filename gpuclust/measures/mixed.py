"""Nominal, ordinal and mixed tables. Their columns are coded as numbers on the host."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuclust.inputs.arrays import Device
from gpuclust.inputs.columns import Column
from gpuclust.inputs.errors import (
    DataError,
    at_column,
    cells_error,
    listed,
)
from gpuclust.inputs.frames import Frame
from gpuclust.inputs.kinds import KINDS, infer_kind
from gpuclust.measures import incomplete
from gpuclust.measures.binary import COEFFICIENTS, not_binary
from gpuclust.measures.formulas import AGREEMENT, GOWER, UNEQUAL
from gpuclust.measures.measure import PairCheck, Prepared, by_pieces, column_weights, make_metric
from gpuclust.measures.quantitative import minkowski

logger = logging.getLogger("gpuclust")


def _by_column(frame: Frame, given: Any, parameter: str, default: Any = None) -> list[Any]:
    """One value for each column, from a sequence or from a mapping of names or positions."""
    names = [column.name for column in frame.columns]
    if hasattr(given, "to_dict") and set(given.keys()) <= set(names):  # a pandas Series by column name
        given = given.to_dict()
    if not isinstance(given, Mapping | None):
        if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != len(names):
            raise ValueError(f"{parameter} must be a dict by column, or have an entry for each of {len(names)} columns")
        return list(given)
    values, positions = [default] * len(names), {at: at for at in range(len(names))}
    positions |= {name: at for at, name in enumerate(names)}
    for key, value in (given or {}).items():
        if key not in positions:
            raise ValueError(f"{parameter} names column {key!r}, but the table has only {listed(names)}")
        values[positions[key]] = value
    return values


def _weights(device: Device, frame: Frame, w: Any) -> np.ndarray:
    if isinstance(w, str):
        raise ValueError(f"w must hold a weight for each column, or be 'levels' for metric='nominal', not {w!r}")
    return column_weights(device, _by_column(frame, w, "w", 1.0) if hasattr(w, "keys") else w, frame.shape[1])


def _ranks(column: Column, values: np.ndarray) -> tuple[np.ndarray, int]:
    """Each value's position among the distinct fitted ones, or between two of them, and their number."""
    known = np.unique(values[: column.fitted])
    if not len(known := known[known == known]):
        return values * 0.0, 0
    return np.where(values == values, np.interp(values, known, np.arange(len(known))), np.nan), len(known)


def _positions(column: Column, levels: Sequence[Any] | None) -> tuple[np.ndarray, int]:
    """Each cell's position among the column's ordered levels, from 0, and their number."""
    if levels is None and column.holds != "grades":
        advice = f", and they have no order: pass levels={{{column.name!r}: [lowest, ..., highest]}}"
        return _ranks(column, column.reals(advice))
    column = column.labelled()
    labels = column.labels or ()
    if levels is None:
        return column.values, len(labels)
    if isinstance(levels, str) or len(order := {level: at for at, level in enumerate(levels)}) != len(levels):
        raise DataError("the levels of ", at_column(column.name), f" must be a list of distinct values, not {levels!r}")
    positions = column.recoded([order.get(label, -1) for label in labels])
    if (positions < 0).any():
        raise DataError(*column.cell(int((positions < 0).argmax())), ", which is not among its levels")
    return positions, len(order)


def _require(column: Column, wrong: np.ndarray, need: str) -> None:
    if wrong.any():
        raise DataError(f"{need}, but ", *column.cell(int(wrong.argmax())))


def _scaled(column: Column, values: np.ndarray) -> np.ndarray:
    """Onto [0, 1]."""
    _require(column, np.isinf(values), "numbers must be finite")
    low, high = (end.reduce(values[: column.fitted]) / 2 for end in (np.fmin, np.fmax))
    return ((values / 2).clip(low, high) - low) / (high - low if high > low else 1.0)


def _coded(column: Column, kind: str, levels: Any) -> np.ndarray:
    """The column as the formula GOWER takes it."""
    if levels is not None and kind in ("interval", "log", "rank"):
        raise DataError(at_column(column.name), f" has levels, but its type is {kind!r}")
    match kind:
        case "interval":
            return _scaled(column, column.reals())
        case "log":
            _require(column, column.reals() <= 0, "a logarithm needs positive numbers")
            return _scaled(column, np.log(column.reals()))
        case "ordinal" | "rank":
            codes = _positions(column, levels)[0]
            return _scaled(column, codes if kind == "ordinal" else _ranks(column, codes)[0])
        case "asymmetric":
            if levels is not None:
                codes = _positions(column, levels)[0]
            elif (
                column.holds in ("categories", "grades")
                and len(labels := column.labels or ()) == 2
                and set(labels) != {0, 1}
            ):
                codes = column.values
            else:
                codes = column.reals(f"; name the trait with levels={{{column.name!r}: [absent, present]}}")
            _require(column, not_binary(codes) & (codes == codes), "an asymmetric column must hold 0 or 1")
            return np.where(codes == 0, np.inf, codes)
    codes = column.labelled().values if levels is None else _positions(column, levels)[0]
    if kind == "symmetric":
        _require(column, np.isin(codes, np.unique(codes)[2:]), "a symmetric column may have only two values")
    return codes


def _kind(column: Column, stated: Any, levels: Any) -> str:
    if stated is not None:
        if stated not in KINDS:
            raise DataError(
                f"unknown type {stated!r} for ", at_column(column.name), f"; choose from {', '.join(KINDS)}"
            )
        return stated
    return "ordinal" if levels is not None else infer_kind(column)


def kinds_of(frame: Frame, types: Any, levels: Any) -> list[str]:
    """Each column's kind under Gower's coefficient."""
    return list(map(_kind, frame.columns, _by_column(frame, types, "types"), _by_column(frame, levels, "levels")))


def _stack(columns: Any, n: int, d: int) -> np.ndarray:
    table = np.empty((n, d))
    for at, values in enumerate(columns):
        table[:, at] = values
    return table


def _refuse_gaps(frame: Frame, advice: str) -> None:
    found = [(np.flatnonzero(column.values != column.values)[:5], column.name) for column in frame.columns]
    if cells := sorted(((row, name) for rows, name in found for row in rows), key=lambda cell: cell[0]):
        raise cells_error("the table has gaps", cells, advice)


def _with_gaps(device: Device, table: np.ndarray, weights: np.ndarray, overlap: int) -> Prepared:
    """Gower's coefficient on coded columns of positive weight."""
    xp, points = device.xp, device.asarray(table)
    metric = make_metric(device, GOWER, points, weights=weights)
    checks = [incomplete.too_few(device, points, overlap)]
    if (asymmetric := np.isinf(table).any(axis=0)).any():
        # A row is safe if it has a trait in a column without gaps, or knows most of the other columns.
        complete, others = device.asarray(~np.isnan(table).any(axis=0)), device.asarray(~asymmetric)

        def unsafe(rows: Any) -> Any:
            counted = xp.isfinite(rows)
            return ~(counted & complete).any(axis=1) & (2 * (counted & others).sum(axis=1) <= (~asymmetric).sum())

        reason = (
            "have no column in common but asymmetric ones that are 0 in both; to count those as matches, give such "
            "columns the type 'symmetric'"
        )
        checks.append(PairCheck(by_pieces(device, unsafe, points), points, metric, reason))
    return Prepared(points, metric, zeros="some", checks=tuple(checks))


def gower(
    device: Device, frame: Frame, types: Any = None, levels: Any = None, w: Any = None, **options: Any
) -> Prepared:
    if not (overlap := incomplete.allowed_overlap(**{"missing": "pairwise", **options})):
        _refuse_gaps(frame, incomplete.ADVICE)
    weights, stated, orders = (
        _weights(device, frame, w),
        _by_column(frame, types, "types"),
        _by_column(frame, levels, "levels"),
    )
    used = np.flatnonzero(weights).tolist()
    kinds = {at: _kind(frame.columns[at], stated[at], orders[at]) for at in used}
    if inferred := [f"{frame.columns[at].name!r} is {kinds[at]}" for at in used if stated[at] is None]:
        logger.info("inferred types of columns: %s", ", ".join(inferred))
    table = _stack((_coded(frame.columns[at], kinds[at], orders[at]) for at in used), frame.shape[0], len(used))
    weights = weights[used] / weights.max()
    if table.max() <= 1 and overlap <= len(used):  # no gaps and nothing to cap: a norm, which has faster searches
        table *= weights / weights.sum()
        return minkowski(device, device.asarray(table), p=1)
    return _with_gaps(device, table, weights, max(overlap, 1))


def nominal(device: Device, frame: Frame, w: Any = None, **options: Any) -> Prepared:
    if not (overlap := incomplete.allowed_overlap(**options)):
        _refuse_gaps(frame, incomplete.ADVICE)
    table = _stack((column.labelled().values for column in frame.columns), *frame.shape)
    if isinstance(w, str) and w == "levels":
        w = [np.isfinite(np.unique(codes)).sum() for codes in table[: frame.columns[0].fitted].T]
    weights = _weights(device, frame, w)
    if overlap:
        return _with_gaps(device, table.compress(weights > 0, axis=1), weights[weights > 0], overlap)
    points = device.asarray(table)
    return Prepared(points, make_metric(device, UNEQUAL, points, weights.sum(), weights=weights))


def ordinal(device: Device, frame: Frame, coefficient: Any = "matching", levels: Any = None, u: Any = None) -> Prepared:
    """Level j of m stands for j ones and m - j zeros. The counts of their matches follow from j alone."""
    if coefficient not in ("matching", "jaccard"):
        raise ValueError(f"coefficient must be 'matching' or 'jaccard', not {coefficient!r}")
    _refuse_gaps(frame, "; metric='gower' allows them")
    table, total = np.empty(frame.shape), 0
    for at, (column, order) in enumerate(zip(frame.columns, _by_column(frame, levels, "levels"), strict=True)):
        positions, count = _positions(column, order)
        table[:, at], total = positions + 1, total + count
    points = device.asarray(table)
    return Prepared(points, make_metric(device, AGREEMENT, points, *COEFFICIENTS[coefficient].constants(total, u)))
