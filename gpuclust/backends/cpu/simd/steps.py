"""A formula's steps one at a time, and scratch memory, for loops over columns that are written in Numba."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import F64, I64, Lanes
from gpuclust.backends.cpu.simd.lower import constants_of, tagged
from gpuclust.backends.cpu.simd.vectors import WIDTH
from gpuclust.core.jit import helper
from gpuclust.measures.formulas import CONSTANTS, Formula
from gpuclust.measures.trace import trace

_BYTES = ir.IntType(8).as_pointer()


@helper
def lane_row(panels: Any, depth: int, lane: int) -> int:
    """The row number in a lane's first line, among panels of `depth` lines."""
    return int(panels[(lane - lane % WIDTH) * depth + lane % WIDTH])


@intrinsic
def count_ones(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


def _formula(tag: Any, second: Any) -> Formula:
    """The steps take `second`: None in the first pass over the columns, and `second_constants` in the second."""
    return tagged(tag) if second == types.none else tagged(tag).second.formula


def _constants(context: Any, lanes: Lanes, tag: Any, second: Any, arguments: Any) -> tuple:
    if second == types.none:
        return constants_of(context, lanes.builder, tag, arguments[0])(lanes)
    return tuple(cgutils.unpack_tuple(lanes.builder, arguments[1]))


@intrinsic
def start(_: Any, tag: Any, second: Any) -> Any:
    """The formula's totals before any column."""
    kind = types.UniTuple(types.float64, _formula(tag, second).totals)
    return kind(tag, second), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def add(_: Any, tag: Any, second: Any, totals: Any, x: Any, y: Any, column: Any) -> Any:
    """The totals after one more column."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        formula, lanes = _formula(tag, second), Lanes(builder, F64, 1)
        constants = _constants(context, lanes, tag, second, arguments)
        terms = trace(formula.terms, lanes, *arguments[3:], constants)
        pairs = zip(terms, cgutils.unpack_tuple(builder, arguments[2]), strict=True)
        return context.make_tuple(builder, totals, [trace(formula.joined, lanes, *pair, constants) for pair in pairs])

    return totals(tag, second, totals, *[types.float64] * 3), generate


@intrinsic
def finish(_: Any, tag: Any, second: Any, totals: Any) -> Any:
    """The distance that these totals give."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes, values = Lanes(builder, F64, 1), tuple(cgutils.unpack_tuple(builder, arguments[2]))
        return trace(_formula(tag, second).finish, lanes, values, _constants(context, lanes, tag, second, arguments))

    return types.float64(tag, second, totals), generate


@intrinsic
def needs_second(_: Any, tag: Any, totals: Any) -> Any:
    """Whether the first pass's totals call for a second."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        if (second := tagged(tag).second) is None:
            return cgutils.false_bit
        lanes, values = Lanes(builder, F64, 1), tuple(cgutils.unpack_tuple(builder, arguments[1]))
        return trace(second.needed, lanes, values, _constants(context, lanes, tag, types.none, arguments))

    return types.boolean(tag, totals), generate


@intrinsic
def second_constants(_: Any, tag: Any, totals: Any, first_factor: Any, second_factor: Any) -> Any:
    """None if the formula has no second pass."""
    operands = tag, totals, types.float64, types.float64
    if (second := tagged(tag).second) is None:
        return types.none(*operands), lambda context, *_: context.get_dummy_value()
    with np.errstate(all="ignore"):
        kind = types.UniTuple(
            types.float64, len(second.constants(tuple(np.ones(len(totals))), (1.0,) * (CONSTANTS + 2)))
        )

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes, values = Lanes(builder, F64, 1), tuple(cgutils.unpack_tuple(builder, arguments[1]))
        constants = *_constants(context, lanes, tag, types.none, arguments), *arguments[2:]
        return context.make_tuple(builder, kind, trace(second.constants, lanes, values, constants))

    return kind(*operands), generate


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
