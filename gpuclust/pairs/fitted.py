"""New rows, measured against fitted ones on the scales that the fitted ones set."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust.backends import open_home
from gpuclust.inputs import arrays, frames
from gpuclust.inputs.columns import may_round
from gpuclust.inputs.errors import (
    DataError,
)
from gpuclust.inputs.frames import Frame
from gpuclust.inputs.names import by_names
from gpuclust.measures import lookup
from gpuclust.pairs.source import Pairs, take_input


def stacked(top: Any, bottom: Any, metric: Any) -> Any:
    """The rows of two tables from `take_input`."""
    if arrays.on_gpu(top) or arrays.on_gpu(bottom):
        with open_home(top if arrays.on_gpu(top) else bottom) as device:
            if not any(isinstance(X, frames.Frame) or arrays.is_sparse(X) for X in (top, bottom)):
                return device.xp.concatenate([device.asarray(top), device.asarray(bottom)])
            top, bottom = (device.to_host(X) if arrays.on_gpu(X) else X for X in (top, bottom))
    if arrays.is_sparse(top) or arrays.is_sparse(bottom):
        from scipy.sparse import csr_array, vstack

        return vstack([csr_array(top), csr_array(bottom)], format="csr")
    if isinstance(top, frames.Frame) or isinstance(bottom, frames.Frame):
        return frames.stacked(frames.read_frame(top), frames.read_frame(bottom))
    both = np.concatenate([top, bottom])
    if top.dtype != bottom.dtype and (measure := lookup(metric)) and measure.as_labels and may_round(both):
        return frames.stacked(frames.read_frame(top), frames.read_frame(bottom))
    return both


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
    except DataError as error:
        raise error.reworded(lambda row: f"fitted row {row}" if row < n else f"new row {row - n}") from None
