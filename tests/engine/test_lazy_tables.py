"""A large float32 table gives the tree of the same values in float64, with no copy of it."""

import numpy as np
import pytest

from gpuclust import HDBSCAN, linkage, pairs_within
from gpuclust.backends.cuda import CudaBackend
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.graphs import threshold
from gpuclust.engine.plan import Plan
from gpuclust.pairs import screened
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator
from tests.support.data import KINDS, hub, with_relatives
from tests.support.exact import exact_pdist
from tests.support.exhaustive import sampled
from tests.support.memory import peak_of
from tests.support.naive import assert_replays, assert_same_tree
from tests.support.routes import SCHEDULES, guided_route, name

JOBS = [("ward", "euclidean"), ("average", "cosine"), ("weighted", "sqeuclidean"), ("single", "cosine")]


@pytest.mark.usefixtures("always_lazy")
@pytest.mark.parametrize("search", ["screen", "scan"])
@pytest.mark.parametrize(("method", "metric"), sampled(JOBS, lambda method, _: method in ("ward", "average")))
def test_the_routes_that_take_them(force, backend, method, metric, search):
    kind = ("spanning tree", "points") if method == "single" else ("rounds", "summaries")
    force(Plan(*kind, search, SCHEDULES[search]))
    rng = np.random.default_rng(0)
    far_groups = rng.normal(size=(70, 9)) + 1e5 * rng.normal(size=(3, 9))[rng.integers(3, size=70)]
    for table in hub(rng, 70, 19), far_groups, rng.integers(1, 4, (70, 5)), 1e30 * hub(rng, 70, 8):
        table = table.astype(np.float32)
        assert_same_tree(linkage(table, method, metric, backend=backend), linkage(table.astype(float), method, metric))
    table = with_relatives(rng, 45, 11)
    z = linkage(table, method, metric, backend=backend)
    assert_replays(z, exact_pdist(table.astype(float), metric), method, atol=1e-40)


@pytest.mark.usefixtures("always_lazy")
@pytest.mark.parametrize(
    ("method", "route"),
    [
        pytest.param("average", Plan("ordered", "matrix", sampled=9), marks=pytest.mark.exhaustive),
        pytest.param("complete", guided_route()._replace(search="screen"), marks=pytest.mark.exhaustive),
        ("complete", guided_route()),
        ("centroid", Plan("ordered", "summaries", "screen", Schedule())),
    ],
    ids=lambda value: value if isinstance(value, str) else name(value),
)
def test_the_other_routes(force, method, route):
    force(route)
    table, metric = with_relatives(np.random.default_rng(1), 70, 11), "euclidean" if method == "centroid" else "cosine"
    assert_same_tree(linkage(table, method, metric), linkage(table.astype(float), method, metric))


@pytest.mark.usefixtures("always_lazy")
@pytest.mark.parametrize(
    ("method", "route"),
    [
        ("complete", Plan("rounds", "members", "screen", SCHEDULES["screen"], profiles=2)),
        pytest.param("average", Plan("ordered", "matrix"), marks=pytest.mark.exhaustive),
    ],
    ids=["members", "matrix"],
)
def test_a_gpu_reads_its_own_table_on_more_routes(force, cuda, method, route):
    force(route)
    table = with_relatives(np.random.default_rng(1), 70, 11)
    expected = linkage(table.astype(float), method, "cosine")
    assert_same_tree(linkage(cuda.asarray(table), method, "cosine", backend="cuda"), expected)


@pytest.mark.usefixtures("always_lazy")
def test_rows_that_agree_but_for_tiny_cells(force):
    """Under cosine, what rounding takes from them is far more than they differ by."""
    force(Plan("rounds", "summaries", "screen", SCHEDULES["screen"]))
    table = np.tile(np.float32([3, 7, 0]), (40, 1))
    table[:, 2] = np.random.default_rng(2).random(40) * 1e-37
    expected = linkage(table[:, 2:].astype(float), "average", "sqeuclidean") / [1, 1, 2 * 58, 1]
    assert_same_tree(linkage(table, "average", "cosine"), expected)


@pytest.mark.usefixtures("always_lazy")
@pytest.mark.parametrize(
    ("value", "metric", "message"),
    [(np.nan, "euclidean", "row 3.*pairwise"), (np.inf, "cosine", "finite.*row 3"), (0, "cosine", "all-zero rows.*3")],
)
def test_bad_rows_are_named(backend, value, metric, message):
    table = np.ones((9, 4), np.float32)
    table[3] = value
    with pytest.raises(ValueError, match=message):
        linkage(table, "single", metric, backend=backend)


@pytest.mark.slow
@pytest.mark.usefixtures("always_lazy")
def test_thresholds_and_hdbscan():
    rng = np.random.default_rng(3)
    groups = rng.normal(size=(900, 70))[rng.zipf(1.3, 4200) % 900]
    table = np.concatenate([groups + 0.2 * rng.normal(size=groups.shape), with_relatives(rng, 90, 70)], dtype="f4")
    wide = table.astype(float)
    found, expected = (pairs_within(x, 0.02, "cosine") for x in (table, wide))
    assert np.array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.data, expected.data, rtol=1e-9)
    for method in "single", "complete", "average":
        assert_same_tree(*(linkage(x, method, "cosine", max_height=0.02) for x in (table, wide)))
    assert_same_tree(*(HDBSCAN(metric="cosine").fit(x[:1500]).linkage_matrix_ for x in (table, wide)))


@pytest.mark.slow
@pytest.mark.parametrize(("method", "metric"), sampled(JOBS[:2], lambda method, _: method == "average"))
def test_twice_the_table_is_enough(method, metric):
    rng = np.random.default_rng(4)
    table = (KINDS["blobs"](rng, 8000) @ rng.normal(size=(24, 384)) + rng.normal(size=(8000, 384))).astype(np.float32)
    z, peak = peak_of(lambda: linkage(table, method, metric, memory_limit=2 * table.nbytes))
    assert peak <= 2 * table.nbytes
    assert_same_tree(z, linkage(table.astype(float), method, metric))


@pytest.mark.slow
@on_the_emulator
@pytest.mark.usefixtures("always_lazy")
def test_and_on_a_gpu():
    table = np.random.default_rng(5).normal(size=(800, 384)).astype(np.float32)
    with emulated() as gpu, CudaBackend() as cuda:
        sent, limit = cuda.asarray(table), 2 * table.nbytes
        with gpu.counting() as counts:
            z = linkage(sent, "average", "cosine", backend="cuda", memory_limit=limit)
    assert counts.peak_bytes <= limit
    assert_same_tree(z, linkage(table.astype(float), "average", "cosine"))


@pytest.mark.usefixtures("always_lazy")
def test_thresholds_on_a_gpu(cuda, monkeypatch):
    monkeypatch.setattr(threshold, "_LEAST_ROWS", 0)
    monkeypatch.setattr(screened, "_LEAST_ROWS", 0)
    monkeypatch.setattr(threshold._Job, "gains_from_pairs", lambda job: True)
    table = with_relatives(np.random.default_rng(6), 90, 11)
    expected = linkage(table.astype(float), "average", "cosine", max_height=0.1)
    assert_same_tree(linkage(table, "average", "cosine", max_height=0.1, backend="cuda"), expected)
