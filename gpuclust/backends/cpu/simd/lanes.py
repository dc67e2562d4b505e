"""Vector code for Numba, written through LLVM: the emitter for traced formulas, and access to arrays.

LLVM splits a vector of any length into the registers that the processor has, so one source serves AVX-512, AVX2 and
NEON. Every array here is C-contiguous and indexed as if flat.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils

from gpuclust.backends.cpu.simd import elementary
from gpuclust.measures.single import single_constant

I32, I64, F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()


def has_feature(name: str) -> bool:
    """Whether the processor that Numba compiles for has this feature, by LLVM's name for it."""
    if config.CPU_NAME or config.CPU_FEATURES is not None:
        return f"+{name}" in (config.CPU_FEATURES or "").split(",")
    return bool(binding.get_host_cpu_features().get(name))


_AVX512 = has_feature("avx512f")
# So many rows of totals, each as wide as a panel, fill half of the vector registers.
HELD_ROWS, PANEL_BYTES = (8, 128) if _AVX512 else (4, 64)
ROWS = 8  # of a tile

_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="}
_BITWISE = {"bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor", "invert": "not_"}
_INTRINSICS = {"absolute": "fabs", "sqrt": "sqrt", "sin": "sin", "bitwise_count": "ctpop"}


def _element(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


class Lanes:
    """Emits operations on vectors of `width` reals, or on scalars if `width` is 1.

    If `fused`, LLVM may fuse a product into a sum, and need not do so alike in each copy of a loop.
    """

    def __init__(self, builder: ir.IRBuilder, real: ir.Type, width: int, fused: bool = True) -> None:
        self._flags = ("contract",) * fused
        self.builder = builder
        self.real = real
        self.width = width

    def vector(self, element: ir.Type) -> ir.Type:
        return element if self.width == 1 else ir.VectorType(element, self.width)

    def constant(self, number: float) -> ir.Value:
        return self.broadcast(self.real(single_constant(number) if self.real == ir.FloatType() else number))

    def broadcast(self, scalar: ir.Value) -> ir.Value:
        if self.width == 1:
            return scalar
        first = self.builder.insert_element(ir.Constant(self.vector(scalar.type), ir.Undefined), scalar, I32(0))
        return self.shuffle(first, first, [0] * self.width)

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: Sequence[int]) -> ir.Value:
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))

    def load(self, pointer: ir.Value, index: ir.Value) -> ir.Value:
        return self.builder.load(self._address(pointer, index), align=1)

    def store(self, value: ir.Value, pointer: ir.Value, index: ir.Value) -> None:
        self.builder.store(value, self._address(pointer, index), align=1)

    def replace(self, value: ir.Value, pointer: ir.Value, index: ir.Value) -> None:
        """Store a vector that keeps some of the old lanes. LLVM would mask those out, which is slow on AMD's AVX2."""
        if not _AVX512:
            reals = self.vector(F64 if value.type.element in (F64, I64) else ir.FloatType())
            fenced = self.intrinsic("arithmetic.fence", [self.builder.bitcast(value, reals)])
            value = self.builder.bitcast(fenced, value.type)
        self.store(value, pointer, index)

    def repeat(self, pointer: ir.Value, index: ir.Value) -> ir.Value:
        """One element in every lane; a real is converted to this emitter's precision."""
        value = self.builder.load(self.builder.gep(pointer, [index]))
        if value.type == F64 != self.real:
            value = self.builder.fptrunc(value, self.real)
        return self.broadcast(value)

    def bits(self, truths: ir.Value) -> ir.Value:
        """A vector of truth values as the low bits of a 64-bit word."""
        return self.builder.zext(self.builder.bitcast(truths, ir.IntType(self.width)), I64)

    def fold(self, operator: str, vector: ir.Value) -> ir.Value:
        """Reduce a vector to a scalar, halving it at each step."""
        while (half := vector.type.count // 2) >= 1:
            vector = self.apply(operator, [self.shuffle(vector, vector, range(at, at + half)) for at in (0, half)])
        return self.builder.extract_element(vector, I32(0))

    def apply(self, operator: str, operands: Sequence[ir.Value]) -> ir.Value:
        builder, first = self.builder, operands[0]
        whole = isinstance(_element(first.type), ir.IntType)
        if whole and operator == "add":
            return builder.add(*operands)
        if whole and operator in ("equal", "not_equal"):
            return builder.icmp_signed("==" if operator == "equal" else "!=", *operands)
        if operator in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operator])(*operands, flags=self._flags)
        if operator in _BITWISE:
            return getattr(builder, _BITWISE[operator])(*operands)
        if operator in _COMPARISONS:
            return builder.fcmp_ordered(_COMPARISONS[operator], *operands)
        if operator in _INTRINSICS:
            return self.intrinsic(_INTRINSICS[operator], operands)
        match operator:
            case "power" | "log":
                return getattr(elementary, operator)(self, *operands)
            case "arcsin":  # only ever a last step, so a call for each lane will do
                return self.by_lane(first, lambda value: self.call("asin", F64, [value]))
            case "maximum" | "minimum":
                return builder.select(builder.fcmp_ordered(">" if operator == "maximum" else "<", *operands), *operands)
            case "not_equal":
                return builder.fcmp_unordered("!=", *operands)
            case "isnan":
                return builder.fcmp_unordered("uno", first, first)
            case "negative":
                return builder.fneg(first)
            case "where":
                return builder.select(*operands)
        raise NotImplementedError(operator)

    def intrinsic(self, name: str, operands: Sequence[ir.Value]) -> ir.Value:
        element = _element(operands[0].type).intrinsic_name
        suffix = element if self.width == 1 else f"v{self.width}{element}"
        return self.call(f"llvm.{name}.{suffix}", operands[0].type, operands)

    def by_lane(self, vector: ir.Value, function: Callable[[ir.Value], ir.Value]) -> ir.Value:
        """A function of scalars, in a loop over the lanes."""
        if self.width == 1:
            return function(vector)
        builder, cell = self.builder, cgutils.alloca_once(self.builder, vector.type)
        builder.store(vector, cell)
        with cgutils.for_range(builder, I64(self.width)) as loop:
            lane = builder.gep(builder.bitcast(cell, vector.type.element.as_pointer()), [loop.index])
            builder.store(function(builder.load(lane)), lane)
        return builder.load(cell)

    def call(self, name: str, result: ir.Type, operands: Sequence[ir.Value]) -> ir.Value:
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), operands)

    def _address(self, pointer: ir.Value, index: ir.Value) -> ir.Value:
        element = pointer.type.pointee
        return self.builder.bitcast(self.builder.gep(pointer, [index]), self.vector(element).as_pointer())


@contextmanager
def rolled(builder: ir.IRBuilder, start: ir.Value, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
    """A loop that LLVM may not unroll. With AVX2 it would then keep a total in memory, at half the speed."""
    with cgutils.for_range_slice(builder, start, stop, I64(step)) as (index, _):
        yield index
        latch = builder.block
    module = builder.module
    option = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    options = ir.MDValue(module, [], name=str(len(module.metadata)))
    options.operands = options, option  # a loop's metadata must begin with itself
    latch.terminator.set_metadata("llvm.loop", options)


def data(context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value) -> ir.Value:
    """The pointer to an array's first element."""
    return context.make_array(kind)(context, builder, array).data


def extent(context: Any, builder: ir.IRBuilder, kind: Any, array: ir.Value, axis: int) -> ir.Value:
    return builder.extract_value(context.make_array(kind)(context, builder, array).shape, axis)
