"""What the searches that take many launches share: lists that carry over."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import kernel
from gpuclust.backends.views import Array, Lists
from gpuclust.measures.formulas import CONSTANTS

WARP = source.constant(source.read("common.cuh"), "WARP")
ENTRY_BYTES = 12
_RESIDENT_WARPS = 16  # on each multiprocessor, enough to keep its memory system busy


class Request(NamedTuple):
    """See ``request.cuh``."""

    rows: Array
    parents: Array | None = None
    groups: Array | None = None
    limit: Array | None = None
    exact: bool = False


class Rounded(NamedTuple):
    """See ``rounded.cuh``."""

    words: Array
    terms: Array
    slack: float
    columns: Array = None
    constants: tuple[float, ...] = (0.0,) * CONSTANTS


def count_parts(warps: int, most: int) -> int:
    """Return into how many parts, up to `most`, to split the targets so that a search by `warps` fills the device."""
    return max(min(_RESIDENT_WARPS * multiprocessors() // warps, most), 1)


def empty_lists(xp: Any, count: int, like: Lists) -> Lists:
    shape = count, like.ids.shape[1]
    return Lists(xp.full(shape, -1, np.int32), xp.full(shape, np.inf), None, None, like.keys, like.floors)


def unwritten_lists(xp: Any, count: int, like: Lists) -> Lists:
    shape = count, like.ids.shape[1]
    return Lists(xp.empty(shape, np.int32), xp.empty(shape), None, None, like.keys, like.floors)


def collect(partial: Lists, parts: int, rows: Array, lists: Lists) -> None:
    """Give each of `rows` the best of its `parts` consecutive lists in `partial`."""
    kernel("collect.cu", "collect").over(len(rows), partial, parts, rows, len(rows), lists, threads_each=WARP)
