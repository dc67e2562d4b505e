"""`CudaBackend`: the back-end protocol on one GPU. The contracts are in `gpuclust.backends.protocol`."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from gpuclust.backends.cuda import assembly, device, layout, members, merging, tiles, tree
from gpuclust.backends.cuda.budget import batches, lone_pairs
from gpuclust.backends.cuda.card import Card, read_card
from gpuclust.backends.cuda.codegen import rule_code, view_code
from gpuclust.backends.cuda.launch import kernel
from gpuclust.backends.cuda.rounds import Bookkeeper
from gpuclust.backends.cuda.screen import CudaScreen, possible, precisions
from gpuclust.backends.cuda.sweep import WARP, Request
from gpuclust.backends.cuda.tuning import tuning
from gpuclust.backends.protocol import Precision
from gpuclust.backends.tuning import Tuning
from gpuclust.backends.views import SAME, Array, Centres, Line, Lineage, Lists, Members, Stored, View, along
from gpuclust.core.assembly import Assembler, HostAssembler
from gpuclust.core.merges import Merges
from gpuclust.rules import Rule

_UNPOOLED_BYTES = 2**28  # left for what does not come from the pool: compiled code and cuBLAS's workspace
_WORTH_ASSEMBLING = 2**16  # rows, which take the host about five milliseconds


class CudaBackend:
    """Runs on the GPU that holds the array `like`, or else on the current one, and on its current stream."""

    name = "cuda"
    on_host = False
    threads = 1
    symmetric_cost = 1.0
    widest_lists = WARP
    cluster = ""
    free_share = 0.95  # `free_memory` leaves a margin already, and a job that runs out tries again with less

    def __init__(self, like: Any = None) -> None:
        import cupy

        self.xp = cupy
        self.chunk = 2**24
        self.scratch = 2**30
        self._allowed = 0  # bytes beyond the last plan's own
        self._device = cupy.cuda.Device(device.device_of(like))
        self._bounds: dict[tuple, tiles.Source | None] = {}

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

    @cached_property
    def tuning(self) -> Tuning:
        return tuning(self.card)

    def limit(self, scratch: int, spare: int) -> None:
        self.scratch, self._allowed = min(self.scratch, scratch), scratch + spare

    def visits(self, view: Centres) -> None:
        return None

    def asarray(self, array: Any) -> Array:
        return device.to_device(array)

    def to_host(self, array: Array) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else self.asarray(array).get()

    def each[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return [function(item) for item in items]

    def assembler(self, rows: int) -> Assembler:
        roomy = rows >= _WORTH_ASSEMBLING and rows * assembly.ROW_BYTES <= min(self._allowed, self.free_memory())
        return assembly.CudaAssembler(self) if roomy else HostAssembler()

    def duplicates(self, points: Array) -> Array:
        return layout.duplicates(self.xp, points)

    def arrange(self, points: Array) -> Array:
        return layout.arrange(self.xp, points[:])

    def load(self, source: Stored, scale: float, squared: bool, divisor: Array | None) -> Array:
        return layout.load(self.xp, source, scale, squared, divisor)

    def tabulate(self, view: View, slots: Array, line: Line = SAME, out: Any = None) -> Array:
        if isinstance(view, Members):
            return along(line, members.tabulate(self.xp, self.scratch, view, slots), out)
        return along(line, tiles.tabulate(self.xp, view, slots, out))

    def cross(self, view: View, rows: Array, columns: Array, line: Line = SAME, out: Any = None) -> Array:
        if isinstance(view, Members):
            return along(line, members.cross(self.xp, self.scratch, view, rows, columns), out)
        return along(line, tiles.cross(self.xp, view, rows, columns, out))

    def scan(self, view: View, lists: Lists, rows: Array, targets: Array, groups: Array | None = None) -> None:
        def by_tiles(view: Stored | Centres) -> None:
            tiles.scan(self.xp, self.scratch, view, tiles.exact(view), lists, rows, targets, groups)

        if isinstance(view, Members):
            of_points = partial(by_tiles, view.table._replace(spread=view.slot_spread, divisor=view.slot_divisor))
            members.scan(self.xp, self.scratch, view, tiles.exact(view), lists, rows, targets, groups, of_points)
        else:
            by_tiles(view)
        self._settle(view, lists, Request(rows, exact=True))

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
        self._settle(view, lists, Request(rows, exact=True))

    def precisions(self, view: Centres | Members) -> list[Precision]:
        return precisions(view)

    def screen(self, view: Centres, precision: str = "single") -> Any:
        return CudaScreen(self, view, precision)

    def settle(
        self, view: View, lists: Lists, rows: Array, parents: Any = None, groups: Any = None, limit: Any = None
    ) -> None:
        self._settle(view, lists, Request(rows, parents, groups, limit))

    def _settle(self, view: View, lists: Lists, request: Request) -> None:
        if isinstance(view, Members):
            members.settle(self.xp, view, lists, request, self._bounds_on(view))
            return
        launch = kernel("settle.cu", "settle", view_code(view))
        # A warp takes two passes, each as long as if all its lanes measured a pair.
        for at in batches(self.xp, len(request.rows), lone_pairs(view) // (2 * WARP)):
            launch.over(at.stop - at.start, view, lists, request._replace(rows=request.rows[at]), threads_each=WARP)

    def _bounds_on(self, view: Members) -> tiles.Source | None:
        """A single-precision copy of the points, which is kept for as long as they are."""
        key = id(view.points), id(view.offsets), view.metric.formula, view.metric.constants, view.slot_spread is None
        if key not in self._bounds:
            able = "single" in possible(view)
            self._bounds[key] = CudaScreen(self, view.table, "single").source(view) if able else None
            weakref.finalize(view.points, _forget, weakref.ref(self), key)
        return self._bounds[key]

    def core_distances(self, view: View, lists: Lists, rows: Array, sizes: Array, weight: float, out: Array) -> None:
        launch = kernel("cores.cu", "core_distances", view_code(view))
        for at in batches(self.xp, len(rows), lone_pairs(view) // WARP):
            count = at.stop - at.start
            launch.over(count, view, lists, rows[at], count, sizes, weight, out, threads_each=WARP)

    @cached_property
    def _bookkeeper(self) -> Bookkeeper:
        return Bookkeeper(self.xp)

    def limit_at(self, lists: Lists, live: Array, share: float) -> Array:
        return self._bookkeeper.limit_at(lists, live, share)

    def review(self, lists: Lists, live: Array, limit: Array, ceiling: float, out: Merges) -> tuple[Array, int]:
        return self._bookkeeper.review(lists, live, limit, ceiling, out)

    def retire(self, lists: Lists, lineage: Lineage, merges: Merges, live: Array) -> Array:
        return self._bookkeeper.retire(lists, lineage, merges, live)

    def shorten(self, edges: Merges, lists: Lists, rows: Array, groups: Array) -> Array:
        return self._bookkeeper.shorten(edges, lists, rows, groups)

    def inherit(self, lists: Lists, rule: Rule, merges: Merges, sizes: Array, parents: Array, lightest: float) -> None:
        launch = kernel("inherit.cu", "inherit", rule_code(rule))
        launch.over(len(merges.kept), lists, rule, merges, sizes, parents, lightest, threads_each=WARP)

    def merge(self, view: Stored | Centres, rule: Rule, merges: Merges, sizes: Array, chained: bool = False) -> None:
        if isinstance(view, Stored):
            merging.merge_stored(self.xp, view, rule, merges, sizes)
        else:
            merging.merge_centres(view, rule, merges, sizes, chained)

    def ordered(
        self,
        view: Stored | Centres,
        rule: Rule,
        sizes: Array,
        keys: Array,
        live: Array,
        ceiling: float,
        out: Merges,
        lists: Lists | None = None,
    ) -> Iterator[int]:
        return merging.ordered(self.xp, view, rule, sizes, keys, live, ceiling, out, lists)


def _forget(owner: Callable[[], CudaBackend | None], key: tuple) -> None:
    if backend := owner():
        del backend._bounds[key]
