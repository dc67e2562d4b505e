"""Vectors of WIDTH numbers as values in Numba, for loops that the compiler would not vectorise.

They add, multiply and compare lane by lane, with a vector or a number on the right. Arrays are C-contiguous and
indexed as if flat. A *word* is an int64 whose bit t stands for lane t.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpuclust.backends.cpu.simd.lanes import F64, I64, PANEL_BYTES, Lanes, data
from gpuclust.core.ties import KEY_SHIFT, LEVEL

WIDTH = PANEL_BYTES // 8  # the lanes of a float64 panel


class Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


REALS, TRUTHS = Vector(types.float64), Vector(types.boolean)


@register_model(Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def _lanes(builder: ir.IRBuilder) -> Lanes:
    return Lanes(builder, F64, WIDTH)


def _widened(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any, dtype: Any) -> ir.Value:
    return value if isinstance(kind, Vector) else _lanes(builder).broadcast(context.cast(builder, value, kind, dtype))


def _define(symbol: Any, name: str, result: Vector | None = None) -> None:
    type_callable(symbol)(lambda _: lambda left, right: (result or left) if isinstance(left, Vector) else None)

    @lower_builtin(symbol, Vector, types.Any)
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        right = _widened(context, builder, arguments[1], signature.args[1], signature.args[0].dtype)
        return _lanes(builder).apply(name, [arguments[0], right])


_define(operator.add, "add")
_define(operator.mul, "multiply")
_define(operator.and_, "bitwise_and")
_define(operator.lt, "less", TRUTHS)
_define(operator.eq, "equal", TRUTHS)
_define(operator.ne, "not_equal", TRUTHS)


@intrinsic
def repeated(_: Any, number: Any) -> Any:
    return Vector(number)(number), lambda _, builder, __, arguments: _lanes(builder).broadcast(arguments[0])


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return _lanes(builder).load(data(context, builder, array, arguments[0]), arguments[1])

    return Vector(array.dtype)(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        _lanes(builder).replace(arguments[2], data(context, builder, array, arguments[0]), arguments[1])

    return types.none(array, types.int64, Vector(array.dtype)), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As `np.where`. The last may be a number."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.select(*arguments[:2], _widened(context, builder, arguments[2], otherwise, chosen.dtype))

    return chosen(TRUTHS, chosen, otherwise), generate


@intrinsic
def as_ranks(_: Any, distances: Any, key: Any) -> Any:
    """`ties.ranked` for finite distances."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes = _lanes(builder)
        bits = builder.bitcast(arguments[0], lanes.vector(I64))
        level, half = lanes.broadcast(I64(LEVEL)), lanes.broadcast(I64(LEVEL // 2))
        bits = builder.and_(builder.add(lanes.intrinsic("smax", [bits, level]), half), builder.neg(level))
        place = builder.sub(lanes.broadcast(builder.lshr(arguments[1], I64(KEY_SHIFT))), half)
        return builder.bitcast(builder.add(bits, place), arguments[0].type)

    return REALS(REALS, types.int64), generate


@intrinsic
def as_word(_: Any, truths: Any) -> Any:
    return types.int64(TRUTHS), lambda _, builder, __, arguments: _lanes(builder).bits(arguments[0])


@intrinsic
def as_truths(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        bits = ir.Constant(ir.VectorType(I64, WIDTH), [1 << lane for lane in range(WIDTH)])
        return builder.icmp_unsigned("==", builder.and_(_lanes(builder).broadcast(arguments[0]), bits), bits)

    return TRUTHS(types.int64), generate


@intrinsic
def count_true(_: Any, truths: Any) -> Any:
    return types.int64(TRUTHS), lambda _, builder, __, arguments: builder.ctpop(_lanes(builder).bits(arguments[0]))
