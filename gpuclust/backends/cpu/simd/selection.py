"""Branch-free steps for keeping the smallest few of many values."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.arithmetic import LEAF
from gpuclust.backends.cpu.simd.lanes import F64, I32, I64, Lanes, data, extent
from gpuclust.core.jit import helper, u64

RUN = 64  # values tested at once
AHEAD = 128  # scattered entries to be fetching at once: they then cost 3.6 ns each, against 5.2 at 32


def _first_bit(lanes: Lanes, word: ir.Value) -> ir.Value:
    return lanes.builder.cttz(word, ir.IntType(1)(0))


@intrinsic
def first_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, words: _first_bit(Lanes(builder, F64, 1), words[0])


@intrinsic
def bytes_under(_: Any, values: Any, masks: Any, start: Any, limit: Any) -> Any:
    """A bit for each of 64 unsigned bytes from `start`: whether it is at most `limit`, and its mask is not 0."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes = Lanes(builder, ir.IntType(8), 64)
        own, wanted = (
            lanes.load(data(context, builder, signature.args[at], arguments[at]), arguments[2]) for at in (0, 1)
        )
        low = builder.icmp_unsigned("<=", own, lanes.broadcast(builder.trunc(arguments[3], lanes.real)))
        return builder.bitcast(builder.and_(low, builder.icmp_unsigned("!=", wanted, wanted.type(None))), I64)

    return types.int64(values, masks, types.int64, types.int64), generate


@intrinsic
def under(_: Any, values: Any, row: Any, start: Any, limits: Any, limit: Any, groups: Any, group: Any) -> Any:
    """Bit t says, for c = start + t, that values[row, c] is below limits[c] or `limit`, and groups[c] != group."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes = Lanes(builder, context.get_value_type(values.dtype), RUN)
        cells, bounds, labels = (data(context, builder, signature.args[at], arguments[at]) for at in (0, 3, 5))
        at = builder.add(builder.mul(arguments[1], extent(context, builder, values, arguments[0], 1)), arguments[2])
        bound = lanes.apply("maximum", [lanes.load(bounds, arguments[2]), lanes.broadcast(arguments[4])])
        other = builder.icmp_signed("!=", lanes.load(labels, arguments[2]), lanes.broadcast(arguments[6]))
        return lanes.bits(builder.and_(lanes.apply("less", [lanes.load(cells, at), bound]), other))

    return types.int64(values, types.int64, types.int64, limits, values.dtype, groups, types.int32), generate


@intrinsic
def insert(_: Any, low: Any, ids: Any, row: Any, value: Any, slot: Any) -> Any:
    """Put (value, slot) into a sorted row after its equals, pushing the last entry out. Rows are a multiple of 4."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes = Lanes(builder, F64, 4)
        width = extent(context, builder, low, arguments[0], 1)
        start = builder.mul(arguments[2], width)
        arrays = [data(context, builder, signature.args[at], arguments[at]) for at in (0, 1)]
        news = [lanes.broadcast(arguments[at]) for at in (3, 4)]
        carries = [cgutils.alloca_once_value(builder, new) for new in news]
        with cgutils.for_range_slice(builder, start, builder.add(start, width), I64(4)) as (at, _):
            olds = [lanes.load(array, at) for array in arrays]
            befores = [lanes.shuffle(builder.load(c), old, [3, 4, 5, 6]) for c, old in zip(carries, olds, strict=True)]
            moves, shifts = (lanes.apply("greater", [values[0], news[0]]) for values in (olds, befores))
            for array, carry, old, before, new in zip(arrays, carries, olds, befores, news, strict=True):
                lanes.replace(builder.select(moves, builder.select(shifts, before, new), old), array, at)
                builder.store(old, carry)

    return types.none(low, ids, types.int64, types.float64, types.int32), generate


@intrinsic
def pop_least(_: Any, values: Any) -> Any:
    """The least of LEAF values and its first lane, which is then set to infinity."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes = Lanes(builder, context.get_value_type(values.dtype), LEAF)
        cells = data(context, builder, values, arguments[0])
        vector = lanes.load(cells, I64(0))
        least = lanes.fold("minimum", vector)
        ties = lanes.bits(lanes.apply("equal", [vector, lanes.broadcast(least)]))
        first = builder.trunc(builder.and_(ties, builder.neg(ties)), ir.IntType(LEAF))
        chosen = builder.bitcast(first, lanes.vector(ir.IntType(1)))
        lanes.replace(builder.select(chosen, lanes.constant(float("inf")), vector), cells, I64(0))
        return context.make_tuple(builder, signature.return_type, [least, _first_bit(lanes, ties)])

    return types.Tuple([values.dtype, types.int64])(values), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing array[index] into the cache. Any index is harmless."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        cell = builder.gep(data(context, builder, array, arguments[0]), [arguments[1]])
        operands = [builder.bitcast(cell, cgutils.voidptr_t), I32(0), I32(3), I32(1)]
        Lanes(builder, F64, 1).call("llvm.prefetch.p0", ir.VoidType(), operands)

    return types.none(array, types.int64), generate


@helper
def count_below(ascending: np.ndarray, count: int, item: int) -> int:
    """How many of the first `count` are below `item`. It has no branch to mispredict."""
    below = 0
    while count > 1:
        below += count // 2 * (ascending[u64(below + count // 2 - 1)] < item)
        count -= count // 2
    return below + (ascending[u64(below)] < item)
