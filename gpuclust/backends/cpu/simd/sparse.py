"""A formula on sparse rows (`gpuclust.measures.sparse.Rows`).

One pair merges the two rows' columns. A tile is far cheaper: each row knows its totals against a row of zeros, so
only the columns that a pair shares need correcting, and an index of the packed rows by column leads straight to those.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd.lanes import F64, I64, ROWS, Lanes, data
from gpuclust.backends.cpu.simd.lower import constants_of, tagged
from gpuclust.backends.cpu.simd.steps import add, count_ones, finish, lane_row, needs_second, second_constants, start
from gpuclust.core.jit import aligned, helper, i64, u64
from gpuclust.measures.bits import words
from gpuclust.measures.formulas import Metric
from gpuclust.measures.trace import trace

_KEPT = 2.0**-6  # a total that corrections bring below this share of itself has lost digits, and is made afresh


class Index(NamedTuple):
    """One thread's scratch. A *set* has a row for every 64 numbers: their bits, and how many members come before."""

    stored: np.ndarray  # the set of columns that the lanes store; a column's rank there is its *place*
    bounds: np.ndarray  # where each place's cells start
    lanes: np.ndarray  # by cell: its lane, counted back from the last, so that a tile can leave out the first ones
    values: np.ndarray  # by cell
    # For one tile:
    met: np.ndarray  # the set of places that its rows store too; a place's rank there is its *line*
    hits: np.ndarray  # for each of their cells in such a place: the place, the cell, and which of the rows has it
    places: np.ndarray  # by line
    weights: np.ndarray  # by line
    lines: np.ndarray  # (lines, ROWS): the rows' values; 0 between tiles
    changes: np.ndarray  # (lanes, totals, ROWS): what shared columns do to the totals; 0 between tiles


def has_index(metric: Metric) -> bool:
    return metric.formula.layout == "sparse" and metric.formula.reduce is np.add


def new_index(metric: Metric, points: np.ndarray, lanes: int) -> Index:
    """With room for any `lanes` of these points."""
    rows, numbers = metric.columns, points.ravel().astype(np.intp)
    counts = rows.starts[numbers + 1] - rows.starts[numbers]
    cells = int((counts if len(counts) <= lanes else np.partition(counts, -lanes)[-lanes:]).sum())
    places = min(cells, len(rows.weights))
    hits = ROWS * min(places, rows.longest)
    lines = min(places, hits)
    zeros = aligned((lines + lanes * metric.formula.totals, ROWS), np.float64)
    zeros.fill(0.0)
    return Index(
        np.empty((words(len(rows.weights)), 2), np.uint64),
        np.empty(places + 2, np.uint32),
        np.empty(cells, np.uint32),
        np.empty(cells),
        np.empty((words(places), 2), np.uint64),
        np.empty((hits + 1, 3), np.uint64),
        np.empty(lines, np.uint64),
        np.empty(lines),
        zeros[:lines],
        zeros[lines:].reshape(lanes, -1, ROWS),
    )


@helper
def _walk(tag: Any, second: Any, rows: Any, values: np.ndarray, i: int, j: int) -> Any:
    """Walk the two rows' columns together, in ascending order, and return their totals."""
    totals = start(tag, second)
    s, t, s_end, t_end = rows.starts[i], rows.starts[j], rows.starts[i + 1], rows.starts[j + 1]
    while s < s_end and t < t_end:
        a, b, x, y = rows.columns[u64(s)], rows.columns[u64(t)], values[u64(s)], values[u64(t)]
        totals = add(tag, second, totals, x * (a <= b), y * (b <= a), rows.weights[u64(min(a, b))])
        s, t = s + (a <= b), t + (b <= a)
    for at in range(s, s_end):
        totals = add(tag, second, totals, values[u64(at)], 0.0, rows.weights[u64(rows.columns[u64(at)])])
    for at in range(t, t_end):
        totals = add(tag, second, totals, 0.0, values[u64(at)], rows.weights[u64(rows.columns[u64(at)])])
    return totals


@helper
def merged(metric: Any, i: int, j: int) -> float:
    """The distance between two rows."""
    tag, rows = metric
    totals = _walk(tag, None, rows, rows.values, i, j)
    if not needs_second(tag, totals):
        return finish(tag, None, totals)
    second = second_constants(tag, totals, rows.factors[i], rows.factors[j])
    return finish(tag, second, _walk(tag, second, rows, rows.exact, i, j))


@helper
def _clear(members: np.ndarray) -> None:
    for word in range(len(members)):
        members[word, 0] = 0


@helper
def _include(members: np.ndarray, number: np.uint64) -> None:
    members[number >> u64(6), 0] |= u64(1) << (number & u64(63))


@helper
def _count(members: np.ndarray) -> int:
    """The size of a set, which then can give ranks."""
    total = 0
    for word in range(len(members)):
        members[word, 1] = total
        total += count_ones(members[word, 0])
    return total


@helper
def _rank(members: np.ndarray, number: np.uint64) -> tuple[np.uint64, np.uint64]:
    """How many members are below this number, and 1 if it is one."""
    upto = members[number >> u64(6), 0] << (~number & u64(63))
    return members[number >> u64(6), 1] + u64(count_ones(upto << u64(1))), upto >> u64(63)


