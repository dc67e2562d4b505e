"""Rows of bits skip the pairs that their counts of ones rule out, and lose none of the others."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform

from gpuclust import pairs_within, pdist
from gpuclust.backends.cpu import CpuBackend, close
from gpuclust.measures.binary import COEFFICIENTS


def nested_rows(n, d):
    """Most have their ones in the first columns, so many pairs are as near as their counts allow."""
    rng = np.random.default_rng(0)
    return (np.arange(d) < rng.integers(2, 150, (n, 1))) ^ (rng.random((n, d)) < 0.5 / d)


def assert_finds_all(X, metric, share, **options):
    distances, left = pdist(X, metric), []
    radius = np.quantile(distances, share, method="lower")
    found = pairs_within(X, radius, metric, progress=lambda done, total: left.append(total - done), **options).tocoo()
    square = squareform(distances)
    rows, columns = np.nonzero(np.triu(square <= radius * (1 + 1e-12), 1))
    assert_array_equal([found.row, found.col], [rows, columns])
    np.testing.assert_allclose(found.data, square[rows, columns], atol=1e-15)
    assert left[-1] == 0


@pytest.mark.parametrize("metric", COEFFICIENTS)
def test_every_metric(metric):
    assert_finds_all(nested_rows(1300, 600), metric, 0.05, backend="cpu")


@pytest.mark.parametrize("share", [0, 0.02, 1])
def test_any_radius(backend, share):
    assert_finds_all(nested_rows(500, 600), "jaccard", share, backend=backend)


def test_tiles_where_memory_is_short():
    assert_finds_all(nested_rows(900, 200), "jaccard", 0.005, backend="cpu", memory_limit="3MB")


def test_most_pairs_are_skipped(monkeypatch):
    X, met = nested_rows(6000, 200), []

    def counting(view, rows, *rest):
        result = close.close_pairs(view, rows, *rest)
        met.append(len(rows) * result[-1])
        return result

    monkeypatch.setattr(CpuBackend, "close_pairs", staticmethod(counting))
    pairs_within(X, 0.02, "jaccard", backend="cpu")
    assert 0 < sum(met) < 0.25 * len(X) ** 2 / 2
