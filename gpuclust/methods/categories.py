"""Code the columns of a table by the levels seen in fitting, and pack them as MONA and ROCK take them."""

import math
from typing import Any

import numpy as np

from gpuclust.backends import open_cpu
from gpuclust.core.jit import u64
from gpuclust.inputs import arrays
from gpuclust.inputs.columns import Column
from gpuclust.inputs.errors import (
    DataError,
    at_column,
)
from gpuclust.inputs.frames import Frame, read_frame
from gpuclust.measures.bits import words

Levels = list[list[Any]]  # for each column, its values in the order of their codes


def held(X: Any) -> int:
    """The bytes that `read_columns` may allocate. Columns of plain numbers stay where they are."""
    if type(X) in (np.ndarray, np.memmap):
        return 0 if X.dtype.kind in "biuf" else 8 * X.size
    if not hasattr(X, "dtypes"):
        return 16 * math.prod(X.shape)
    return 8 * X.shape[0] * sum(not (isinstance(kind, np.dtype) and kind.kind in "biuf") for kind in X.dtypes)


def read_columns(X: Any) -> Frame:
    """The columns of a frame, or of an array that may be on a GPU."""
    if arrays.on_gpu(X) or hasattr(X, "detach"):
        X = open_cpu().asarray(arrays.as_array(X))
    return read_frame(X)


def take(frame: Frame, rows: Any) -> Frame:
    return Frame([column._replace(values=column.values[rows]) for column in frame.columns])


def observed(column: Column) -> list[Any]:
    """The values that occur in a column. Their order does not depend on that of the rows."""
    if column.labels is None:
        return list(column.labelled().labels or ())
    labels = [column.labels[int(at)] for at in np.unique(column.values[column.values == column.values])]
    return sorted(labels, key=str) if column.holds == "text" else labels


def _codes(column: Column, levels: list[Any]) -> np.ndarray:
    """Each cell's position in `levels`; len(levels) for any other value, and NaN if it is missing."""
    column, positions = column.labelled(), {level: at for at, level in enumerate(levels)}
    return column.recoded([positions.get(label, len(levels)) for label in column.labels or ()])


def item_words(levels: Levels) -> int:
    return words(sum(len(known) + 1 for known in levels))


def pack_items(frame: Frame, levels: Levels) -> np.ndarray:
    """Each row as the set of its (column, value) items. A column's unknown values share one more bit."""
    items, first = np.zeros((frame.shape[0], item_words(levels)), np.uint64), 0
    for column, known in zip(frame.columns, levels, strict=True):
        codes = _codes(column, known)
        rows = np.flatnonzero(codes == codes)
        bits = codes[rows].astype(np.int64) + first
        items.reshape(-1)[rows * items.shape[1] + (bits >> 6)] |= u64(1) << (bits & 63).astype(np.uint64)
        first += len(known) + 1
    return items


def two_levels(column: Column) -> list[Any]:
    """The values that stand for 0 and 1. If there are more, `truths` says where."""
    if column.labels is not None:
        levels = list(column.labels) if column.holds != "text" and len(column.labels) == 2 else observed(column)[:2]
    else:
        ends = {np.fmin.reduce(column.values).item(), np.fmax.reduce(column.values).item()}
        levels = [0, 1] if ends <= {0, 1} else sorted(end for end in ends if math.isfinite(end))
        levels = [False, True] if column.holds == "truths" and levels else levels
    if not levels:
        raise DataError(at_column(column.name), " has no known, finite value")
    return levels


def truths(column: Column, levels: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Which cells hold the second of two levels, and which are missing."""
    values, codes = column.values, levels
    if column.labels is not None or not all(isinstance(level, int | float) for level in levels):
        values, codes = _codes(column, levels), list(range(len(levels)))
    ones, missing = values == (codes[1] if len(codes) == 2 else np.nan), values != values
    if not (valid := ones | missing | (values == codes[0])).all():
        among = " and ".join(map(repr, levels))
        raise DataError(
            "MONA needs two values in a column, but ", *column.cell(int(valid.argmin())), f" beside {among}"
        )
    return ones, missing
