"""Tiles of products between rounded rows, with the screen's bound fused in. See docs/internals/screens.md.

A row is a sequence of 32-bit *words*. Each holds one float32, two whole numbers of 16 bits, or four bytes. Bytes need
VNNI or AVX2, and with the latter they have 7 bits.

AVX2 adds products of bytes into 16 bits, one total for each half of a word. A *run* of words is rounded so that those
totals fit, whichever row it meets. After its numbers a row has one word for each run, from which its totals start.

Under a metric that has no product, the words are float32, and a pair's "product" is what its formula gives for them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched, chain
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.arithmetic import Table
from gpuclust.backends.cpu.simd.lanes import (
    F64,
    HELD_ROWS,
    I32,
    I64,
    PANEL_BYTES,
    ROWS,
    Lanes,
    data,
    extent,
    has_feature,
    rolled,
)

VNNI = has_feature("avx512vnni") or has_feature("avxvnni")
IN_RUNS = has_feature("avx2") and not VNNI
BIAS = 128 if VNNI else 64 if IN_RUNS else 0  # added to each byte on one side, which must be unsigned
RUN_WORDS = 32
LANES = PANEL_BYTES // 4  # of a panel
# A row's terms. Its coordinates are STEP times its numbers. With p the product of two rows' numbers,
# START + START + FACTOR * STEP * p is a lower bound on the squared distance, plus the spreads.
STEP, START, DIVISOR, FACTOR, OFFSET, SQUARE, ERROR, SPREAD = range(TERMS := 8)

_F32 = ir.FloatType()
_FINITE = 2.0**100  # only the rows whose error is infinite can be farther apart
REGISTER = LANES // 2  # words
# A word of bytes plus the bias is (word ^ FLIPPED) & KEPT.
FLIPPED, KEPT = (np.full(4, bits, np.uint8).view(np.int32)[0] for bits in (BIAS, (2 * BIAS - 1) % 256))
_WORDS, _HALVES, _BYTES = (ir.VectorType(ir.IntType(bits), 32 * REGISTER // bits) for bits in (32, 16, 8))


def _products_of_bytes(lanes: Lanes, across: ir.Value, down: ir.Value) -> ir.Value:
    name = "avx512.pmaddubs.w.512" if REGISTER == 16 else "avx2.pmadd.ub.sw"
    return lanes.call(f"llvm.x86.{name}", _HALVES, [lanes.builder.bitcast(side, _BYTES) for side in (across, down)])


def _products_of_halves(lanes: Lanes, across: ir.Value, down: ir.Value) -> ir.Value:
    builder, sides = lanes.builder, [lanes.builder.bitcast(side, _HALVES) for side in (across, down)]
    if has_feature("avx2"):
        return lanes.call("llvm.x86.avx512.pmaddw.d.512" if REGISTER == 16 else "llvm.x86.avx2.pmadd.wd", _WORDS, sides)
    products = builder.mul(*(builder.sext(side, ir.VectorType(I32, _HALVES.count)) for side in sides))
    return builder.add(*(lanes.shuffle(products, products, range(first, _HALVES.count, 2)) for first in (0, 1)))


def _sums_of_halves(lanes: Lanes, halves: ir.Value) -> ir.Value:
    return _products_of_halves(lanes, halves, _HALVES([1] * _HALVES.count))


def _add_products(lanes: Lanes, number: Any, total: ir.Value, across: ir.Value, down: ir.Value) -> ir.Value:
    """Add each word's products to its total, or each half's. Bytes in `across` have the bias."""
    if number == types.float32:
        return lanes.apply("add", [total, lanes.apply("multiply", [across, down])])
    if number == types.int16:
        return lanes.builder.add(total, _products_of_halves(lanes, across, down))
    if VNNI:
        return lanes.call(f"llvm.x86.avx512.vpdpbusd.{32 * REGISTER}", _WORDS, [total, across, down])
    products = _products_of_bytes(lanes, across, down)
    return lanes.builder.add(total, products if total.type == _HALVES else _sums_of_halves(lanes, products))


def _number_words(builder: ir.IRBuilder, number: Any, width: ir.Value) -> ir.Value:
    """How many of a row's words hold its numbers."""
    runs = builder.udiv(builder.add(width, I64(RUN_WORDS)), I64(RUN_WORDS + 1))
    return builder.sub(width, runs) if IN_RUNS and number == types.int8 else width


