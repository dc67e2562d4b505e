"""What whole jobs ask of a card: launches, waits, compiled modules and float64 arithmetic."""

import numpy as np
import pytest
from scipy.cluster import hierarchy

from gpuclust import linkage
from gpuclust.backends.cuda import CudaBackend
from gpuclust.engine.drivers import Log, Schedule
from gpuclust.engine.route import Plan
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator
from tests.support.naive import assert_same_tree

GEFORCE = {"capability": 89, "float64_ratio": 64}
CARDS = pytest.mark.parametrize("card", [{}, GEFORCE], ids=["fast float64", "slow float64"])
SCHEDULE = Schedule(16, eager=0.5, handover=150, window=150)


def normal(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


@on_the_emulator
@pytest.mark.parametrize(
    ("method", "metric", "route", "launches", "waits"),
    [
        ("ward", "euclidean", Plan("rounds", "summaries", "screen", SCHEDULE), 15, 2),
        ("average", "cosine", Plan("rounds", "summaries", "screen", SCHEDULE), 15, 2),
        ("single", "euclidean", Plan("spanning tree", "points", "screen", Schedule(4)), 15, 4),
        ("complete", "euclidean", Plan("rounds", "members", "screen", SCHEDULE), 32, 13),
    ],
    ids=["ward", "average", "single", "complete"],
)
def test_a_round(force, monkeypatch, method, metric, route, launches, waits):
    """From one commit of merges to the next. The first has the start before it, and the last the matrix."""
    seen, commit = [], Log.commit

    def counted(log, count):
        seen.append((gpu.counts.launches.total(), gpu.counts.waits))
        return commit(log, count)

    monkeypatch.setattr(Log, "commit", counted)
    force(route._replace(scratch=2**26))
    with emulated() as gpu:
        linkage(normal(600, 32), method, metric, backend="cuda")
    rounds = np.diff(seen if method == "single" else seen[:-1], axis=0)
    assert len(rounds) >= 2
    assert (rounds <= (launches, waits)).all()


@on_the_emulator
@CARDS
def test_a_small_ward_job(card):
    table = normal(1500, 32)
    with emulated(**card) as gpu:
        z = linkage(table, "ward", backend="cuda", memory_limit="3MB")
    assert_same_tree(z, hierarchy.linkage(table, "ward"))
    assert gpu.counts.launches["review"] > 10
    assert gpu.counts.launches.total() <= 500
    assert gpu.counts.waits <= 70
    assert len(gpu.counts.modules) <= 25


@on_the_emulator
@CARDS
def test_far_groups_stay_out_of_the_float64_scan(force, monkeypatch, card):
    table, scanned, scan = normal(800, 16), [], CudaBackend.scan
    table += 100 * table[np.arange(800) % 5]

    def counted(backend, view, lists, rows, *others):
        scanned.append(len(rows))
        scan(backend, view, lists, rows, *others)

    monkeypatch.setattr(CudaBackend, "scan", counted)
    force(Plan("rounds", "summaries", "screen", SCHEDULE))
    with emulated(**card):
        z = linkage(table, "ward", backend="cuda")
    assert_same_tree(z, hierarchy.linkage(table, "ward"))
    assert sum(scanned) < 0.01 * len(table)


@pytest.mark.slow
@on_the_emulator
@pytest.mark.parametrize(("method", "card", "share"), [("complete", {}, 0.1), ("average", GEFORCE, 0.7)])
def test_members_measure_few_pairs_in_float64(force, card, method, share):
    n, d = 1200, 32
    force(Plan("rounds", "members", "screen", SCHEDULE, profiles=8, scratch=2**22))
    with emulated(**card) as gpu:
        z = linkage(normal(n, d), method, backend="cuda")
    assert_same_tree(z, hierarchy.linkage(normal(n, d), method))
    assert 0 < gpu.counts.float64_fmas.total() / d <= share * n**2
