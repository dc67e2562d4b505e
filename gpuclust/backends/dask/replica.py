"""What runs on a worker: a copy of the client's table and clusters, and the pieces of work on it.

Every argument and result is on the host. Arguments may share memory with the client, so none is written to.
"""

import asyncio
import math
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial
from threading import Event, Lock
from typing import Any, NamedTuple, get_args

import numpy as np
import psutil
from distributed import Worker
from distributed.protocol import Serialized, deserialize

from gpuclust.backends import known, open_backend, trust
from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.dask.screen import LazyScreen
from gpuclust.backends.dask.shares import Share, portion
from gpuclust.backends.protocol import PrecisionName
from gpuclust.backends.views import Array, Centres, Lists, Members, new_lists
from gpuclust.core.lazy_table import LazyTable, new_offsets
from gpuclust.core.merges import Merges
from gpuclust.core.threads import Pool
from gpuclust.rules import Rule

# The fields of `Members` that a merge replaces.
MEMBERSHIP = ("order", "first", "count", "weights", "profiled", "slot_spread", "slot_divisor")
_USABLE_SHARE = 0.8  # of its memory limit; Dask pauses a worker there


class Resources(NamedTuple):
    """What a worker has to offer."""

    backend: str
    threads: int
    free: int  # bytes, on its GPU if it uses one


def describe(worker: Worker) -> Resources:
    """A worker chooses as `backend="auto"` does for a large job, so its own GPUCLUST_BACKEND counts."""
    with open_backend("auto", None, None, math.inf, known.clusters) as backend:
        free = backend.free_memory()
    if backend.name == "cpu" and (limit := worker.memory_manager.memory_limit):
        free = min(free, int(_USABLE_SHARE * limit) - psutil.Process().memory_info().rss)
    return Resources(backend.name, worker.state.nthreads, max(free, 0))


@dataclass
class Order:
    """Calls to make on a replica. The last one's result is wanted."""

    calls: list[Callable[["Replica"], Any]]


@dataclass
class Reply:
    """Entries `span` of a result, in one or more arrays."""

    span: slice
    arrays: tuple[np.ndarray, ...]
    seconds: float = 0.0


class _StoppablePool(Pool):
    def __init__(self, threads: int, stopped: Event) -> None:
        super().__init__(threads)
        self._stopped = stopped

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        def checked(item: Any) -> Any:
            if self._stopped.is_set():
                raise CancelledError
            return function(item)

        return super().each(checked, items)


class _StoppableCpu(CpuBackend):
    """A CPU worker's piece can be long, so it stops between tiles. A GPU worker's pieces are short."""

    def __init__(self, threads: int, stopped: Event) -> None:
        super().__init__(threads)
        self._pool = _StoppablePool(threads, stopped)


