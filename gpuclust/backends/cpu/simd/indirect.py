"""Formulas whose points only name a row that lies elsewhere: sparse rows, incomplete ranks, and Python functions.

Each layout is a function of two row numbers. `arithmetic` calls it in place of its loop over columns, so every view
and search works for these rows too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust.backends.cpu.simd import bit_columns, sparse
from gpuclust.backends.cpu.simd.lanes import F64, I64, ROWS, Lanes, data, extent
from gpuclust.backends.cpu.simd.lower import tagged
from gpuclust.backends.cpu.simd.steps import finish, lane_row, release, zeros
from gpuclust.core.jit import helper, u32
from gpuclust.measures import function
from gpuclust.measures.formulas import Metric


@helper
def _ranks(metric: Any, i: int, j: int) -> float:
    """The cosine of the centred ranks among the columns that both rows have.

    runs[i] holds row i's columns by ascending value, then by column the start and the end in that order of the
    cell's equals. For a missing value both are 0.
    """
    tag, runs = metric
    d = runs.shape[2]
    before = zeros(2 * (d + 1), np.int32)  # shared columns before each place in the two orders, interleaved
    shared_x = shared_y = 0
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
    release(before)
    return finish(tag, None, (xy, xx, yy))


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


def _pair_by_pair(between: Any) -> Any:
    def tile(metric: Any, points: Any, slots: Any, panels: Any, depth: int, used: int, out: Any, stride: int) -> None:
        for r in range(ROWS):
            for lane in range(used):
                at = r * stride + lane
                if r and slots[r] == slots[r - 1]:  # a tile is padded with repeats
                    out[at] = out[at - stride]
                else:
                    out[at] = between(metric, int(points[slots[r]]), lane_row(panels, depth, lane))

    tile.__qualname__ += between.__name__
    return helper(tile)


_PAIRS = {"sparse": sparse.merged, "ranks": _ranks, "function": _function}
_TILES = {layout: _pair_by_pair(between) for layout, between in _PAIRS.items()}
_REALS = types.CPointer(types.float64)


def _call(context: Any, builder: ir.IRBuilder, target: Any, signature: Any, arguments: Sequence[ir.Value]) -> ir.Value:
    compiled = target.get_compile_result(signature)
    context.add_linking_libs([compiled.library])
    return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)


def emit_pair(context: Any, builder: ir.IRBuilder, kind: Any, metric: ir.Value, *points: ir.Value) -> ir.Value:
    """The distance between two points, which are row numbers as reals."""
    signature, rows = types.float64(kind, types.int64, types.int64), [builder.fptosi(point, I64) for point in points]
    return _call(context, builder, _PAIRS[tagged(kind[0]).layout], signature, [metric, *rows])


def has_index(metric: Metric) -> bool:
    """Whether a tile can gain from having its lanes by column."""
    return metric.formula.counted or sparse.has_index(metric)


def new_index(metric: Metric, points: np.ndarray, lanes: int) -> Any:
    """With room for any `lanes` of these points."""
    if metric.formula.counted:
        return bit_columns.new_bit_columns(points.shape[1] - 1, lanes)
    return sparse.new_index(metric, points, lanes)


@intrinsic
def fill_index(_: Any, view: Any, slots: Any, used: Any, index: Any) -> Any:
    """Put the first slots into the index, if there is one. Other views compile nothing for it."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        if index != types.none:
            points, metric = cgutils.unpack_tuple(builder, arguments[0])[:2]
            called = types.none(view[1], view[0], *signature.args[1:])
            target = bit_columns.fill if tagged(view[1][0]).counted else sparse.fill_index
            _call(context, builder, target, called, [metric, points, *arguments[1:]])

    return types.none(view, slots, types.int64, index), generate


@intrinsic
def indexed(_: Any, view: Any, index: Any) -> Any:
    """The view with the index, if there is one, as the last part of its metric."""
    if index == types.none:
        return view(view, index), lambda context, builder, signature, arguments: arguments[0]
    metric = types.Tuple([*view[1], index])
    kind = types.NamedTuple([view[0], metric, *view.types[2:]], view.instance_class)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        parts = cgutils.unpack_tuple(builder, arguments[0])
        parts[1] = context.make_tuple(builder, metric, [*cgutils.unpack_tuple(builder, parts[1]), arguments[1]])
        return context.make_tuple(builder, kind, parts)

    return kind(view, index), generate


def emit_common(context: Any, builder: ir.IRBuilder, kind: Any, metric: ir.Value, *arguments: ir.Value) -> Callable:
    """Call `bit_columns.count_common`. Returns a reader of its counts, which falls back on `add_up` if it made none."""
    index, at = builder.extract_value(metric, 2), bit_columns.BitColumns._fields.index("common")
    signature = types.int64(kind[2], _REALS, types.int64, types.CPointer(types.int32), types.int64)
    common = context, builder, kind[2][at], builder.extract_value(index, at)
    first = _call(context, builder, bit_columns.count_common, signature, [index, *arguments])
    counts, pitch = builder.gep(data(*common), [first]), extent(*common, 1)

    def look_up(lanes: Lanes, rows: list[ir.Value], left: ir.Value, add_up: Callable[[], list]) -> list:
        cells = [cgutils.alloca_once(builder, lanes.vector(F64)) for _ in rows]
        with builder.if_else(builder.icmp_signed(">=", first, I64(0))) as (counted, otherwise):
            with counted:
                for cell, row in zip(cells, rows, strict=True):
                    octets = lanes.load(counts, builder.add(builder.mul(row, pitch), left))
                    builder.store(builder.uitofp(octets, lanes.vector(F64)), cell)
            with otherwise:
                for cell, (total,) in zip(cells, add_up(), strict=True):
                    builder.store(total, cell)
        return [[builder.load(cell)] for cell in cells]

    return look_up


def emit_tile(context: Any, builder: ir.IRBuilder, kind: Any, metric: ir.Value, *arguments: ir.Value) -> None:
    """`arithmetic.tiles` for the used lanes, given the pointers and sizes that `sparse.tile` takes."""
    target = sparse.tile if len(kind) > 2 else _TILES[tagged(kind[0]).layout]
    signature = types.none(kind, _REALS, types.CPointer(types.int32), _REALS, *[types.int64] * 2, _REALS, types.int64)
    _call(context, builder, target, signature, [metric, *arguments])
