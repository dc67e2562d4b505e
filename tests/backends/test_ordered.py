"""The CPU's ordered loop gives one tree, however it searches and whichever threads answer."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from gpuclust import linkage
from gpuclust.backends.cpu import crew, ordered, ordered_centres, ordered_matrix, origins, sweep
from gpuclust.backends.cpu.ordered_centres import BOXES
from gpuclust.backends.cpu.sweep import BYTE, NIBBLE
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.plan import Plan
from tests.support.data import hard_to_screen, tie_free, tied
from tests.support.naive import assert_same_tree, naive_linkage

RNG = np.random.default_rng(0)
TABLES = dict(enumerate([*tie_free(RNG), *hard_to_screen(RNG)])) | tied(RNG, 72)
TABLES["wide"] = RNG.normal(size=(150, 77))
ROUTE = Plan("ordered", "summaries", "scan", Schedule(4))


@cache
def expected(name, method):
    return naive_linkage(pdist(TABLES[name].astype(float)), method)


@pytest.fixture
def only(monkeypatch, force):
    force(ROUTE)
    return lambda kind: monkeypatch.setattr(ordered_centres, "_kinds", lambda *_: (kind,))


@pytest.fixture
def batches(monkeypatch):
    """The searches and their cost in each batch."""
    seen, advance = [], ordered._advance

    def watched(*arguments):
        result = advance(*arguments)
        seen.append(arguments[-1].tolist())
        return result

    monkeypatch.setattr(ordered, "_advance", watched)
    return seen


@pytest.mark.parametrize("method", ["centroid", "median"])
@pytest.mark.parametrize("top", [NIBBLE, BYTE])
@pytest.mark.parametrize("least_group", [8, 256])
def test_a_sweep_gives_the_naive_tree(only, monkeypatch, method, top, least_group):
    monkeypatch.setattr(origins, "_LEAST_GROUP", least_group)
    only(top)
    for name, table in TABLES.items():
        assert_same_tree(linkage(table, method, backend="cpu"), expected(name, method), name=name)


@pytest.mark.parametrize("top", [NIBBLE, BYTE])
@pytest.mark.parametrize("seed", range(6))
def test_sweeps_agree_with_boxes(only, top, seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(300, 700), (1, 3, 9, 16, 33, 130)[seed]
    table = rng.standard_t(2 + seed, (n, d)) * rng.lognormal(size=d) + rng.integers(2, size=(n, 1)) * 10.0**seed
    options = {"sample_weight": rng.lognormal(size=n), "backend": "cpu"}
    only(BOXES)
    z = linkage(table, "centroid", **options)
    only(top)
    np.testing.assert_array_equal(linkage(table, "centroid", **options), z)


@pytest.mark.parametrize("seed", range(4))
def test_groups_may_touch_and_centres_wander_out_of_them(only, monkeypatch, seed):
    table = np.random.default_rng(seed).random((600, 2))
    only(BOXES)
    z = linkage(table, "centroid", backend="cpu")

    def squares(pool, view, live):
        places = (view.points - view.points.min(axis=0)) / np.ptp(view.points, axis=0) * 15
        return np.ravel_multi_index(places.T.astype(int), (15, 15), mode="clip").astype(np.uint8)

    only(BYTE)
    monkeypatch.setattr(ordered_centres, "_REBUILD", 0)
    monkeypatch.setattr(ordered_centres, "groups_of", squares)
    np.testing.assert_array_equal(linkage(table, "centroid", backend="cpu"), z)


@pytest.mark.parametrize("absent", [False, True])
def test_helpers_change_nothing_even_if_they_never_come(only, monkeypatch, absent):
    table = np.random.default_rng(1).integers(3, size=(1500, 20))
    only(NIBBLE)
    z = linkage(table, "median", backend="cpu", n_jobs=1)
    monkeypatch.setattr(sweep, "_parts", lambda pool, size: 5)
    if absent:
        monkeypatch.setattr(crew, "_IDLE_NAPS", 0)
    np.testing.assert_array_equal(linkage(table, "median", backend="cpu", n_jobs=5), z)


@pytest.mark.parametrize("absent", [False, True])
@pytest.mark.parametrize("method", ["flexible", "centroid"])
def test_a_matrix_is_merged_alike_in_any_number_of_parts(force, monkeypatch, method, absent):
    """Centroid linkage brings clusters nearer, and the tied table makes the loop switch to ownership by key."""
    force(Plan("ordered", "matrix"))
    tables = np.random.default_rng(5).normal(size=(700, 12)), np.eye(200), *TABLES.values()
    trees = [linkage(table, method, backend="cpu", n_jobs=1) for table in tables]
    monkeypatch.setattr(ordered_matrix, "_parts", lambda pool, slots: 2 if slots > 100 else 7)
    if absent:
        monkeypatch.setattr(crew, "_IDLE_NAPS", 0)
    for table, z in zip(tables, trees, strict=True):
        np.testing.assert_array_equal(linkage(table, method, backend="cpu", n_jobs=2), z)


def test_an_interrupted_leader_dismisses_its_helpers(only, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    only(NIBBLE)
    monkeypatch.setattr(sweep, "_parts", lambda pool, size: 3)
    monkeypatch.setattr(crew, "_IDLE_NAPS", 60)  # so that a helper would otherwise never return
    monkeypatch.setattr(ordered, "_advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        linkage(TABLES["wide"], "centroid", backend="cpu", n_jobs=3)


@pytest.mark.parametrize(
    ("d", "groups", "apart", "wrong"), [(32, 1, 0, BOXES), (80, 1, 0, BOXES), (80, 200, 1e4, BYTE)]
)
def test_the_loop_leaves_an_unsuitable_search(force, only, monkeypatch, batches, d, groups, apart, wrong):
    rng = np.random.default_rng(2)
    table = rng.normal(size=(4000, d)) + apart * rng.normal(size=(groups, d))[rng.integers(groups, size=4000)]
    force(ROUTE._replace(search="screen", schedule=Schedule(16)))
    monkeypatch.setattr(ordered, "_BATCH_COST", 1 << 24)
    monkeypatch.setattr(ordered_centres, "_COMPILE_COST", 0)

    def run():
        batches.clear()
        return linkage(table, "median", backend="cpu", n_jobs=1), sum(cost for _, cost in batches)

    z, chosen = run()
    only(wrong)
    same, fixed = run()
    np.testing.assert_array_equal(z, same)
    assert chosen < fixed / 2


def test_a_sweep_reads_only_the_group_that_it_starts_in(only, batches):
    rng = np.random.default_rng(4)
    table = rng.normal(size=(4000, 80))
    only(BYTE)
    costs = []
    for apart in (0, 1e6):
        batches.clear()
        linkage(table + apart * np.eye(80)[np.arange(4000) % 10], "median", backend="cpu", n_jobs=1)
        costs.append(sum(cost for _, cost in batches))
    assert costs[1] < costs[0] / 2


def test_lists_spare_most_repairs(force, batches):
    force(ROUTE._replace(schedule=Schedule(16)))
    linkage(np.random.default_rng(3).normal(size=(2000, 32)), "median", backend="cpu")
    assert sum(count for count, _ in batches) < 1.25 * 2000
