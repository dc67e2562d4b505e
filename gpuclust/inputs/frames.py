"""Tables whose columns have names and types: pandas and Polars frames, and arrays of mixed values.

Neither library is imported here; a frame brings its own methods.
"""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.inputs.errors import (
    DataError,
    Part,
    at_column,
    at_row,
)

TEXT_ADVICE = "; metric='gower' and metric='nominal' take categories"
WHOLE = 2**53  # from this magnitude on, float64 cannot tell all integers apart
_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")  # in any country's style
_CODE = re.compile(r"\s*[-+]?\d+\s*")


class Column(NamedTuple):
    """`values` are numbers, or positions in `labels` if there are labels. A gap is NaN."""

    name: Any
    holds: Literal["numbers", "truths", "text", "categories", "grades"]  # the last two are declared; grades are ordered
    values: np.ndarray
    labels: Sequence[Any] | None = None
    fitted: int | None = None  # ranges and ranks come from this many of the first rows; by default from all

    def cell(self, row: int) -> tuple[Part, ...]:
        """For a message."""
        value = self.values[row].item() if self.labels is None else self.labels[int(self.values[row])]
        return at_row(row), ", ", at_column(self.name), f" holds {value!r}"

    def first_cell(self, positions: Any) -> tuple[Part, ...]:
        """The first cell that has one of these labels."""
        return self.cell(int(np.isin(self.values, positions).argmax()))

    def recoded(self, replacements: Any) -> np.ndarray:
        """The values with position t of the labels replaced by replacements[t]."""
        return np.append(np.asarray(replacements, np.float64), np.nan)[np.nan_to_num(self.values, nan=-1).astype(int)]

    def labelled(self) -> "Column":
        """With the distinct numbers, ascending, as labels."""
        if self.labels is not None:
            return self
        known = self.values == self.values
        labels, values = np.unique(self.values[known]), np.full(len(known), np.nan)
        values[known] = np.searchsorted(labels, self.values[known])
        return self._replace(values=values, labels=labels.tolist())

    def reals(self, advice: str = "") -> np.ndarray:
        """The numbers in the column, even if they are written as text."""
        if self.labels is None:
            return self.values.astype(np.float64, copy=False)
        parsed = [_parse(label) for label in self.labels]
        wrong = [at for at, number in enumerate(parsed) if number is None]
        if np.isin(self.values, wrong).any():
            raise DataError("numbers are needed, but ", *self.first_cell(wrong), advice)
        return self.recoded(parsed)

    def stray(self) -> tuple[Part, ...] | None:
        """If this is text that looks like a column of measurements, the cell that most needs explaining."""
        if self.holds != "text" or self.labels is None:
            return None
        numerals = np.array([_is_number(label) or bool(_NUMERAL.fullmatch(str(label))) for label in self.labels], bool)
        if not np.nansum(self.recoded(numerals)) * 2 >= np.count_nonzero(self.values == self.values) > 0:
            return None
        odd, mixed = np.flatnonzero(~numerals).tolist(), any(map(_is_number, self.labels))
        odd = odd or [
            at for at, label in enumerate(self.labels) if isinstance(label, str) and not _CODE.fullmatch(label)
        ]
        odd = odd or [at for at, label in enumerate(self.labels) if isinstance(label, str) and mixed]
        return self.first_cell(odd) if odd else None


class Frame(NamedTuple):
    columns: list[Column]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0].values) if self.columns else 0, len(self.columns)


@lru_cache
def _library(kind: type) -> str | None:
    return next((base.__module__.partition(".")[0] for base in kind.__mro__ if base.__name__ == "DataFrame"), None)


def is_frame(y: Any) -> bool:
    return _library(y.__class__) in ("pandas", "polars")


