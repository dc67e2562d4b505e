"""Turn rows into the lanes of panels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.cells import Cells, Row
from gpuclust.backends.cpu.simd.lanes import HELD_ROWS, I32, I64, PANEL_BYTES, Lanes, data, extent

SIDE = HELD_ROWS  # of a square of cells that is transposed in registers
BYTE_SIDE = 16


def transposed(lanes: Lanes, rows: list[ir.Value]) -> list[ir.Value]:
    """By perfect shuffles."""
    side, half = len(rows), len(rows) // 2
    zips = [[start + lane // 2 + lane % 2 * side for lane in range(side)] for start in (0, half)]
    for _ in range(half.bit_length()):
        rows = [lanes.shuffle(rows[r], rows[r + half], order) for r in range(half) for order in zips]
    return rows


@intrinsic
def pack_rows(_: Any, panels: Any, line: Any, array: Any, slots: Any, count: Any) -> Any:
    """Spread rows of `array` over the lanes, from `line` on, and return the next line. Spare lanes repeat the last."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        if array == types.none:
            return arguments[1]
        lanes = Lanes(builder, context.get_value_type(panels.dtype), SIDE)
        packed, numbers = (data(context, builder, signature.args[at], arguments[at]) for at in (0, 3))
        depth, width = extent(context, builder, panels, arguments[0], 1), PANEL_BYTES * 8 // panels.dtype.bitwidth
        source, single = Cells(context, builder, array, arguments[2]), Lanes(builder, lanes.real, 1)
        cells = source.width
        whole, last = builder.and_(cells, I64(-SIDE)), builder.sub(arguments[4], I64(1))
        padded = builder.and_(builder.add(last, I64(width)), I64(-width))

        def row(lane: ir.Value) -> Row:
            slot = builder.load(
                builder.gep(numbers, [builder.select(builder.icmp_signed("<", lane, last), lane, last)])
            )
            return source.row(builder.sext(slot, I64))

        def store(vector: ir.Value, cell: ir.Value) -> None:
            lanes.store(builder.bitcast(vector, lanes.vector(lanes.real)), corner, builder.mul(cell, I64(width)))

        with cgutils.for_range_slice(builder, I64(0), padded, I64(SIDE)) as (left, _):
            rows = [row(builder.add(left, I64(r))) for r in range(SIDE)]
            lines = builder.add(builder.mul(builder.sdiv(left, I64(width)), depth), arguments[1])
            corner = builder.gep(packed, [builder.add(builder.mul(lines, I64(width)), builder.srem(left, I64(width)))])
            if source.has_columns:
                with cgutils.for_range_slice(builder, I64(0), whole, I64(SIDE)) as (cell, _):
                    for k, vector in enumerate(transposed(lanes, [row.load(lanes, cell) for row in rows])):
                        store(vector, builder.add(cell, I64(k)))
            with cgutils.for_range_slice(builder, whole, cells, I64(1)) as (cell, _):
                column = [row.load(single, cell) for row in rows]
                vector = lanes.vector(column[0].type)(None)
                for r, value in enumerate(column):
                    vector = builder.insert_element(vector, value, I32(r))
                store(vector, cell)
        return builder.add(arguments[1], cells)

    return types.int64(panels, types.int64, array, slots, types.int64), generate


@intrinsic
def mirror_bytes(_: Any, matrix: Any, top: Any, left: Any) -> Any:
    """Fill the square of BYTE_SIDE cells at (top, left) from the one across the diagonal."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes, cells = Lanes(builder, ir.IntType(8), BYTE_SIDE), data(context, builder, matrix, arguments[0])
        width = extent(context, builder, matrix, arguments[0], 1)

        def places(row: ir.Value, column: ir.Value) -> list[ir.Value]:
            return [builder.add(builder.mul(builder.add(row, I64(r)), width), column) for r in range(BYTE_SIDE)]

        lines = transposed(lanes, [lanes.load(cells, at) for at in places(arguments[2], arguments[1])])
        for line, at in zip(lines, places(arguments[1], arguments[2]), strict=True):
            lanes.store(line, cells, at)

    return types.none(matrix, types.int64, types.int64), generate
