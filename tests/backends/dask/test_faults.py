"""Workers that die, join, fail or are set up wrongly, and Ctrl-C.

The functions that tamper with a worker are local ones, which Dask sends whole.
"""

import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import gpuclust
from gpuclust import linkage
from gpuclust.backends.cpu import scan
from gpuclust.backends.dask.replica import Replica
from gpuclust.backends.dask.roster import Roster
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.plan import Plan
from gpuclust.engine.spaces import members
from tests.support.cluster import local_client, wait_until

TABLE = np.random.default_rng(0).integers(3, size=(1500, 12))  # full of ties
PACE = Schedule(16, eager=0.5, thin=0.03, window=100, handover=100)
SUMMARIES = Plan("rounds", "summaries", "screen", PACE)


@pytest.fixture
def tamper(client):
    """tamper(change) calls change(monkeypatch) on one worker, and returns its address."""
    address = min(client.nthreads())

    def apply(change, dask_worker):
        dask_worker.patches = pytest.MonkeyPatch()
        change(dask_worker.patches)

    def tamper(change):
        client.run(apply, change, workers=[address])
        return address

    yield tamper
    client.run(lambda dask_worker: dask_worker.patches.undo() if hasattr(dask_worker, "patches") else None)


def test_a_killed_worker_costs_only_time_and_its_successor_joins(client, exchanges, force, tamper, monkeypatch, caplog):
    def die_in_the_fifth_piece(patches):
        run, lives = Replica.scan, iter(range(4))

        def scan(*arguments):
            if next(lives, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return run(*arguments)

        patches.setattr(Replica, "scan", scan)

    def await_successor(done, total):
        if "lost the Dask worker" in caplog.text and not successor:
            wait_until(lambda: len(set(client.nthreads()) - {victim}) == 2)
            successor.extend(set(client.nthreads()) - before)
            time.sleep(0.3)  # until the roster is due to be read again
        elif successor and not loaded:
            wait_until(lambda: client.run(holdings, workers=successor)[successor[0]])
            loaded.extend(filter(None, client.run(holdings, workers=successor)[successor[0]]))

    def holdings(dask_worker):
        return [len(replica._views) for replica in dask_worker.state.actors.values() if replica]

    # This route has every kind of state to rebuild: centres, their screen, members and profiles.
    force(Plan("rounds", "members", "screen", PACE._replace(width=4), profiles=3))
    monkeypatch.setattr(members, "_PROFILE_POINTS", 4)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 2)
    expected, before, successor, loaded = linkage(TABLE, "complete"), set(client.nthreads()), [], []
    victim = tamper(die_in_the_fifth_piece)
    np.testing.assert_array_equal(linkage(TABLE, "complete", backend=client, progress=await_successor), expected)
    assert f"lost the Dask worker at {victim}" in caplog.text
    assert loaded
    assert "the client is doing the work" not in caplog.text


def test_with_no_worker_the_client_does_the_work(exchanges, force, caplog):
    force(SUMMARIES)
    with local_client(0) as client:
        np.testing.assert_array_equal(linkage(TABLE, "ward", backend=client), linkage(TABLE, "ward"))
    assert caplog.text.count("the client is doing the work") == 1


def test_ctrl_c_stops_the_workers_and_frees_them(client, exchanges, force, tamper):
    def crawl(patches):
        """Each tile lasts until its replica is closed."""
        select, start = scan._select, Replica.__init__
        scan.tiles = 0

        def remember(replica, *arguments):
            start(replica, *arguments)
            scan.replica = replica

        def slowly(*arguments):
            scan.tiles += 1
            scan.replica._stopped.wait(60)
            return select(*arguments)

        patches.setattr(Replica, "__init__", remember)
        patches.setattr(scan, "_select", slowly)

    def tiles():
        return client.run(lambda: scan.tiles, workers=[address])[address]

    def interrupt():
        wait_until(tiles)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    force(SUMMARIES)
    table, address = np.random.default_rng(1).normal(size=(4000, 64)), tamper(crawl)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        linkage(table, "ward", backend=client)
    wait_until(lambda: not client.run(lambda: len(scan.replica._arrays), workers=[address])[address], 30)
    assert tiles() == 1


def test_an_error_on_a_worker_reaches_the_caller(client, exchanges, force, tamper):
    force(SUMMARIES)
    address = tamper(lambda patches: patches.setattr(Replica, "scan", lambda *arguments: 1 / 0))
    with pytest.raises(ZeroDivisionError, match=f"raised on the Dask worker at {address}"):
        linkage(TABLE, "ward", backend=client)


def test_a_failure_leaves_no_replica_behind_the_ledger(client, exchanges, force, tamper):
    """Running out of memory makes `linkage` start again, on the same table."""

    def fail_to_load_once(patches):
        def load(*arguments):
            patches.undo()
            raise MemoryError

        patches.setattr(Replica, "load", load)

    force(SUMMARIES)
    table = np.random.default_rng(2).normal(size=(900, 12))
    tamper(fail_to_load_once)
    np.testing.assert_array_equal(linkage(table, "ward", backend=client), linkage(table, "ward"))


def test_an_unfit_worker_that_joins_later_is_passed_over(client, tamper, monkeypatch, caplog):
    everyone, address = client.nthreads(), tamper(lambda patches: patches.setattr(gpuclust, "__version__", "0.0.0a0"))
    with monkeypatch.context() as before:
        before.setattr(client, "nthreads", lambda: everyone.keys() - {address})
        roster = Roster(client)
    assert roster.workers(fresh=True).keys() == everyone.keys() - {address}
    assert "has gpuclust 0.0.0a0" in caplog.text


def test_a_worker_with_another_version(client, tamper):
    address = tamper(lambda patches: patches.setattr(gpuclust, "__version__", "0.0.0a0"))
    with pytest.raises(
        RuntimeError, match=f"{address} has gpuclust 0.0.0a0, but the client has {gpuclust.__version__}"
    ):
        linkage(np.eye(3), backend=client)


def test_a_worker_without_gpuclust(client, tamper):
    address = tamper(lambda patches: patches.setitem(sys.modules, "gpuclust", None))
    with pytest.raises(RuntimeError, match=f"{address} cannot import gpuclust .* install that version on every worker"):
        linkage(np.eye(3), backend=client)


def test_workers_too_small_for_the_table(client, exchanges, force, caplog):
    def limit(size, dask_worker):
        dask_worker.memory_manager.memory_limit = size

    force(SUMMARIES)
    client.run(limit, 1000)
    try:
        with pytest.raises(MemoryError, match=r"each Dask worker holds all [\d,]+ rows"):
            linkage(TABLE, "ward", backend=client)
    finally:
        client.run(limit, None)
    assert "trying again" not in caplog.text
    assert not exchanges
