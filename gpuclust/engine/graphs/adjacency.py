"""Lists of edges that grow and shrink within one array: each is a chain of blocks, and so are the free blocks."""

from typing import NamedTuple

import numpy as np

from gpuclust.core.jit import aligned, helper, i64, u32

_BLOCK = 8  # cells: the link to the block before, then seven edges
_LAST = _BLOCK - 1


class Adjacency(NamedTuple):
    heads: np.ndarray  # by list: the cell of its newest edge, or -1
    cells: np.ndarray
    spare: np.ndarray  # the first free block or -1, and the first block that has never been used


def cell_count(lists: int, entries: int) -> int:
    return _BLOCK * (min(lists, entries) + entries // _LAST + 1)


def new_adjacency(lists: int, entries: int) -> Adjacency:
    """Empty lists, with room for so many entries in all."""
    return Adjacency(np.full(lists, -1, np.int32), aligned((cell_count(lists, entries),), np.int32), np.array([-1, 0]))


@helper
def append(adjacency: Adjacency, which: int, edge: int) -> None:
    heads, cells, spare = adjacency
    at = i64(heads[u32(which)])
    if at & _LAST == _LAST:
        block = spare[0]
        if block < 0:
            block = spare[1]
            spare[1] += _BLOCK
        else:
            spare[0] = cells[u32(block)]
        cells[u32(block)], at = at, block
    heads[u32(which)], cells[u32(at + 1)] = at + 1, edge


@helper
def drain(adjacency: Adjacency, which: int, out: np.ndarray, count: int) -> int:
    """Move a list's edges to out[count:]. Returns the new count."""
    heads, cells, spare = adjacency
    at, heads[u32(which)] = i64(heads[u32(which)]), -1
    while at >= 0:
        block = at & ~_LAST
        for cell in range(block + 1, at + 1):
            out[u32(count)] = cells[u32(cell)]
            count += 1
        at = cells[u32(block)]
        cells[u32(block)], spare[0] = spare[0], block
    return count
