"""Memory stays within its limit, and work stays quadratic."""

import gc
import logging
import re
import tracemalloc

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from gpuclust import linkage
from gpuclust.backends.cpu import CpuBackend, screen
from gpuclust.backends.views import Members, Stored, condensed_starts
from gpuclust.core import memory, ties
from gpuclust.engine import plan
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR
from tests.support.data import KINDS
from tests.support.exhaustive import sampled
from tests.support.memory import peak_of
from tests.support.naive import METHODS, assert_same_tree


@pytest.mark.parametrize("method", sampled(METHODS, lambda method: method not in ("weighted", "median")))
@pytest.mark.parametrize(("d", "times"), sampled([(2, 40), (2, 150), (48, 4), (48, 8), (48, 24)], lambda _, t: t != 8))
def test_the_peak_is_within_the_limit(method, d, times):
    table = np.random.default_rng(0).normal(size=(4000, d))
    limit = (times + 3 * (method in ("centroid", "median"))) * table.nbytes
    z, peak = peak_of(lambda: linkage(table, method, memory_limit=limit))
    assert peak <= limit
    assert_same_tree(z, linkage(table, method))


@pytest.mark.parametrize(("method", "d"), [("complete", 48), ("complete", 130), ("average", 48), ("ward", 48)])
def test_a_call_gives_its_memory_back_at_once(method, d):
    table = np.random.default_rng(0).normal(size=(6000, d))

    def left_over():
        before = tracemalloc.get_traced_memory()[0]
        linkage(table, method, memory_limit="50MB")
        return tracemalloc.get_traced_memory()[0] - before

    gc.disable()
    try:
        assert peak_of(left_over)[0] < 0.1 * table.nbytes
    finally:
        gc.enable()


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_the_least_limit_holds_on_many_threads(method):
    table = np.random.default_rng(0).normal(size=(3000, 32))
    with pytest.raises(MemoryError) as refusal:
        linkage(table, method, memory_limit=1)
    limit = int(re.search(r"at least ([\d,]+) bytes", str(refusal.value))[1].replace(",", ""))
    assert peak_of(lambda: linkage(table, method, memory_limit=limit, n_jobs=16))[1] <= limit


@pytest.mark.parametrize("method", METHODS)
def test_stored_distances_take_no_more_than_one_copy(method):
    condensed = pdist(np.random.default_rng(0).normal(size=(2500, 3)))
    assert peak_of(lambda: linkage(condensed, method))[1] < (0.1 if method == "single" else 1.03) * condensed.nbytes


