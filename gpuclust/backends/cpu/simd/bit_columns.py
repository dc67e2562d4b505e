"""The ones that a row of few shares with each of 512 lanes, in a few operations for each of its ones.

The lanes' bits are transposed, so that one vector holds a column of all of them. A row adds up just the columns where
it has a one, in carry-save adders. For a molecule's fingerprint that is a tenth of the work of counting every word.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import F64, I64, ROWS, Lanes, data, rolled
from gpuclust.backends.cpu.simd.steps import count_ones
from gpuclust.core.jit import aligned, helper, i64, u32, u64

_LINE = 8  # words in a column of one group of lanes
_GROUP = 64 * _LINE
_DIGITS = 8  # of a count, which is a byte
_MOST_ONES = (1 << _DIGITS) - 1
_AT_ONCE = 8  # columns that go through the adders together
_UNTESTED = 4  # ones that are taken from a word before asking whether it has more, which is hard to predict
_LEAST_WORDS, _LEAST_LANES = 8, 128  # with fewer, counting every word costs no more
# Cycles with AVX-512: to count a word of one pair; to find a row's ones, by word; and to add a column, with finding it.
_PAIR_WORD, _ROW_WORD, _ONE = 0.1, 5.0, 2.5


class BitColumns(NamedTuple):
    """One thread's scratch."""

    columns: np.ndarray  # uint64 (groups, 64 * words + 1, _LINE); the last is all zero. No groups if they cannot pay.
    filled: np.ndarray  # (1,): how many lanes they hold
    ones: np.ndarray  # uint32: the columns of one row
    digits: np.ndarray  # uint64 (_DIGITS, _LINE): each binary digit of its counts
    common: np.ndarray  # uint8 (ROWS, lanes): the counts of a tile


