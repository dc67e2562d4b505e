"""A card gets real work only after small known jobs have come out right on it."""

from unittest.mock import Mock, patch

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial import distance

import gpuclust
from gpuclust import cdist, linkage, pdist
from gpuclust.backends import known, open_backend, trust
from gpuclust.backends.cuda import CudaBackend
from gpuclust.backends.views import Centres
from gpuclust.engine import first_contact, plan
from gpuclust.engine.graphs import threshold
from gpuclust.measures import MEASURES
from gpuclust.measures.formulas import CHEBYSHEV, CITYBLOCK, Metric
from gpuclust.pairs.known import _prepared_on_host
from gpuclust.pairs.source import Pairs
from gpuclust.rules import RULES
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR
from tests.support import cards
from tests.support.data import with_relatives
from tests.support.first_contact import checking, new_process, sabotaged

pytestmark = ON_THE_EMULATOR
TABLE = np.random.default_rng(1).random((40, 20))
CONDENSED = distance.pdist(TABLE)
TREE = hierarchy.average(CONDENSED)


@pytest.fixture(autouse=True)
def gpu(tmp_path, _cpu_by_default, monkeypatch):
    monkeypatch.setattr("gpuclust.backends.worth.CELL_SECONDS", 1.0)  # any job is worth a GPU
    with emulated() as gpu, checking(tmp_path):
        yield gpu


@pytest.fixture
def as_if_large(monkeypatch):
    """Small inputs get the plan that the planner makes for a million rows, or for 20,000 in a matrix."""
    choose = plan.choose

    def for_many(job, budget):
        n = 10**6 if job.d and not job.rule.beta else 20_000
        return choose(job._replace(n=n), 2**36) if job.backend == "cuda" else choose(job, budget)

    monkeypatch.setattr(plan, "choose", for_many)


def launches(gpu, call):
    with gpu.counting() as counts:
        call()
    return counts.launches


def ward():
    return linkage(TABLE, "ward", backend="cuda")


def records(folder):
    return [path for path in folder.rglob("*") if path.is_file() and "cards" in path.parts]


# A job, and the kernels that its check must run, the small job itself being too small for them.
JOBS = {
    "ward": ((TABLE, "ward"), "screen_fused settle inherit merge_centres merge_in_order"),
    "ward of two columns": ((TABLE[:, :2], "ward"), "descend bound_runs"),
    "wide cosine": ((np.tile(TABLE, 8), "average", "cosine"), "screen_fused"),
    "single": ((TABLE, "single"), "screen_fused shorten"),
    "complete": ((TABLE, "complete", "cityblock"), "fold_tiles count_chores measure_contenders"),
    "centroid": ((TABLE, "centroid"), "merge_in_order"),
    "jaccard": ((TABLE > 0.5, "average", "jaccard"), "fold_tiles"),
    "stored": ((CONDENSED.astype(np.float32), "average"), "load update_other_rows merge_in_order"),
    "flexible copies": ((TABLE[:, :3] > 0.5, "flexible", "jaccard"), "merge_in_order"),
    "flexible": ((CONDENSED, "flexible"), "merge_in_order"),
}


@pytest.mark.parametrize(("arguments", "kernels"), JOBS.values(), ids=JOBS)
def test_a_sound_card_is_checked_once_on_the_kernels_of_the_route(gpu, as_if_large, monkeypatch, arguments, kernels):
    def run():
        linkage(*arguments, backend="cuda")

    first = launches(gpu, run)
    new_process()
    later = launches(gpu, run)
    assert set(kernels.split()) <= set(first - later)
    with patch.dict("os.environ", GPUCLUST_CHECK_GPU="0"):
        assert later == launches(gpu, run)


# What to break, and a job that needs it.
SABOTAGE = {
    "tiles": ("centres.cuh", "{{point_of(", "{{(float)point_of(", (TABLE, "average")),
    "tensor cores": ("screen_mma.cuh", '"r"(upper[0]), "r"(lower[0])', '"r"(lower[0]), "r"(upper[0])', (TABLE, "ward")),
    "products of bytes": ("screen_fused.cu", "sum.x * steps[r]", "sum.x * steps[r] * steps[r]", (TABLE, "ward")),
    "single precision": ("screen_tile.cuh", "fmaf(-view.slack, length, length)", "2 * length", (TABLE, "ward")),
    "contenders": ("screen_tile.cuh", "high = most + (", "high = least - (", (TABLE, "complete")),
    "centres": ("join.cuh", "+ share * step", "+ (1 - share) * step", (TABLE, "ward")),
    "tree": ("tree.cu", "fmax(gap, 0.0)", "gap", (TABLE[:, :2], "single")),
    "members": ("members.cuh", "fmax(total, value)", "value", (TABLE, "complete")),
    "stored": ("rule.cuh", "merge.kept_size, merge.gone_size, size", "1, 1, size", (CONDENSED, "average")),
}


