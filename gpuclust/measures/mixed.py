"""Nominal, ordinal and mixed tables. Their columns are coded as numbers on the host."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.arrays import Array, Device
from gpuclust.inputs.columns import Column, may_round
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
from gpuclust.measures.formulas import AGREEMENT, EVEN_GOWER, GOWER, UNEQUAL, Metric
from gpuclust.measures.measure import PairCheck, Prepared, by_pieces, column_weights, make_metric
from gpuclust.measures.quantitative import minkowski

logger = logging.getLogger("gpuclust")


class Coded(NamedTuple):
    """A column as Gower's formulas take it: two cells differ by min(factor * |x - y|, 1)."""

    values: np.ndarray
    factor: float = 1.0  # below 2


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
        values = column.reals(advice)
        if column.holds == "numbers" and may_round(values) and (column.labels or column.values.dtype.kind != "f"):
            column = column.labelled()  # integers that float64 could make equal
            values = column.recoded(np.argsort(np.argsort(np.array(column.labels, object))))
        return _ranks(column, values)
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


def _scaled(column: Column, values: np.ndarray) -> Coded:
    """Only by a power of two: a shift or a division would round away the differences of values that lie close."""
    _require(column, np.isinf(values), "numbers must be finite")
    low, high = (float(end.reduce(values[: column.fitted])) for end in (np.fmin, np.fmax))
    if not high > low:
        return Coded(values * 0.0)
    halved = math.isinf(high - low)
    spread, exponent = math.frexp(high / 2 - low / 2 if halved else high - low)
    spread, exponent = (1.0, exponent - 1) if spread == 0.5 else (spread, exponent)
    return Coded(np.ldexp(values.clip(low, high), -exponent - halved), 1 / spread)


def _microseconds(seconds: np.ndarray) -> np.ndarray:
    """Whole ones, if the times have no finer parts: float64 holds those exactly, and fractions of a second not."""
    whole = np.rint(seconds * 1e6)
    return seconds if (abs(whole / 1e6 - seconds) > np.spacing(abs(seconds)) / 2).any() else whole


def _logarithms(column: Column) -> np.ndarray:
    """Relative to a middle value, so that those near it keep their digits."""
    values = column.reals()
    _require(column, values <= 0, "a logarithm needs positive numbers")
    if not len(known := (fitted := values[: column.fitted])[np.isfinite(fitted)]):
        return values
    middle = np.quantile(known, 0.5, method="lower")
    logarithms, near = np.log(values) - math.log(middle), abs(values - middle) <= middle / 2
    logarithms[near] = np.log1p((values[near] - middle) / middle)
    return logarithms


def _traits(column: Column, levels: Any) -> np.ndarray:
    """Of two declared categories the second is the trait, unless they say 0 and 1 themselves."""
    if levels is not None:
        return _positions(column, levels)[0]
    if column.holds in ("categories", "grades") and len(labels := set(column.labels or ())) == 2 and labels != {0, 1}:
        return column.values
    return column.reals(f"; name the trait with levels={{{column.name!r}: [absent, present]}}")


def _coded(column: Column, kind: str, levels: Any) -> Coded:
    if levels is not None and kind in ("interval", "log", "rank"):
        raise DataError(at_column(column.name), f" has levels, but its type is {kind!r}")
    match kind:
        case "interval":
            return _scaled(column, _microseconds(column.reals()) if column.timed else column.reals())
        case "log":
            return _scaled(column, _logarithms(column))
        case "ordinal" | "rank":
            codes = _positions(column, levels)[0]
            return _scaled(column, codes if kind == "ordinal" else _ranks(column, codes)[0])
        case "asymmetric":
            codes = _traits(column, levels)
            _require(column, not_binary(codes) & (codes == codes), "an asymmetric column must hold 0 or 1")
            return Coded(np.where(codes == 0, np.inf, codes))
    codes = column.labelled().values if levels is None else _positions(column, levels)[0]
    if kind == "symmetric":
        _require(column, np.isin(codes, np.unique(codes)[2:]), "a symmetric column may have only two values")
    return Coded(codes)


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


def _refuse_missing(frame: Frame, advice: str) -> None:
    found = [(np.flatnonzero(column.values != column.values)[:5], column.name) for column in frame.columns]
    if cells := sorted(((row, name) for rows, name in found for row in rows), key=lambda cell: cell[0]):
        raise cells_error("the table has missing values", cells, advice)


