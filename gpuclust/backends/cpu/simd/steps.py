"""A formula's steps one at a time, and scratch memory, for loops over columns that are written in Numba."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import F64, I64, Lanes
from gpuclust.backends.cpu.simd.lower import constants_of, tagged
from gpuclust.backends.cpu.simd.vectors import WIDTH
from gpuclust.core.jit import helper
from gpuclust.measures.trace import trace

_BYTES = ir.IntType(8).as_pointer()


@helper
def lane_row(panels: Any, depth: int, lane: int) -> int:
    """The row number in a lane's first line, among panels of `depth` lines."""
    return int(panels[(lane - lane % WIDTH) * depth + lane % WIDTH])


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@intrinsic
def start(_: Any, tag: Any) -> Any:
    """The formula's totals before any column."""
    kind = types.UniTuple(types.float64, tagged(tag).totals)
    return kind(tag), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def add(_: Any, tag: Any, totals: Any, x: Any, y: Any, column: Any) -> Any:
    """The totals after one more column."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        formula, lanes = tagged(tag), Lanes(builder, F64, 1)
        constants = constants_of(context, builder, tag, arguments[0])(lanes)
        terms = trace(formula.terms, lanes, *arguments[2:], constants)
        pairs = zip(terms, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        return context.make_tuple(builder, totals, [trace(formula.joined, lanes, *pair, constants) for pair in pairs])

    return totals(tag, totals, *[types.float64] * 3), generate


@intrinsic
def finish(_: Any, tag: Any, totals: Any) -> Any:
    """The distance that these totals give."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes, values = Lanes(builder, F64, 1), tuple(cgutils.unpack_tuple(builder, arguments[1]))
        return trace(tagged(tag).finish, lanes, values, constants_of(context, builder, tag, arguments[0])(lanes))

    return types.float64(tag, totals), generate


@intrinsic
def zeros(_: Any, count: Any, dtype: Any) -> Any:
    """A pointer to new zeros, which the caller must `release`."""
    kind = types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        memory = Lanes(builder, F64, 1).call("calloc", _BYTES, [arguments[0], I64(kind.dtype.bitwidth // 8)])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
            context.call_conv.return_user_exc(builder, MemoryError)
        return builder.bitcast(memory, context.get_value_type(kind))

    return kind(types.int64, dtype), generate


@intrinsic
def release(_: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        Lanes(builder, F64, 1).call("free", ir.VoidType(), [builder.bitcast(arguments[0], _BYTES)])

    return types.none(pointer), generate
