"""A formula on sparse rows (`gpuclust.measures.sparse.Rows`).

One pair merges the two rows' columns. A tile is far cheaper: each row knows its totals against a row of zeros, so
only the columns that a pair shares need correcting, and one look-up finds those for all the tile's rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic

from gpuclust.backends.cpu.lanes import F64, I64, ROWS, Lanes, data
from gpuclust.backends.cpu.lower import constants_of, tagged
from gpuclust.backends.cpu.steps import add, finish, lane_row, release, start, zeros
from gpuclust.jit import MIX, helper, i64, u64
from gpuclust.trace import trace

_KEPT = 2.0**-6  # a total that corrections bring below this share of itself has lost digits, and is made afresh


@helper
def merged(metric: Any, i: int, j: int) -> float:
    """Walk the two rows' columns together, in ascending order."""
    tag, rows = metric
    totals, s, t, s_end, t_end = start(tag), rows.starts[i], rows.starts[j], rows.starts[i + 1], rows.starts[j + 1]
    while s < s_end and t < t_end:
        a, b, x, y = rows.columns[u64(s)], rows.columns[u64(t)], rows.values[u64(s)], rows.values[u64(t)]
        totals = add(tag, totals, x * (a <= b), y * (b <= a), rows.weights[u64(min(a, b))])
        s, t = s + (a <= b), t + (b <= a)
    for at in range(s, s_end):
        totals = add(tag, totals, rows.values[u64(at)], 0.0, rows.weights[u64(rows.columns[u64(at)])])
    for at in range(t, t_end):
        totals = add(tag, totals, 0.0, rows.values[u64(at)], rows.weights[u64(rows.columns[u64(at)])])
    return finish(tag, totals)


@intrinsic
def _correct(_: Any, tag: Any, changes: Any, cells: Any, hits: Any, count: Any, rows: Any) -> Any:
    """For each total, a line of `changes`: what meeting a row does for the ROWS rows whose lines are in `cells`.

    The row shares count / 2 columns with them. For each, `hits` has its line and where the row stores it.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        lanes, formula = Lanes(builder, F64, ROWS), tagged(tag)
        constants, zero = constants_of(context, builder, tag, arguments[0])(lanes), lanes.constant(0)
        sums = [cgutils.alloca_once_value(builder, zero) for _ in range(formula.totals)]
        columns, values, weights = (
            data(context, builder, rows[at], builder.extract_value(arguments[5], at))
            for at in map(rows.fields.index, ("columns", "values", "weights"))
        )
        with cgutils.for_range_slice(builder, I64(0), arguments[4], I64(2)) as (hit, _):
            place, at = (builder.load(builder.gep(arguments[3], [builder.add(hit, I64(k))])) for k in range(2))
            x = lanes.load(arguments[2], builder.mul(place, I64(ROWS)))
            y, weight = lanes.repeat(values, at), lanes.repeat(weights, builder.load(builder.gep(columns, [at])))
            terms = (trace(formula.terms, lanes, *pair, weight, constants) for pair in ((x, y), (x, zero), (zero, y)))
            # No product is fused into these sums, so they are the same for (y, x), and exactly 0 where x is.
            for total, together, left, right in zip(sums, *terms, strict=True):
                change = builder.fsub(together, builder.fadd(left, right))
                builder.store(builder.fadd(builder.load(total), change), total)
        for line, total in enumerate(sums):
            lanes.store(builder.load(total), arguments[1], I64(line * ROWS))

    return types.none(tag, changes, cells, hits, types.int64, rows), generate


@helper
def _probe(places: Any, bits: int, columns: Any, column: int) -> int:
    """Where the hash table has this column's place in `columns`, or else a 0."""
    at = i64((u64(column) * MIX) >> u64(64 - bits))
    # A place of 0 is as likely as not, so it must not cost a branch of its own.
    while min(u64(places[at]), u64(columns[places[at]] ^ column)):
        at = (at + 1) & ((1 << bits) - 1)
    return at


@helper
def tile(metric: Any, points: Any, slots: Any, panels: Any, depth: int, used: int, out: Any, stride: int) -> None:
    """For a formula that sums its terms."""
    tag, rows = metric
    stored, bits, totals = 1, 4, start(tag)
    for r in range(ROWS):
        stored += rows.starts[int(points[slots[r]]) + 1] - rows.starts[int(points[slots[r]])]
    while 1 << bits < 32 * stored:
        bits += 1
    # Each column that any of the ROWS rows stores gets a place from 1 on, and there a line of their cells.
    places, columns, cells = zeros(1 << bits, np.int32), zeros(stored, np.int64), zeros(ROWS * stored, np.float64)
    hits, changes, taken = zeros(2 * stored, np.int64), zeros(ROWS * len(totals), np.float64), 0
    for r in range(ROWS):
        i = int(points[slots[r]])
        for s in range(rows.starts[i], rows.starts[i + 1]):
            at = _probe(places, bits, columns, rows.columns[u64(s)])
            new = places[at] == 0
            taken += new
            places[at] += taken * new
            columns[places[at]], cells[places[at] * ROWS + r] = rows.columns[u64(s)], rows.values[u64(s)]
    for lane in range(used):
        j, count = lane_row(panels, depth, lane), 0
        for t in range(rows.starts[j], rows.starts[j + 1]):
            place = places[_probe(places, bits, columns, rows.columns[u64(t)])]
            hits[count], hits[count + 1] = place, t
            count += 2 * (place != 0)
        _correct(tag, changes, cells, hits, count, rows)
        for r in range(ROWS):
            i, sound = u64(points[slots[r]]), True
            for k in range(len(totals)):
                apart = rows.alone[i, 0, k] + rows.alone[u64(j), 1, k]
                totals = tuple_setitem(totals, k, apart + changes[k * ROWS + r])
                sound &= abs(totals[k]) >= _KEPT * abs(apart)
            out[r * stride + lane] = finish(tag, totals) if sound else merged(metric, i64(i), j)
    release(places), release(columns), release(cells), release(hits), release(changes)
