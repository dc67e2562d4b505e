import logging

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from gpuclust import cut, linkage
from gpuclust.engine.graphs import threshold
from tests.support.memory import peak_of
from tests.support.naive import METHODS, assert_same_tree
from tests.support.naive_graphs import naive_forest

REDUCIBLE = ("single", "complete", "average", "weighted", "ward")


def groups(seed, n=700, d=24):
    """Many small groups, and one of 140 rows."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.maximum(np.arange(n), 139) // rng.integers(2, 9))
    return rng.integers(0, 30, (n, d))[labels] + rng.normal(size=(n, d)) / 4


def bottom(z, height):
    return z[np.maximum.accumulate(z[:, 2]) <= height * (1 + 1e-12)]


def assert_is_bottom(z, whole, height):
    low = bottom(whole, height)
    assert 0 < len(low) < len(whole)
    assert_same_tree(z[: len(low)], low)
    assert (z[len(low) :, 2] == np.inf).all()
    assert (cut(z, height=[height / 2, height]) == cut(whole, height=[height / 2, height])).all()


@pytest.fixture
def from_pairs(monkeypatch, caplog):
    """The search for close pairs must be the route, whatever a sample says."""
    monkeypatch.setattr(threshold._Job, "gains_from_pairs", lambda job: True)
    monkeypatch.setattr(threshold, "_LEAST_ROWS", 0)
    with caplog.at_level(logging.INFO, "gpuclust"):
        yield
    assert any("from the pairs within" in record.message for record in caplog.get_records("call"))


@pytest.mark.parametrize("method", [*METHODS, "flexible"])
@pytest.mark.parametrize("stored", [False, True])
def test_the_result_is_the_bottom_of_the_whole_tree(method, stored):
    y = pdist(groups(0)) if stored else groups(0)
    whole = linkage(y, method)
    for height in (1.35, whole[400, 2], 40.0):
        assert_is_bottom(linkage(y, method, max_height=height), whole, height)
    assert_same_tree(linkage(y, method, max_height=1e308), whole)


@pytest.mark.parametrize("method", REDUCIBLE)
@pytest.mark.parametrize("seed", range(6))
def test_tied_rows_follow_the_rule_across_components(method, seed, from_pairs, monkeypatch):
    rng = np.random.default_rng(seed)
    x = (rng.integers(0, 3, (120, 3)) + 9 * rng.integers(0, 3, (120, 3)) * (rng.random((120, 1)) < 0.7)) / 10
    weights, height = rng.integers(1, 4, 120) / 3 if seed % 2 else None, [0.1, 0.2, 0.0][seed % 3]
    monkeypatch.setattr(threshold, "_BATCH_EDGES", [1 << 17, 1000, 12][seed % 3 - seed // 3])
    y = pdist(x) if seed > 3 else x
    z = linkage(y, method, sample_weight=weights, max_height=height)
    assert_same_tree(z, naive_forest(squareform(pdist(x)), method, weights, x=x, max_height=height), atol=1e-14)


@pytest.mark.parametrize("method", ["single", "complete", "average"])
@pytest.mark.parametrize("kind", ["cosine", "bits", "sparse", "huge", "huge distances"])
def test_other_metrics_and_scales(method, kind, from_pairs):
    x = groups(1)[:300]
    y, metric = {
        "cosine": (x, "cosine"),
        "bits": (np.random.default_rng(0).random((300, 40)) < 0.2, "jaccard"),
        "sparse": (sparse.csr_array(x * (x > 20)), "euclidean"),
        "huge": (x * 1e200, "euclidean"),
        "huge distances": (pdist(x) * 1e200, "euclidean"),
    }[kind]
    whole = linkage(y, method, metric)
    height = whole[8 if kind == "bits" else 60, 2]
    z = linkage(y, method, metric, max_height=height)
    assert_is_bottom(z, whole, height)


@pytest.mark.parametrize("stored", [False, True])
def test_every_back_end(backend, stored, from_pairs, monkeypatch):
    monkeypatch.setattr(threshold, "_SMALL_COMPONENT", 10)
    y = pdist(groups(0)[:120]) if stored else groups(0)[:120]
    assert_is_bottom(linkage(y, "average", max_height=2.0, backend=backend), linkage(y, "average"), 2.0)


@pytest.mark.parametrize("method", REDUCIBLE)
def test_infinite_distances_never_join(method, from_pairs):
    y = pdist(groups(2)[:200])
    y[np.random.default_rng(0).random(len(y)) < 0.05] = np.inf
    weights = np.full(200, 4.0)
    whole = linkage(y, method, sample_weight=weights)
    assert_is_bottom(linkage(y, method, max_height=4.0, sample_weight=weights), whole, 4.0)


def test_a_height_that_ties_with_the_ceiling_is_kept(from_pairs):
    bits = np.array([[1, 1, 1, 1, 1, 0], [1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 0, 1]], bool)
    assert linkage(bits, "average", "jaccard", max_height=1 - 0.8)[:, 2].tolist() == [pytest.approx(0.2), np.inf]
    assert linkage(bits, "average", "jaccard", max_height=0.2 - 1e-9)[:, 2].tolist() == [np.inf] * 2


@pytest.mark.parametrize("method", ["single", "complete", "average"])
def test_a_sample_sends_a_loose_threshold_to_the_usual_route(method, caplog):
    x = np.random.default_rng(0).normal(size=(1500, 72))
    with caplog.at_level(logging.INFO, "gpuclust"):
        linkage(x, method, max_height=12.0)
        assert "from the pairs within" not in caplog.text
        linkage(x, method, max_height=8.5)
        assert "from the pairs within" in caplog.text


@pytest.mark.parametrize("method", ["single", "complete", "average"])
def test_more_close_pairs_than_fit_are_not_stored(method, from_pairs):
    x = np.random.default_rng(0).normal(size=(900, 8))
    z, peak = peak_of(lambda: linkage(x, method, max_height=4.0, memory_limit="3MB"))
    assert peak < 3e6
    low = bottom(linkage(x, method), 4.0)
    assert_same_tree(z[: len(low)], low)


def test_progress_rises_to_the_total():
    seen = []
    linkage(groups(0), "average", max_height=2.0, progress=lambda done, total: seen.append((done, total)))
    assert seen == sorted(seen)
    assert seen[-1] == (699, 699)


def test_one_row_and_a_function():
    assert linkage([[1.0]], max_height=1).shape == (0, 4)
    z = linkage([[0], [1], [5]], "average", lambda a, b: abs(a - b).sum(), max_height=2)
    assert z[:, 2].tolist() == [1, np.inf]