@pytest.mark.parametrize(("file", "right", "wrong", "arguments"), SABOTAGE.values(), ids=SABOTAGE)
def test_a_broken_kernel_sends_auto_to_the_cpu(as_if_large, file, right, wrong, arguments):
    with sabotaged(file, right, wrong), pytest.warns(RuntimeWarning, match="using the CPU.*wrong answer"):
        z = linkage(*arguments)
    assert_allclose(z, hierarchy.linkage(*arguments))


@pytest.mark.parametrize(
    "fault", [("cores.cu", "other <= distance", "other < distance"), ("lists.cuh", "lists.floors[j]", "0.0")]
)
def test_hdbscan_checks_its_own_kernels(fault):
    with sabotaged(*fault), pytest.warns(RuntimeWarning, match="using the CPU.*core distances"):
        z = gpuclust.HDBSCAN().fit(TABLE).linkage_matrix_
    assert_allclose(z, gpuclust.HDBSCAN(backend="cpu").fit(TABLE).linkage_matrix_)


def test_a_sound_card_passes_for_hdbscan():
    for rows in (2, 3, 40):
        gpuclust.HDBSCAN(2, backend="cuda").fit(TABLE[:rows])


def test_a_wrong_answer_is_remembered_for_that_card_alone(gpu, tmp_path):
    with sabotaged(*SABOTAGE["stored"][:3]), pytest.raises(RuntimeError, match=r"cannot be used.*wrong answer"):
        linkage(CONDENSED, "average", backend="cuda")
    new_process()
    with pytest.raises(RuntimeError, match=r"average linkage.*To check again, delete") as raised:
        pdist(TABLE, backend="cuda")
    with pytest.warns(RuntimeWarning, match="wrong answer"):
        result = pdist(gpuclust.backends.cuda.device.to_device(TABLE))
    assert_allclose(result.get(), CONDENSED)
    with emulated(cards.T4):
        ward()
    new_process()
    with patch("cupy.cuda.runtime.driverGetVersion", lambda: 99_000):
        ward()
    new_process()
    for path in records(tmp_path):
        if str(path.parent) == str(raised.value).rpartition("delete ")[2]:
            path.unlink()
    ward()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: pdist(TABLE), CONDENSED),
        (lambda: cdist(TABLE, TABLE[:5]), distance.cdist(TABLE, TABLE[:5])),
        (lambda: gpuclust.cophenetic_correlation(TREE, TABLE), hierarchy.cophenet(TREE, CONDENSED)[0]),
        (lambda: open_backend("auto", None, None, np.inf).name == "cpu", True),
    ],
    ids=["pdist", "cdist", "cophenetic", "other searches"],
)
def test_the_passes_over_pairs_are_checked(call, expected):
    with sabotaged(*SABOTAGE["tiles"][:3]), pytest.warns(RuntimeWarning, match="wrong answer"):
        assert_allclose(call(), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "sabotage",
    [None, ("join.cuh", "+ share * step", "+ step"), ("members.cuh", "plus(total, value)", "value")],
    ids=["sound", "summaries", "members"],
)
def test_a_dask_worker_offers_its_gpu_only_if_it_is_sound(sabotage):
    describe = pytest.importorskip("gpuclust.backends.dask.replica").describe
    worker = Mock(memory_manager=Mock(memory_limit=0))
    if sabotage is None:
        assert describe(worker).backend == "cuda"
        return
    with sabotaged(*sabotage), pytest.warns(RuntimeWarning, match="wrong answer"):
        assert describe(worker).backend == "cpu"


def test_a_dask_worker_checks_the_formula_of_each_table():
    replicas = pytest.importorskip("gpuclust.backends.dask.replica")
    replica = replicas.Replica(replicas.Resources("cuda", 1, 2**30))
    replica.load(np.array(TABLE.shape), TABLE)
    replica.open(0, Centres(None, Metric(CITYBLOCK, np.ones(20))), 0)
    with sabotaged(*SABOTAGE["tiles"][:3]), pytest.raises(trust.CheckError, match="formula chebyshev"):
        replica.open(1, Centres(None, Metric(CHEBYSHEV, np.ones(20))), 0)


