"""The medoids of large clusters, which bounds find among a few rows."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust import medoids
from gpuclust.pairs import central
from tests.support.data import hard_to_screen, tie_free, tied


def by_definition(table, labels):
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    sums = [cdist(table[rows], table[rows]).sum(axis=1) for rows in groups]
    return [rows[np.argmax(total <= total.min() * (1 + 1e-12))] for rows, total in zip(groups, sums, strict=True)]


def test_they_are_those_of_the_definition(backend, monkeypatch):
    monkeypatch.setattr(central, "_LEAST_ROWS", 12)
    monkeypatch.setattr(central, "_ROWS_A_COLUMN", 0)
    rng = np.random.default_rng(0)
    extremes = (rng.normal(size=(70, 4)) * scale for scale in (1e100, 1e-100, 0))
    for table in (*tie_free(rng), *hard_to_screen(rng), *tied(rng).values(), *extremes, rng.standard_cauchy((70, 3))):
        table, labels = table.astype(float), rng.choice(4, len(table), p=[0.6, 0.28, 0.1, 0.02])
        assert medoids(labels, table, backend=backend).tolist() == by_definition(table, labels)


@pytest.mark.parametrize(("d", "share"), [(2, 0.4), (50, 0.01)])
def test_few_rows_are_measured(monkeypatch, d, share):
    measured, sums_of = [], central._sums_of
    monkeypatch.setattr(central, "_sums_of", lambda *given: measured.append(len(given[1])) or sums_of(*given))
    table, labels = np.random.default_rng(d).normal(size=(2000, d)), np.zeros(2000, int)
    assert medoids(labels, table).tolist() == by_definition(table, labels)
    assert len(measured) == 2
    assert sum(measured) < share * len(table)
