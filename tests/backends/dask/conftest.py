"""A real cluster of two worker processes, and settings under which small jobs are spread over it."""

import pytest

pytest.importorskip("distributed")

from gpuclust.backends.dask import backend
from tests.support.cluster import local_client, recorded_traffic, wait_until


@pytest.fixture(scope="package")
def _cluster():
    with local_client(2) as client:
        yield client


@pytest.fixture
def client(_cluster):
    """Whatever a test does, it must leave nothing on the workers."""
    _cluster.wait_for_workers(2, timeout=60)
    yield _cluster
    wait_until(lambda: not any(_cluster.run(lambda dask_worker: len(dask_worker.state.tasks)).values()))
    assert not any(_cluster.run(lambda dask_worker: len(dask_worker.state.actors) + len(dask_worker.data)).values())


@pytest.fixture
def exchanges(monkeypatch):
    """The traffic of each exchange with the workers, who get all but the very smallest scans."""
    monkeypatch.setattr(backend, "_PIECE_CELLS", 2e4)
    monkeypatch.setattr(backend, "_BYTE_CELLS", 0)
    monkeypatch.setattr(backend, "_TABLE_CELLS", 0)
    with recorded_traffic() as exchanges:
        yield exchanges
