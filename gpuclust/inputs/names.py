"""The names of an input's rows and columns, and the parameters that go by them."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs import frames
from gpuclust.inputs.containers import is_annotated


class Names(NamedTuple):
    """None where there are only positions."""

    rows: list[Any] | None
    columns: list[Any] | None


def names_of(y: Any) -> Names:
    """A frame's index and columns, or an AnnData's observations and variables. Reads no values."""
    rows = list(y.obs_names) if is_annotated(y) else frames.row_names(y) if frames.is_frame(y) else None
    return Names(rows, column_names(y))


def column_names(y: Any) -> list[Any] | None:
    return list(y.var_names) if is_annotated(y) else frames.unwrap(y)[0] if frames.is_frame(y) else None


def require_same_names(first: Any, second: Any) -> None:
    """Columns are matched by position, so two tables that name theirs must agree about them."""
    if (names := column_names(first)) and (others := column_names(second)) and names != others:
        raise ValueError(f"the tables must have the same columns, not {names} and {others}")


def by_names(y: Any, metric: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The parameters, with those that are pandas objects indexed by the table's column names put in its order."""
    if not params or callable(metric) or (names := column_names(y)) is None:
        return params
    params = dict(params)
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