def new_bit_columns(words: int, lanes: int) -> BitColumns:
    groups = -(-lanes // _GROUP) * (words >= _LEAST_WORDS and lanes >= _LEAST_LANES)
    columns, ones = aligned((groups, 64 * words + 1, _LINE), np.uint64), np.empty(_MOST_ONES + _AT_ONCE, np.uint32)
    columns[:, -1] = 0
    digits, common = aligned((_DIGITS, _LINE), np.uint64), aligned((ROWS, groups * _GROUP), np.uint8)
    return BitColumns(columns, np.zeros(1, np.int64), ones, digits, common)


@intrinsic
def _transpose(_: Any, columns: Any, start: Any) -> Any:
    """The 64 lines from `start` on hold _LINE squares of bits, side by side. Swap ever smaller blocks of each."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes, cells = Lanes(builder, F64, _LINE), data(context, builder, columns, arguments[0])
        for side in (32, 16, 8, 4, 2, 1):
            shift = lanes.broadcast(I64(side))
            mask = lanes.broadcast(I64(sum(1 << bit for bit in range(64) if not bit & side)))
            with rolled(builder, I64(0), I64(32)) as turn:
                line = builder.add(arguments[1], builder.add(turn, builder.and_(turn, I64(-side))))
                places = [builder.mul(builder.add(line, I64(at)), I64(_LINE)) for at in (0, side)]
                upper, lower = (lanes.load(cells, at) for at in places)
                moved = builder.and_(builder.xor(builder.lshr(upper, shift), lower), mask)
                lanes.store(builder.xor(upper, builder.shl(moved, shift)), cells, places[0])
                lanes.store(builder.xor(lower, moved), cells, places[1])

    return types.none(columns, types.int64), generate


@helper
def fill(metric: Any, points: Any, slots: Any, used: int, index: BitColumns) -> None:
    """Take the first slots as the lanes. Spare lanes are left with any bits."""
    columns = index.columns
    index.filled[0] = used if len(columns) and used >= _LEAST_LANES else 0
    for group in range((index.filled[0] + _GROUP - 1) // _GROUP):
        for word in range(points.shape[1] - 1):
            for lane in range(min(_GROUP, used - group * _GROUP)):
                cell = np.float64(points[u32(slots[u32(group * _GROUP + lane)]), u32(word)])
                columns[u32(group), u32(64 * word + (lane & 63)), u32(lane >> 6)] = cell.view(np.uint64)
            _transpose(columns, group * columns.shape[1] + 64 * word)


@intrinsic
def _zeros_below(_: Any, word: Any) -> Any:
    """The position of the lowest one, or 64."""
    return types.uint64(types.uint64), lambda _, builder, __, words: builder.cttz(words[0], ir.IntType(1)(0))


@helper
def _find_ones(points: Any, start: int, words: int, ones: np.ndarray) -> int:
    """List a row's columns, then the zero column up to a multiple of _AT_ONCE. Returns how many that makes."""
    count = u64(0)
    for word in range(words):
        bits = np.float64(points[start + word]).view(np.uint64)
        at, count = count, count + u64(count_ones(bits))
        while True:
            for t in range(_UNTESTED):
                ones[at + u64(t)] = u64(64 * word) + _zeros_below(bits)
                bits &= bits - u64(1)
            at += u64(_UNTESTED)
            if not bits:
                break
    for t in range(_AT_ONCE):
        ones[count + u64(t)] = 64 * words
    return (i64(count) + _AT_ONCE - 1) & -_AT_ONCE


@intrinsic
def _add_columns(_: Any, columns: Any, start: Any, ones: Any, count: Any, digits: Any) -> Any:
    """Sum the lines start + ones[:count], each lane apart."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes = Lanes(builder, F64, _LINE)
        cells, places, out = (data(context, builder, signature.args[at], arguments[at]) for at in (0, 2, 4))
        cells = builder.gep(cells, [builder.mul(arguments[1], I64(_LINE))])
        sums = [cgutils.alloca_once_value(builder, lanes.vector(I64)(None)) for _ in range(_DIGITS)]

        def add(digit: ir.Value, first: ir.Value, second: ir.Value | None = None) -> ir.Value:
            """Into a digit. Returns the carry."""
            old = builder.load(digit)
            odd = first if second is None else builder.xor(first, second)
            builder.store(builder.xor(old, odd), digit)
            carry = builder.and_(old, odd)
            return carry if second is None else builder.or_(carry, builder.and_(first, builder.not_(odd)))

        with rolled(builder, I64(0), arguments[3], _AT_ONCE) as at:
            lines = (builder.load(builder.gep(places, [builder.add(at, I64(t))])) for t in range(_AT_ONCE))
            terms = [lanes.load(cells, builder.mul(builder.zext(line, I64), I64(_LINE))) for line in lines]
            for digit in sums:
                terms = [add(digit, *terms[t : t + 2]) for t in range(0, len(terms), 2)]
        for place, digit in enumerate(sums):
            lanes.store(builder.load(digit), out, I64(place * _LINE))

    return types.none(columns, types.int64, ones, types.int64, digits), generate


@intrinsic
def _spell(_: Any, digits: Any, word: Any, common: Any, start: Any) -> Any:
    """Turn one word of each digit into the counts of its 64 lanes."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes, cells = Lanes(builder, F64, 64), data(context, builder, digits, arguments[0])
        counts = lanes.vector(ir.IntType(8))(None)
        for place in reversed(range(_DIGITS)):
            bits = builder.load(builder.gep(cells, [builder.add(arguments[1], I64(place * _LINE))]))
            digit = builder.sext(builder.bitcast(bits, lanes.vector(ir.IntType(1))), counts.type)
            counts = builder.sub(builder.add(counts, counts), digit)
        lanes.store(counts, data(context, builder, common, arguments[2]), arguments[3])

    return types.none(digits, types.int64, common, types.int64), generate


@helper
def count_common(index: BitColumns, points: Any, width: int, slots: Any, used: int) -> int:
    """Fill `common` for ROWS slots and the last `used` lanes, and return the first of those; or -1 if it would not pay.

    `points` and `slots` are pointers, and a point has `width` cells.
    """
    words, filled, total, most = width - 1, index.filled[0], 0.0, 0.0
    for r in range(ROWS):
        ones = points[i64(slots[r]) * width + words]
        total, most = total + ones, max(most, ones)
    cycles = ROWS * words * _ROW_WORD + total * _ONE * (1 + used // _GROUP)
    if not filled or most > _MOST_ONES or cycles > ROWS * used * words * _PAIR_WORD:
        return -1
    for r in range(ROWS):
        count = _find_ones(points, i64(slots[r]) * width, words, index.ones)
        for group in range((filled - used) // _GROUP, (filled + _GROUP - 1) // _GROUP):
            _add_columns(index.columns, group * index.columns.shape[1], index.ones, count, index.digits)
            for word in range(min(_LINE, (filled + 63) // 64 - group * _LINE)):
                _spell(index.digits, word, index.common, r * index.common.shape[1] + group * _GROUP + 64 * word)
    return filled - used
