"""A Dask cluster of processes on this machine, and a record of what is exchanged with it."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, LocalCluster

_KEPT_OPEN = ExitStack()  # on a worker, for as long as it lives


@contextmanager
def local_client(workers: int, backend: str = "cpu", emulate: bool = False) -> Iterator[Client]:
    """One-thread workers on loopback, with no dashboard. The client does not become Dask's default."""
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "memory_limit": 0,
        "silence_logs": False,  # it would silence the root logger's handlers too
        "env": {"GPUCLUST_BACKEND": backend},
    }
    logging.getLogger("distributed").setLevel(logging.ERROR)
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "error")  # for the workers
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        if emulate:
            client.run(_emulate)
        yield client


def _emulate() -> None:
    from tests.cuda import emulated

    _KEPT_OPEN.enter_context(emulated())


@contextmanager
def recorded_traffic() -> Iterator[list[Any]]:
    """Yield a list that gets the `Traffic` of each exchange with the workers."""
    exchanges, logger = [], logging.getLogger("gpuclust")

    def record(entry: logging.LogRecord) -> bool:
        if hasattr(entry, "traffic"):
            exchanges.append(entry.traffic)
        return True

    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addFilter(record)
    try:
        yield exchanges
    finally:
        logger.removeFilter(record)
        logger.setLevel(level)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
