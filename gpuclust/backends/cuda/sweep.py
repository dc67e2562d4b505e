"""What the searches that take many launches share: waiting for the device, and lists that carry over."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpuclust.backends.cuda.device import multiprocessors
from gpuclust.backends.cuda.launch import kernel
from gpuclust.backends.cuda.tiles import WARP
from gpuclust.backends.protocol import Item
from gpuclust.backends.views import Array, Lists

ENTRY_BYTES = 12
_RESIDENT_WARPS = 16  # on each multiprocessor, enough to keep its memory system busy


def paced(xp: Any, items: Iterable[Item], at_once: int = 1) -> Iterator[Item]:
    """Yield `items`, and wait for the device after every `at_once` of them so that Ctrl-C works."""
    for done, item in enumerate(items):
        if done and done % max(at_once, 1) == 0:
            xp.cuda.get_current_stream().synchronize()
        yield item


def count_parts(warps: int, most: int) -> int:
    """Return into how many parts, up to `most`, to split the targets so that a search by `warps` fills the device."""
    return max(min(_RESIDENT_WARPS * multiprocessors() // warps, most), 1)


def empty_lists(xp: Any, count: int, k: int) -> Lists:
    return Lists(xp.full((count, k), -1, np.int32), xp.full((count, k), np.inf), None, None)


def collect(partial: Lists, parts: int, rows: Array, lists: Lists) -> None:
    """Give each of `rows` the best of its `parts` consecutive lists in `partial`."""
    kernel("collect.cu", "collect").over(len(rows), partial, parts, rows, len(rows), lists, threads_each=WARP)
