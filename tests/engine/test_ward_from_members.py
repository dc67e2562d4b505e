"""Ward linkage of tables that have no means is Lance and Williams' update on the squares, as R's ward.D2 is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

from gpuclust import AgglomerativeClustering, cdist, linkage, pdist
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.plan import Plan
from gpuclust.engine.spaces import members
from tests.support.data import hard_to_screen, hub, tie_free, tied
from tests.support.memory import peak_of
from tests.support.naive import assert_replays, assert_same_tree, naive_linkage
from tests.support.tables import with_missing

ROUTE = Plan("rounds", "members", "scan", Schedule(4, eager=0.5, thin=0.15, window=12, handover=2), profiles=2)


@pytest.fixture
def _from_members(force, monkeypatch):
    force(ROUTE)
    monkeypatch.setattr(members, "_PROFILE_POINTS", 4)
    monkeypatch.setattr(members, "_PROFILE_SKEW", 2)


def mixed(form, n=90):
    """A table and Gower's parameters, for each formula that the coefficient can take."""
    rng = np.random.default_rng(0)
    table = np.c_[rng.normal(size=(n, 3)), rng.integers(2 if form == "norm" else 5, size=n)]
    if form != "norm":
        table[::7, 1] = np.nan
    return table, {"types": {3: "nominal"}, "w": [3, 1, 2, 1] if form == "weighted" else None}


@pytest.mark.parametrize("form", ["norm", "even", "weighted"])
def test_gower(backend, form):
    table, params = mixed(form)
    wanted = hierarchy.linkage(pdist(table, "gower", **params), "ward")
    assert_same_tree(linkage(table, "ward", "gower", backend=backend, **params), wanted)
    low = linkage(table, "ward", "gower", backend=backend, max_height=wanted[20:22, 2].mean(), **params)
    assert_allclose(low[:, 2], np.r_[wanted[:21, 2], [np.inf] * (len(wanted) - 21)], rtol=1e-9)


@pytest.mark.usefixtures("_from_members")
def test_gower_with_weights_and_no_matrix(backend):
    table, params = mixed("even")
    weights = 10 ** np.random.default_rng(1).uniform(-6, 6, len(table))
    z = linkage(table, "ward", "gower", sample_weight=weights, backend=backend, **params)
    assert_same_tree(z, naive_linkage(pdist(table, "gower", **params), "ward", weights))


@pytest.mark.usefixtures("_from_members")
def test_the_tie_rule_holds_under_gower(backend):
    tables = tied(np.random.default_rng(2), 64)
    for name in ("wider integers", "grid", "two-hot", "one-hot"):
        table = np.c_[tables[name], np.arange(len(tables[name])) % 3]
        params = {"types": ["nominal"] * table.shape[1]}
        wanted = naive_linkage(pdist(table, "gower", **params), "ward")
        assert_same_tree(linkage(table, "ward", "gower", backend=backend, **params), wanted, name=name)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("_from_members")
def test_missing_values(backend):
    rng = np.random.default_rng(3)
    for table in map(with_missing, (rng.normal(size=(150, 9)), hub(rng, 150, 19))):
        wanted = hierarchy.linkage(pdist(table, missing="pairwise"), "ward")
        assert_same_tree(linkage(table, "ward", missing="pairwise", backend=backend), wanted)


@pytest.mark.slow
@pytest.mark.usefixtures("_from_members")
def test_sparse_rows():
    rng = np.random.default_rng(4)
    for table in tie_free(rng):
        assert_same_tree(linkage(sparse.csr_array(table), "ward"), hierarchy.linkage(table, "ward"))
    for table in hard_to_screen(rng):
        assert_replays(linkage(sparse.csr_array(table), "ward"), pdist(table), "ward")
    for name, table in tied(rng, 64).items():
        wanted = naive_linkage(pdist(table.astype(float)), "ward")
        assert_same_tree(linkage(sparse.csr_array(table.astype(float)), "ward"), wanted, name=name)


@pytest.mark.slow
@pytest.mark.usefixtures("_from_members")
def test_large_clusters_that_are_hardly_apart_keep_their_digits():
    """Rows in columns of their own are almost equally far apart, so the mean squares all but cancel."""
    table = sparse.diags_array(1 + 1e-3 * np.random.default_rng(5).random(1500)).tocsr()
    assert_same_tree(linkage(table, "ward"), hierarchy.linkage(pdist(table), "ward"))


@pytest.mark.exhaustive
def test_boxes_bound_ward_under_gower(force):
    """Numbers alone make Gower's distance a norm, and sorted rows let a scan skip whole runs."""
    force(ROUTE._replace(schedule=Schedule(4, handover=100)))
    table = np.sort(np.random.default_rng(6).random(5000))[:, None]
    assert_same_tree(linkage(table, "ward", "gower"), hierarchy.linkage(pdist(table, "gower"), "ward"))


def test_predict_under_gower():
    table, params = mixed("even")
    new = table[::3] * [0.5, 0.5, 0.5, 1]
    model = AgglomerativeClustering(4, metric="gower", metric_params=params).fit(table)
    stored = AgglomerativeClustering(4, metric="precomputed").fit(cdist(table, table, "gower", **params))
    assert_array_equal(model.predict(new), stored.predict(cdist(new, table, "gower", **params)))


@pytest.mark.parametrize(("method", "metric"), [("ward", "cosine"), ("ward", "cityblock"), ("centroid", "gower")])
def test_other_metrics_are_refused(method, metric):
    with pytest.raises(ValueError, match="needs the Euclidean metric"):
        linkage(np.eye(3), method, metric)


@pytest.mark.slow
def test_gower_runs_in_a_tenth_of_its_matrix():
    table, params = mixed("even", 4000)
    limit = 4 * len(table) ** 2 // 10
    z, peak = peak_of(lambda: linkage(table, "ward", "gower", memory_limit=limit, **params))
    assert peak <= limit
    assert_same_tree(z, hierarchy.linkage(pdist(table, "gower", **params), "ward"))
