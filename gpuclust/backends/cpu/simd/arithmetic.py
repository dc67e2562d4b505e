"""The inner loops that evaluate a traced formula or rule: over a tile of pairs, one pair, or two boxes."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd import indirect
from gpuclust.backends.cpu.simd.cells import Cells
from gpuclust.backends.cpu.simd.lanes import F64, HELD_ROWS, I64, PANEL_BYTES, ROWS, Lanes, data, extent, rolled
from gpuclust.backends.cpu.simd.lower import constants_of, tagged
from gpuclust.backends.cpu.simd.vectors import REALS, WIDTH
from gpuclust.backends.views import weighed
from gpuclust.measures.trace import trace

LEAF = 32  # points in a leaf of the tree
_HEAVY = 20  # the cost of a formula that keeps the processor busy with one row

Pairs = Callable[[Lanes, ir.Value], Sequence[tuple[ir.Value, ir.Value]]]


class Table:
    """A lowered `Centres` or `Members` view, as code generation sees it. An absent array is None."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, view: ir.Value) -> None:
        fields = {name: (kind[at], builder.extract_value(view, at)) for at, name in enumerate(kind.fields)}
        self.points: Any
        self.points, self.offsets, self.spread, self.divisor = (
            Cells(context, builder, *fields[name]) if name in fields and fields[name][0] != types.none else None
            for name in ("points", "offsets", "spread", "divisor")
        )
        self.builder = builder
        self.d = self.points.width
        metric_kind, metric = fields["metric"]
        self.formula = tagged(metric_kind[0])
        self.constants = constants_of(context, builder, metric_kind[0], builder.extract_value(metric, 0))
        self.summed = builder.sub(self.d, I64(int(self.formula.counted)))  # the columns that have terms
        self.dense = self.formula.layout == "dense"
        if self.dense:
            self.columns = data(context, builder, metric_kind[1], builder.extract_value(metric, 1))
        self.elsewhere = context, builder, metric_kind, metric  # how `indirect` is called

    @property
    def held_rows(self) -> int:
        """As many rows of a tile as have their totals, and what their terms need, in registers."""
        return 1 if self.formula.cost >= _HEAVY else max(1, HELD_ROWS >> (self.formula.totals - 1).bit_length())

    def cell(self, row: ir.Value, column: ir.Value) -> ir.Value:
        return self.builder.add(self.builder.mul(row, self.d), column)

    def operands(self, lanes: Lanes, first: Callable, second: Callable) -> tuple[ir.Value, ir.Value]:
        """The formula's x and y, given two readers of either the points or the offsets."""
        if self.offsets is None:
            return first(self.points), second(self.points)
        return (
            lanes.apply("subtract", [first(self.points), second(self.points)]),
            lanes.apply("subtract", [second(self.offsets), first(self.offsets)]),
        )

    def sweep(self, lanes: Lanes, start: ir.Value, stop: ir.Value, pairs: Pairs, count: int, across: bool) -> list:
        """Totals of `count` pairs over a range of columns; a vector holds several columns if `across`."""
        builder, formula = self.builder, self.formula
        kind = lanes.vector(I64 if formula.binary else lanes.real)
        cells = [[cgutils.alloca_once_value(builder, kind(None)) for _ in range(formula.totals)] for _ in range(count)]
        constants = self.constants(lanes)
        with rolled(builder, start, stop, lanes.width if across else 1) as column:
            wide = across and lanes.real == F64
            weight = lanes.load(self.columns, column) if wide else lanes.repeat(self.columns, column)
            for totals, (x, y) in zip(cells, pairs(lanes, column), strict=True):
                terms = trace(
                    formula.terms, lanes, builder.bitcast(x, kind), builder.bitcast(y, kind), weight, constants
                )
                for total, term in zip(totals, terms, strict=True):
                    builder.store(trace(formula.joined, lanes, term, builder.load(total), constants), total)
        real = partial(builder.sitofp, typ=lanes.vector(F64)) if formula.binary else lambda total: total
        return [[real(builder.load(total)) for total in totals] for totals in cells]

    def with_counts(self, lanes: Lanes, pairs: Pairs, sums: list) -> list:
        """What `finish` takes for each pair: its totals, then its two counts if the formula has them."""
        if not self.formula.counted:
            return sums
        return [[*totals, *counts] for totals, counts in zip(sums, pairs(lanes, self.summed), strict=True)]

    def along(self, real: ir.Type, pairs: Pairs) -> ir.Value:
        """The formula for one pair: vectors of columns, then the odd columns one by one."""
        builder, reduce = self.builder, self.formula.reduce.__name__
        wide, single = Lanes(builder, real, 8 if real == F64 else 16), Lanes(builder, real, 1)
        whole = I64(0) if self.formula.join else builder.and_(self.summed, I64(-wide.width))  # lanes fold by `reduce`
        (odd,) = self.sweep(single, whole, self.summed, pairs, 1, True)
        cells = [cgutils.alloca_once_value(builder, total) for total in odd]
        with builder.if_then(builder.icmp_signed(">", whole, I64(0))):
            (totals,) = self.sweep(wide, I64(0), whole, pairs, 1, True)
            for cell, rest, total in zip(cells, odd, totals, strict=True):
                builder.store(single.apply(reduce, [rest, wide.fold(reduce, total)]), cell)
        (totals,) = self.with_counts(single, pairs, [[builder.load(cell) for cell in cells]])
        return self.conclude(single, totals, lambda table: table.sweep(single, I64(0), self.d, pairs, 1, True))

    def conclude(self, lanes: Lanes, totals: Sequence[ir.Value], sweep: Callable[["Table"], list]) -> ir.Value:
        """`finish`, and a second pass by `sweep` if any lane needs one."""
        builder, value, second = self.builder, self.finish(lanes, totals), self.formula.second
        if second is None:
            return value
        cell, known = cgutils.alloca_once_value(builder, value), (tuple(totals), self.constants(lanes))
        needed = trace(second.needed, lanes, *known)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", lanes.bits(needed), I64(0))):
            again, constants = copy.copy(self), trace(second.constants, lanes, *known)
            again.formula, again.constants = second.formula, lambda lanes: constants
            builder.store(builder.select(needed, again.finish(lanes, *sweep(again)), value), cell)
        return builder.load(cell)

    def finish(self, lanes: Lanes, totals: Sequence[ir.Value]) -> ir.Value:
        return trace(self.formula.finish, lanes, tuple(totals), self.constants(lanes))

    def weigh(self, lanes: Lanes, value: ir.Value, first: Callable, second: Callable) -> ir.Value:
        """Bring in the spreads and divisors, given two readers of either."""
        if self.spread is None:
            return value
        divisors = [lanes.constant(0.5) if self.divisor is None else read(self.divisor) for read in (first, second)]
        return trace(weighed, lanes, value, first(self.spread), second(self.spread), *divisors)


