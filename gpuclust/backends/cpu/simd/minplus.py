"""The (min, +) matrix product on the CPU, tiled for the caches and the registers like an ordinary one."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import F64, HELD_ROWS, I64, Lanes, data, extent, rolled
from gpuclust.backends.cpu.simd.vectors import WIDTH
from gpuclust.core.jit import kernel, u64
from gpuclust.core.threads import Pool

_SIDE = 240  # of a square block: three fit in the level-2 cache, and rows of this length spread over its sets
_CELLS = _SIDE * _SIDE
TASK_BYTES = 8 * (4 * _CELLS + (_SIDE + HELD_ROWS) * WIDTH)


@intrinsic
def _corner(_: Any, a: Any, top: Any, start: Any, count: Any, panel: Any, out: Any) -> Any:
    """out[r, c] = the least a[top + r, start + k] + panel[k, c] for k < count. The last row of `a` may repeat."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes = Lanes(builder, F64, WIDTH)
        left, right, results = (data(context, builder, signature.args[at], arguments[at]) for at in (0, 4, 5))
        height, depth = (extent(context, builder, a, arguments[0], axis) for axis in (0, 1))
        rows = [builder.add(arguments[1], I64(r)) for r in range(HELD_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", row, height), row, arguments[1]) for row in rows]
        firsts = [builder.add(builder.mul(row, depth), arguments[2]) for row in rows]
        cells = [cgutils.alloca_once_value(builder, lanes.constant(np.inf)) for _ in rows]
        with rolled(builder, I64(0), arguments[3]) as k:
            line = lanes.load(right, builder.mul(k, I64(WIDTH)))
            for first, cell in zip(firsts, cells, strict=True):
                total = lanes.apply("add", [lanes.repeat(left, builder.add(first, k)), line])
                builder.store(lanes.apply("minimum", [builder.load(cell), total]), cell)
        for r, cell in enumerate(cells):
            lanes.store(builder.load(cell), results, I64(r * WIDTH))

    return types.none(a, types.int64, types.int64, types.int64, panel, out), generate


@kernel
def _lower(a: np.ndarray, b: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
    """out = minimum(out, the product of a and b)."""
    corner, panel = scratch[:HELD_ROWS], scratch[HELD_ROWS:]
    for start in range(0, len(b), _SIDE):
        count = min(_SIDE, len(b) - start)
        for left in range(0, b.shape[1], WIDTH):
            width = min(WIDTH, b.shape[1] - left)
            for k in range(count):
                for c in range(width):
                    panel[k, c] = b[u64(start + k), u64(left + c)]
            for top in range(0, len(a), HELD_ROWS):
                _corner(a, top, start, count, panel, corner)
                for r in range(min(HELD_ROWS, len(a) - top)):
                    for c in range(width):
                        out[u64(top + r), u64(left + c)] = min(out[u64(top + r), u64(left + c)], corner[r, c])


def min_plus(pool: Pool, a: np.ndarray, b: np.ndarray, out: np.ndarray, tasks: int) -> None:
    """As `Host.min_plus`."""
    (rows, inner), columns = a.shape, b.shape[1]
    height = min(rows, _CELLS // min(max(inner, columns), _SIDE))
    width = min(columns, _CELLS // max(min(inner, _SIDE), height))
    depth = _CELLS // max(height, width)

    def block(corner: tuple[int, int]) -> None:
        down, across = slice(corner[0], corner[0] + height), slice(corner[1], corner[1] + width)
        least, scratch = np.full(out[down, across].shape, np.inf), np.zeros((HELD_ROWS + min(inner, _SIDE), WIDTH))
        for part in (slice(start, start + depth) for start in range(0, inner, depth)):
            _lower(a[down, part].copy(), b[part, across].copy(), least, scratch)
        out[down, across] = least

    corners = [(top, left) for top in range(0, rows, height) for left in range(0, columns, width)]
    for start in range(0, len(corners), tasks):
        pool.each(block, corners[start : start + tasks])
