"""HDBSCAN's tree is single linkage of the mutual reachability distances, tie for tie, on every route."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform

from gpuclust.backends import open_backend
from gpuclust.backends.views import Centres
from gpuclust.core.options import Options
from gpuclust.engine import cores
from gpuclust.engine.reachability import mutual_reachability_tree
from gpuclust.engine.spaces import Points
from gpuclust.engine.spaces.points import Search
from gpuclust.measures.formulas import EUCLIDEAN, Metric
from gpuclust.pairs.source import Pairs
from gpuclust.rules import RULES
from tests.support.data import hub, tied
from tests.support.naive import assert_same_tree, naive_linkage
from tests.support.routes import distance_routes, each, table_routes

RNG = np.random.default_rng(0)
TABLES = tied(RNG, 64) | {
    "copies": RNG.normal(size=(40, 2))[RNG.integers(40, size=90)],
    "hub": hub(RNG, 90, 12),
    "all alike": np.ones((50, 2)),
}
# Lists of 4, 16 and 32; and more neighbours than a GPU's lists hold.
SETTINGS = [(1, 1.0), (2, 1.0), (4, 0.5), (9, 1.0), (9, 2.0), (33, 1.0), (60, 1.0)]
CASES = [(name, setting) for name in TABLES for setting in SETTINGS if setting[0] <= len(TABLES[name])]


def tree(y, metric, min_samples, alpha, backend):
    z = mutual_reachability_tree(Pairs(y, metric, {}), min_samples, alpha, Options(backend, None, None, False))
    z[:, :2].sort()
    return z


@cache
def by_definition(name, min_samples, alpha):
    square = squareform(pdist(TABLES[name].astype(float)))
    core = np.sort(square)[:, min_samples - 1]
    return naive_linkage(squareform(np.maximum(square / alpha, np.maximum.outer(core, core)), checks=False), "single")


@each(table_routes, ["single"])
def test_tables(backend, force, method, route):
    force(route)
    for name, setting in CASES:
        z = tree(TABLES[name], "euclidean", *setting, backend)
        assert_same_tree(z, by_definition(name, *setting), name=f"{name} {setting}")


@each(distance_routes, ["single"])
def test_their_distances(backend, force, method, route):
    force(route)
    for name, setting in CASES:
        z = tree(pdist(TABLES[name].astype(float)), "euclidean", *setting, backend)
        assert_same_tree(z, by_definition(name, *setting), name=f"{name} {setting}")


@pytest.mark.parametrize("arranged", [False, True])
@pytest.mark.parametrize("weight", [3, 70])
def test_tiles_find_the_core_distances_of_weighted_rows(backend, weight, arranged):
    points, sizes = RNG.standard_cauchy((400, 2)), RNG.choice([1, 1, 1, 2, 90], 400, p=[0.3, 0.3, 0.3, 0.09, 0.01])
    with open_backend(backend, None, None, 0) as device:
        points = points[device.to_host(device.arrange(device.asarray(points)))]
        device.scratch = 1 << 17
        view = Centres(device.asarray(points), Metric(EUCLIDEAN, device.xp.ones(2)))
        space = Points(device, RULES["single"], device.asarray(sizes.astype(float)), None, view, Search("scan"))
        found = device.to_host(cores.from_tiles(space, weight, arranged))
    assert_allclose(found, KDTree(np.repeat(points, sizes, axis=0)).query(points, [weight])[0][:, 0], rtol=1e-14)


def test_an_alpha_that_overflows_is_refused():
    with pytest.raises(ValueError, match="alpha"):
        tree(TABLES["hub"], "euclidean", 5, 1e200, "cpu")
