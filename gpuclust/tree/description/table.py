"""The table that clusters are described by: its values, its names, and how its rows are compared."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpuclust.backends import open_cpu
from gpuclust.core.options import Options
from gpuclust.inputs import arrays, frames
from gpuclust.inputs.containers import contents
from gpuclust.inputs.names import by_names, names_of
from gpuclust.measures import MEASURES, lookup, mixed

_CATEGORICAL = ("nominal", "ordinal", "symmetric", "asymmetric")


class Data(NamedTuple):
    values: Any  # an array, a sparse matrix, a `Frame` whose categories have labels, or None for distances
    row_names: np.ndarray | None
    column_names: list[Any] | None
    times: dict[int, str]  # the columns whose numbers are seconds: of a "date" since 1970, or of a "duration"
    y: Any  # what the metric reads
    metric: Any
    options: Options
    params: dict[str, Any]

    @property
    def measuring(self) -> tuple[Any, Any, Options, dict[str, Any]]:
        return self.y, self.metric, self.options, self.params


def read_names(labels: Iterable[Any], n: int, argument: str) -> np.ndarray:
    names = np.fromiter(labels.to_pylist() if hasattr(labels, "to_pylist") else labels, object)
    if isinstance(labels, str) or len(names) != n:
        raise ValueError(f"{argument} must be a list of {n} names, but has {len(names)}")
    return names


def read_data(
    X: Any,
    n: int,
    argument: str,
    metric: Any,
    keywords: dict[str, Any],
    row_names: Any = None,
    column_names: Any = None,
) -> Data:
    """`keywords` are the common arguments and the metric's parameters. With no metric, one suits the columns."""
    params = dict(by_names(X, metric, keywords))
    options = Options(*map(params.pop, Options._fields, ("auto", None, None, "auto")))
    rows, columns = names_of(X)
    y, measure = contents(X), lookup(metric)
    if sparse.issparse(y) or arrays.is_tensor(y) or arrays.on_gpu(y):
        y = y if sparse.issparse(y) else arrays.as_array(y)
    elif frames.is_frame(y):
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in getattr(y, "dtypes", [None]))
        if not callable(metric):
            y = frames.numbers(y) if plain and (measure is None or measure.reads != "frame") else frames.read_frame(y)
    elif not isinstance(y, frames.Frame):
        array = np.asanyarray(y)
        y = arrays.as_array(array) if array.dtype.kind in "biuf" else y if callable(metric) else frames.read_frame(y)
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    distances = len(shape) == 1 or (isinstance(metric, str) and metric == "precomputed")
    if (count := arrays.count_rows(shape, distances)) != n:
        raise ValueError(f"{argument} has {count:,} rows, but needs {n:,}")

    values = None if distances else _values(y, measure is MEASURES["nominal"], params)
    if isinstance(X, frames.Frame):
        columns = [column.name for column in X.columns]
    if metric is None:
        categories = isinstance(values, frames.Frame) and any(column.labels for column in values.columns)
        measure = lookup(metric := "gower" if categories else "euclidean")
    if isinstance(y, frames.Frame) and (distances or measure is None or measure.reads != "frame"):
        y = np.column_stack([column.reals(frames.TEXT_ADVICE) for column in y.columns])
    if measure and "missing" in measure.parameters and _has_missing(values):
        params.setdefault("missing", "pairwise")
    rows = rows if row_names is None else row_names
    names = None if rows is None else read_names(rows, n, "row_names" if argument == "X" else "labels")
    if column_names is not None and values is not None:
        columns = read_names(column_names, values.shape[1], "column_names").tolist()
    return Data(values, names, columns, _times(X), y, metric, options, params)


def _values(y: Any, all_nominal: bool, params: dict[str, Any]) -> Any:
    if sparse.issparse(y):
        return sparse.csr_array(y)
    if arrays.on_gpu(y):
        y = open_cpu().asarray(y)
    types, levels = params.get("types"), params.get("levels")
    if arrays.is_plain(y) and not all_nominal and types is None and levels is None:
        return y
    frame = frames.read_frame(y)
    kinds = ["nominal"] * frame.shape[1] if all_nominal else mixed.kinds_of(frame, types, levels)
    return frames.Frame(
        [
            column.labelled() if kind in _CATEGORICAL else column._replace(values=column.reals(), labels=None)
            for column, kind in zip(frame.columns, kinds, strict=True)
        ]
    )


def _has_missing(values: Any) -> bool:
    if isinstance(values, frames.Frame):
        return any(np.isnan(column.values.min()) for column in values.columns)
    return isinstance(values, np.ndarray) and bool(np.isnan(values.min()))


def _times(X: Any) -> dict[int, str]:
    if not frames.is_frame(X):
        return {}
    import narwhals.stable.v2 as nw

    dtypes = frames.unwrap(X)[1].schema.dtypes()
    return {
        at: "duration" if dtype == nw.Duration else "date"
        for at, dtype in enumerate(dtypes)
        if dtype in (nw.Date, nw.Datetime, nw.Duration)
    }


def rows_of(data: Data, rows: np.ndarray) -> Any:
    """These rows of what the metric reads."""
    if isinstance(data.y, frames.Frame):
        return frames.Frame([column._replace(values=column.values[rows]) for column in data.y.columns])
    return (data.values if sparse.issparse(data.y) else np.asarray(data.y))[rows]
