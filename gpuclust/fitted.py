"""New rows, measured against fitted ones on the scales that the fitted ones set."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpuclust.distance import stacked
from gpuclust.frames import Frame, by_names
from gpuclust.pairs import Pairs, take_input


@contextmanager
def with_new_rows(fitted: Any, metric: Any, params: dict[str, Any], new: Any) -> Iterator[Pairs]:
    """Both tables as one, in which no new row changes the distances of another."""
    fitted, params = take_input(fitted, metric), by_names(fitted, metric, params)
    n, both = fitted.shape[0], stacked(fitted, take_input(new, metric), metric)
    if isinstance(both, Frame):
        both = Frame([column._replace(fitted=n) for column in both.columns])
    try:
        pairs = Pairs(both, metric, params)
        if pairs.measure and pairs.measure.estimates:
            pairs.params = params | {"fitted": n}
        yield pairs
    except ValueError as error:
        if "row" in str(error):
            error.add_note(f"Rows are numbered through the fitted ones (XA) and then the new ones (XB), from {n}.")
        raise
