"""The inner loop of a sweep: lower bounds from one query to a block of coded centres."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import I32, I64, Lanes, data, extent, has_feature, rolled

BLOCK = 64  # centres
_I8, _I16, _F32 = ir.IntType(8), ir.IntType(16), ir.FloatType()
_VNNI, _AVX2 = has_feature("avx512vnni"), has_feature("avx2")
_WIDTH = 16 if _VNNI else 8 if _AVX2 else 4  # words in a register


def _products(lanes: Lanes, codes: ir.Value, digits: ir.Value) -> ir.Value:
    """For each pair of words, the sum of the products of their four bytes. Codes are 0 to 127, and digits signed."""
    builder, words = lanes.builder, codes.type
    if _VNNI:
        return lanes.call("llvm.x86.avx512.vpdpbusd.512", words, [words(None), codes, digits])
    if _AVX2:
        operands = [builder.bitcast(vector, ir.VectorType(_I8, 32)) for vector in (codes, digits)]
        pairs = lanes.call("llvm.x86.avx2.pmadd.ub.sw", ir.VectorType(_I16, 16), operands)
        return lanes.call("llvm.x86.avx2.pmadd.wd", words, [pairs, pairs.type([1] * 16)])
    halves = Lanes(builder, _F32, 2 * _WIDTH)
    x, y = (builder.bitcast(vector, halves.vector(_I16)) for vector in (codes, digits))
    eight = halves.broadcast(_I16(8))
    even = builder.mul(builder.and_(x, halves.broadcast(_I16(255))), builder.ashr(builder.shl(y, eight), eight))
    odd = builder.mul(builder.lshr(x, eight), builder.ashr(y, eight))
    pairs, sixteen = builder.bitcast(builder.add(even, odd), words), lanes.broadcast(I32(16))
    return builder.add(builder.ashr(pairs, sixteen), builder.ashr(builder.shl(pairs, sixteen), sixteen))


@intrinsic
def block_bounds(_: Any, codes: Any, lines: Any, block: Any, top: Any, digits: Any, query: Any, out: Any) -> Any:
    """Fill `out` with a lower bound on the squared distance to each centre of a block, and return the least.

    See `sweep.Sweep` for the arrays. `query` is the sum of its digits, the length of one digit, and its squared length.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes, index, largest = Lanes(builder, _F32, _WIDTH), arguments[2], arguments[3]
        stored, fields, own, results = (
            data(context, builder, signature.args[at], arguments[at]) for at in (0, 1, 4, 6)
        )
        stored, own = (builder.bitcast(pointer, I32.as_pointer()) for pointer in (stored, own))
        depth, starts = extent(context, builder, codes, arguments[0], 1), range(0, BLOCK, _WIDTH)
        totals = [cgutils.alloca_once_value(builder, lanes.vector(I32)(None)) for _ in starts]

        def accumulate(planes: int) -> None:
            with rolled(builder, I64(0), depth) as word:
                first = builder.mul(builder.add(builder.mul(index, depth), word), I64(BLOCK))
                at = builder.mul(word, I64(planes))
                factors = [lanes.repeat(own, builder.add(at, I64(plane))) for plane in range(planes)]
                for start, total in zip(starts, totals, strict=True):
                    packed = lanes.load(stored, builder.add(first, I64(start)))
                    if planes == 1:
                        products = _products(lanes, packed, factors[0])
                    else:
                        mask, upper = lanes.broadcast(I32(0x0F0F0F0F)), builder.lshr(packed, lanes.broadcast(I32(4)))
                        halves = zip((packed, upper), factors, strict=True)
                        products = builder.add(*(_products(lanes, builder.and_(x, mask), y) for x, y in halves))
                    builder.store(builder.add(builder.load(total), products), total)

        with builder.if_else(builder.icmp_signed("<", largest, I64(16))) as (nibbles, whole_bytes):
            with nibbles:
                accumulate(2)
            with whole_bytes:
                accumulate(1)
        digit_sum, unit, square = (builder.extract_value(arguments[5], at) for at in range(3))
        shift = lanes.broadcast(builder.trunc(builder.mul(digit_sum, largest), I32))
        least = lanes.constant(float("inf"))
        for start, total in zip(starts, totals, strict=True):
            first = builder.mul(index, I64(3 * BLOCK))
            inverse, along, across = (lanes.load(fields, builder.add(first, I64(f * BLOCK + start))) for f in range(3))
            twice = builder.shl(builder.load(total), lanes.broadcast(I32(1)))
            product = builder.sitofp(builder.sub(twice, shift), lanes.vector(_F32))
            own_along = builder.fmul(builder.fmul(product, inverse), lanes.broadcast(unit))
            rest = builder.fsub(lanes.broadcast(square), builder.fmul(own_along, own_along))
            own_across = lanes.apply("sqrt", [lanes.apply("maximum", [rest, lanes.constant(0)])])
            sides = builder.fsub(own_along, along), builder.fsub(own_across, across)
            bound = lanes.apply("add", [lanes.apply("multiply", [side, side]) for side in sides])
            lanes.store(bound, results, I64(start))
            least = lanes.apply("minimum", [least, bound])
        return lanes.fold("minimum", least)

    triple = types.Tuple([types.int64, types.float32, types.float32])
    return types.float32(codes, lines, types.int64, types.int64, digits, triple, out), generate
