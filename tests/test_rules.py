"""The recipe for a new linkage rule, in docs/internals/extending.md, followed to the letter."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from gpuclust import AgglomerativeClustering, cut, linkage, rules
from gpuclust.estimators.parameters import one_of
from tests.support.naive import assert_same_tree
from tests.support.routes import distance_routes

RECIPE = (Path(__file__).parents[1] / "docs/internals/extending.md").read_text("utf-8").split("## Adding a rule")[1]
TABLE = np.random.default_rng(0).normal(size=(5000, 3))


@pytest.fixture(params=[False, True], ids=["declares-nothing", "reducible"])
def rms(request, monkeypatch):
    names = vars(rules) | {"RULES": {}}
    exec(re.search(r"```python\n(.*?)```", RECIPE, re.DOTALL)[1], names)
    monkeypatch.setitem(rules.RULES, "rms", rule := replace(names["RULES"]["rms"], reducible=request.param))
    return rule


@cache
def expected(n):
    """The root of average linkage on squared distances."""
    z = hierarchy.linkage(pdist(TABLE[:n], "sqeuclidean"), "average")
    z[:, 2] **= 0.5
    return z


@pytest.mark.slow
def test_it_is_not_taken_for_another_rule_on_large_input(rms):
    assert_same_tree(linkage(TABLE, "rms"), expected(5000))


def test_every_back_end_runs_it_on_each_route_that_it_allows(rms, backend, force):
    for route in distance_routes("rms"):
        if rms.reducible or route.driver == "ordered":
            force(route)
            assert_same_tree(linkage(TABLE[:90], "rms", backend=backend), expected(90))


def test_it_stops_at_a_height(rms):
    assert_array_equal(cut(linkage(TABLE[:900], "rms", max_height=0.2), height=0.2), cut(expected(900), height=0.2))


def test_what_cannot_use_it_says_so(rms, monkeypatch):
    with pytest.raises(ValueError, match="connectivity is for single"):
        linkage(TABLE[:9], "rms", connectivity=np.ones((9, 9)))
    monkeypatch.setitem(AgglomerativeClustering._kinds, "linkage", one_of(*rules.RULES))
    with pytest.raises(ValueError, match="not linear"):
        AgglomerativeClustering(3, linkage="rms").fit(TABLE[:30]).predict(TABLE[30:40])