def may_round(cells: np.ndarray) -> bool:
    """Whether float64 might make two of these equal, or might have, if they were integers."""
    if cells.itemsize < 8 or not cells.size:
        return False
    return WHOLE <= max(float(np.fmax.reduce(cells, None)), -float(np.fmin.reduce(cells, None))) < np.inf


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) or type(value).__name__ == "Decimal"


def _is_gap(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or (_is_number(value) and value != value)


def _parse(label: Any) -> float | None:
    try:
        return float(label)
    except (TypeError, ValueError):
        return None


def _seconds(moment: date | timedelta) -> float:
    if isinstance(moment, timedelta):
        return moment.total_seconds()
    moment = moment if isinstance(moment, datetime) else datetime(moment.year, moment.month, moment.day)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _from_objects(name: Any, cells: Sequence[Any]) -> Column:
    positions: dict[Any, int] = {}
    try:
        values = np.array([positions.setdefault(cell, len(positions)) for cell in cells], np.float64)
    except TypeError as error:
        raise DataError(at_column(name), f" must hold single values: {error}") from error
    return _from_labels(name, values, list(positions))


def _from_labels(name: Any, values: np.ndarray, labels: list[Any]) -> Column:
    column, known = Column(name, "text", values, labels), np.array([not _is_gap(label) for label in labels], bool)
    if not known.all():
        labels = [label for label, kept in zip(labels, known, strict=True) if kept]
        column = Column(name, "text", column.recoded(np.where(known, np.cumsum(known) - 1, np.nan)), labels)
    if labels and all(isinstance(label, date | timedelta) for label in labels):
        return Column(name, "numbers", column.recoded([_seconds(label) for label in labels]))
    if not all(map(_is_number, labels)):
        return column
    if any(isinstance(label, Integral) and abs(int(label)) >= WHOLE for label in labels):
        ranks = np.argsort(np.argsort(np.array(labels, object)))  # only as labels do they stay apart
        return Column(name, "numbers", column.recoded(ranks), sorted(labels))
    truths = labels and all(isinstance(label, bool | np.bool_) for label in labels)
    return Column(name, "truths" if truths else "numbers", column.reals())


def _from_array(name: Any, cells: np.ndarray) -> Column:
    match cells.dtype.kind:
        case "b":
            return Column(name, "truths", cells)
        case "i" | "u" | "f":
            return Column(name, "numbers", cells)
        case "m" | "M":
            return Column(name, "numbers", (cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s"))
        case "c":
            raise DataError(at_column(name), f" must hold real numbers, not {cells.dtype}")
    return _from_objects(name, cells.tolist())


def _from_pandas(name: Any, series: Any) -> Column:
    dtype = series.dtype
    if dtype.name == "category":
        codes = series.cat.codes.to_numpy()
        holds: Any = "grades" if dtype.ordered else "categories"
        return Column(name, holds, np.where(codes < 0, np.nan, codes), dtype.categories.tolist())
    if dtype.kind in "biuf" and not isinstance(dtype, np.dtype) and series.hasnans:
        cells = series.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind in "iu" and may_round(cells):
            return _from_objects(name, series.to_list())
        return Column(name, "truths" if dtype.kind == "b" else "numbers", cells)
    if dtype.kind in "mM":
        return _from_array(name, series.to_numpy(f"{dtype.kind}8[{getattr(dtype, 'unit', 'us')}]"))
    if "str" not in dtype.name:
        return _from_array(name, series.to_numpy())
    codes, labels = series.factorize()
    return _from_labels(name, np.where(codes < 0, np.nan, codes), labels.tolist())


def _from_polars(name: Any, series: Any) -> Column:
    kind = type(series.dtype).__name__
    if kind == "Enum":
        return Column(name, "grades", series.to_physical().to_numpy().astype(float), series.dtype.categories.to_list())
    if kind == "Boolean":
        return Column(name, "truths", series.cast(float).to_numpy() if series.has_nulls() else series.to_numpy())
    if series.dtype.is_integer() and series.has_nulls() and may_round(series.to_numpy()):
        return _from_objects(name, series.to_list())
    column = _from_array(name, series.to_numpy())
    return column._replace(holds="categories") if kind == "Categorical" and column.labels else column


def read_frame(y: Any) -> Frame:
    """The columns of a frame, or of a host table of any values. Those of an array are named by position."""
    if isinstance(y, Frame):
        return y
    if _library(y.__class__) == "pandas":
        return Frame([_from_pandas(name, series) for name, series in y.items()])
    if _library(y.__class__) == "polars":
        return Frame([_from_polars(series.name, series) for series in y.iter_columns()])
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    array = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if array.ndim == 1 and array.dtype.names:
        return Frame([_from_array(name, array[name]) for name in array.dtype.names])
    if array.ndim != 2:
        raise ValueError(f"the input must be a rectangular table, not of shape {array.shape}")
    return Frame([_from_array(at, array[:, at]) for at in range(array.shape[1])])


def numbers(y: Any) -> np.ndarray:
    """A frame as one array. A frame of booleans stays one byte a cell."""
    kinds = set(y.dtypes)
    if _library(y.__class__) == "pandas" and all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds):
        return y.to_numpy(np.result_type(bool, *kinds))
    frame = read_frame(y)
    cells = [column.values if column.labels is None else column.reals(TEXT_ADVICE) for column in frame.columns]
    return np.stack(cells, axis=1) if cells else np.empty((0, 0))


def require_same_names(first: Any, second: Any) -> None:
    """Columns are matched by position, so two frames must agree about them."""
    if is_frame(first) and is_frame(second) and list(first.columns) != list(second.columns):
        raise ValueError(f"the tables must have the same columns, not {list(first.columns)} and {list(second.columns)}")


def by_names(y: Any, metric: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with those that are pandas objects indexed by the frame's column names put in its order."""
    if not params or not is_frame(y) or callable(metric):
        return params
    names, params = list(y.columns), dict(params)
    for parameter, absent in (("w", 1.0), ("V", np.nan), ("VI", np.nan)):
        for at, axis in enumerate(params[parameter].axes if hasattr(params.get(parameter), "reindex") else []):
            if type(axis).__name__ == "RangeIndex" or list(axis) == names or set(axis).isdisjoint(names):
                continue
            if wrong := [label for label in axis if label not in names] or list(axis[axis.duplicated()]):
                raise ValueError(
                    f"{parameter} is indexed by column names, but {wrong[0]!r} is repeated or not a column; to match "
                    f"by position, pass {parameter}.to_numpy()"
                )
            params[parameter] = params[parameter].astype(np.float64).reindex(names, axis=at, fill_value=absent)
    return params


def stacked(top: Frame, bottom: Frame) -> Frame:
    """The rows of both frames, under the names and types of the first."""
    return Frame([_joined(*pair) for pair in zip(top.columns, bottom.columns, strict=True)])


def _joined(top: Column, bottom: Column) -> Column:
    alike = top.values.dtype == bottom.values.dtype or not (may_round(top.values) or may_round(bottom.values))
    if top.labels is None and bottom.labels is None and alike:
        empty = not (top.values == top.values).any()
        return top._replace(holds=(bottom if empty else top).holds, values=np.concatenate([top.values, bottom.values]))
    holds = (bottom if top.labels is None else top).holds
    top, bottom = top.labelled(), bottom.labelled()
    positions = {label: at for at, label in enumerate(top.labels or ())}
    known = len(positions)
    values = bottom.recoded([positions.setdefault(label, len(positions)) for label in bottom.labels or ()])
    if holds == "grades" and known and (new := values >= known).any():
        raise DataError("the second table has a level that the first lacks: ", *bottom.cell(int(new.argmax())))
    labels = list(positions)[: known if holds == "grades" and known else None]
    return Column(top.name, holds, np.concatenate([top.values, values]), labels)