@intrinsic
def tiles(_: Any, view: Any, rows: Any, panels: Any, used: Any, out: Any) -> Any:
    """out[r, lane] = distance from slot rows[r] to each lane, for ROWS rows and at least the lanes below `used`.

    A panel holds one line of lanes for each column of the points, then of the offsets if there are any, then one of
    spreads and one of divisors.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        table = Table(context, builder, view, arguments[0])
        width, totals = PANEL_BYTES * 8 // out.dtype.bitwidth, table.formula.totals
        lanes = Lanes(builder, context.get_value_type(out.dtype), width if totals <= HELD_ROWS else width // 2)
        count = table.held_rows
        slots, depth = data(context, builder, rows, arguments[1]), extent(context, builder, panels, arguments[2], 1)
        packed, results = data(context, builder, panels, arguments[2]), data(context, builder, out, arguments[4])
        stride = extent(context, builder, out, arguments[4], 1)
        tail = table.d if table.offsets is None else builder.add(table.d, table.d)
        lines = {table.points: I64(0), table.offsets: table.d, table.spread: tail}
        lines[table.divisor] = builder.add(tail, I64(1))
        if not table.dense:
            indirect.emit_tile(
                *table.elsewhere, table.points.pointer, slots, packed, depth, arguments[3], results, stride
            )
        if by_column := table.formula.counted and len(view[1]) > 2:
            look_up = indirect.emit_common(*table.elsewhere, table.points.pointer, table.d, slots, arguments[3])

        def line(array: Cells, column: ir.Value) -> ir.Value:
            lane = builder.and_(left, I64(width - lanes.width))
            within = builder.add(builder.mul(builder.add(lines[array], column), I64(width)), lane)
            return lanes.load(packed, builder.add(builder.mul(builder.sub(left, lane), depth), within))

        def pair(slot: ir.Value, column: ir.Value) -> tuple[ir.Value, ir.Value]:
            return table.operands(
                lanes, lambda array: line(array, column), lambda array: array.row(slot).repeat(lanes, column)
            )

        def first_cell(slot: ir.Value, array: Cells) -> ir.Value:
            return array.row(slot).repeat(lanes, I64(0))

        def sweep(source: Table, group: list[ir.Value]) -> list:
            def pairs(_: Lanes, column: ir.Value) -> list:
                return [pair(slot, column) for slot in group]

            add_up = partial(source.sweep, lanes, I64(0), table.summed, pairs, len(group), False)
            return source.with_counts(lanes, pairs, look_up(lanes, places, left, add_up) if by_column else add_up())

        def measure(cells: list[ir.Value], group: list[ir.Value]) -> list[ir.Value]:
            if not table.dense:
                return [lanes.load(results, at) for at in cells]
            sums = sweep(table, group)
            return [table.conclude(lanes, sums[r], partial(sweep, group=group[r : r + 1])) for r in range(count)]

        with (
            cgutils.for_range_slice(builder, I64(0), arguments[3], I64(lanes.width)) as (left, _),
            cgutils.for_range_slice(builder, I64(0), I64(ROWS), I64(count)) as (first, _),
        ):
            places = [builder.add(first, I64(r)) for r in range(count)]
            group = [builder.sext(builder.load(builder.gep(slots, [r])), I64) for r in places]
            cells = [builder.add(builder.mul(r, stride), left) for r in places]
            for at, slot, value in zip(cells, group, measure(cells, group), strict=True):
                value = table.weigh(lanes, value, lambda a: line(a, I64(0)), partial(first_cell, slot))
                lanes.store(value, results, at)

    return types.none(view, rows, panels, types.int64, out), generate


@intrinsic
def pair(_: Any, view: Any, i: Any, j: Any) -> Any:
    """The distance between two slots of a `Centres` view, or between two points of a `Members` view."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        table = Table(context, builder, view, arguments[0])
        single = Lanes(builder, F64, 1)

        def pairs(lanes: Lanes, column: ir.Value) -> list:
            first, second = (lambda a, at=at: a.row(at).load(lanes, column) for at in arguments[1:])
            return [table.operands(lanes, first, second)]

        first, second = (lambda array, at=at: single.load(array.pointer, at) for at in arguments[1:])
        value = (
            table.along(F64, pairs)
            if table.dense
            else indirect.emit_pair(*table.elsewhere, first(table.points), second(table.points))
        )
        return table.weigh(single, value, first, second)

    return types.float64(view, types.int64, types.int64), generate