def _coefficient(device: Device, table: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> tuple[Array, Metric]:
    """Points and a metric for the weighted mean of the differences, each times its factor, over the shared columns."""
    if (weights == weights[0]).all():
        return (points := device.asarray(table)), make_metric(device, EVEN_GOWER, points, weights=factors)
    # GOWER has one constant for a column, which would put a factor into the total weight too. So a column of zeros,
    # missing where the other is, takes it out again. Columns with no missing values share one of those.
    surplus, missing = weights * (factors - 1), np.isnan(table).any(axis=0)
    partial = np.flatnonzero(missing & (surplus > 0))
    points = np.zeros((len(table), len(weights) + len(partial) + bool(surplus[~missing].any())))
    points[:, : len(weights)] = table
    for at, source in enumerate(partial, len(weights)):
        points[:, at] = 0.0 * table[:, source]
    constants = np.r_[weights + surplus, -surplus[partial], -surplus[~missing].sum()][: points.shape[1]]
    return (points := device.asarray(points)), make_metric(device, GOWER, points, weights=constants)


def _over_shared(device: Device, table: np.ndarray, weights: np.ndarray, factors: np.ndarray, overlap: int) -> Prepared:
    """Gower's coefficient on coded columns of positive weight."""
    points, metric = _coefficient(device, table, weights, factors)
    xp, coded = device.xp, points[:, : len(weights)]
    checks = [incomplete.too_few(device, coded, overlap)]
    if (asymmetric := np.isinf(table).any(axis=0)).any():
        # A row is safe if it has a trait in a complete column, or knows most of the other columns.
        complete, others = device.asarray(~np.isnan(table).any(axis=0)), device.asarray(~asymmetric)

        def unsafe(rows: Any) -> Any:
            counted = xp.isfinite(rows)
            return ~(counted & complete).any(axis=1) & (2 * (counted & others).sum(axis=1) <= (~asymmetric).sum())

        reason = (
            "have no column in common but asymmetric ones that are 0 in both; to count those as matches, give such "
            "columns the type 'symmetric'"
        )
        checks.append(PairCheck(by_pieces(device, unsafe, coded), points, metric, reason))
    return Prepared(points, metric, zeros="some", checks=tuple(checks))


def gower(
    device: Device, frame: Frame, types: Any = None, levels: Any = None, w: Any = None, **options: Any
) -> Prepared:
    if not (overlap := incomplete.allowed_overlap(**{"missing": "pairwise", **options})):
        _refuse_missing(frame, incomplete.ADVICE)
    weights, stated, orders = (
        _weights(device, frame, w),
        _by_column(frame, types, "types"),
        _by_column(frame, levels, "levels"),
    )
    used = np.flatnonzero(weights).tolist()
    kinds = {at: _kind(frame.columns[at], stated[at], orders[at]) for at in used}
    if inferred := [f"{frame.columns[at].name!r} is {kinds[at]}" for at in used if stated[at] is None]:
        logger.info("inferred types of columns: %s", ", ".join(inferred))
    table, factors, weights = np.empty((frame.shape[0], len(used))), np.empty(len(used)), weights[used] / weights.max()
    is_norm = overlap <= len(used)  # with nothing missing and nothing to cap it is one, and has faster searches
    for place, at in enumerate(used):
        values, factors[place] = _coded(frame.columns[at], kinds[at], orders[at])
        table[:, place] = values
        is_norm = is_norm and float(values.max()) - float(values.min()) <= 1
    if is_norm:
        return minkowski(device, device.asarray(table), p=1, w=factors * weights / weights.sum())
    return _over_shared(device, table, weights, factors, max(overlap, 1))


def with_asymmetric_booleans(frame: Frame, params: dict[str, Any]) -> dict[str, Any]:
    """Gower's parameters, with the type stated that 0.2.0 inferred for booleans."""
    types, levels = (_by_column(frame, params.get(name), name) for name in ("types", "levels"))
    for at, column in enumerate(frame.columns):
        if column.holds == "truths" and types[at] is None and levels[at] is None:
            types[at] = "asymmetric"
    return params | {"types": types}


def nominal(device: Device, frame: Frame, w: Any = None, **options: Any) -> Prepared:
    if not (overlap := incomplete.allowed_overlap(**options)):
        _refuse_missing(frame, incomplete.ADVICE)
    table = _stack((column.labelled().values for column in frame.columns), *frame.shape)
    if isinstance(w, str) and w == "levels":
        w = [np.isfinite(np.unique(codes)).sum() for codes in table[: frame.columns[0].fitted].T]
    weights = _weights(device, frame, w)
    if overlap:
        return _over_shared(
            device, table.compress(used := weights > 0, axis=1), weights[used], np.ones(used.sum()), overlap
        )
    points = device.asarray(table)
    return Prepared(points, make_metric(device, UNEQUAL, points, weights.sum(), weights=weights))


def ordinal(device: Device, frame: Frame, coefficient: Any = "matching", levels: Any = None, u: Any = None) -> Prepared:
    """Level j of m stands for j ones and m - j zeros. The counts of their matches follow from j alone."""
    if coefficient not in ("matching", "jaccard"):
        raise ValueError(f"coefficient must be 'matching' or 'jaccard', not {coefficient!r}")
    _refuse_missing(frame, "; metric='gower' allows them")
    table, total = np.empty(frame.shape), 0
    for at, (column, order) in enumerate(zip(frame.columns, _by_column(frame, levels, "levels"), strict=True)):
        positions, count = _positions(column, order)
        table[:, at], total = positions + 1, total + count
    points = device.asarray(table)
    return Prepared(points, make_metric(device, AGREEMENT, points, *COEFFICIENTS[coefficient].constants(total, u)))
