"""Tables whose columns have names and types: data frames of any library, through Narwhals, and arrays of mixed values.

Narwhals is imported only once something that may be a frame is seen.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.columns import Column, from_array, from_objects, joined, may_round, without_missing_labels
from gpuclust.inputs.errors import DataError, at_column

TEXT_ADVICE = "; metric='gower' and metric='nominal' take categories"


class Frame(NamedTuple):
    columns: list[Column]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns[0].values) if self.columns else 0, len(self.columns)


def is_frame(y: Any) -> bool:
    """Whether this is a data frame that holds its values, or an Arrow table or record batch."""
    if not hasattr(type(y), "columns") or isinstance(y, Frame):
        return False
    from narwhals.dependencies import is_into_dataframe

    return _is_arrow(y) or is_into_dataframe(y)


def _is_arrow(y: Any) -> bool:
    return hasattr(type(y), "column_names") and hasattr(type(y), "__arrow_c_stream__")


def _stored_index(y: Any) -> list[str]:
    """The columns of an Arrow table that pandas made from its index. They name the rows, and are not data."""
    described = (y.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in described if isinstance(name, str) and name in y.column_names]


def without_index(y: Any) -> Any:
    """A frame with only the columns that are data."""
    return y.drop_columns(index) if _is_arrow(y) and (index := _stored_index(y)) else y


def unwrap(y: Any) -> tuple[list[Any], Any]:
    """The names of a frame's columns, and a Narwhals frame of those. Narwhals itself allows no name twice."""
    import narwhals.stable.v2 as nw

    if _is_arrow(y):
        import pyarrow as pa

        y = pa.table(without_index(y))
        names, y = y.column_names, y.rename_columns(list(map(str, range(y.num_columns))))
    else:
        names = list(y.columns)
        y = y.set_axis(range(len(names)), axis=1) if hasattr(type(y), "set_axis") else y
    return names, nw.from_native(y, eager_only=True)


def row_names(y: Any) -> list[Any] | None:
    """A frame's index, unless that only counts the rows from 0."""
    import narwhals.stable.v2 as nw

    if _is_arrow(y):
        levels = [y[name].to_pylist() for name in _stored_index(y)]
        return None if not levels else levels[0] if len(levels) == 1 else list(zip(*levels, strict=True))
    index = nw.maybe_get_index(unwrap(y)[1])
    if index is None or (index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))):
        return None
    return list(index)


def _from_series(name: Any, series: Any) -> Column:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return without_missing_labels(_from_categories(name, series))
    if dtype.is_nested() or dtype in (nw.String, nw.Object, nw.Int128, nw.UInt128):
        return from_objects(name, series.to_list())
    cells = series.to_numpy()
    if dtype.is_integer() and cells.dtype.kind == "f" and may_round(cells):  # nulls have made floats of them
        return from_objects(name, series.to_list())
    return from_array(name, cells)


def _from_categories(name: Any, series: Any) -> Column:
    """Narwhals gives no codes, so those come from the library that holds them."""
    import narwhals.stable.v2 as nw

    native = series.to_native()
    if series.implementation.is_pyarrow() or hasattr(native.dtype, "pyarrow_dtype"):
        return _from_dictionary(name, native if series.implementation.is_pyarrow() else series.to_arrow())
    holds: Any = "grades" if series.dtype == nw.Enum else "categories"
    if series.implementation.is_pandas_like():
        codes = native.cat.codes.to_numpy()
        return Column(name, holds, np.where(codes < 0, np.nan, codes), series.cat.get_categories().to_list())
    column = from_objects(name, series.to_list())
    # Polars declares the categories of an enum alone. The others are sorted, as pandas sorts them.
    labels = list(series.dtype.categories) if holds == "grades" else sorted(column.labels or ())
    positions = {label: at for at, label in enumerate(labels)}
    return Column(name, holds, column.recoded([positions[label] for label in column.labels or ()]), labels)


def _from_dictionary(name: Any, array: Any) -> Column:
    """Each chunk of an Arrow column has a dictionary of its own."""
    chunks = getattr(array, "chunks", [array])
    dictionaries = [chunk.dictionary.to_pylist() for chunk in chunks]
    positions: dict[Any, int] = {}
    for dictionary in sorted(dictionaries, key=len, reverse=True):
        for label in dictionary:
            positions.setdefault(label, len(positions))
    values = [np.empty(0)]
    for chunk, dictionary in zip(chunks, dictionaries, strict=True):
        codes = [positions[label] for label in dictionary]
        if array.type.ordered and codes != sorted(codes):
            raise DataError("the chunks of ", at_column(name), " do not agree on the order of its categories")
        values.append(Column(name, "text", chunk.indices.to_numpy(zero_copy_only=False)).recoded(codes))
    return Column(name, "grades" if array.type.ordered else "categories", np.concatenate(values), list(positions))


def read_frame(y: Any, names: list[Any] | None = None) -> Frame:
    """The columns of a frame, or of a host table of any values. Those of an array have `names`, or their positions."""
    if isinstance(y, Frame):
        return y
    if is_frame(y):
        names, frame = unwrap(y)
        return Frame([_from_series(*column) for column in zip(names, frame.iter_columns(), strict=True)])
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    array = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if array.ndim == 1 and array.dtype.names:
        return Frame([from_array(name, array[name]) for name in array.dtype.names])
    if array.ndim != 2:
        raise ValueError(f"the input must be a rectangular table, not of shape {array.shape}")
    return Frame([from_array(name, array[:, at]) for at, name in enumerate(names or range(array.shape[1]))])


def numbers(y: Any) -> np.ndarray:
    """A frame as one array. A frame of booleans stays one byte a cell."""
    dtypes = set(getattr(y, "dtypes", ()))
    if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return np.asarray(y, np.result_type(*dtypes))  # at once, however many columns, and often without a copy
    frame = read_frame(y)
    cells = [column.values if column.labels is None else column.reals(TEXT_ADVICE) for column in frame.columns]
    return np.stack(cells, axis=1) if cells else np.empty((0, 0))


def cells_of(y: Any) -> np.ndarray:
    """A frame as one array of its own values, whatever their types."""
    if not _is_arrow(y):
        return y.to_numpy()
    columns = list(unwrap(y)[1].iter_columns())
    if all(column.dtype.is_integer() or column.dtype.is_float() for column in columns):
        return numbers(y)
    return np.stack([np.fromiter(column.to_list(), object, len(column)) for column in columns], axis=1)


def like(y: Any, cells: np.ndarray) -> Any:
    """A frame of the same library and labels as `y`, holding these cells."""
    import narwhals.stable.v2 as nw

    if hasattr(type(y), "set_axis"):
        return type(y)(cells, index=y.index, columns=y.columns)
    names, frame = unwrap(y)
    if not _is_arrow(y):
        return nw.from_dict(dict(zip(names, cells.T, strict=True)), backend=frame.implementation).to_native()
    columns, index = iter(cells.T), _stored_index(y)
    arrays = [y[name] if name in index else next(columns) for name in y.column_names]
    return type(y).from_arrays(arrays, y.column_names, metadata=y.schema.metadata if index else None)


def stacked(top: Frame, bottom: Frame) -> Frame:
    """The rows of both frames, under the names and types of the first."""
    return Frame([joined(*pair) for pair in zip(top.columns, bottom.columns, strict=True)])