def _gap(lanes: Lanes, low: ir.Value, high: ir.Value, other_low: ir.Value, other_high: ir.Value) -> tuple:
    """The gap between two intervals, as a formula's x and y."""
    ways = [lanes.apply("subtract", [low, other_high]), lanes.apply("subtract", [other_low, high])]
    return lanes.apply("maximum", [lanes.apply("maximum", ways), lanes.constant(0)]), lanes.constant(0)


@intrinsic
def apart(_: Any, view: Any, boxes: Any, i: Any, others: Any, j: Any) -> Any:
    """The view's formula across the gap between boxes[i] and others[j]. A box is a row of lows and one of highs."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        table = Table(context, builder, view, arguments[0])

        def pairs(lanes: Lanes, column: ir.Value) -> list:
            def side(at: int, high: int) -> ir.Value:
                row = builder.add(builder.shl(arguments[at + 1], I64(1)), I64(high))
                return lanes.load(data(context, builder, signature.args[at], arguments[at]), table.cell(row, column))

            return [_gap(lanes, side(1, 0), side(1, 1), side(3, 0), side(3, 1))]

        return table.along(context.get_value_type(boxes.dtype), pairs)

    return boxes.dtype(view, boxes, types.int64, others, types.int64), generate


@intrinsic
def gaps(_: Any, view: Any, corners: Any, boxes: Any, i: Any) -> Any:
    """As `apart`, between boxes[i] and each lane of `corners`, which is (d, WIDTH)."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        table, lanes = Table(context, builder, view, arguments[0]), Lanes(builder, F64, WIDTH)
        packed, box = data(context, builder, corners, arguments[1]), data(context, builder, boxes, arguments[2])
        rows = [builder.add(builder.shl(arguments[3], I64(1)), I64(high)) for high in range(2)]

        def pairs(lanes: Lanes, column: ir.Value) -> list:
            x = lanes.load(packed, builder.mul(column, I64(WIDTH)))
            return [_gap(lanes, x, x, *(lanes.repeat(box, table.cell(row, column)) for row in rows))]

        return table.finish(lanes, *table.sweep(lanes, I64(0), table.d, pairs, 1, False))

    return REALS(view, corners, boxes, types.int64), generate