@pytest.mark.parametrize("metric", MEASURES)
def test_every_metric_has_a_known_table(metric):
    """Were the metric to refuse it, only Euclidean distances would be checked."""
    pairs = Pairs(TABLE[:, :2] if metric == "haversine" else TABLE, metric, {})
    small, data = _prepared_on_host(pairs)
    assert small.metric == metric
    square = np.ldexp(known.distances(data.points, data.metric), data.exponent)
    assert_allclose(square[np.triu_indices(known.ROWS, 1)], pdist(small.y, metric, backend="cpu"), atol=1e-12)


@pytest.mark.parametrize("damage", [b"", b"passed\n", b"\xff\x00" * 9])
def test_a_damaged_record_is_checked_again(gpu, tmp_path, damage):
    first = launches(gpu, ward)
    for path in (kept := records(tmp_path)):
        path.write_bytes(damage)
    (kept[0].parent / "failure").write_bytes(damage)
    new_process()
    assert launches(gpu, ward)["tabulate"] == first["tabulate"] > launches(gpu, ward)["tabulate"]


def test_without_a_place_to_write_each_process_checks_once(gpu, tmp_path):
    (tmp_path / "gpuclust").write_text("a file where the folder should be")
    first, second = (launches(gpu, ward)["tabulate"] for _ in range(2))
    new_process()
    assert launches(gpu, ward)["tabulate"] == first > second


def test_a_lack_of_memory_is_not_remembered(gpu, tmp_path):
    with patch.object(CudaBackend, "cross", side_effect=MemoryError), pytest.warns(RuntimeWarning, match="full"):
        pdist(TABLE)
    assert not records(tmp_path)
    assert launches(gpu, lambda: pdist(TABLE))["tabulate"] == 2


def test_a_crash_counts_only_for_this_process():
    crash = patch.object(CudaBackend, "ordered", side_effect=RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS"))
    with crash, pytest.warns(RuntimeWarning, match="could not run.*ILLEGAL_ADDRESS"):
        assert_allclose(linkage(TABLE, "ward"), hierarchy.ward(TABLE))
    with pytest.raises(RuntimeError, match="ILLEGAL_ADDRESS"):
        ward()
    new_process()
    ward()


def test_a_driver_that_never_finishes_is_stopped():
    def spin(backend, *arguments):
        while backend.name == "cuda":
            pass

    pairs = Pairs(CONDENSED, "precomputed", {})
    with CudaBackend() as cuda, pytest.raises(trust.CheckError, match="no progress"):
        first_contact.vetted(plan.Plan("ordered", "matrix"), spin, cuda, RULES["ward"], pairs, pairs.read(cuda))


@pytest.mark.parametrize("y", [TABLE, CONDENSED])
def test_the_components_below_a_height_are_checked_too(y, monkeypatch):
    monkeypatch.setattr(threshold, "_LEAST_ROWS", 0)
    monkeypatch.setattr(threshold, "_SMALL_COMPONENT", 1)
    heights = linkage(y, "average", max_height=TREE[5, 2], backend="cuda")[:7, 2]
    assert_allclose(heights, [*TREE[:6, 2], np.inf])


@pytest.mark.parametrize("method", ["ward", "average"])
def test_weighted_gower_raises_no_false_alarm(method):
    table = np.c_[TABLE[:, :3], np.arange(len(TABLE)) % 5]
    table[::7, 1] = np.nan
    params = {"types": {3: "nominal"}, "w": [3, 1, 2, 1]}
    wanted = hierarchy.linkage(pdist(table, "gower", backend="cpu", **params), method)
    assert_allclose(linkage(table, method, "gower", backend="cuda", **params), wanted, rtol=1e-9)


@pytest.mark.usefixtures("always_lazy")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_rows_with_residues_raise_no_false_alarm(as_if_large, dtype):
    table = with_relatives(np.random.default_rng(0), 30, 20).astype(dtype)
    expected = linkage(table, "average", "cosine", backend="cpu")
    assert_allclose(linkage(table, "average", "cosine", backend="cuda"), expected, rtol=1e-9)


def test_a_tree_is_assembled_on_the_card_only_if_it_can(monkeypatch):
    monkeypatch.setattr("gpuclust.backends.cuda.backend._WORTH_ASSEMBLING", 0)
    fault = "assemble.cu", "atomicAdd(sets.sizes", "atomicMax(sets.sizes"
    with sabotaged(*fault), pytest.warns(RuntimeWarning, match="using the CPU.*assembling"):
        assert_allclose(linkage(CONDENSED, "average"), TREE)