def test_a_job_too_large_is_refused_before_its_input_is_read(backend):
    for y in (np.broadcast_to(np.nan, (10**9, 10**4)), np.broadcast_to(np.nan, (10**7 * (10**7 - 1) // 2,))):
        with pytest.raises(MemoryError, match=r"needs at least [\d,]+ bytes .* only [\d,]+ bytes"):
            linkage(y, "average", backend=backend)


@pytest.mark.parametrize("method", METHODS)
def test_the_bytes_that_a_refusal_asks_for_are_enough(method):
    table = np.random.default_rng(0).normal(size=(1500, 6))
    with pytest.raises(MemoryError) as refusal:
        linkage(table, method, memory_limit="10kB")
    needed = int(re.search(r"at least ([\d,]+) bytes", str(refusal.value))[1].replace(",", ""))
    assert_same_tree(linkage(table, method, memory_limit=needed), hierarchy.linkage(table, method))


@pytest.mark.parametrize("method", [pytest.param("ward", marks=ON_THE_EMULATOR)])
def test_a_gpu_that_runs_out_anyway_gets_a_smaller_plan(method, monkeypatch, caplog):
    from gpuclust.backends.cuda import CudaBackend

    table = np.random.default_rng(0).normal(size=(600, 3))
    with emulated(memory=1_200_000), caplog.at_level(logging.WARNING, "gpuclust"):
        monkeypatch.setattr(CudaBackend, "free_memory", lambda self: 3_000_000)
        assert_same_tree(linkage(table, method, backend="cuda"), hierarchy.linkage(table, method))
    assert "out of memory" in caplog.text


def test_sizes():
    sizes = ["2GB", "512 MiB", "1.5k", "3e6", " 10 b ", 4096.0]
    assert [memory.parse_size(size) for size in sizes] == [2 * 10**9, 2**29, 1500, 3 * 10**6, 10, 4096]


def test_container_limits_are_seen(tmp_path):
    (tmp_path / "cgroup").write_text("0::/job/step\n4:memory:/old\n3:cpu:/\n")
    files = {
        "job/step": {"memory.max": "max", "memory.current": "5", "memory.stat": ""},
        "job": {"memory.max": "1000", "memory.current": "700", "memory.stat": "anon 500\ninactive_file 200\n"},
        "memory": {"memory.limit_in_bytes": "90", "memory.usage_in_bytes": "10", "memory.stat": "cache 1\n"},
    }
    for folder, contents in files.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, text in contents.items():
            (tmp_path / folder / name).write_text(text)
    assert list(memory._cgroup_headroom(tmp_path / "cgroup", tmp_path)) == [500, 80]


@pytest.mark.parametrize("n", [46_342, 65_537, 3_000_000])
def test_positions_past_two_to_the_31(n):
    from gpuclust.backends.cpu.strips import position
    from gpuclust.core.jit import kernel

    def last(view, i, j):
        return position(view, i, j)

    view, locate = Stored(np.empty(0), condensed_starts(np, n)), kernel(last)
    for i, j in ((n - 1, n - 2), (n // 2, n - 1), (0, n - 1)):
        low, high = sorted((i, j))
        assert locate(view, np.int32(i), np.int32(j)) == n * low - low * (low + 1) // 2 + high - low - 1


@pytest.fixture
def evaluations(monkeypatch):
    """Counts, at worst, the pairs of points or summaries that the CPU back end is asked to measure."""
    counted = [0]

    def points(view, slots):
        """A cluster with a profile is never taken apart."""
        return int(np.where(view.profiled < 0, view.count, 1)[slots].sum()) if isinstance(view, Members) else len(slots)

    def count(owner, name, cost):
        original = getattr(owner, name)

        def counting(self, *arguments, **options):
            counted[0] += cost(*arguments, **options)
            return original(self, *arguments, **options)

        monkeypatch.setattr(owner, name, counting)

    def settle(self, view, lists, rows, limit=None, **options):
        """It measures each candidate whose bound is no more than the distance that it ends with."""
        due = rows
        if limit is not None:
            due = rows[(lists.near[rows] < 0) & (ties.ranks(lists.dist[rows], lists.keys[rows]) < limit)]
        bounds = np.where(lists.ids[due] < 0, np.inf, lists.low[due])
        plain_settle(self, view, lists, rows, limit=limit, **options)
        measured = np.count_nonzero(ties.levels(bounds) <= ties.levels(lists.dist[due, None]))
        counted[0] += measured * (points(view, due) / max(len(due), 1)) ** 2

    plain_settle = CpuBackend.settle
    monkeypatch.setattr(CpuBackend, "settle", settle)
    for name in ("scan", "descend"):
        count(CpuBackend, name, lambda view, lists, rows, targets, *_: points(view, rows) * points(view, targets))
    count(
        screen.CpuScreen,
        "scan",
        lambda lists, rows, targets, *_, members=None: points(members, rows) * points(members, targets),
    )
    count(screen.CpuScreen, "tabulate", lambda view, slots: points(view, slots) ** 2 // 2)
    count(CpuBackend, "cross", lambda view, rows, columns: points(view, rows) * points(view, columns))
    count(CpuBackend, "tabulate", lambda view, slots: points(view, slots) ** 2 // 2)
    return counted


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted", "ward"])
def test_work_is_quadratic_without_a_matrix(evaluations, monkeypatch, kind, method):
    """Cubic work would make the evaluations per pair four times as many. A screen that fails doubles them."""
    if kind == "two-hot":  # it is so wide that the limit has room for a matrix, but only at the smaller size
        monkeypatch.setattr(plan, "_on_matrix", lambda *_: iter(()))
    per_pair = []
    for n in (1000, 4000):
        table, evaluations[0] = KINDS[kind](np.random.default_rng(0), n), 0
        linkage(table, method, memory_limit=8 * table.nbytes)
        per_pair.append(evaluations[0] / n**2)
    assert per_pair[1] <= min(2.5 * per_pair[0], 7)
