"""Get pieces of work done by whichever workers there are, as they come and go."""

import logging
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from typing import NamedTuple

from distributed import Client

from gpuclust.backends.dask.ledger import Call, Ledger
from gpuclust.backends.dask.link import Link, LostError, enlist
from gpuclust.backends.dask.replica import Reply, Resources
from gpuclust.backends.dask.roster import REFRESH_SECONDS, Roster

logger = logging.getLogger("gpuclust")

_LOSSES = 3  # a worker that is lost this often is given up, and so is a piece that loses this many workers
_START_SECONDS = 10  # a worker that is paused, or busy with other tasks, does not start its replica
_CLOSE_SECONDS = 5


class DesertedError(Exception):
    """No worker is left to do a piece."""


class Traffic(NamedTuple):
    """One exchange with the workers. It is logged at DEBUG, as the record's `traffic`."""

    pieces: int
    sent: int  # bytes, without a table that was scattered
    received: int
    seconds: float
    working: float  # seconds, summed over the workers


class Replicas:
    """The replicas of one table."""

    def __init__(self, client: Client, roster: Roster, ledger: Ledger) -> None:
        self._client, self._roster, self._ledger = client, roster, ledger
        self._links: dict[str, Link] = {}
        self._losses: Counter[str] = Counter()
        self.started = False  # whether any work has been asked for
        self.kind = "cpu"  # the back end that it was last asked of

    def workers(self, kind: str, needed: int) -> dict[str, Resources]:
        """Those with this back end that hold a replica, or have `needed` bytes for one."""
        return {
            address: offer
            for address, offer in self._roster.workers().items()
            if offer.backend == kind
            and self._losses[address] < _LOSSES
            and (address in self._links or offer.free >= needed)
        }

    def run(self, pieces: Sequence[Call], kind: str, needed: int, patience: float) -> Iterator[tuple[int, Reply]]:
        """Yield each piece's number and reply as it arrives. With no worker at all, wait `patience` seconds for one."""
        self.started, self.kind = True, kind
        waiting, given, failures = deque(range(len(pieces))), dict[Link, int](), Counter[int]()
        start = active = time.monotonic()
        sent = received = 0
        working = 0.0
        while waiting or given:
            self._muster(self.workers(kind, needed))
            replies = []
            for link in {*given, *self._links.values()}:
                if link.pending.done() and not self._lost(link):
                    reply = link.pending.result()  # raises even if nobody wants it, since the replica is then unsound
                    if link in given:
                        replies.append((given.pop(link), reply))
                    if waiting:
                        given[link] = waiting.popleft()
                        link.give(pieces[given[link]])
                        sent += link.sent
                elif link in given and self._links.get(link.address) is not link:
                    waiting.appendleft(given.pop(link))
                    failures[waiting[0]] += 1
                    if failures[waiting[0]] == _LOSSES:
                        raise DesertedError
            for _, reply in replies:
                received, working = received + sum(array.nbytes for array in reply.arrays), working + reply.seconds
            yield from replies
            now = time.monotonic()
            if given or replies:
                active = now
            elif now > max([active + patience, *(link.born + _START_SECONDS for link in self._links.values())]):
                raise DesertedError
            if waiting or given:
                self._await(given, bool(waiting), min(patience, REFRESH_SECONDS))
        traffic = Traffic(len(pieces), sent, received, time.monotonic() - start, working)
        logger.debug("Dask: %s", traffic, extra={"traffic": traffic})

    def _await(self, given: dict[Link, int], wanted: bool, nap: float) -> None:
        """Until there may be something to do. An idle replica only counts if a piece is `wanted` of it."""
        if watched := [link.pending for link in self._links.values() if wanted or link in given]:
            wait(watched, REFRESH_SECONDS, FIRST_COMPLETED)
        else:
            time.sleep(nap)

    def _muster(self, workers: dict[str, Resources]) -> None:
        for link in [link for address, link in self._links.items() if address not in workers]:
            self._drop(link)
        if new := {address: offer for address, offer in workers.items() if address not in self._links}:
            try:
                self._links |= {link.address: link for link in enlist(self._client, self._ledger, new)}
            except OSError:  # one of them left while the table was being scattered
                self._losses.update(new.keys())
                self._roster.workers(fresh=True)

    def _lost(self, link: Link) -> bool:
        """Whether a replica that is no longer busy has gone. Any other failure of its is raised by `result`."""
        if not link.pending.cancelled() and isinstance(link.pending.exception(), LostError):
            self._drop(link)
        return self._links.get(link.address) is not link

    def _drop(self, link: Link) -> None:
        if self._links.get(link.address) is link:
            del self._links[link.address]
            self._losses[link.address] += 1
            link.close(politely=False)
            self._roster.workers(fresh=True)
            logger.warning("lost the Dask worker at %s; its work will be done again", link.address)

    def close(self) -> None:
        links, self._links = self._links.values(), {}
        if self._client.status == "running":
            for late in wait([link.close(politely=True) for link in links], _CLOSE_SECONDS).not_done:
                late.cancel()
