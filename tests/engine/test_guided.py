"""Complete linkage of wide rows, whose searches are guided by the clusters' means."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from gpuclust import linkage
from gpuclust.engine.spaces import members
from tests.support.data import hard_to_screen, tie_free, tied
from tests.support.naive import assert_replays, assert_same_tree, naive_linkage
from tests.support.routes import guided_route


@pytest.fixture(params=[0.1, np.inf], ids=["gives up", "goes on"])
def _guided(force, monkeypatch, request):
    force(guided_route())
    monkeypatch.setattr(members, "_UNPROVEN_PASSES", request.param)
    monkeypatch.setattr(members, "_GUIDED_BUILD_ROWS", 0)
    monkeypatch.setattr(members, "_PROFILE_POINTS", 4)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 2)


@pytest.mark.usefixtures("_guided")
def test_the_textbook_tree():
    rng = np.random.default_rng(0)
    for table in (*tie_free(rng), *(rng.normal(size=(150, d)) for d in (1, 31, 33, 130))):
        assert_same_tree(linkage(table, "complete"), hierarchy.linkage(table, "complete"))
    for table in hard_to_screen(rng):
        assert_replays(linkage(table, "complete"), pdist(table), "complete")
    for name, table in tied(rng).items():
        assert_same_tree(linkage(table, "complete"), naive_linkage(pdist(table), "complete"), name=name)


def test_the_planner_takes_it_for_wide_rows(caplog):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(2500, 12)) @ rng.normal(size=(12, 300)) + rng.normal(size=(2500, 300))
    with caplog.at_level("INFO", "gpuclust"):
        z = linkage(table, "complete", "cosine", memory_limit="22MB")
    assert "guided search" in caplog.text
    assert_same_tree(z, hierarchy.linkage(table, "complete", "cosine"))
