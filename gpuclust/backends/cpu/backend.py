"""The back-end protocol on the CPU: each primitive splits its work among the threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from gpuclust.backends.cpu import (
    candidates,
    centres,
    layout,
    matrix,
    ordered,
    packets,
    pairwise,
    rounds,
    scan,
    screen,
    subtrees,
    tree,
)
from gpuclust.backends.cpu.byte_matrix import byte_matrix
from gpuclust.backends.cpu.close import close_pairs
from gpuclust.backends.cpu.simd import minplus
from gpuclust.backends.cpu.simd.lower import lower, lower_rule
from gpuclust.backends.cpu.strips import BLOCK_BYTES, block_lanes
from gpuclust.backends.cpu.tuning import tuning
from gpuclust.backends.protocol import BoundMatrix, Precision
from gpuclust.backends.views import (
    SAME,
    Centres,
    Line,
    Lineage,
    Lists,
    Members,
    Stored,
    Subtrees,
    View,
    along,
    condensed_starts,
)
from gpuclust.core.assembly import Assembler, HostAssembler
from gpuclust.core.lazy_table import LazyTable
from gpuclust.core.memory import free_host_memory
from gpuclust.core.merges import Merges
from gpuclust.core.threads import Pool, spans
from gpuclust.rules import Rule

_TASK_ENTRIES = 1 << 19  # matrix entries in a task
_TASK_LISTS = 1 << 16  # list entries in a task
_LIST_CELLS = 128  # of a pair, at which measuring doubles the time that a list takes


class CpuBackend:
    """See `gpuclust.backends.protocol.Backend`."""

    name = "cpu"
    cluster = ""
    xp: Any = np
    on_host = True
    chunk = 1 << 17
    symmetric_cost = 0.5
    widest_lists = 256  # an insertion takes time in proportion, and beyond this a pass over tiles is as quick
    scratch = 1 << 22
    free_share = 0.8  # other programs need memory too
    min_plus_bytes = minplus.TASK_BYTES

    def __init__(self, threads: int | None = None) -> None:
        self._pool = Pool(threads)
        self.threads = self._pool.threads
        self.tuning = tuning(self.threads)
        # The last tree over centres that never move.
        self._fixed: tuple[Centres, np.ndarray, tree.BoxTree] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()
        self._fixed = None

    def free_memory(self) -> int:
        return free_host_memory()

    def asarray(self, array: Any) -> np.ndarray:
        if hasattr(array, "__cuda_array_interface__"):
            array = array.copy_to_host() if hasattr(array, "copy_to_host") else _device_to_host(array)
        return np.asarray(array)

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self._pool.each(function, items)

    def between(self, view: View, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return pairwise.listed(self._pool, view, first, second)

    close_rows = staticmethod(block_lanes)
    close_pairs = staticmethod(close_pairs)

    def bound_matrix(self, view: Members, slots: np.ndarray) -> BoundMatrix | None:
        return byte_matrix(self._pool, view, slots)

    def plant(self, table: Centres) -> Subtrees:
        return subtrees.plant(self._pool, table)

    def min_plus(self, a: np.ndarray, b: np.ndarray, out: np.ndarray, tasks: int) -> None:
        minplus.min_plus(self._pool, a, b, out, tasks)

    def assembler(self, rows: int) -> Assembler:
        return HostAssembler(self.each)

    def duplicates(self, points: np.ndarray) -> np.ndarray:
        return layout.duplicates(self._pool, points)

    def arrange(self, points: np.ndarray) -> np.ndarray:
        return layout.arrange(self._pool, points)

    def load(self, source: Stored, scale: float, squared: bool, divisor: np.ndarray | None) -> np.ndarray:
        n, source = len(source.starts), lower(source)
        out = Stored(np.empty(n * (n - 1) // 2), condensed_starts(np, n))
        self.each(
            lambda rows: matrix.load_rows(source, out, rows.start, rows.stop, scale, squared, divisor),
            spans(n, 4 * _TASK_ENTRIES // n + 1),
        )
        return out.values

    def tabulate(self, view: View, slots: np.ndarray, line: Line = SAME, out: Any = None) -> np.ndarray:
        if isinstance(view, Subtrees):
            return along(line, subtrees.tabulate(self._pool, view, slots), out)
        return pairwise.tabulate(self._pool, view, slots, line, out)

    def cross(
        self, view: View, rows: np.ndarray, columns: np.ndarray, line: Line = SAME, out: Any = None
    ) -> np.ndarray:
        return pairwise.cross(self._pool, view, rows, columns, line, out)

    def scan(self, view: View, lists: Lists, rows: Any, targets: Any, groups: Any = None, pick: Any = None) -> None:
        """With `pick`, as in `scan.scan`, it only fills the lists."""
        scan.scan(self._pool, view, lists, rows, targets, groups, pick=pick)
        if pick is None:
            self._conclude(view, lists, rows)

    def _conclude(self, view: View, lists: Lists, rows: np.ndarray) -> None:
        lowered = lower(view)
        self.each(lambda at: candidates.conclude(lowered, lists, rows[at]), self._list_tasks(view, lists, rows))

    def descend(
        self, view: Centres, lists: Lists, rows: Any, targets: Any, groups: Any = None, ceilings: Any = None
    ) -> None:
        if isinstance(view, Subtrees):
            subtrees.search(self._pool, view, lists, rows, targets)
            return
        if self._fixed is not None and self._fixed[0] is view and self._fixed[1] is targets:
            boxes = self._fixed[2]
        else:
            boxes = tree.build(self._pool, view, targets)
            self._fixed = (view, targets, boxes) if view.spread is None else None
        tree.label(boxes, np.empty(0, np.int32) if groups is None else groups)
        packets.descend(self._pool, boxes, view, lists, rows, ceilings)

    def precisions(self, view: Centres | Members) -> list[Precision]:
        return screen.precisions(view)

    def screen(self, view: Centres, precision: str = "single") -> Any:
        return screen.CpuScreen(self._pool, view, precision)

    def settle(
        self, view: View, lists: Lists, rows: np.ndarray, parents: Any = None, groups: Any = None, limit: Any = None
    ) -> None:
        parents, groups = (np.empty(0, np.int32) if array is None else array for array in (parents, groups))
        lowered, limit = lower(view), np.empty(0) if limit is None else limit
        self.each(
            lambda at: candidates.settle(lowered, lists, rows[at], parents, groups, limit),
            self._list_tasks(view, lists, rows),
        )

    def core_distances(self, view: View, lists: Lists, rows: Any, sizes: Any, weight: float, out: Any) -> None:
        lowered, k = lower(view), lists.ids.shape[1]
        self.each(
            lambda at: candidates.core_distances(lowered, lists, rows[at], sizes, float(weight), np.empty((2, k)), out),
            self._list_tasks(view, lists, rows),
        )

    def _list_tasks(self, view: View, lists: Lists, rows: np.ndarray) -> list[slice]:
        cells = pairwise.pair_cells(view, rows) if len(rows) else 0
        return self._pool.split(len(rows), int(_TASK_LISTS / lists.ids.shape[1] / (1 + cells / _LIST_CELLS)) + 1)

    def limit_at(self, lists: Lists, live: np.ndarray, share: float) -> np.ndarray:
        return rounds.limit_at(lists, live, share)

    def review(self, lists: Lists, live: Any, limit: Any, ceiling: float, out: Merges) -> tuple[np.ndarray, int]:
        return rounds.review(self._pool, lists, live, float(limit[0]), ceiling, out)

    def retire(self, lists: Lists, lineage: Lineage, merges: Merges, live: np.ndarray) -> np.ndarray:
        return rounds.retire(self._pool, lists, lineage, merges, live)

    def shorten(self, edges: Merges, lists: Lists, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return rounds.shorten(self._pool, edges, lists, rows, groups)

    def inherit(self, lists: Lists, rule: Rule, merges: Merges, sizes: Any, parents: Any, lightest: float) -> None:
        tag, k = lower_rule(rule), lists.ids.shape[1]

        def task(at: slice) -> None:
            part, scratch = Merges(*(array[at] for array in merges)), (np.empty(2 * k, np.int32), np.empty((2, 2 * k)))
            candidates.inherit(lists, tag, part, sizes, parents, lightest, *scratch)

        self.each(task, self._pool.split(len(merges.kept), _TASK_LISTS // (k * (k + 8)) + 1))

    def merge(self, view: Stored | Centres, rule: Rule, merges: Merges, sizes: Any, chained: bool = False) -> None:
        if isinstance(view, Subtrees):
            subtrees.merge(self._pool, view, merges, sizes, chained)
            return
        tag, count = lower_rule(rule), len(merges.kept)
        if isinstance(view, Centres):
            if isinstance(view.offsets, LazyTable):
                centres.make_room(view.offsets, merges)
            lowered, step = lower(view), _TASK_ENTRIES // 4 // (view.points.shape[1] + 8) + 1
            self.each(
                lambda at: centres.join_all(lowered, tag, Merges(*(field[at] for field in merges)), sizes),
                [slice(count)] if chained else self._pool.split(count, step),
            )
            return
        idle = sizes > 0
        idle[merges.kept] = idle[merges.gone] = False
        bystanders = np.flatnonzero(idle).astype(np.int32)
        self.each(
            lambda at: matrix.update_merged(view, tag, merges, sizes, bystanders, at.start, at.stop),
            self._pool.split(count, _TASK_ENTRIES // 4 // (len(bystanders) + count) + 1),
        )
        sizes[merges.kept] += sizes[merges.gone]
        sizes[merges.gone] = 0.0

    def ordered(
        self,
        view: Stored | Centres,
        rule: Rule,
        sizes: Any,
        keys: Any,
        live: Any,
        ceiling: float,
        out: Merges,
        lists: Lists | None = None,
    ) -> Iterator[int]:
        return ordered.ordered(self._pool, view, rule, sizes, keys, live, ceiling, out, lists)

    def limit(self, scratch: int, spare: int) -> None:
        """It uses no more threads than can have their blocks."""
        self.scratch = min(self.scratch, scratch)
        self._pool.threads = min(self._pool.threads, 1 + (scratch + spare) // (2 * BLOCK_BYTES))

    def visits(self, view: Centres) -> float:
        return packets.visits(self._pool, view)


def _device_to_host(array: Any) -> Any:
    return array.cpu() if hasattr(array, "cpu") else array.get()
