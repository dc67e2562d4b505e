"""The pairs below a limit, picked out of each strip while it is in the cache."""

from typing import Any

import numpy as np

from gpuclust.backends.cpu.pairwise import LARGEST_TASK, pair_cells
from gpuclust.backends.cpu.simd.arithmetic import ROWS
from gpuclust.backends.cpu.simd.lower import lower
from gpuclust.backends.cpu.simd.selection import first_bit
from gpuclust.backends.cpu.simd.vectors import WIDTH, as_word, load
from gpuclust.backends.cpu.strips import Block, new_block, pack, strip
from gpuclust.backends.views import Centres
from gpuclust.core.jit import kernel, u32, u64


@kernel
def _pick(view: Any, block: Block, rows: Any, later: Any, limit: float, ends: Any, distances: Any) -> tuple[int, int]:
    """Stops while there is room for another strip's pairs. Returns how many it wrote, and how many targets it met."""
    count, lanes = pack(view, block, rows)
    found = top = 0
    while top < len(later) and found + ROWS * count <= len(distances):
        for r in range(strip(view, block, rows, lanes, later, top)):
            for left in range(0, count, WIDTH):
                hits = as_word(load(block.out, r * block.out.shape[1] + left) < limit)
                while hits:
                    c = u32(left + first_bit(hits))
                    hits &= hits - 1
                    if c < count and rows[c] < block.rows[r]:
                        ends[0, u64(found)], ends[1, u64(found)] = rows[c], block.rows[r]
                        distances[u64(found)] = block.out[r, c]
                        found += 1
        top += ROWS
    return found, min(top, len(later))


def close_pairs(view: Centres, rows: np.ndarray, targets: np.ndarray, limit: float, room: int) -> tuple:
    """As `Host.close_pairs`."""
    ends, distances = np.empty((2, room), np.int32), np.empty(room)
    targets = targets[: int(LARGEST_TASK / pair_cells(view, rows) / len(rows)) + ROWS]
    found, met = _pick(lower(view), new_block(view, rows), rows, targets, limit, ends, distances)
    return *ends[:, :found].copy(), distances[:found].copy(), met
