"""Fold the lanes of a strip, which are points, into their clusters. Transposed, one vector serves many rows."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import F64, I32, I64, ROWS, Lanes, data, extent, rolled
from gpuclust.backends.cpu.simd.panels import SIDE, transposed


@intrinsic
def fold_lanes(_: Any, values: Any, owners: Any, used: Any, weights: Any, farthest: Any, totals: Any, out: Any) -> Any:
    """out[r, c] = the maximum, or else the weighted sum, of values[r, lane] over the used lanes of cluster c.

    `owners` has a row of the lanes' points and one of their clusters, which ascend. `totals` is scratch, as large as
    `out`. A cluster without lanes gets any value.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes, count = Lanes(builder, F64, SIDE), arguments[2]
        source, points, shares, sums, results = (
            data(context, builder, signature.args[at], arguments[at]) for at in (0, 1, 3, 5, 6)
        )
        pitch, width, stride = (extent(context, builder, signature.args[at], arguments[at], 1) for at in (0, 1, 6))
        clusters = builder.gep(points, [width])
        total, last = cgutils.alloca_once_value(builder, lanes.constant(0)), cgutils.alloca_once(builder, I32)

        def place(row: ir.Value, step: int, cells: ir.Value, column: ir.Value) -> ir.Value:
            return builder.add(builder.mul(builder.add(row, I64(step)), cells), column)

        def add(lane: ir.Value, vector: ir.Value, maximum: bool) -> None:
            cluster = builder.load(builder.gep(clusters, [lane]))
            if maximum:
                joined = lanes.apply("maximum", [vector, builder.load(total)])
            else:  # not fused, so that the bits are those of `between`
                vector = builder.fmul(vector, lanes.repeat(shares, builder.load(builder.gep(points, [lane]))))
                joined = builder.fadd(builder.load(total), vector)
            same = lanes.broadcast(builder.icmp_signed("==", cluster, builder.load(last)))
            builder.store(builder.select(same, joined, vector), total)
            builder.store(cluster, last)
            lanes.store(builder.load(total), sums, builder.mul(builder.sext(cluster, I64), I64(SIDE)))

        def fold(top: ir.Value, maximum: bool) -> None:
            with rolled(builder, I64(0), count, SIDE) as left:
                rows = [lanes.load(source, place(top, r, pitch, left)) for r in range(SIDE)]
                for step, vector in enumerate(transposed(lanes, rows)):
                    lane = builder.add(left, I64(step))
                    with cgutils.if_likely(builder, builder.icmp_signed("<", lane, count)):
                        add(lane, vector, maximum)

        with rolled(builder, I64(0), I64(ROWS), SIDE) as top:
            builder.store(I32(-1), last)
            with builder.if_else(arguments[4]) as branches:
                for branch, maximum in zip(branches, (True, False), strict=True):
                    with branch:
                        fold(top, maximum)
            with rolled(builder, I64(0), builder.add(builder.sext(builder.load(last), I64), I64(1)), SIDE) as left:
                columns = [lanes.load(sums, place(left, c, I64(SIDE), I64(0))) for c in range(SIDE)]
                for r, vector in enumerate(transposed(lanes, columns)):
                    lanes.store(vector, results, place(top, r, stride, left))

    return types.none(values, owners, types.int64, weights, types.boolean, totals, out), generate
