"""Which objects may hold a table. NumPy would walk any that can be indexed, and some never end."""

import math
from array import array
from collections.abc import Sequence
from itertools import islice
from numbers import Integral, Number
from typing import Any

import numpy as np

from gpuclust.core import memory
from gpuclust.inputs.frames import Frame, is_frame, without_index

_ARRAY_MARKS = ("__array__", "__array_interface__", "__array_struct__", "__cuda_array_interface__", "tocsr", "detach")
_WALKED = (list, tuple, range, array, memoryview)  # by NumPy, safely
_TAKEN = "an array, a list of rows, a data frame, a sparse matrix or an AnnData"


def is_annotated(y: Any) -> bool:
    """Whether this is an AnnData, which is not imported."""
    return hasattr(type(y), "obs_names") and hasattr(type(y), "X")


def contents(y: Any) -> Any:
    """An AnnData's matrix, a frame's data, or `y` itself if it is safe to convert. Refuses anything else unread."""
    if isinstance(y, np.ndarray | Frame | Number):
        return y
    if is_frame(y):
        return without_index(y)
    if is_annotated(y):
        return _matrix(y)
    if isinstance(y, Sequence) and not isinstance(y, (*_WALKED, str, bytes, bytearray)):
        y = list(islice(y, len(y)))
    if isinstance(y, list | tuple):
        if odd := [kind for kind in set(map(type, y)) if hasattr(kind, "__getitem__") and not _is_row(kind)]:
            raise ValueError(f"the input must be {_TAKEN}, not a {type(y).__name__} of {odd[0].__name__}")
    elif not isinstance(y, _WALKED):
        # The class is asked first, since a property may refuse to answer.
        if not any(hasattr(type(y), mark) or hasattr(y, mark) for mark in _ARRAY_MARKS):
            raise ValueError(f"the input must be {_TAKEN}, not {type(y).__name__}{_advice(y)}")
        if _is_stored(y):
            _require_room(y.shape, y.dtype.itemsize)
    return y


def is_copy(taken: Any, y: Any) -> bool:
    """Whether turning `y` into the host array `taken` has cost memory."""
    if taken is y or not isinstance(taken, np.ndarray):
        return False
    if isinstance(y, np.ndarray):
        return not np.may_share_memory(taken, y)
    return y.isbacked if is_annotated(y) else taken.flags.owndata or _is_stored(y) or is_frame(y)


def _is_stored(y: Any) -> bool:
    """Whether this is an array of HDF5, Zarr or Dask, which is not in memory yet."""
    return hasattr(type(y), "chunks") and isinstance(getattr(y, "dtype", None), np.dtype)


def _is_row(kind: type) -> bool:
    arraylike = any(hasattr(kind, mark) for mark in _ARRAY_MARKS) and not hasattr(kind, "obs_names")
    return arraylike or issubclass(kind, Sequence)


def _advice(y: Any) -> str:
    if hasattr(type(y), "collect"):
        return "; pass its collect()"
    if isinstance(y, dict):
        return "; make a data frame of it"
    return "; read the file first, or use `gpuclust cluster`" if isinstance(y, str) or hasattr(y, "__fspath__") else ""


def _require_room(shape: Sequence[Any], itemsize: int) -> None:
    if all(isinstance(side, Integral) for side in shape):
        memory.require_host(math.prod(map(int, shape)) * itemsize, "reading the input")


def _matrix(annotated: Any) -> Any:
    """`X` in memory, as a plain array or sparse matrix."""
    if (matrix := annotated.X) is None:
        raise ValueError("the AnnData has no X: pass one of its layers, or an entry of its obsm")
    if hasattr(matrix, "to_memory"):  # sparse, and in a file
        stored = matrix.group["data"]
        _require_room(stored.shape, stored.dtype.itemsize + matrix.group["indices"].dtype.itemsize)
        return matrix.to_memory()
    if hasattr(matrix, "__cuda_array_interface__") or hasattr(matrix, "tocsr"):
        return matrix
    return np.asarray(contents(matrix))