@helper
def fill_index(metric: Any, points: Any, slots: Any, used: int, index: Index) -> None:
    """A counting sort of the lanes' cells by column, in three sweeps."""
    rows, bounds, places = metric[1], index.bounds, 0
    _clear(index.stored)
    for sweep in range(3):
        for back in range(used):
            j = int(points[slots[used - 1 - back], 0])
            for t in range(rows.starts[j], rows.starts[j + 1]):
                if sweep == 0:
                    _include(index.stored, u64(rows.columns[u64(t)]))
                    continue
                bound = _rank(index.stored, u64(rows.columns[u64(t)]))[0] + u64(3 - sweep)
                if sweep == 2:
                    index.lanes[bounds[bound]], index.values[bounds[bound]] = back, rows.values[u64(t)]
                bounds[bound] += 1
        places, total = places or _count(index.stored), 0
        for at in range(places + 2 if sweep < 2 else 0):
            bounds[at] = total = total + bounds[at] * sweep


@intrinsic
def _correct(_: Any, tag: Any, index: Any, line: Any, first: Any, last: Any, used: Any) -> Any:
    """Add to `changes` what one line does against this range of the index's cells."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes, formula = Lanes(builder, F64, ROWS), tagged(tag)
        constants, zero = constants_of(context, builder, tag, arguments[0])(lanes), lanes.constant(0)
        backs, values, weights, lines, changes = (
            data(context, builder, index[at], builder.extract_value(arguments[1], at))
            for at in map(index.fields.index, ("lanes", "values", "weights", "lines", "changes"))
        )
        line, first, last, used = arguments[2:]
        x, weight = lanes.load(lines, builder.mul(line, I64(ROWS))), lanes.repeat(weights, line)
        lefts, done = trace(formula.terms, lanes, x, zero, weight, constants), builder.append_basic_block()
        with cgutils.for_range_slice(builder, first, last, I64(1)) as (cell, _):
            back = builder.zext(builder.load(builder.gep(backs, [cell])), I64)
            with cgutils.if_unlikely(builder, builder.icmp_signed(">=", back, used)):
                builder.branch(done)
            y, start = lanes.repeat(values, cell), builder.mul(back, I64(formula.totals * ROWS))
            terms = (trace(formula.terms, lanes, own, y, weight, constants) for own in (x, zero))
            # No product is fused into these sums, so they are the same for (y, x), and exactly 0 where x is.
            for k, (left, together, right) in enumerate(zip(lefts, *terms, strict=True)):
                at, change = builder.add(start, I64(k * ROWS)), builder.fsub(together, builder.fadd(left, right))
                lanes.store(builder.fadd(lanes.load(changes, at), change), changes, at)
        builder.branch(done)
        builder.position_at_end(done)

    return types.none(tag, index, *[types.int64] * 4), generate


@helper
def _gather(rows: Any, index: Index, points: Any, slots: Any) -> int:
    """Lay out the tile's rows in lines, and return how many there are.

    Lines ascend by column, so that a pair's sum has the same order in any tile.
    """
    hits, count = index.hits, u64(0)
    for r in range(ROWS):
        i = int(points[slots[r]])
        for s in range(rows.starts[i], rows.starts[i + 1]):
            place, found = _rank(index.stored, u64(rows.columns[u64(s)]))
            hits[count, 0], hits[count, 1], hits[count, 2] = place, s, r
            count += found  # as likely as not, so it must not cost a branch
    _clear(index.met)
    for hit in range(count):
        _include(index.met, hits[hit, 0])
    lines = _count(index.met)
    for hit in range(count):
        line, cell = _rank(index.met, hits[hit, 0])[0], hits[hit, 1]
        index.places[line], index.weights[line] = hits[hit, 0], rows.weights[u64(rows.columns[cell])]
        index.lines[line, hits[hit, 2]] = rows.values[cell]
    return lines


@helper
def tile(metric: Any, points: Any, slots: Any, panels: Any, depth: int, used: int, out: Any, stride: int) -> None:
    """For a formula that sums its terms. The index follows the rows in `metric`."""
    tag, rows, index = metric
    totals = start(tag, None)
    for line in range(_gather(rows, index, points, slots)):
        _correct(tag, index, line, index.bounds[index.places[line]], index.bounds[index.places[line] + u64(1)], used)
        for r in range(ROWS):
            index.lines[line, r] = 0.0
    for lane in range(used):
        j, back = lane_row(panels, depth, lane), u64(used - 1 - lane)
        for r in range(ROWS):
            i, sound = i64(points[slots[r]]), True
            for k in range(len(totals)):
                apart = rows.alone[u64(i), 0, k] + rows.alone[u64(j), 1, k]
                totals = tuple_setitem(totals, k, apart + index.changes[back, k, r])
                index.changes[back, k, r] = 0.0
                sound &= abs(totals[k]) >= _KEPT * abs(apart)
            sound &= not needs_second(tag, totals)
            out[r * stride + lane] = finish(tag, None, totals) if sound else merged((tag, rows), i, j)
