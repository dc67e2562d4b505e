import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust.backends import open_backend
from gpuclust.pairs import nearest
from tests.support.memory import peak_of


@pytest.fixture(params=["all pairs", "screen", "arranged screen", "tree"])
def search(request, monkeypatch):
    monkeypatch.setattr(nearest, "SCREEN_FROM", np.inf if request.param == "all pairs" else 0)
    monkeypatch.setattr(nearest, "ARRANGE_FROM", np.inf if request.param == "screen" else 0)
    if request.param != "tree":
        monkeypatch.setattr(nearest, "HOST_TREE_COLUMNS", 0)
        monkeypatch.setattr(nearest, "DEVICE_TREE_COLUMNS", 0)
    else:
        monkeypatch.setattr(nearest, "DEVICE_TREE_COLUMNS", 4)


def label(table, references, backend="cpu", budget=1 << 28):
    with open_backend(backend, None, table, 0) as device:
        return nearest.nearest_rows(device, table, references, budget)


@pytest.mark.parametrize("m", [1, 3, 70])
def test_labels_are_those_of_the_full_matrix(backend, search, m):
    table, references = np.split(np.random.default_rng(m).normal(size=(200 + m, 3)), [200])
    found = label(table, references, backend, nearest.least_memory(m, 3))
    assert np.array_equal(found, cdist(table, references).argmin(axis=1))


def test_ties_go_to_the_first_reference(backend, search):
    table, references = np.split(np.random.default_rng(0).integers(0, 6, (190, 2), dtype=np.uint8), [150])
    assert np.array_equal(label(table, references, backend), cdist(table, references).argmin(axis=1))


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1.0), (0.0, 2.0**600), (0.0, 2.0**-600)])
def test_extreme_values_keep_their_labels(search, offset, scale):
    table, references = np.split(np.random.default_rng(1).integers(0, 999, (400, 3)).astype(float), [300])
    found = label(table * scale + offset, references * scale + offset)
    assert np.array_equal(found, cdist(table, references).argmin(axis=1))


def test_the_budget_holds(search):
    table, references = np.split(np.random.default_rng(2).normal(size=(40_600, 4)), [40_000])
    found, peak = peak_of(lambda: label(table, references, budget=1_000_000))
    assert peak <= 1_000_000 + found.nbytes
    with pytest.raises(MemoryError, match="nearest of 600 rows"):
        label(table, references, budget=10_000)
