"""Formulas whose points only name a row that lies elsewhere: sparse rows, ranks with gaps, and Python functions.

Each layout is one function of two row numbers. `arithmetic` calls it in place of its loop over columns, so every
view and search works for these rows too.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.lanes import F64, I64, Lanes
from gpuclust.backends.cpu.lower import constants_of, tagged
from gpuclust.jit import helper, u32, u64
from gpuclust.measures import function
from gpuclust.trace import trace

_malloc = types.ExternalFunction("malloc", types.CPointer(types.int32)(types.intp))
_free = types.ExternalFunction("free", types.none(types.CPointer(types.int32)))


@intrinsic
def _start(_: Any, tag: Any) -> Any:
    """The formula's totals before any column."""
    kind = types.UniTuple(types.float64, tagged(tag).totals)
    return kind(tag), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def _add(_: Any, tag: Any, totals: Any, x: Any, y: Any, column: Any) -> Any:
    """The totals after one more column."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        formula, lanes = tagged(tag), Lanes(builder, F64, 1)
        terms = trace(formula.terms, lanes, *arguments[2:], constants_of(context, builder, tag, arguments[0])(lanes))
        pairs = zip(terms, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        return context.make_tuple(builder, totals, [lanes.apply(formula.reduce.__name__, pair) for pair in pairs])

    return totals(tag, totals, *[types.float64] * 3), generate


@intrinsic
def _finish(_: Any, tag: Any, totals: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        lanes, values = Lanes(builder, F64, 1), tuple(cgutils.unpack_tuple(builder, arguments[1]))
        return trace(tagged(tag).finish, lanes, values, constants_of(context, builder, tag, arguments[0])(lanes))

    return types.float64(tag, totals), generate


@helper
def _sparse(metric: Any, i: int, j: int) -> float:
    """Walk the two rows' columns together, in ascending order."""
    tag, rows = metric
    totals, s, t, s_end, t_end = _start(tag), rows.starts[i], rows.starts[j], rows.starts[i + 1], rows.starts[j + 1]
    while s < s_end and t < t_end:
        a, b, x, y = rows.columns[u64(s)], rows.columns[u64(t)], rows.values[u64(s)], rows.values[u64(t)]
        totals = _add(tag, totals, x * (a <= b), y * (b <= a), rows.weights[u64(min(a, b))])
        s, t = s + (a <= b), t + (b <= a)
    for at in range(s, s_end):
        totals = _add(tag, totals, rows.values[u64(at)], 0.0, rows.weights[u64(rows.columns[u64(at)])])
    for at in range(t, t_end):
        totals = _add(tag, totals, 0.0, rows.values[u64(at)], rows.weights[u64(rows.columns[u64(at)])])
    return _finish(tag, totals)


@helper
def _ranks(metric: Any, i: int, j: int) -> float:
    """The cosine of the centred ranks among the columns that both rows have.

    runs[i] holds row i's columns by ascending value, then by column the start and the end in that order of the
    cell's equals. For a gap both are 0.
    """
    tag, runs = metric
    d = runs.shape[2]
    before = _malloc(8 * (d + 1))  # for each place in the two rows' orders in turn, the shared columns before it
    before[0] = before[1] = shared_x = shared_y = 0
    for t in range(d):
        a, b = u32(runs[i, 0, t]), u32(runs[j, 0, t])
        shared_x += (runs[i, 2, a] > 0) & (runs[j, 2, a] > 0)
        shared_y += (runs[i, 2, b] > 0) & (runs[j, 2, b] > 0)
        before[2 * t + 2], before[2 * t + 3] = shared_x, shared_y
    xy = xx = yy = 0.0
    for c in range(d):
        both = (runs[i, 2, c] > 0) & (runs[j, 2, c] > 0)
        x = float((before[2 * runs[i, 1, c]] + before[2 * runs[i, 2, c]] - shared_x) * both)
        y = float((before[2 * runs[j, 1, c] + 1] + before[2 * runs[j, 2, c] + 1] - shared_x) * both)
        xy, xx, yy = xy + x * y, xx + x * x, yy + y * y
    _free(before)
    return _finish(tag, (xy, xx, yy))


@intrinsic
def _ask(_: Any, ticket: Any, i: Any, j: Any) -> Any:
    """`function.ask`, under the GIL. Its exceptions, Ctrl-C among them, leave the kernel as they are."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        python = context.get_python_api(builder)
        state = python.gil_ensure()
        objects = [
            python.unserialize(python.serialize_object(function.ask)),
            *map(python.long_from_longlong, arguments),
        ]
        result = python.call_function_objargs(objects[0], objects[1:])
        for item in objects:
            python.decref(item)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(state)
            context.call_conv.return_exc(builder)
        value = python.float_as_double(result)
        python.decref(result)
        python.gil_release(state)
        return value

    return types.float64(*[types.int64] * 3), generate


@helper
def _function(metric: Any, i: int, j: int) -> float:
    return _ask(int(metric[1][0]), i, j)


_LAYOUTS = {"sparse": _sparse, "ranks": _ranks, "function": _function}


def measure(context: Any, builder: ir.IRBuilder, kind: Any, metric: ir.Value, *points: ir.Value) -> ir.Value:
    """Emit the distance between two points, which are row numbers as reals."""
    signature = types.float64(kind, types.int64, types.int64)
    compiled = _LAYOUTS[tagged(kind[0]).layout].get_compile_result(signature)
    context.add_linking_libs([compiled.library])
    rows = [builder.fptosi(point, I64) for point in points]
    return context.call_internal(builder, compiled.fndesc, compiled.signature, [metric, *rows])
