"""On tied data DIANA, CURE and ROCK give one answer, whatever the memory, threads, route or back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from gpuclust import Cure, Rock, diana
from gpuclust.backends import open_backend
from gpuclust.backends.cpu import CpuBackend
from gpuclust.methods.cure import join as cure
from gpuclust.methods.diana import divide
from gpuclust.methods.rock import links
from gpuclust.pairs import nearest

TIED = {
    "integers": lambda rng, n: rng.integers(4, size=(n, 5)),
    "tenths": lambda rng, n: rng.integers(6, size=(n, 11)) / 10,
    "grid": lambda rng, n: rng.permutation(np.indices((n // 10, 10)).reshape(2, -1).T) * 0.3,
    "bits": lambda rng, n: rng.integers(2, size=(n, 20)),
}
kinds = pytest.mark.parametrize("kind", TIED)


def assert_same_tree(z, expected):
    assert_array_equal(z[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(z[:, 2], expected[:, 2], rtol=1e-12)


@kinds
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_diana_by_every_route(kind, metric, monkeypatch):
    table = TIED[kind](np.random.default_rng(0), 900)
    expected = diana(table, metric, n_jobs=1)
    assert_same_tree(diana(table, metric, n_jobs=3, memory_limit="1MB"), expected)
    assert_same_tree(diana(pdist(table, metric)), expected)
    monkeypatch.setattr(divide, "_SQUARE", 8)
    for costly in (0, np.inf):
        monkeypatch.setattr(divide, "_COSTLY", costly)
        assert_same_tree(diana(table, metric), expected)


@kinds
def test_diana_on_every_back_end(backend, kind):
    table = TIED[kind](np.random.default_rng(1), 120)
    assert_same_tree(diana(table, backend=backend), diana(pdist(table)))


@kinds
@pytest.mark.parametrize("params", [{"shrink": 0}, {"n_representatives": 3, "sample_size": 150}], ids=["all", "sample"])
def test_cure(backend, kind, params, monkeypatch):
    table = TIED[kind](np.random.default_rng(4), 200)
    expected = Cure(7, random_state=0, n_jobs=1, **params).fit(table)
    for name in ("HOST_TREE_COLUMNS", "DEVICE_TREE_COLUMNS", "TREE_CELLS"):
        monkeypatch.setattr(cure, name, 0)
    monkeypatch.setattr(nearest, "SCREEN_FROM", 1)
    monkeypatch.setattr(CpuBackend, "arrange", lambda self, points: np.arange(len(points), dtype=np.int32)[::-1])
    model = Cure(7, random_state=0, backend=backend, n_jobs=3, memory_limit="1MB", **params).fit(table)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(np.concatenate(model.representatives_), np.concatenate(expected.representatives_))
    assert_array_equal(model.predict(table), expected.predict(table))


@kinds
@pytest.mark.parametrize("sample_size", [None, 120])
def test_rock(backend, kind, sample_size, monkeypatch):
    table, params = TIED[kind](np.random.default_rng(2), 200), {"sample_size": sample_size, "random_state": 0}
    expected = Rock(4, theta=1 / 3, n_jobs=1, **params).fit_predict(table)
    monkeypatch.setattr(links, "DENSE_FROM", 3)
    for words, options in ((0, {"memory_limit": "2MB"}), (1e9, {"n_jobs": 3})):
        monkeypatch.setattr(links, "PATH_WORDS", words)
        assert_array_equal(Rock(4, theta=1 / 3, backend=backend, **params, **options).fit_predict(table), expected)


@pytest.mark.parametrize(("screen_from", "arrange_from"), [(999, 999), (1, 999), (1, 1)], ids=["all", "screen", "tree"])
def test_of_references_that_tie_but_for_rounding_the_first_is_nearest(backend, screen_from, arrange_from, monkeypatch):
    monkeypatch.setattr(nearest, "SCREEN_FROM", screen_from)
    monkeypatch.setattr(nearest, "ARRANGE_FROM", arrange_from)
    whole = np.random.default_rng(3).integers(30, size=(400, 2))
    expected = ((whole[60:, None] - whole[:60]) ** 2).sum(axis=2).argmin(axis=1)
    with open_backend(backend, 2, None, 0) as device:
        assert_array_equal(nearest.nearest_rows(device, whole[60:] / 10, whole[:60] / 10, 1 << 24), expected)
