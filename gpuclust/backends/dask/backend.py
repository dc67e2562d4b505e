"""`DaskBackend`: which calls go to the workers, in how many pieces, and how their replies are put together.

Work is counted in the CPU back end's cells. The thresholds come from `python -m bench.dask` on two cores; those for
GPU workers are estimates.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from distributed import Client

from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.cpu.pairwise import pair_cells
from gpuclust.backends.cuda.sweep import WARP
from gpuclust.backends.dask.ledger import Call, Ledger, stored_cells
from gpuclust.backends.dask.replica import Reply
from gpuclust.backends.dask.replicas import DesertedError, Replicas
from gpuclust.backends.dask.roster import Roster
from gpuclust.backends.dask.screen import LazyScreen
from gpuclust.backends.dask.shares import Share, Stage, absorb
from gpuclust.backends.views import SAME, Centres, Line, Lists, Members, Stored, View, along
from gpuclust.core.memory import Refusal, format_size
from gpuclust.core.merges import Merges
from gpuclust.core.threads import spans, usable_cores
from gpuclust.rules import Rule

logger = logging.getLogger("gpuclust")

_CELL_SECONDS = 4e-11  # on one core, in float64
_SCREENED = 0.25  # what a cell costs in a screen
# What handling a piece costs the client, in cells. Work w in p pieces takes w / p + p * cost, which is least at
# p = sqrt(w / cost); and work that is not worth two pieces stays on the client.
_PIECE_CELLS = 2.5e7
_BYTE_CELLS = 25  # what moving a byte costs
_TABLE_CELLS = 60  # the work, for each byte of a table, that pays for sending it
_GPU_PIECE_CELLS = 1e10  # as `_PIECE_CELLS`
_GPU_LARGEST_CELLS = 2.0**43  # under a second on a data-centre card, so that a cancelled job soon stops
_BAND_ENTRIES = 1 << 22  # of a matrix, in one reply
_BANDS = 16  # at least, since a band computes the whole of its square on the diagonal


class _Job(NamedTuple):
    """A call that is worth spreading."""

    ledger: Ledger
    key: int
    kind: str  # the workers' back end
    workers: int
    work: float
    needed: int  # bytes on each worker


class DaskBackend(CpuBackend):
    """To the planner it is the CPU back end, whose large scans it spreads over the workers."""

    def __init__(self, client: Client, threads: int | None = None) -> None:
        if client.asynchronous:
            raise ValueError("backend must be a blocking Dask client, not one made with asynchronous=True")
        if client.status != "running":
            raise RuntimeError(f"the Dask client given as backend is {client.status}")
        super().__init__(threads)
        # The workers hold no screen of means beside one of points, and no matrix of bounds.
        self.tuning = self.tuning._replace(guided_columns=math.inf, bound_entry=0)
        self._client, self._roster, self._threads = client, Roster(client), threads or usable_cores()
        self._table: tuple[Ledger, Replicas] | None = None
        self._deserted = False
        kinds = [offer.backend for offer in self._roster.workers().values()]
        self.cluster = f"{len(kinds)} Dask {'GPU ' * ('cuda' in kinds)}worker{'s' * (len(kinds) != 1)}"

    def __exit__(self, *exception: object) -> None:
        self._forget()
        super().__exit__(*exception)

    def screen(self, view: Centres, precision: str = "single") -> Any:
        def elsewhere(lists: Lists, rows: Any, targets: Any, groups: Any = None, members: Any = None) -> bool:
            return self._spread_scan(view if members is None else members, precision, lists, rows, targets, groups)

        return LazyScreen(partial(super().screen, view, precision), self.asarray, elsewhere)

    def scan(self, view: View, lists: Lists, rows: Any, targets: Any, groups: Any = None, pick: Any = None) -> None:
        if self._spread_scan(view, None, lists, rows, targets, groups):
            self._conclude(view, lists, rows)
        else:
            super().scan(view, lists, rows, targets, groups, pick)

    def tabulate(self, view: View, slots: np.ndarray, line: Line = SAME, out: Any = None) -> np.ndarray:
        """Only a pair of large clusters costs more to compute than its distance does to send."""
        count = len(slots)
        entries = count * (count - 1) // 2
        cells = pair_cells(view, slots) if isinstance(view, Members) and entries else 0
        if cells > 8 * _BYTE_CELLS * self._threads and (job := self._prepare(view, entries * cells, False, 0)):
            job.ledger.post("tabulated", slots)
            height = max(min(_BAND_ENTRIES // count, count // max(_BANDS, 2 * job.workers)), 1)
            values = np.empty(entries)
            with suppress(DesertedError):
                for _, reply in self._run(job, [methodcaller("tabulate", job.key, at) for at in spans(count, height)]):
                    (values[reply.span],) = reply.arrays
                return along(line, values, out)
            del values
        return super().tabulate(view, slots, line, out)

    def merge(self, view: Stored | Centres, rule: Rule, merges: Merges, sizes: Any, chained: bool = False) -> None:
        if isinstance(view, Centres):
            self._replicated(view)[0].merging(view, rule, merges, sizes, chained)
        super().merge(view, rule, merges, sizes, chained)

    def ordered(self, view: Stored | Centres, *arguments: Any, **options: Any) -> Iterator[int]:
        if isinstance(view, Centres):
            self._replicated(view)[0].disown(view)
        return super().ordered(view, *arguments, **options)

    def _replicated(self, view: Centres | Members) -> tuple[Ledger, Replicas]:
        """The workers hold one table at a time."""
        if self._table is None or self._table[0].points is not view.points:
            self._forget()
            ledger = Ledger(view.points)
            self._table = ledger, Replicas(self._client, self._roster, ledger)
        return self._table

    def _forget(self) -> None:
        if self._table is not None:
            self._table[1].close()
            self._table = None

    def _prepare(self, view: View, work: float, screened: bool, width: int) -> _Job | None:
        """Post the view, unless the call is better made here."""
        if isinstance(view, Stored) or work < 4 * _PIECE_CELLS:
            return None
        sent = self._table is not None and self._table[0].points is view.points and self._table[1].started
        if not sent and work < _TABLE_CELLS * stored_cells(view.points).nbytes:
            return None
        ledger, replicas = self._replicated(view)
        if (key := ledger.key(view)) is None:
            return None
        offers, needed = self._roster.workers().values(), _replica_bytes(view, screened, width)
        if offers and not sent and (most := max(offer.free for offer in offers)) < needed:
            raise Refusal(
                f"each Dask worker holds all {len(view.points):,} rows, which needs {format_size(needed)}, but none "
                f"has more than {format_size(most)} free: use fewer, larger workers"
            )
        kind = next((offer.backend for offer in offers), replicas.kind)
        if isinstance(view, Members):
            ledger.post_members(key, view)
        return _Job(ledger, key, kind, max(len(replicas.workers(kind, needed)), 1), work, needed)

    def _run(self, job: _Job, pieces: Sequence[Call]) -> Iterator[tuple[int, Reply]]:
        """Waiting for a worker as long as the job would take here costs at most twice the better choice."""
        assert self._table is not None
        try:
            yield from self._table[1].run(pieces, job.kind, job.needed, job.work * _CELL_SECONDS / self._threads)
        except DesertedError:
            if not self._deserted:
                logger.warning("no Dask worker is available, so the client is doing the work until one is")
            self._deserted = True
            raise
        except Exception:  # a replica may be half up to date, and the job may be tried again
            self._forget()
            raise

    def _spread_scan(
        self, view: View, precision: str | None, lists: Lists, rows: Any, targets: Any, groups: Any = None
    ) -> bool:
        """Returns whether the workers have filled the lists: through a screen of this precision, if any."""
        screened = precision is not None
        if not len(rows):
            return False
        work = len(rows) * len(targets) * pair_cells(view, targets) * (_SCREENED if screened else 1)
        job = self._prepare(view, work / (1 + (rows is targets)), screened, lists.ids.shape[1])
        if job is None or (job.kind != "cpu" and lists.ids.shape[1] > WARP):
            return False
        ledger = job.ledger
        ledger.post_slots("targets", targets)
        ledger.post("keys", lists.keys)
        ledger.post("floors", lists.floors)
        if groups is not None:
            ledger.post("groups", groups)

        def stage(name: Stage, count: int) -> Iterator[tuple[int, Reply]]:
            arguments = job.key, precision, groups is not None, lists.ids.shape[1]
            shares = (Share(name, index, count, len(rows)) for index in range(count))
            return self._run(job, [methodcaller("scan", *arguments, share) for share in shares])

        symmetric = rows is targets and job.kind == "cpu"
        count = _pieces(job, _PIECE_CELLS if job.kind == "cpu" else _GPU_PIECE_CELLS)
        if job.kind != "cpu":
            count = min(max(count, math.ceil(work / _GPU_LARGEST_CELLS)), len(rows))
        if not symmetric:
            ledger.post_slots("rows", rows)
        with suppress(DesertedError):
            for _, reply in stage("opening" if symmetric else "band", count):
                lists.ids[rows[reply.span]], lists.low[rows[reply.span]] = reply.arrays
            if symmetric:
                ledger.post("bounds", lists.low[rows, -1])
                # Each of these pieces returns a list for every row, and they may all be here at once.
                size = len(rows) * (lists.ids[0].nbytes + lists.low[0].nbytes)
                count = min(_pieces(job, _PIECE_CELLS + _BYTE_CELLS * size), max(self.free_memory() // 4 // size, 1))
                for _, reply in stage("rest", max(count, min(job.workers, 2))):
                    self._absorb(lists, rows, reply)
            return True
        return False

    def _absorb(self, lists: Lists, rows: np.ndarray, reply: Reply) -> None:
        ids, low = (np.require(array, requirements=["C", "A", "W"]) for array in reply.arrays)
        self.each(
            lambda at: absorb(lists.ids, lists.low, rows[at], ids[at], low[at]), spans(len(rows), self.chunk // 16)
        )


def _pieces(job: _Job, cost: float) -> int:
    return max(min(job.workers, int(math.sqrt(job.work / cost))), 1)


def _replica_bytes(view: Centres | Members, screened: bool, width: int) -> int:
    """The table, its offsets and its screen; the lists, and a copy to send; and a few numbers for each row."""
    n, d = view.points.shape
    more = view.profiles if isinstance(view, Members) else view.offsets
    return (
        stored_cells(view.points).nbytes
        + (0 if more is None else more.nbytes)
        + n * (4 * d * screened + 24 * width + 80)
    )
