"""Turn what users pass into checked arrays. Everything past this point trusts them."""

import math
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from gpuclust.inputs import frames
from gpuclust.inputs.containers import contents
from gpuclust.inputs.errors import (
    NAMED,
    DataError,
    at_all,
    cells_error,
)

Array = Any  # a NumPy or CuPy array
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_WEIGHT_RANGE = 1e60
_PLAIN = "?efd" + np.typecodes["AllInteger"]
LIGHT = 8  # a pass that only compares is so quick that a thread needs this many of the usual pieces
NOT_FINITE = "the table must be finite, but has NaN, infinite or masked cells"


class Device(Protocol):
    """The part of a back end that checking needs."""

    xp: Any
    on_host: bool
    chunk: int

    def asarray(self, array: Any) -> Array: ...

    def to_host(self, array: Array) -> np.ndarray: ...

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]: ...

    def duplicates(self, points: Array) -> Array: ...


def warn(message: str, category: type[Warning]) -> None:
    """Warn about the line that called into this package."""
    frames_out = enumerate(traceback.walk_stack(sys._getframe()), 1)
    level = next((level for level, (frame, _) in frames_out if not frame.f_code.co_filename.startswith(_PACKAGE)), 1)
    warnings.warn(message, category, stacklevel=level)


def on_gpu(y: Any) -> bool:
    """Asked for its interface, a PyTorch tensor that records gradients would raise."""
    return type(y) is not np.ndarray and (getattr(y, "is_cuda", None) is True or hasattr(y, "__cuda_array_interface__"))


def is_sparse(y: Any) -> bool:
    return hasattr(type(y), "tocsr")


def is_tensor(y: Any) -> bool:
    """Whether this is PyTorch's."""
    return hasattr(type(y), "detach")


def is_plain(y: Any) -> bool:
    """Whether this is a host array that every numeric metric takes as it is."""
    return type(y) is np.ndarray and y.dtype.char in _PLAIN


def as_array(y: Any) -> Array:
    """A real array on the host, or the user's own device array. Masked cells become NaN."""
    if is_plain(y):
        return y
    if frames.is_frame(y := contents(y)):
        return frames.numbers(y)
    if is_tensor(y):  # it may track gradients, or have a dtype that NumPy lacks
        y = y.detach()
        y = y.float() if y.is_floating_point() and y.element_size() < 4 else y
    if on_gpu(y):
        return y
    if is_sparse(y):
        raise ValueError("a sparse matrix cannot be used here: pass a dense array")
    mask = y.mask if type(y) is not np.ndarray and isinstance(y, np.ma.MaskedArray) else None
    try:
        array = np.asarray(y)
        array = array.astype(np.float64) if array.dtype == object or array.dtype.char == "g" else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"the input must be a rectangular array of numbers: {error}") from error
    _check_real(array)
    return np.where(mask, np.nan, array) if mask is not None and mask.any() else array


def _check_real(array: Array) -> None:
    if array.dtype.kind not in "biuf":
        advice = frames.TEXT_ADVICE if array.dtype.kind in "SUT" else ""
        raise ValueError(f"the input must hold real numbers, not {array.dtype}{advice}")


def empty_error(shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"the input is empty: its shape is {tuple(shape)}")


def count_rows(shape: tuple[int, ...], precomputed: bool) -> int:
    """The number of observations in a table, a condensed vector or a square matrix of this shape."""
    if len(shape) not in (1, 2):
        raise ValueError(f"the input must be a table or a condensed vector of distances, not of shape {tuple(shape)}")
    if not math.prod(shape):
        raise empty_error(shape)
    if len(shape) == 2:
        if precomputed and shape[0] != shape[1]:
            raise ValueError(f"metric='precomputed' needs a square matrix or a condensed vector, not {tuple(shape)}")
        return shape[0]
    n = (1 + math.isqrt(1 + 8 * shape[0])) // 2
    if n * (n - 1) // 2 != shape[0]:
        raise ValueError(
            f"a 1-D input is a condensed vector of n (n - 1) / 2 distances, and no n gives {shape[0]}; "
            "to cluster the values themselves, pass them as a column: y.reshape(-1, 1)"
        )
    return n


def pieces(device: Device, array: Array, times: int = 1) -> list[Array]:
    """Consecutive runs of rows, of a size that suits the device, or of so many times that."""
    step = max(1, times * device.chunk // (array.size // len(array)))
    return [array[start : start + step] for start in range(0, len(array), step)]


def first_cells(device: Device, array: Array, test: Callable[[Array], Array]) -> list[tuple[int, ...]]:
    """Where the test first holds."""
    cells: list[tuple[int, ...]] = []
    start = 0
    for piece in pieces(device, array):
        if bool((holds := test(device.asarray(piece))).any()):
            found = device.to_host(device.xp.argwhere(holds)[: NAMED - len(cells)]).tolist()
            cells += [(start + row, *rest) for row, *rest in found]
        start += len(piece)
        if len(cells) == NAMED:
            break
    return cells


def refuse_cells(device: Device, table: Array, test: Callable[[Array], Array], problem: str, advice: str = "") -> None:
    """Raise an error that names the first cells where the test holds, if there are any."""
    if cells := first_cells(device, table, test):
        raise cells_error(problem, cells, advice)


def extremes(device: Device, array: Array) -> tuple[float, float]:
    """The least and greatest values; NaN if there is one."""
    if array.size <= LIGHT * device.chunk:
        return float(array.min()), float(array.max())
    ends = np.array(device.each(lambda piece: (float(piece.min()), float(piece.max())), pieces(device, array)))
    return float(ends.min()), float(ends.max())


def read_raw(device: Device, y: Array) -> Array:
    """The array on the device, in its own dtype."""
    table = device.asarray(y)
    _check_real(table)
    return table


def read_table(device: Device, y: Array) -> Array:
    """A C-contiguous float64 table on the device. It may be the user's own array."""
    return device.xp.ascontiguousarray(read_raw(device, y), dtype=np.float64)


def require_finite(device: Device, table: Array, advice: str = "") -> float:
    """The largest magnitude in a table that has no missing values."""
    least, greatest = extremes(device, table)
    if not (math.isfinite(least) and math.isfinite(greatest)):
        refuse_cells(device, table, lambda piece: ~device.xp.isfinite(piece), NOT_FINITE, advice)
    return max(-least, greatest)


def dtype_of(y: Array) -> np.dtype:
    return np.dtype(y.__cuda_array_interface__["typestr"]) if on_gpu(y) else y.dtype


def usable_as_is(y: Array, other: type = np.float64) -> bool:
    """Whether reading needs no copy: the array is in C order, and of float64 or of one other type."""
    ordered = y.__cuda_array_interface__.get("strides") is None if on_gpu(y) else y.flags.c_contiguous
    return ordered and dtype_of(y) in (np.float64, other)


def host_reals(device: Device, values: Any) -> np.ndarray:
    """A float64 host copy of a parameter, which may be on a GPU."""
    array = as_array(values)
    return np.array(device.to_host(device.asarray(array)) if on_gpu(array) else array, np.float64)


def read_weights(device: Device, sample_weight: Any, n: int) -> np.ndarray:
    weights = host_reals(device, sample_weight)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight needs one value for each of the {n} rows, but has shape {weights.shape}")
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights > 0)))):
        raise DataError("sample_weight must be positive and finite, but is not in rows ", at_all("row", bad.tolist()))
    if weights.max() / _WEIGHT_RANGE > weights.min():
        raise ValueError(f"the largest sample_weight may be at most {_WEIGHT_RANGE:g} times the smallest")
    return weights
