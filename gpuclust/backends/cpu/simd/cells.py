"""Reading the rows of a table that is an array or a `LazyTable`, in kernels and in generated code."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from gpuclust.backends.cpu.simd.lanes import F64, I64, Lanes, data, extent
from gpuclust.core.jit import OPTIONS, frozen, u32
from gpuclust.core.lazy_table import LazyTable


class Lazy(NamedTuple):
    """A `LazyTable`, as compiled code takes it."""

    cells: np.ndarray
    picks: np.ndarray
    scales: np.ndarray | None
    shape: tuple[int, int]


def lower_table(table: Any, written: bool = False) -> Any:
    """An array, a `LazyTable` or None, for a kernel. Unless it is `written`, it may be the user's own."""
    if isinstance(table, LazyTable):
        return Lazy(lower_table(table.cells, written), table.picks, table.scales, table.shape)
    return table if written else frozen(table)


def row_of(table: Any, slot: int) -> tuple[np.ndarray, float]:
    """For kernels: a slot's cells, and what to multiply them by."""
    raise TypeError("only compiled code can call this")


def take_over(table: Any, kept: int, gone: int) -> None:
    """For kernels: in a lazy table, a kept slot that has no cells of its own gets those of the slot that goes."""
    raise TypeError("only compiled code can call this")


@overload(row_of, jit_options={**OPTIONS, "forceinline": True}, strict=False)
def _row_of(table: Any, slot: Any) -> Any:
    if isinstance(table, types.Array):
        return lambda table, slot: (table[u32(slot)], 1.0)
    if table[2] == types.none:
        return lambda table, slot: (table.cells[u32(table.picks[u32(slot)])], 1.0)
    return lambda table, slot: (table.cells[u32(table.picks[u32(slot)])], table.scales[u32(table.picks[u32(slot)])])


@overload(take_over, jit_options={**OPTIONS, "forceinline": True}, strict=False)
def _take_over(table: Any, kept: Any, gone: Any) -> Any:
    def in_lazy(table: Any, kept: int, gone: int) -> None:
        table.picks[kept] = table.picks[kept] or table.picks[gone]

    return (lambda table, kept, gone: None) if isinstance(table, types.Array) else in_lazy


class Cells:
    """Such a table in generated code. An array may have one dimension, and is then a column."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, table: ir.Value) -> None:
        self._builder, self._picks, self._scales = builder, None, None
        if not isinstance(kind, types.Array):
            self._picks, self._scales = (
                None if kind[at] == types.none else data(context, builder, kind[at], builder.extract_value(table, at))
                for at in (1, 2)
            )
            kind, table = kind[0], builder.extract_value(table, 0)
        self.pointer, self.has_columns = data(context, builder, kind, table), kind.ndim > 1
        self.width = extent(context, builder, kind, table, 1) if self.has_columns else I64(1)

    def row(self, slot: ir.Value) -> "Row":
        builder = self._builder
        pick = slot if self._picks is None else builder.sext(builder.load(builder.gep(self._picks, [slot])), I64)
        scale = None if self._scales is None else builder.load(builder.gep(self._scales, [pick]))
        return Row(builder.gep(self.pointer, [builder.mul(pick, self.width)]), scale)


class Row(NamedTuple):
    start: ir.Value
    scale: ir.Value | None

    def load(self, lanes: Lanes, column: ir.Value) -> ir.Value:
        """A column in each lane, from this one on."""
        cells = lanes.load(self.start, column)
        if self.scale is None:
            return cells
        # With no leave to fuse this product into a difference, a point has the same bits wherever it is read.
        return lanes.builder.fmul(lanes.builder.fpext(cells, lanes.vector(F64)), lanes.broadcast(self.scale))

    def repeat(self, lanes: Lanes, column: ir.Value) -> ir.Value:
        """One column in every lane."""
        if self.scale is None:
            return lanes.repeat(self.start, column)
        return lanes.broadcast(self.load(Lanes(lanes.builder, F64, 1), column))
