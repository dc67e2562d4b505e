"""One column of a table, with what its values mean, in a form that no longer depends on what held it."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust.inputs.errors import DataError, Part, at_column, at_row

WHOLE = 2**53  # from this magnitude on, float64 cannot tell all integers apart


class Column(NamedTuple):
    """`values` are numbers, or positions in `labels` if there are labels. A missing value is NaN."""

    name: Any
    holds: Literal["numbers", "truths", "text", "categories", "grades"]  # the last two are declared; grades are ordered
    values: np.ndarray
    labels: Sequence[Any] | None = None
    fitted: int | None = None  # ranges and ranks come from this many of the first rows; by default from all
    timed: bool = False  # the numbers are seconds, of dates or durations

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


def may_round(cells: np.ndarray) -> bool:
    """Whether float64 might make two of these equal, or might have, if they were integers."""
    if cells.itemsize < 8 or not cells.size:
        return False
    return WHOLE <= max(float(np.fmax.reduce(cells, None)), -float(np.fmin.reduce(cells, None))) < np.inf


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) or type(value).__name__ == "Decimal"


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or (is_number(value) and value != value)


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


def from_objects(name: Any, cells: Sequence[Any]) -> Column:
    try:
        positions = {label: at for at, label in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise DataError(at_column(name), f" must hold single values: {error}") from error
    values = np.fromiter(map(positions.__getitem__, cells), np.float64, len(cells))
    column = without_missing_labels(Column(name, "text", values, list(positions)))
    labels = column.labels or []
    if labels and all(isinstance(label, date | timedelta) for label in labels):
        return Column(name, "numbers", column.recoded([_seconds(label) for label in labels]), timed=True)
    if not all(map(is_number, labels)):
        return column
    if any(isinstance(label, Integral) and abs(int(label)) >= WHOLE for label in labels):
        ranks = np.argsort(np.argsort(np.array(labels, object)))  # only as labels do they stay apart
        return Column(name, "numbers", column.recoded(ranks), sorted(labels))
    truths = labels and all(isinstance(label, bool | np.bool_) for label in labels)
    return Column(name, "truths" if truths else "numbers", column.reals())


def from_array(name: Any, cells: np.ndarray) -> Column:
    match cells.dtype.kind:
        case "b":
            return Column(name, "truths", cells)
        case "i" | "u" | "f":
            return Column(name, "numbers", cells)
        case "m" | "M":
            since, second = cells - np.zeros((), cells.dtype), np.timedelta64(1, "s")
            whole = since.astype(second.dtype)  # apart from the fraction, so that every unit rounds alike
            return Column(name, "numbers", whole / second + (since - whole) / second, timed=True)
        case "c":
            raise DataError(at_column(name), f" must hold real numbers, not {cells.dtype}")
    return from_objects(name, cells.tolist())


def without_missing_labels(column: Column) -> Column:
    """A label such as None stands for a missing value."""
    labels = column.labels or []
    if (known := np.array([not _is_missing(label) for label in labels], bool)).all():
        return column
    values = column.recoded(np.where(known, np.cumsum(known) - 1, np.nan))
    return column._replace(values=values, labels=[label for label, kept in zip(labels, known, strict=True) if kept])


def joined(top: Column, bottom: Column) -> Column:
    """One above the other."""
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
