"""A cluster gives the tree of one machine, and is sent no more than it needs."""

import logging
import pickle
import subprocess
import sys

import dask.array
import numpy as np
import pytest
from distributed import Client
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.base import clone

import gpuclust
from gpuclust import linkage
from gpuclust.backends import open_backend
from gpuclust.backends.cuda import why_unusable
from gpuclust.backends.dask import backend, link
from gpuclust.backends.views import Centres, new_lists
from gpuclust.core.merges import Merges
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.plan import Plan
from gpuclust.engine.spaces import members
from gpuclust.measures import formulas
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from gpuclust.rules import RULES
from tests.cuda.marks import ON_THE_EMULATOR
from tests.support.cluster import local_client
from tests.support.data import hub, with_relatives
from tests.support.exhaustive import sampled
from tests.support.naive import assert_same_tree

PACE = Schedule(16, eager=0.5, thin=0.03, window=150, handover=200)
ROUTES = [
    ("ward", "euclidean", Plan("rounds", "summaries", "screen", PACE)),
    ("ward", "euclidean", Plan("rounds", "summaries", "scan", PACE._replace(width=4))),
    ("weighted", "sqeuclidean", Plan("rounds", "summaries", "screen", PACE)),
    ("single", "euclidean", Plan("spanning tree", "points", "screen", Schedule(4), arranged=True)),
    ("complete", "euclidean", Plan("rounds", "members", "screen", PACE, profiles=3)),
    ("average", "euclidean", Plan("rounds", "members", "scan", PACE, profiles=3)),
    ("ward", "euclidean", Plan("rounds", "members", "scan", PACE, profiles=3)),
]
each_route = pytest.mark.parametrize(
    ("method", "metric", "route"),
    sampled(ROUTES, lambda method, _, route: (method, route.space) != ("ward", "members")),
    ids=[f"{method}-{route.space}-{route.search}" for method, _, route in ROUTES],
)


@pytest.fixture(autouse=True)
def _small_profiles(monkeypatch):
    monkeypatch.setattr(members, "_PROFILE_POINTS", 4)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 2)


@each_route
def test_every_bit_is_that_of_one_machine(client, exchanges, force, monkeypatch, method, metric, route):
    """Both tables are large enough for many tiles, and the second is full of ties."""
    force(route)
    rng = np.random.default_rng(0)
    tables = np.concatenate([hub(rng, 600, 40), rng.normal(9, size=(1600, 40))]), rng.integers(2, size=(2500, 13))
    for table, pieces in zip(tables, (2, 3), strict=True):
        monkeypatch.setattr(backend, "_pieces", lambda job, cost, pieces=pieces: pieces)
        weights = rng.integers(1, 3, len(table))
        expected = linkage(table, method, metric, sample_weight=weights)
        exchanges.clear()
        np.testing.assert_array_equal(linkage(table, method, metric, sample_weight=weights, backend=client), expected)
        assert len(exchanges) >= 2


def test_the_table_goes_once_and_rounds_send_little(client, exchanges, force):
    force(ROUTES[0][2])
    table = np.random.default_rng(1).normal(size=(2000, 100))
    assert_same_tree(linkage(table, "ward", backend=client), hierarchy.linkage(table, "ward"))
    sent = [exchange.sent for exchange in exchanges]
    assert len(sent) > 10
    assert 2 * table.nbytes < sum(sent) < 2.5 * table.nbytes  # the centres that move would be two tables more


def test_large_jobs_are_spread_and_small_ones_are_not(client, caplog):
    table = np.random.default_rng(2).normal(size=(9000, 64))
    for rows, spread in ((table, True), (table[:4000, :16], False)):
        expected = linkage(rows, "ward")
        caplog.clear()
        with caplog.at_level(logging.DEBUG, "gpuclust"):
            np.testing.assert_array_equal(linkage(rows, "ward", backend=client), expected)
        assert "large scans run on 2 Dask workers" in caplog.text
        assert any(hasattr(record, "traffic") for record in caplog.records) == spread


