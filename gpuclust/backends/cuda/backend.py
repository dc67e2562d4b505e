"""`CudaBackend`: the back-end protocol on one GPU. The contracts are in `gpuclust.backends.protocol`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from gpuclust.backends.cuda import device, layout, members, merging, tiles, tree
from gpuclust.backends.cuda.budget import batches, lone_pairs
from gpuclust.backends.cuda.card import Card, read_card
from gpuclust.backends.cuda.codegen import rule_code, view_code
from gpuclust.backends.cuda.launch import kernel
from gpuclust.backends.cuda.screen import CudaScreen
from gpuclust.backends.cuda.sweep import WARP
from gpuclust.backends.protocol import Item, Result
from gpuclust.backends.views import SAME, Array, Centres, Line, Lists, Members, Stored, View, along
from gpuclust.core.merges import Merges
from gpuclust.rules import Rule

_UNPOOLED_BYTES = 2**28  # left for what does not come from the pool: compiled code and cuBLAS's workspace


class CudaBackend:
    """Runs on the GPU that holds the array `like`, or else on the current one, and on its current stream."""

    name = "cuda"
    on_host = False
    threads = 1
    symmetric_cost = 1.0
    cluster = ""

    def __init__(self, like: Any = None) -> None:
        import cupy

        self.xp = cupy
        self.chunk = 2**24
        self.scratch = 2**30
        self._device = cupy.cuda.Device(device.device_of(like))

    @property
    def card(self) -> Card:
        return read_card(self._device.id)

    def __enter__(self) -> Self:
        # One small array cut from a cached block pins all of it, so a large cache would count as free and not be so.
        with self._device:
            pool = self.xp.get_default_memory_pool()
            if pool.free_bytes() > self._device.mem_info[0] // 4:
                pool.free_all_blocks()
        # Not the device's own context manager, which must be left on the thread that entered it.
        self._previous = self.xp.cuda.runtime.getDevice()
        self.xp.cuda.runtime.setDevice(self._device.id)
        return self

    def __exit__(self, *exception: object) -> None:
        """Waits, because another library may reuse an input's memory, or read a result, on a stream of its own."""
        try:
            if exception[0] is None:
                self.xp.cuda.get_current_stream().synchronize()
        finally:
            self.xp.cuda.runtime.setDevice(self._previous)

    def free_memory(self) -> int:
        with self._device:
            pool = self.xp.get_default_memory_pool()
            unused, total = self._device.mem_info
            free = max(unused + pool.free_bytes() - min(_UNPOOLED_BYTES, total // 16), 0)
            return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def asarray(self, array: Any) -> Array:
        return device.to_device(array)

    def to_host(self, array: Array) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else self.asarray(array).get()

    def each(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return [function(item) for item in items]

    def minimum_at(self, least: Array, places: Array, values: Array) -> None:
        """`np.minimum.at` for float64 without NaN, at int32 places. CuPy's own rounds the result to float32."""
        kernel("minimum_at.cu", "minimum_at").over(len(places), least, places, values, len(places))

    def duplicates(self, points: Array) -> Array:
        return layout.duplicates(self.xp, points)

    def arrange(self, points: Array) -> Array:
        return layout.arrange(self.xp, points)

    def load(self, source: Stored, scale: float, squared: bool, inertia: Array | None) -> Array:
        return layout.load(self.xp, source, scale, squared, inertia)

    def tabulate(self, view: View, slots: Array, line: Line = SAME, out: Any = None) -> Array:
        if isinstance(view, Members):
            return along(line, members.tabulate(self.xp, self.scratch, view, slots), out)
        return along(line, tiles.tabulate(self.xp, view, slots, out))

    def cross(self, view: View, rows: Array, columns: Array, line: Line = SAME, out: Any = None) -> Array:
        if isinstance(view, Members):
            return along(line, members.cross(self.xp, self.scratch, view, rows, columns), out)
        return along(line, tiles.cross(self.xp, view, rows, columns, out))

    def scan(self, view: View, lists: Lists, rows: Array, targets: Array, groups: Array | None = None) -> None:
        if isinstance(view, Members):
            members.scan(self.xp, self.scratch, view, lists, rows, targets, groups)
        else:
            tiles.scan(self.xp, self.scratch, view, lists, rows, targets, groups)

    def descend(
        self,
        view: Centres,
        lists: Lists,
        rows: Array,
        targets: Array,
        groups: Array | None = None,
        ceilings: Array | None = None,
    ) -> None:
        tree.descend(self.xp, view, lists, rows, targets, groups, ceilings)

    def screen(self, view: Centres) -> CudaScreen:
        return CudaScreen(self, view)

    def settle(
        self, view: View, lists: Lists, rows: Array, parents: Array | None = None, groups: Array | None = None
    ) -> None:
        if isinstance(view, Members):
            members.settle(self.xp, view, lists, rows, parents, groups)
            return
        launch = kernel("settle.cu", "settle", view_code(view))
        # A warp takes two passes, each as long as if all its lanes measured a pair.
        for batch in batches(self.xp, len(rows), lone_pairs(view) // (2 * WARP)):
            own = rows[batch]
            launch.over(len(own), view, lists, own, len(own), parents, groups, threads_each=WARP)

    def shorten(self, edges: Merges, lists: Lists, rows: Array, groups: Array) -> Array:
        xp, before = self.xp, edges.height.copy()
        owners, near, dist = groups.take(rows), lists.near.take(rows), lists.dist.take(rows)
        proven = groups.take(xp.where(near < 0, rows, near)) != owners
        self.minimum_at(edges.height, owners, xp.where(proven, dist, np.inf))
        least, first = edges.height.take(owners), xp.full(len(before), len(groups) - 1, np.int32)
        xp.minimum.at(first, owners, xp.where(proven & (dist == least), rows, np.int32(len(groups) - 1)))
        for ends, shorter in ((edges.kept, first), (edges.gone, lists.near.take(first))):
            ends[:] = xp.where(edges.height < before, shorter, ends)
        return rows[~proven & (dist < least)]

    def inherit(self, lists: Lists, rule: Rule, merges: Merges, sizes: Array, parents: Array, lightest: float) -> None:
        launch = kernel("inherit.cu", "inherit", rule_code(rule))
        launch.over(len(merges.kept), lists, rule, merges, sizes, parents, lightest, threads_each=WARP)

    def merge(self, view: Stored | Centres, rule: Rule, merges: Merges, sizes: Array, chained: bool = False) -> None:
        if isinstance(view, Stored):
            merging.merge_stored(self.xp, view, rule, merges, sizes)
        else:
            merging.merge_centres(view, rule, merges, sizes, chained)

    def ordered(
        self, view: Stored | Centres, rule: Rule, sizes: Array, ceiling: float = np.inf, lists: Lists | None = None
    ) -> Iterator[Merges]:
        return merging.ordered(self.xp, view, rule, sizes, ceiling, lists)
