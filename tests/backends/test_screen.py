"""The screen's lists hold lower bounds, which are tight enough to be of use."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust.backends import open_backend
from gpuclust.backends.views import Centres, new_lists
from gpuclust.engine.spaces import Summaries
from gpuclust.engine.spaces.points import Search
from gpuclust.measures.formulas import SQEUCLIDEAN, Metric
from gpuclust.rules import RULES
from tests.support.data import hard_to_screen


def screened(backend, table, sizes):
    """The lists after one screen, and Ward's distances."""
    with open_backend(backend, None, None, 0) as device:
        xp, n = device.xp, len(table)
        metric = Metric(SQEUCLIDEAN, xp.ones(table.shape[1]))
        view = Centres(xp.asarray(table), metric)
        space = Summaries(device, RULES["ward"], xp.asarray(sizes), None, view, Search("screen"))
        lists, slots = new_lists(xp, n, 16), xp.arange(n, dtype=np.int32)
        space.ladder.rungs[-1].make().scan(lists, slots, slots)
        exact = cdist(table, table, "sqeuclidean") / np.add.outer(0.5 / sizes, 0.5 / sizes) + np.diag([np.inf] * n)
        return device.to_host(lists.ids), device.to_host(lists.low), exact


def test_no_distance_is_below_its_bound(backend):
    rng = np.random.default_rng(0)
    alike = np.repeat(rng.uniform(0.5, 1, (2, 1500)), 20, axis=0) + 1e-5 * rng.normal(size=(40, 1500))
    for table in (*hard_to_screen(rng), alike, np.r_[alike, -alike], rng.normal(size=(60, 3)) * 2.0**340):
        ids, low, exact = screened(backend, table, 10 ** rng.uniform(0, 4, len(table)))
        bounds = np.repeat(low[:, -1:], len(table) + 1, axis=1)
        np.put_along_axis(bounds, ids, low, axis=1)
        assert (bounds[:, :-1] <= exact).all()


@pytest.mark.parametrize("d", [2, 50, 400])
def test_the_bounds_are_tight_on_ordinary_data(backend, d):
    _, low, exact = screened(backend, np.random.default_rng(d).normal(100, size=(150, d)), np.ones(150))
    assert (exact.min(axis=1) < low[:, -1]).all()