def test_workers_in_the_same_process(exchanges):
    from distributed import Client

    table = np.random.default_rng(2).normal(size=(4000, 30))
    with Client(processes=False, n_workers=1, dashboard_address=None, set_as_default=False) as client:
        np.testing.assert_array_equal(linkage(table, "ward", backend=client), linkage(table, "ward"))
    assert exchanges


def test_routes_that_cannot_gain_run_in_one_place(client, exchanges, caplog):
    table = np.random.default_rng(3).normal(size=(300, 5))
    for y, method in ((table, "centroid"), (pdist(table), "average")):
        caplog.clear()
        assert_same_tree(linkage(y, method, backend=client), hierarchy.linkage(y, method))
        assert "cannot gain from 2 Dask workers, so it runs in one place" in caplog.text
    z = gpuclust.diana(table, backend=client)
    np.testing.assert_array_equal(z, gpuclust.diana(table))
    np.testing.assert_array_equal(*(gpuclust.silhouettes(z, table, [3], backend=at) for at in (client, "cpu")))
    assert not exchanges


def test_an_estimator_with_a_client_can_be_cloned(client):
    table, model = (
        np.random.default_rng(8).normal(size=(50, 3)),
        clone(gpuclust.AgglomerativeClustering(backend=client)),
    )
    assert model.backend is client
    assert_same_tree(model.fit(table).linkage_matrix_, hierarchy.linkage(table, "ward"))


@pytest.mark.parametrize("direct", [True, False])
def test_a_large_table_is_scattered(client, exchanges, force, monkeypatch, direct):
    force(ROUTES[0][2])
    monkeypatch.setattr(client, "direct_to_workers", direct)
    monkeypatch.setattr(link, "_DIRECT_BYTES", 0)
    monkeypatch.setattr(link, "_PART_BYTES", 100_000)
    table = np.random.default_rng(4).normal(size=(700, 100))
    assert_same_tree(linkage(table, "ward", backend=client), hierarchy.linkage(table, "ward"))
    assert 0 < sum(exchange.sent for exchange in exchanges) < table.nbytes


def test_dask_arrays(client, exchanges, force):
    force(ROUTES[0][2])
    table = np.random.default_rng(5).normal(size=(600, 20)).astype(np.float32)
    on_workers = client.persist(dask.array.from_array(table, (170, 7)) * 2)
    unknown_length = on_workers[on_workers[:, 0] < 1]
    expected = hierarchy.linkage(2 * table[table[:, 0] < 0.5], "ward")
    assert_same_tree(linkage(unknown_length, "ward", backend=client), expected)
    assert exchanges
    with pytest.raises(MemoryError, match="the client must hold all 800 TB"):
        linkage(dask.array.zeros((10**11, 1000), chunks=(10**10, 1000)), backend=client)
    client.cancel(on_workers)


def test_centres_that_moved_before_the_first_scan_are_found_where_they_are(client, exchanges):
    n, rng = 400, np.random.default_rng(6)
    points, offsets, slots = rng.normal(size=(n, 8)), rng.normal(size=(n, 8)), np.arange(n, dtype=np.int32)
    view = Centres(points, Metric(SQEUCLIDEAN, np.ones(8)), offsets, np.zeros(n), np.full(n, 0.5))
    lists = new_lists(np, n)
    with open_backend(client, None, None, 0) as spread:
        spread.merge(view, RULES["centroid"], Merges(slots[:1], slots[1:2], np.zeros(1)), np.ones(n))
        spread.scan(view, lists, slots, slots)
    assert lists.dist.min() == pytest.approx(pdist(points + offsets, "sqeuclidean").min())