@intrinsic
def leaf(_: Any, view: Any, point: Any, leaves: Any, index: Any, groups: Any, group: Any, out: Any) -> Any:
    """out = the formula from `point` to the lanes of leaves[index], or infinity where groups[index] is `group`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        table = Table(context, builder, view, arguments[0])
        lanes = Lanes(builder, context.get_value_type(out.dtype), LEAF)
        own, packed, labels, results = (
            data(context, builder, signature.args[at], arguments[at]) for at in (1, 2, 4, 6)
        )

        def pairs(lanes: Lanes, column: ir.Value) -> list:
            line = builder.mul(table.cell(arguments[3], column), I64(LEAF))
            return [(lanes.load(packed, line), lanes.repeat(own, column))]

        (totals,) = table.sweep(lanes, I64(0), table.d, pairs, 1, False)
        lane_groups = lanes.load(labels, builder.mul(arguments[3], I64(LEAF)))
        same = builder.icmp_signed("==", lane_groups, lanes.broadcast(arguments[5]))
        lanes.store(builder.select(same, lanes.constant(float("inf")), table.finish(lanes, totals)), results, I64(0))

    return types.none(view, point, leaves, types.int64, groups, types.int32, out), generate


@intrinsic
def update(_: Any, rule: Any, ac: Any, bc: Any, ab: Any, na: Any, nb: Any, nc: Any) -> Any:
    """The rule's distance from the union of a and b to c. It has the same bits wherever a loop is cut."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        beta = builder.load(builder.bitcast(data(context, builder, rule, arguments[0]), F64.as_pointer()))
        return trace(tagged(rule).update, Lanes(builder, F64, 1, fused=False), *arguments[1:], beta)

    return types.float64(rule, *[types.float64] * 6), generate


@intrinsic
def summary(_: Any, rule: Any, na: Any, nb: Any, spread_a: Any, spread_b: Any, square: Any) -> Any:
    """`Rule.summary`."""
    result = types.UniTuple(types.float64, 3)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return context.make_tuple(builder, result, trace(tagged(rule).summary, Lanes(builder, F64, 1), *arguments[1:]))

    return result(rule, *[types.float64] * 5), generate


@intrinsic
def is_ordinal(_: Any, rule: Any) -> Any:
    """`Rule.ordinal`, as a constant."""
    return types.boolean(rule), lambda context, *_: context.get_constant(types.boolean, tagged(rule).ordinal)
