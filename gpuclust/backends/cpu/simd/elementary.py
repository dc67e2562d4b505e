"""Logarithms and powers of float64 vectors. LLVM's own would call the C library once for each lane.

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

_WORD = ir.IntType(64)
_FRACTION_BITS, _BIAS = 52, 1023
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_ROUNDER = 1.5 * 2.0**_FRACTION_BITS  # adding it leaves the nearest integer in the low bits
_ATANH = [2 / (2 * k + 1) for k in range(10)]
_EXP2 = [math.log(2) ** k / math.factorial(k) for k in range(13)]


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    """The even and odd powers apart, which halves the chain of dependent steps."""
    square, sums = x * x, []
    for part in (coefficients[::2], coefficients[1::2]):
        total: Any = part[-1]
        for coefficient in part[-2::-1]:
            total = total * square + coefficient
        sums.append(total)
    return sums[1] * x + sums[0]


def _word(lanes: "Lanes", number: int) -> ir.Value:
    return lanes.broadcast(_WORD(number))


def _split(lanes: "Lanes", x: Any) -> tuple[Any, Any]:
    """e and log(m), where x = 2**e m and m is within a factor of the root of 2 from 1."""
    builder, subnormal = lanes.builder, x < 2.0**-1022
    normal: Any = np.where(subnormal, x * 2.0**64, x)
    bits = builder.bitcast(normal.value, lanes.vector(_WORD))
    whole = builder.and_(builder.sub(bits, _word(lanes, _ROOT_HALF)), _word(lanes, -(1 << _FRACTION_BITS)))
    m = Symbol(lanes, builder.bitcast(builder.sub(bits, whole), x.value.type))
    exponent = builder.ashr(whole, _word(lanes, _FRACTION_BITS))
    shifted = builder.add(exponent, _word(lanes, int(np.float64(_ROUNDER).view(np.int64))))
    s = (m - 1.0) / (m + 1.0)
    e = Symbol(lanes, builder.bitcast(shifted, x.value.type)) - np.where(subnormal, _ROUNDER + 64, _ROUNDER)
    return e, s * _polynomial(_ATANH, s * s)


def _two_to(lanes: "Lanes", rounded: Any) -> Any:
    """2**n, given n + _ROUNDER."""
    builder = lanes.builder
    biased = builder.add(builder.bitcast(rounded.value, lanes.vector(_WORD)), _word(lanes, _BIAS))
    return Symbol(lanes, builder.bitcast(builder.shl(biased, _word(lanes, _FRACTION_BITS)), rounded.value.type))


def log(lanes: "Lanes", value: ir.Value) -> ir.Value:
    x: Any = Symbol(lanes, value)
    e, rest = _split(lanes, x)
    result: Any = np.where(x > 0, e * math.log(2) + rest, -np.inf)
    return result.value


def power(lanes: "Lanes", base: ir.Value, exponent: ir.Value) -> ir.Value:
    """For a positive exponent."""
    x: Any = Symbol(lanes, base)
    p: Any = Symbol(lanes, exponent)
    e, rest = _split(lanes, x)
    small = p / math.log(2) * rest
    n = (np.minimum(np.maximum(p * e + small, -2040.0), 2040.0) + _ROUNDER) - _ROUNDER
    # The fused product keeps the digits of p e that its whole part would push out.
    fraction = Symbol(lanes, lanes.intrinsic("fmuladd", [exponent, e.value, (-n).value])) + small
    half = 0.5 * n + _ROUNDER  # two factors, so that the result can overflow or be subnormal
    scaled = _polynomial(_EXP2, np.minimum(np.maximum(fraction, -1.0), 1.0)) * _two_to(lanes, half)
    result: Any = np.where(x > 0, scaled * _two_to(lanes, (n - (half - _ROUNDER)) + _ROUNDER), 0.0)
    return result.value