@pytest.mark.parametrize(
    "emulate",
    [pytest.param(True, marks=ON_THE_EMULATOR, id="emulated"), pytest.param(False, marks=pytest.mark.gpu, id="gpu")],
)
def test_a_gpu_worker(exchanges, force, monkeypatch, caplog, emulate):
    if not emulate and (reason := why_unusable()):
        pytest.skip(reason)
    monkeypatch.setattr(backend, "_PIECE_CELLS", 100)
    monkeypatch.setattr(backend, "_GPU_LARGEST_CELLS", 1e5)
    table = hub(np.random.default_rng(7), 150, 19)
    with local_client(1, "cuda", emulate) as client:
        with open_backend(client, None, None, 0) as spread:
            assert spread.cluster == "1 Dask GPU worker"
        for method, metric, route in ROUTES[0], ROUTES[3], ROUTES[5]:
            force(route._replace(schedule=route.schedule._replace(window=20, handover=30)))
            exchanges.clear()
            assert_same_tree(linkage(table, method, metric, backend=client), hierarchy.linkage(table, method, metric))
            assert exchanges[0].pieces > 1
            monkeypatch.setattr(link, "_DIRECT_BYTES", 0)
    assert "the client is doing the work" not in caplog.text


def test_a_closed_client_is_refused(client):
    with Client(client.scheduler.address, set_as_default=False) as other:
        pass
    with pytest.raises(RuntimeError, match="closed"):
        linkage(np.eye(3), backend=other)


def test_dask_is_imported_only_when_used():
    script = "import sys, gpuclust; gpuclust.linkage([1.0]); assert not {'dask', 'distributed'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["AgglomerativeClustering", "Birch", "Cure"])
def test_an_estimator_is_pickled_without_its_client(client, name):
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = getattr(gpuclust, name)(backend=client).fit(X)
    loaded = pickle.loads(pickle.dumps(model))
    assert (model.backend, clone(model).backend, loaded.backend) == (client, client, "auto")
    assert loaded.predict(X).tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("method", "route"),
    [
        pytest.param("single", Plan("spanning tree", "points", "screen"), marks=pytest.mark.exhaustive),
        ("average", Plan("rounds", "summaries", "screen", PACE)),
        pytest.param("complete", Plan("rounds", "members", "scan", PACE, profiles=2), marks=pytest.mark.exhaustive),
    ],
    ids=["points", "summaries", "members"],
)
def test_workers_get_the_residues_of_near_duplicates(client, exchanges, force, method, route):
    base, noise = np.random.default_rng(7).normal(size=(2, 200, 8))
    table = np.vstack([base, base + 1e-12 * noise])
    expected = linkage(table, method, "cosine")
    force(route)
    np.testing.assert_allclose(linkage(table, method, "cosine", backend=client), expected, rtol=1e-9)
    assert exchanges


@pytest.mark.parametrize("search", ["screen", "scan"])
def test_hdbscan_is_that_of_one_machine(client, exchanges, force, search):
    force(Plan("spanning tree", "points", search, Schedule(4)))
    table = hub(np.random.default_rng(0), 2200, 40)
    here, there = (gpuclust.HDBSCAN(min_samples=6, backend=where).fit(table) for where in ("cpu", client))
    assert np.array_equal(there.linkage_matrix_, here.linkage_matrix_)
    assert exchanges


@pytest.mark.usefixtures("always_lazy")
@pytest.mark.parametrize("direct_bytes", [0, 2**28], ids=["scattered", "sent"])
def test_a_float32_table_travels_as_it_is(client, exchanges, force, monkeypatch, direct_bytes):
    force(ROUTES[0][2])
    monkeypatch.setattr(link, "_DIRECT_BYTES", direct_bytes)
    table = with_relatives(np.random.default_rng(0), 1500, 200)
    expected = linkage(table, "average", "cosine")
    np.testing.assert_array_equal(linkage(table, "average", "cosine", backend=client), expected)
    assert exchanges[0].sent < (1.6 + 2 * bool(direct_bytes)) * table.nbytes  # two workers, and some residues


def test_workers_know_the_formulas_that_they_are_sent(client):
    def is_their_own(formula):
        return any(formula is own for own in formulas.FORMULAS)

    assert all(all(client.run(is_their_own, formula).values()) for formula in formulas.FORMULAS)
