"""Logarithms and powers of vectors of reals. LLVM's own would call the C library once for each lane.

Both are good to a few units in the last place, for finite arguments that are not negative.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir

from gpuclust.measures.trace import Symbol

if TYPE_CHECKING:
    from gpuclust.backends.cpu.simd.lanes import Lanes


class _Format:
    """Of an emitter's reals, with as many terms of each series as their precision needs."""

    def __init__(self, lanes: "Lanes") -> None:
        double = lanes.real == ir.DoubleType()
        self._lanes, self._facts = lanes, np.finfo(np.float64 if double else np.float32)
        self.fraction_bits, self.bias = self._facts.nmant, self._facts.maxexp - 1
        self.rounder = 1.5 * 2.0**self.fraction_bits  # adding it leaves the nearest integer in the low bits
        self.atanh = [2 / (2 * k + 1) for k in range(10 if double else 4)]
        self.exp2 = [math.log(2) ** k / math.factorial(k) for k in range(13 if double else 7)]
        self.words = lanes.vector(ir.IntType(self._facts.bits))

    def word(self, number: int) -> ir.Value:
        return self._lanes.broadcast(ir.IntType(self._facts.bits)(number))

    def bits(self, real: float) -> ir.Value:
        return self.word(int(np.array(real, self._facts.dtype).view(f"i{self._facts.bits // 8}")))


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    """The even and odd powers apart, which halves the chain of dependent steps."""
    square, sums = x * x, []
    for part in (coefficients[::2], coefficients[1::2]):
        total: Any = part[-1]
        for coefficient in part[-2::-1]:
            total = total * square + coefficient
        sums.append(total)
    return sums[1] * x + sums[0]


def _split(lanes: "Lanes", x: Any) -> tuple[Any, Any]:
    """e and log(m), where x = 2**e m and m is within a factor of the root of 2 from 1."""
    builder, form = lanes.builder, _Format(lanes)
    subnormal = x < 2.0 ** (1 - form.bias)
    normal: Any = np.where(subnormal, x * 2.0**64, x)
    bits = builder.bitcast(normal.value, form.words)
    whole = builder.and_(builder.sub(bits, form.bits(0.5**0.5)), form.word(-(1 << form.fraction_bits)))
    m = Symbol(lanes, builder.bitcast(builder.sub(bits, whole), x.value.type))
    shifted = builder.add(builder.ashr(whole, form.word(form.fraction_bits)), form.bits(form.rounder))
    s = (m - 1.0) / (m + 1.0)
    e = Symbol(lanes, builder.bitcast(shifted, x.value.type)) - np.where(subnormal, form.rounder + 64, form.rounder)
    return e, s * _polynomial(form.atanh, s * s)


def _two_to(lanes: "Lanes", rounded: Any) -> Any:
    """2**n, given n plus the format's `rounder`."""
    builder, form = lanes.builder, _Format(lanes)
    biased = builder.add(builder.bitcast(rounded.value, form.words), form.word(form.bias))
    return Symbol(lanes, builder.bitcast(builder.shl(biased, form.word(form.fraction_bits)), rounded.value.type))


def log(lanes: "Lanes", value: ir.Value) -> ir.Value:
    x: Any = Symbol(lanes, value)
    e, rest = _split(lanes, x)
    result: Any = np.where(x > 0, e * math.log(2) + rest, -np.inf)
    return result.value


def power(lanes: "Lanes", base: ir.Value, exponent: ir.Value) -> ir.Value:
    """For a positive exponent."""
    x: Any = Symbol(lanes, base)
    p: Any = Symbol(lanes, exponent)
    (e, rest), form = _split(lanes, x), _Format(lanes)
    small, rounder, farthest = p / math.log(2) * rest, form.rounder, 2.0 * form.bias - 6
    n = (np.minimum(np.maximum(p * e + small, -farthest), farthest) + rounder) - rounder
    # The fused product keeps the digits of p e that its whole part would push out.
    fraction = Symbol(lanes, lanes.intrinsic("fmuladd", [exponent, e.value, (-n).value])) + small
    half = 0.5 * n + rounder  # two factors, so that the result can overflow or be subnormal
    scaled = _polynomial(form.exp2, np.minimum(np.maximum(fraction, -1.0), 1.0)) * _two_to(lanes, half)
    result: Any = np.where(x > 0, scaled * _two_to(lanes, (n - (half - rounder)) + rounder), 0.0)
    return result.value