def _room(builder: ir.IRBuilder, kind: ir.Type, width: int = 1) -> ir.Value:
    """On the stack, for each row of a tile."""
    return cgutils.alloca_once(builder, kind, ROWS * width)


class _Tile:
    """ROWS slots of a `Rounded` table against packed panels, which hold their rows' words and then their terms."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        table, self.builder, self.lanes = signature.args[0], builder, Lanes(builder, _F32, REGISTER)
        words, terms = (builder.extract_value(arguments[0], at) for at in (0, 1))
        self._words = data(context, builder, table[0], words)
        self._depth = extent(context, builder, table[0], words, 1)
        self._number, at = table[2].dtype, table.fields.index("direct")
        direct = table[at], builder.extract_value(arguments[0], at)
        self.direct = None if table[at] == types.none else Table(context, builder, *direct)
        self._held = self.direct.held_rows if self.direct else HELD_ROWS
        slots, self._panels = (data(context, builder, signature.args[at], arguments[at]) for at in (1, 2))
        self._used, all_terms = arguments[3], data(context, builder, table[1], terms)
        # On the stack, no store of a result can seem to change these, so they are not worked out again for each panel.
        self._starts, self._terms = _room(builder, self._words.type), _room(builder, _F32, TERMS)
        for row in range(ROWS):
            slot = builder.sext(builder.load(builder.gep(slots, [I64(row)])), I64)
            builder.store(builder.gep(self._words, [builder.mul(slot, self._depth)]), self._start_of(I64(row)))
            own = Lanes(builder, _F32, TERMS)
            own.store(own.load(all_terms, builder.mul(slot, I64(TERMS))), self._terms, I64(row * TERMS))

    @contextmanager
    def cells(self) -> Iterator[list[tuple[ir.Value, ir.Value, ir.Value, ir.Value]]]:
        """Loop over the tile. Gives each register's row, first lane, products times the lanes' steps, and bounds."""
        builder, lanes = self.builder, self.lanes
        with (
            cgutils.for_range_slice(builder, I64(0), self._used, I64(LANES)) as (left, _),
            cgutils.for_range_slice(builder, I64(0), I64(ROWS), I64(self._held)) as (top, _),
        ):
            rows = [builder.add(top, I64(r)) for r in range(self._held)]
            starts = [builder.add(left, I64(half)) for half in (0, REGISTER)]
            self._panel, self._left = builder.gep(self._panels, [builder.mul(left, self._lines())]), left
            cells = []
            for row, totals in zip(rows, self._measured(rows) if self.direct else self._products(rows), strict=True):
                for lane, total in zip(starts, totals, strict=True):
                    product = total  # the step of float32 is 1
                    if total.type.element != _F32:
                        product = lanes.apply(
                            "multiply", [builder.sitofp(total, lanes.vector(_F32)), self.across(STEP, lane)]
                        )
                    scaled = lanes.apply("multiply", [product, self.down(FACTOR, row)])
                    cells.append((row, lane, product, lanes.apply("add", [scaled, self.across(START, lane)])))
            yield cells

    def _lines(self) -> ir.Value:
        return self.builder.add(self._depth, I64(TERMS))

    def _start_of(self, row: ir.Value) -> ir.Value:
        return self.builder.gep(self._starts, [row])

    def _halves(self, word: ir.Value) -> list[ir.Value]:
        """Of a line of the panel."""
        builder, kind = self.builder, self.lanes.vector(self._words.type.pointee)
        places = (builder.add(builder.mul(word, I64(LANES)), I64(at)) for at in (0, REGISTER))
        return [builder.bitcast(self.lanes.load(self._panel, place), kind) for place in places]

    def _measured(self, rows: list[ir.Value]) -> list[list[ir.Value]]:
        assert self.direct is not None
        lanes, sources = self.lanes, [self.builder.load(self._start_of(row)) for row in rows]

        def pairs(_: Lanes, word: ir.Value) -> list[tuple[ir.Value, ir.Value]]:
            halves = self._halves(word)
            return [(half, lanes.repeat(source, word)) for source in sources for half in halves]

        sums = self.direct.sweep(lanes, I64(0), self._depth, pairs, 2 * len(rows), False)
        values = [
            lanes.apply("minimum", [self.direct.finish(lanes, totals), lanes.constant(_FINITE)]) for totals in sums
        ]
        return [values[at : at + 2] for at in range(0, len(values), 2)]

    def _products(self, rows: list[ir.Value]) -> list[list[ir.Value]]:
        builder, lanes = self.builder, self.lanes
        kind = lanes.vector(self._words.type.pointee)
        starts = [builder.load(self._start_of(row)) for row in rows]
        count = _number_words(builder, self._number, self._depth)

        def add_up(firsts: list[ir.Value], start: ir.Value, stop: ir.Value) -> list[list[ir.Value]]:
            totals = [[cgutils.alloca_once_value(builder, first) for _ in range(2)] for first in firsts]
            with rolled(builder, start, stop) as word:
                halves = self._halves(word)
                for row, own in zip(starts, totals, strict=True):
                    down = lanes.repeat(row, word)
                    for total, across in zip(own, halves, strict=True):
                        builder.store(_add_products(lanes, self._number, builder.load(total), across, down), total)
            return [[builder.load(total) for total in own] for own in totals]

        if not IN_RUNS or self._number != types.int8:
            return add_up([builder.bitcast(self.down(OFFSET, row), kind) for row in rows], I64(0), count)

        def run_from(start: ir.Value) -> list[ir.Value]:
            place, stop = builder.add(count, builder.udiv(start, I64(RUN_WORDS))), builder.add(start, I64(RUN_WORDS))
            firsts = [builder.bitcast(lanes.repeat(row, place), _HALVES) for row in starts]
            totals = add_up(firsts, start, builder.select(builder.icmp_signed("<", stop, count), stop, count))
            return [_sums_of_halves(lanes, total) for total in chain(*totals)]

        sums = [cgutils.alloca_once_value(builder, total) for total in run_from(I64(0))]
        with rolled(builder, I64(RUN_WORDS), count, RUN_WORDS) as start:
            for cell, total in zip(sums, run_from(start), strict=True):
                builder.store(builder.add(builder.load(cell), total), cell)
        return [[builder.load(cell) for cell in own] for own in batched(sums, 2)]

    def across(self, term: int, lane: ir.Value) -> ir.Value:
        line = self.builder.mul(self.builder.add(self._depth, I64(term)), I64(LANES))
        bits = self.lanes.load(self._panel, self.builder.add(line, self.builder.sub(lane, self._left)))
        return self.builder.bitcast(bits, self.lanes.vector(_F32))

    def down(self, term: int, row: ir.Value) -> ir.Value:
        return self.lanes.repeat(self._terms, self.builder.add(self.builder.mul(row, I64(TERMS)), I64(term)))


@intrinsic
def sift(_: Any, table: Any, rows: Any, panels: Any, used: Any, out: Any, down: Any, across: Any, hits: Any) -> Any:
    """Set a pair's bit of `hits` if its bound is below either's limit. `out` gets the products times the lanes' steps.

    Both are flat, and go by panel, then by row, then by lane. `down` and `across` are (limits, groups), by row and by
    lane. Pairs in one group are left out, unless `down` has no groups.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        tile = _Tile(context, builder, signature, arguments)
        (given_limits, row_groups), (limits, groups) = (
            [data(context, builder, kind, builder.extract_value(arguments[at], t)) for t, kind in enumerate(side)]
            for at, side in ((5, down), (6, across))
        )
        grouped = builder.icmp_signed(
            ">", extent(context, builder, down[1], builder.extract_value(arguments[5], 1), 0), I64(0)
        )
        lanes, row_limits, by_row = tile.lanes, _room(builder, _F32), Lanes(builder, _F32, ROWS)
        by_row.store(by_row.load(given_limits, I64(0)), row_limits, I64(0))
        products, mask = data(context, builder, out, arguments[4]), ir.IntType(REGISTER)
        masks = builder.bitcast(data(context, builder, hits, arguments[7]), mask.as_pointer())

        def is_near(row: ir.Value, lane: ir.Value, bound: ir.Value) -> ir.Value:
            limit = lanes.apply("maximum", [lanes.load(limits, lane), lanes.repeat(row_limits, row)])
            divisor = lanes.apply("add", [tile.across(DIVISOR, lane), tile.down(DIVISOR, row)])
            reach = lanes.apply("subtract", [lanes.apply("multiply", [limit, divisor]), tile.down(START, row)])
            return lanes.apply("less", [bound, reach])

        with tile.cells() as cells:
            top, left = cells[0][:2]
            first = builder.add(builder.mul(left, I64(ROWS)), builder.mul(top, I64(LANES)))
            own_products = builder.gep(products, [first])
            own_masks = builder.gep(masks, [builder.udiv(first, I64(REGISTER))])
            for at, (row, lane, product, bound) in enumerate(cells):
                builder.store(builder.bitcast(is_near(row, lane, bound), mask), builder.gep(own_masks, [I64(at)]))
                lanes.store(product, own_products, I64(at * REGISTER))
        with builder.if_then(grouped), rolled(builder, I64(0), arguments[3], LANES) as left:
            own_masks = builder.gep(masks, [builder.udiv(builder.mul(left, I64(ROWS)), I64(REGISTER))])
            halves = [lanes.load(groups, builder.add(left, I64(half))) for half in (0, REGISTER)]
            for at in range(2 * ROWS):
                apart = lanes.apply("not_equal", [halves[at % 2], lanes.repeat(row_groups, I64(at // 2))])
                place = builder.gep(own_masks, [I64(at)])
                builder.store(builder.and_(builder.load(place), builder.bitcast(apart, mask)), place)

    return types.none(table, rows, panels, types.int64, out, down, across, hits), generate


@intrinsic
def bounds(_: Any, table: Any, rows: Any, panels: Any, used: Any, out: Any, rooted: Any, unit: Any) -> Any:
    """out[r, lane] = unit times a lower bound on two points' squared distance or, if `rooted`, on their distance."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        tile = _Tile(context, builder, signature, arguments)
        lanes, factor = tile.lanes, tile.lanes.broadcast(arguments[6])
        results, stride = data(context, builder, out, arguments[4]), extent(context, builder, out, arguments[4], 1)

        def store(values: list[ir.Value]) -> None:
            for value, (row, lane, _, _) in zip(values, cells, strict=True):
                place = builder.add(builder.mul(row, stride), lane)
                lanes.store(builder.fmul(builder.fpext(value, lanes.vector(F64)), factor), results, place)

        with tile.cells() as cells:
            squares = [lanes.apply("add", [bound, tile.down(START, row)]) for row, _, _, bound in cells]
            if tile.direct:  # an infinite error must not meet a weight of zero
                squares = [lanes.apply("maximum", [x, lanes.constant(0)]) for x in squares]
            with builder.if_else(arguments[5]) as (roots, plain):
                with roots:
                    store([lanes.apply("sqrt", [lanes.apply("maximum", [x, lanes.constant(0)])]) for x in squares])
                with plain:
                    store(squares)

    return types.none(table, rows, panels, types.int64, out, types.boolean, types.float64), generate


@intrinsic
def product(_: Any, table: Any, i: Any, j: Any) -> Any:
    """The product of two rows' numbers. It reads whole registers, so up to one beyond the table's last row."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        words, terms = (data(context, builder, table[at], builder.extract_value(arguments[0], at)) for at in (0, 1))
        depth, lanes = (
            extent(context, builder, table[0], builder.extract_value(arguments[0], 0), 1),
            Lanes(builder, _F32, REGISTER),
        )
        across, down = (builder.gep(words, [builder.mul(slot, depth)]) for slot in arguments[1:])
        kind = lanes.vector(words.type.pointee)
        total, whole = cgutils.alloca_once_value(builder, kind(None)), kind.element != _F32
        places = ir.Constant(lanes.vector(I32), list(range(REGISTER)))
        count = _number_words(builder, number := table[2].dtype, depth)
        with rolled(builder, I64(0), count, REGISTER) as word:
            inside = builder.icmp_signed("<", places, lanes.broadcast(builder.trunc(builder.sub(count, word), I32)))
            first, second = lanes.load(across, word), builder.select(inside, lanes.load(down, word), kind(None))
            if number == types.int8:
                first = builder.and_(builder.xor(first, kind(int(FLIPPED))), kind(int(KEPT)))
            builder.store(_add_products(lanes, number, builder.load(total), first, second), total)
        result = lanes.fold("add", builder.load(total))
        if not whole:
            return builder.fpext(result, F64)
        offset = builder.load(builder.gep(terms, [builder.add(builder.mul(arguments[2], I64(TERMS)), I64(OFFSET))]))
        return builder.sitofp(builder.add(result, builder.bitcast(offset, I32)), F64)

    return types.float64(table, types.int64, types.int64), generate