class Replica:
    """A Dask actor, which the client calls through `run` and `close`. `parts` are the table's rows, or none yet."""

    def __init__(self, offer: Resources, *parts: np.ndarray) -> None:
        self._stopped, self._busy = Event(), Lock()
        self._backend: Any = (
            _StoppableCpu(offer.threads, self._stopped)
            if offer.backend == "cpu"
            else open_backend("cuda", None, None, 0)
        ).__enter__()
        self._parts = parts
        self._arrays: dict[Hashable, Array] = {}
        self._views: dict[int, Any] = {}
        self._screens: dict[tuple[int, str], LazyScreen] = {}

    def run(self, order: Order | Serialized) -> Reply:
        if isinstance(order, Serialized):  # a worker in the client's own process gets it as it was sent
            return self.run(deserialize(order.header, order.frames))
        with self._busy:
            start = time.perf_counter()
            if self._stopped.is_set():
                raise CancelledError
            for call in order.calls:
                reply = call(self)
            reply.seconds = time.perf_counter() - start
            return reply

    async def close(self) -> None:
        """Stop the work in hand, and give the memory back. It runs on the event loop, so `run` cannot hold it up."""
        self._stopped.set()
        await asyncio.to_thread(self._free)

    def _free(self) -> None:
        with self._busy:
            self._parts = ()
            for held in (self._arrays, self._views, self._screens):
                held.clear()
            if self._backend.name == "cuda":
                self._backend.xp.get_default_memory_pool().free_all_blocks()
            self._backend.__exit__(None, None, None)

    def _own(self, array: np.ndarray) -> Array:
        return self._backend.asarray(np.array(array))

    def load(self, shape: np.ndarray, table: np.ndarray | None) -> None:
        """Put the table on the device, from the parts unless it is given."""
        if table is not None:
            points = self._backend.asarray(np.require(table, requirements=["C", "A"]))
        else:
            points, top = self._backend.xp.empty(tuple(shape.tolist()), self._parts[0].dtype), 0
            for part in self._parts:
                points[top : top + len(part)] = self._backend.asarray(part)
                top += len(part)
        self._arrays["points"], self._parts = points, ()

    def pick(self, picks: np.ndarray, scales: np.ndarray) -> None:
        """Make what was loaded the cells of a `LazyTable`."""
        self._arrays["points"] = LazyTable(self._arrays["points"], self._own(picks), self._own(scales))

    def put(self, name: Hashable, values: np.ndarray, where: np.ndarray | None = None) -> None:
        """Store an array, or change some of its entries."""
        self._arrays.pop((name, "slots"), None)
        if where is None:
            self._arrays[name] = self._own(values)
        else:
            self._arrays[name][self._own(where)] = self._own(values)

    def put_profile(self, key: int, row: int, values: np.ndarray) -> None:
        self._views[key].profiles[row] = self._backend.asarray(values)

    def open(self, key: int, outline: Any, profiles: int) -> None:
        """Make a view from its `outline`, which lacks the large arrays."""
        xp, points = self._backend.xp, self._arrays["points"]
        if self._backend.name == "cuda" and trust.enabled():
            trust.require(self._backend, known.formula(outline.metric))
        view = outline._replace(
            points=points, metric=outline.metric._replace(columns=self._own(outline.metric.columns))
        )
        if isinstance(view.offsets, LazyTable):
            view = view._replace(offsets=view.offsets.mapped(self._own))
        elif view.offsets is not None:
            view = view._replace(offsets=self._own(view.offsets))
        if isinstance(view, Members):
            view = view._replace(profiles=xp.empty((profiles, len(points))))
        elif view.spread is not None:
            spread, divisor = self._own(view.spread), self._own(view.divisor)
            view = view._replace(offsets=new_offsets(xp, points, view.offsets), spread=spread, divisor=divisor)
        self._views[key] = view

    def merge(self, key: int, rule: Rule, merges: Merges, before: np.ndarray, chained: bool) -> None:
        """Repeat the client's merges. `before` holds the sizes that the kept and the gone slots had."""
        if "sizes" not in self._arrays:
            self._arrays["sizes"] = self._backend.xp.zeros(len(self._arrays["points"]))
        sizes, moves = self._arrays["sizes"], Merges(*map(self._own, merges))
        sizes[moves.kept], sizes[moves.gone] = map(self._own, before)
        self._backend.merge(self._views[key], rule, moves, sizes, chained)
        for (owner, _), screen in self._screens.items():
            if owner == key:
                screen.refresh(merges.kept)

    def _view(self, key: int) -> Centres | Members:
        view = self._views[key]
        if not isinstance(view, Members):
            return view
        return view._replace(**{name: self._arrays[name] for name in MEMBERSHIP if name in self._arrays})

    def _search(self, key: int, precision: str | None) -> Callable:
        """A scan of the view: through the screen of this precision or else the next finer, if the worker has one."""
        view, names = self._view(key), get_args(PrecisionName)
        finer = [] if precision is None else names[names.index(precision) :]
        name = next((offered.name for offered in self._backend.precisions(view) if offered.name in finer), None)
        if name is None:
            return partial(self._backend.scan, view)
        table = view.table if isinstance(view, Members) else view
        make = partial(self._backend.screen, table, name)
        screen = self._screens.setdefault((key, name), LazyScreen(make, self._backend.asarray))
        return partial(screen.scan, members=view) if isinstance(view, Members) else screen.scan

    def _slots(self, name: str) -> Array:
        if (name, "slots") not in self._arrays:
            present = np.unpackbits(self._backend.to_host(self._arrays[name])).view(bool)
            self._arrays[name, "slots"] = self._backend.asarray(np.flatnonzero(present).astype(np.int32))
        return self._arrays[name, "slots"]

    def _lists(self, width: int) -> Lists:
        if ("lists", width) not in self._arrays:
            self._arrays["lists", width] = new_lists(self._backend.xp, len(self._arrays["points"]), width)
        return self._arrays["lists", width]._replace(keys=self._arrays["keys"], floors=self._arrays["floors"])

    def scan(self, key: int, precision: str | None, grouped: bool, width: int, share: Share) -> Reply:
        """The `ids` and `low` of a share of the scan of "rows" against "targets"."""
        backend, lists, targets = self._backend, self._lists(width), self._slots("targets")
        rows = self._slots("rows") if share.stage == "band" else targets
        groups = self._arrays["groups"] if grouped else None
        scan = self._search(key, precision)
        if backend.name == "cuda":
            span = portion(len(rows), share.index, share.count)
            scan(lists, rows[span], targets, groups)
        else:
            lists.ids[rows], lists.low[rows] = -1, self._arrays["bounds"][:, None] if share.stage == "rest" else np.inf
            scan(lists, rows, targets, groups, pick=share)
            span = share.covered or slice(0, 0)
        return Reply(span, tuple(backend.to_host(array.take(rows[span], axis=0)) for array in lists[:2]))

    def tabulate(self, key: int, band: slice) -> Reply:
        """The part of the condensed vector among the slots "tabulated" that belongs to a band of them."""
        slots = self._arrays["tabulated"]
        tile = self._backend.to_host(self._backend.cross(self._view(key), slots[band], slots[band.start :]))
        values = np.concatenate([row[t + 1 :] for t, row in enumerate(tile)])
        start = band.start * (2 * len(slots) - 1 - band.start) // 2
        return Reply(slice(start, start + len(values)), (values,))
