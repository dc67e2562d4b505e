"""Flexible linkage, and the other answers of R's `agnes`."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpuclust import linkage
from tests.support.naive import assert_same_tree, depth, naive_linkage
from tests.support.r_trees import arguments_of, assert_matches_r
from tests.support.reference import reference_cases

TABLE = np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.parametrize("case", [case for case in reference_cases("agnes") if "gaverage" not in str(case.id)])
def test_r_agnes(backend, case):
    beta = {"beta": case["params"]["beta"]} if "beta" in case["params"] else {}
    assert_matches_r(linkage(method=case["params"]["linkage"], backend=backend, **arguments_of(case), **beta), case)


def test_a_worked_example():
    """(5 + 4) * 1.25 / 2 - 0.25 * 1."""
    assert linkage([[0], [1], [5]], "flexible").tolist() == [[0, 1, 1, 2], [2, 3, 5.375, 3]]


@pytest.mark.parametrize("beta", [-1, -0.25, 0.3, 0.95])
def test_every_kind_of_input_gives_the_textbook_tree(backend, beta):
    condensed = pdist(TABLE, "cityblock")
    expected = naive_linkage(condensed, "flexible", beta=beta)
    for y, metric in ((TABLE, "cityblock"), (condensed, "euclidean"), (squareform(condensed), "precomputed")):
        z = linkage(y, "flexible", metric, beta=beta, backend=backend)
        assert_same_tree(z, expected)
        assert hierarchy.is_monotonic(z)


def test_beta_zero_is_weighted_linkage():
    table = np.random.default_rng(1).normal(size=(900, 4))
    assert_same_tree(linkage(table, "flexible", beta=0), hierarchy.linkage(table, "weighted"))


@pytest.mark.parametrize("seed", range(3))
def test_ties_and_copies_follow_the_tie_rule(backend, seed):
    table = np.random.default_rng(seed).integers(4, size=(70, 2))
    assert_same_tree(linkage(table, "flexible", backend=backend), naive_linkage(pdist(table), "flexible"))


@pytest.mark.parametrize("stored", [False, True])
def test_many_copies_can_be_drawn_and_keep_the_heights_of_a_chain(stored):
    table = np.concatenate([np.zeros((1200, 1)), [[3.0]]])
    z = linkage(pdist(table) if stored else table, "flexible")
    assert depth(z) == 12
    assert not z[:-1, 2].any()
    assert z[-1, 2] == pytest.approx(5)  # the fixed point of h -> 0.625 * (h + 3)


@pytest.mark.parametrize("beta", [1, -1.5, np.nan, "0.2", None])
def test_a_bad_beta_is_named(beta):
    with pytest.raises(ValueError, match="beta must be"):
        linkage(TABLE, "flexible", beta=beta)
