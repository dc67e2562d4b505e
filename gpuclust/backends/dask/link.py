"""The client's end of one replica.

A call to an actor takes a millisecond, where a task takes ten. Dask's `Actor` handle binds itself to the default
client, which need not be ours, so the call that it would make is made here. That call is not public: the `dask` extra
has an upper bound, and tests/backends/dask/test_link.py says whether a newer Dask still takes it.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from operator import methodcaller
from typing import Any

import numpy as np
from distributed import Client, LocalCluster
from distributed.actor import ProxyRPC
from distributed.protocol import Serialized, serialize
from distributed.utils import nbytes

from gpuclust.backends.dask.ledger import Call, Ledger, Seen, stored_cells
from gpuclust.backends.dask.replica import Order, Resources
from gpuclust.core.lazy_table import LazyTable

# A table goes straight to each worker if all the copies come to less than this. That takes 21 ms for two copies of
# 31 MB, where scattering takes 53 ms. A larger one leaves the client once, and the workers fetch it from each other.
_DIRECT_BYTES = 1 << 28
_PART_BYTES = 1 << 26


class LostError(Exception):
    """A replica is gone, or cannot be reached."""


def _factory() -> Callable[..., Any]:
    """A local function is pickled whole, so the scheduler needs no gpuclust."""

    def replica(offer: list[Any], *parts: np.ndarray) -> Any:
        from gpuclust.backends.dask.replica import Replica, Resources

        return Replica(Resources(*offer), *parts)

    return replica


def _direct(client: Client) -> bool:
    """Workers may be behind a firewall, so unless told otherwise talk to them through the scheduler, as Dask does."""
    if client.direct_to_workers is None:
        return isinstance(client.cluster, LocalCluster)
    return bool(client.direct_to_workers)


def enlist(client: Client, ledger: Ledger, workers: dict[str, Resources]) -> list["Link"]:
    """Start a replica on each of these workers."""
    points, parts = stored_cells(ledger.points), []
    if points.nbytes * len(workers) > _DIRECT_BYTES:
        pieces = np.array_split(points, min(max(points.nbytes // _PART_BYTES, len(workers)), len(points)))
        for start in range(0, len(pieces), len(workers)):
            parts += client.scatter(
                pieces[start : start + len(workers)], list(workers), direct=_direct(client), hash=False
            )
    return [Link(client, ledger, address, offer, parts) for address, offer in workers.items()]


class Link:
    """`pending` is what the replica is doing: at first starting, then the last piece of work that it was given."""

    def __init__(self, client: Client, ledger: Ledger, address: str, offer: Resources, parts: list[Any]) -> None:
        self.address, self.offer, self.born = address, offer, time.monotonic()
        self.sent = 0  # bytes in the last call
        self._client, self._ledger, self._seen = client, ledger, Seen()
        # The first array in a message arrives misaligned, and would have to be copied. So the shape goes as one.
        cells = stored_cells(points := ledger.points)
        self._opening: list[Call] = [methodcaller("load", np.array(cells.shape), None if parts else cells)]
        if isinstance(points, LazyTable):
            self._opening.append(methodcaller("pick", points.picks, points.scales))
        key = f"gpuclust-{uuid.uuid4().hex}"
        self._actor = client.submit(_factory(), list(offer), *parts, key=key, workers=[address], actor=True)
        self.pending = self._start(self._started())

    def give(self, piece: Call) -> None:
        calls, self._opening = [*self._opening, *self._ledger.news(self._seen), piece], []
        header, frames = serialize(Order(calls), serializers=("pickle",), on_error="raise")
        self.sent = sum(map(nbytes, frames))
        self.pending = self._start(self._call("run", Serialized(header, frames)))

    def close(self, politely: bool) -> Future:
        """Free the replica. Dask does that too when the actor's future is released, but cannot stop its work."""
        self.pending.cancel()
        return self._start(self._closed(politely))

    def _start(self, coroutine: Coroutine) -> Future:
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    async def _started(self) -> None:
        error = await self._actor.exception()
        if self._actor.status != "finished":
            raise LostError(self.address) from error

    async def _closed(self, politely: bool) -> None:
        try:
            if politely and self._actor.status == "finished":
                await self._call("close")
        finally:
            self._actor.release()

    async def _call(self, method: str, *arguments: Any) -> Any:
        client = self._client
        try:
            worker = client.rpc(self.address) if _direct(client) else ProxyRPC(client.scheduler, self.address)
            answer = await worker.actor_execute(function=method, actor=self._actor.key, args=arguments, kwargs={})
        except (OSError, KeyError) as error:  # no such worker, or no such actor on it
            raise LostError(self.address) from error
        if answer["status"] != "OK":
            answer["exception"].add_note(f"raised on the Dask worker at {self.address}")
            raise answer["exception"]
        return answer["result"]
