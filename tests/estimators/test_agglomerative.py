import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import cluster
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

import gpuclust
from gpuclust import AgglomerativeClustering
from gpuclust.backends import open_backend
from gpuclust.pairs import joining, nearest
from gpuclust.rules import RULES
from tests.support.exhaustive import sampled

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(60, 3)), 1.5 * rng.normal(size=(200, 3))


def joining_distances(model, across, beta=-0.25):
    """From each new row to each cluster, by the textbook updates, given its distances to the fitted rows."""
    method, n = model.linkage, model.n_leaves_
    power = 2 if method in ("ward", "centroid", "median") else 1
    nodes = {row: (across[:, row] ** power, 1, row) for row in range(n)}
    for t, (left, right, height, _) in enumerate(model.linkage_matrix_[: n - model.n_clusters_]):
        (a, na, row), (b, nb, _), ab = nodes.pop(left), nodes.pop(right), height**power
        updates = {
            "single": np.minimum(a, b),
            "complete": np.maximum(a, b),
            "average": (na * a + nb * b) / (na + nb),
            "weighted": (a + b) / 2,
            "centroid": (na * a + nb * b) / (na + nb) - na * nb * ab / (na + nb) ** 2,
            "median": (a + b) / 2 - ab / 4,
            "ward": ((na + 1) * a + (nb + 1) * b - ab) / (na + nb + 1),
            "flexible": (1 - beta) * (a + b) / 2 + beta * ab,
        }
        nodes[n + t] = updates[method], na + nb, row
    return np.transpose([node[0] for node in sorted(nodes.values(), key=lambda node: model.labels_[node[2]])])


def assert_nearest(labels, distances):
    np.testing.assert_allclose(distances[np.arange(len(labels)), labels], distances.min(axis=1), atol=1e-12)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(AgglomerativeClustering())


@pytest.mark.parametrize(("linkage", "metric"), [("ward", "euclidean"), ("complete", "l1"), ("average", "cosine")])
@pytest.mark.parametrize("stop", [{"n_clusters": k} for k in (1, 9, 60)] + [{"distance_threshold": 0.8}])
def test_results_are_scikit_learns(linkage, metric, stop):
    parameters = {"n_clusters": None, "linkage": linkage, "metric": metric, "compute_distances": True} | stop
    ours, theirs = (module.AgglomerativeClustering(**parameters).fit(X) for module in (gpuclust, cluster))
    for name in ("labels_", "children_", "distances_", "n_clusters_", "n_leaves_", "n_connected_components_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name))


def test_merging_stops_at_the_threshold():
    def labels(x, linkage, threshold):
        return AgglomerativeClustering(None, linkage=linkage, distance_threshold=threshold).fit_predict(x)

    assert len(set(labels([[0], [1], [5]], "single", 4))) == 2
    assert len(set(labels([[0], [1], [5]], "single", 4.1))) == 1
    assert len(set(labels([[0, 0], [10, 0], [5, 9], [40, 0]], "centroid", 9.5))) == 4  # the second merge is at 9


@pytest.mark.parametrize("linkage", RULES)
@pytest.mark.parametrize(("k", "limit"), [(5, None), (20, "200kB")])
def test_predict_follows_the_rule(backend, linkage, k, limit):
    model = AgglomerativeClustering(k, linkage=linkage, beta=-0.6).fit(X)
    expected = joining_distances(model, cdist(NEW, X), -0.6).argmin(axis=1)
    assert model.set_params(backend=backend, memory_limit=limit).predict(NEW).tolist() == expected.tolist()


@pytest.fixture
def searches(monkeypatch):
    """`predict` searches wherever it can, however small the job. The list gets each search's number of targets."""
    seen, find = [], nearest.find_nearest
    monkeypatch.setattr(joining, "LEAST_CELLS", 0)
    monkeypatch.setattr(joining, "LARGEST_SHARE", 1)
    monkeypatch.setattr(nearest, "SCREEN_FROM", 0)
    monkeypatch.setattr(nearest, "find_nearest", lambda *a: seen.append(len(a[6])) or find(*a))
    return seen


SEARCHED = [("single", "euclidean"), ("complete", "euclidean"), ("average", "sqeuclidean"), ("ward", "euclidean")]
SEARCHED += [("weighted", "euclidean"), ("median", "euclidean"), ("single", "cosine"), ("average", "cityblock")]


@pytest.mark.parametrize(("linkage", "metric"), sampled(SEARCHED, lambda *job: job in SEARCHED[:6]))
def test_predict_by_a_search(backend, searches, linkage, metric):
    """The first table is full of ties, which go to the lowest label."""
    rng = np.random.default_rng(2)
    for table in 1 + rng.integers(3, size=(170, 8)), 1e6 + rng.normal(size=(170, 70)):
        fitted, new = np.split(table.astype(float) - (metric == "cosine") * table.min(), [100])
        model = AgglomerativeClustering(25, linkage=linkage, metric=metric).fit(fitted)
        expected = joining_distances(model, cdist(new, fitted, metric)) ** (0.5 if RULES[linkage].squared else 1)
        labels, distances = model.set_params(backend=backend).predict(new, return_distance=True)
        np.testing.assert_allclose(distances, expected.min(axis=1), rtol=1e-9, atol=1e-15)
        assert labels.tolist() == (expected <= distances[:, None] * (1 + 1e-9) + 1e-15).argmax(axis=1).tolist()
    assert searches[-1] == (100 if linkage == "single" else 25)


@pytest.mark.parametrize("linkage", ["single", "ward"])
def test_predict_through_a_tree(searches, monkeypatch, linkage):
    monkeypatch.setattr(nearest, "ARRANGE_FROM", 0)
    model = AgglomerativeClustering(30, linkage=linkage).fit(X)
    assert model.predict(NEW).tolist() == joining_distances(model, cdist(NEW, X)).argmin(axis=1).tolist()
    assert not searches


@pytest.mark.parametrize("linkage", RULES)
@pytest.mark.parametrize("scale", [1, 1e170, 1e-170])
def test_predict_from_distances_and_at_any_scale(linkage, scale):
    expected = AgglomerativeClustering(5, linkage=linkage).fit(X).predict(NEW).tolist()
    assert AgglomerativeClustering(5, linkage=linkage).fit(X * scale).predict(NEW * scale).tolist() == expected
    model = AgglomerativeClustering(5, linkage=linkage, metric="precomputed").fit(cdist(X, X) * scale)
    assert model.predict(cdist(NEW, X) * scale).tolist() == expected


def with_missing(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 7 == 0, np.nan, x)


def survey(x):
    grades = pd.Categorical.from_codes((x[:, 2] > 0).astype(int) + (x[:, 2] > 1), ["low", "mid", "high"], ordered=True)
    return pd.DataFrame(
        {"age": with_missing(x)[:, 0].clip(-1, 1), "town": np.where(x[:, 1] > 0, "A", "B"), "grade": grades}
    )


KINDS = {
    "cosine": ("cosine", {}, np.asarray),
    "parameters": ("minkowski", {"p": 3, "w": [1, 2, 3]}, np.asarray),
    "bits": ("russellrao", {}, lambda x: np.sin(x @ np.arange(60.0).reshape(3, 20)) > 0),
    "missing": ("euclidean", {"missing": "pairwise"}, with_missing),
    "sparse": ("euclidean", {}, lambda x: sparse.csr_array(x.clip(0))),
    "function": (lambda u, v: abs(u - v).max(), {}, np.asarray),
    "pandas": ("gower", {}, survey),
    "polars": ("gower", {}, lambda x: pl.from_pandas(survey(x))),
    "text": ("nominal", {}, lambda x: np.char.add("level ", x.round().astype(str)).tolist()),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_input_is_its_distances(backend, kind):
    metric, params, make = KINDS[kind]
    x, new, options = make(X), make(NEW[:40]), {"metric": metric, "backend": backend, **params}
    model = AgglomerativeClustering(4, linkage="average", metric=metric, metric_params=params, backend=backend).fit(x)
    assert_nearest(model.predict(new), joining_distances(model, gpuclust.cdist(new, x, metric, **params)))
    z, y = model.linkage_matrix_, gpuclust.pdist(x, metric, **params)
    expected = silhouette_score(squareform(y), model.labels_, metric="precomputed")
    assert gpuclust.silhouettes(z, x, 4, **options) == pytest.approx(expected)
    assert gpuclust.cophenetic_correlation(z, x, **options) == pytest.approx(hierarchy.cophenet(z, y)[0])
    assert gpuclust.medoids(model.labels_, x, **options).tolist() == gpuclust.medoids(model.labels_, y).tolist()
    orders = [hierarchy.leaves_list(gpuclust.optimal_leaf_ordering(z, x, **options))]
    orders.append(hierarchy.leaves_list(gpuclust.optimal_leaf_ordering(z, y)))
    np.testing.assert_allclose(*(squareform(y)[order[:-1], order[1:]].sum() for order in orders))


@pytest.mark.parametrize("kind", ["missing", "sparse"])
def test_ward_predicts_without_means(kind):
    metric, params, make = KINDS[kind]
    model = AgglomerativeClustering(4, metric_params=params).fit(make(X))
    across = gpuclust.cdist(make(NEW), make(X), metric, **params)
    assert_nearest(model.predict(make(NEW)), joining_distances(model, across))


@pytest.mark.parametrize(
    ("metric", "make", "params"),
    [
        ("seuclidean", np.asarray, {"V": X.var(axis=0, ddof=1)}),
        ("seuclidean", sparse.csr_array, {"V": X.var(axis=0, ddof=1)}),
        ("mahalanobis", np.asarray, {"VI": np.linalg.inv(np.cov(X.T))}),
    ],
)
def test_spreads_come_from_the_fitted_rows(metric, make, params):
    model, new = AgglomerativeClustering(6, linkage="flexible", metric=metric).fit(make(X)), NEW * [9, 1, 1]
    assert_nearest(model.predict(make(new)), joining_distances(model, cdist(new, X, metric, **params)))


def test_gowers_ranges_come_from_the_fitted_rows():
    model, new = AgglomerativeClustering(6, linkage="average", metric="gower").fit(X), NEW * [9, 1, 1]
    across = cdist(new.clip(X.min(axis=0), X.max(axis=0)), X, "cityblock", w=1 / np.ptp(X, axis=0) / 3)
    assert_nearest(model.predict(new), joining_distances(model, across))


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("gower", {"types": ["rank", "ordinal", "nominal"]}),
        ("ordinal", {"coefficient": "jaccard"}),
        ("nominal", {"w": "levels"}),
    ],
)
def test_levels_come_from_the_fitted_rows(metric, params):
    x, new = X.round(), NEW[:40].round()
    new[20:, 0] = NEW[20:40, 0]
    model = AgglomerativeClustering(9, linkage="average", metric=metric, metric_params=params).fit(x)
    assert model.predict(new).tolist() == [model.predict([row])[0] for row in new]


def test_device_arrays_give_the_same_answers(backend):
    put = open_backend(backend, None, None, 0).asarray
    model, expected = AgglomerativeClustering(4, backend=backend).fit(put(X)), AgglomerativeClustering(4).fit(X)
    assert model.predict(put(NEW)).tolist() == expected.predict(NEW).tolist()
    found = gpuclust.medoids(put(model.labels_), put(X), backend=backend)
    assert found.tolist() == gpuclust.medoids(expected.labels_, X).tolist()


def test_bad_new_rows_are_refused():
    with pytest.raises(ValueError, match="new row 0, column 1"):
        AgglomerativeClustering().fit(X).predict([[0, np.nan, 0]])
    with pytest.raises(ValueError, match=r"negative.*row 0"):
        AgglomerativeClustering(metric="precomputed").fit(squareform(pdist(X))).predict(-cdist(NEW[:1], X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"connectivity": np.eye(59)}, "connectivity must have shape"),
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": None}, "Exactly one"),
        ({"n_clusters": 61}, "n_clusters"),
        ({"compute_full_tree": "yes"}, "compute_full_tree.* 'auto' or a boolean, not 'yes'"),
        ({"linkage": "nearest"}, "linkage"),
        ({"metric": "cosine"}, "Euclidean"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**parameters).fit(X)


def test_memory_keeps_the_tree_for_another_cut(tmp_path):
    reports = []
    model = AgglomerativeClustering(2, memory=str(tmp_path), progress=lambda *report: reports.append(report)).fit(X)
    assert reports
    reports.clear()
    assert len(set(model.set_params(n_clusters=5).fit_predict(X))) == 5
    assert not reports


@pytest.mark.parametrize("linkage", RULES)
@pytest.mark.parametrize("precomputed", [False, True])
def test_a_row_beyond_the_threshold_joins_nothing(linkage, precomputed):
    threshold = gpuclust.linkage(X, linkage)[25:27, 2].mean()
    model = AgglomerativeClustering(None, linkage=linkage, distance_threshold=threshold)
    model.set_params(metric="precomputed" if precomputed else "euclidean").fit(cdist(X, X) if precomputed else X)
    labels, distances = model.predict(cdist(NEW, X) if precomputed else NEW, return_distance=True)
    joining = joining_distances(model, cdist(NEW, X)) ** (0.5 if RULES[linkage].squared else 1)
    np.testing.assert_allclose(distances, joining.min(axis=1))
    assert labels.tolist() == np.where(joining.min(axis=1) < threshold, joining.argmin(axis=1), -1).tolist()
    assert 0 < np.count_nonzero(labels == -1) < len(NEW)


@pytest.mark.parametrize("linkage", RULES)
def test_the_distance_is_the_height_that_linkage_would_give(linkage):
    model = AgglomerativeClustering(1, linkage=linkage).fit(X)
    expected = gpuclust.linkage(np.vstack([X, [90, 0, 0]]), linkage)[-1, 2]
    assert model.predict([[90, 0, 0]], return_distance=True)[1] == pytest.approx([expected])


def test_a_row_exactly_at_the_threshold_does_not_join():
    model = AgglomerativeClustering(None, linkage="single", distance_threshold=4).fit([[0], [1], [20]])
    assert model.predict([[5], [4.5]]).tolist() == [-1, model.labels_[0]]
    assert model.set_params(distance_threshold=np.inf).predict([[5]]).tolist() == [model.labels_[0]]


@pytest.mark.parametrize("linkage", ["single", "complete", "weighted", "ward"])
@pytest.mark.parametrize("never", [np.inf, 1e300])
def test_a_huge_distance_hides_nothing_from_predict(linkage, never):
    points = np.array([[0.0], [1], [20]])
    model = AgglomerativeClustering(None, metric="precomputed", linkage=linkage, distance_threshold=5)
    labels, distances = model.fit(cdist(points, points)).predict([[never, never, 2], [never] * 3], return_distance=True)
    assert labels.tolist() == [model.labels_[2], -1]
    np.testing.assert_allclose(distances, [2, never])
    with pytest.raises(ValueError, match=r"negative.*new row 0 and fitted row 1"):
        model.predict([[never, -3, 2]])


@pytest.mark.parametrize("linkage", [name for name in RULES if name != "flexible"])
@pytest.mark.parametrize(("metric", "searched"), [("euclidean", False), ("euclidean", True), ("precomputed", False)])
def test_a_weight_acts_like_copies(request, linkage, metric, searched):
    if searched:
        request.getfixturevalue("searches")
    weights = np.random.default_rng(1).integers(0, 4, len(X))
    copies = AgglomerativeClustering(6, linkage=linkage).fit(X.repeat(weights, axis=0))
    x, new = (cdist(rows, X) if metric == "precomputed" else rows for rows in (X, NEW))
    model = AgglomerativeClustering(6, linkage=linkage, metric=metric).fit(x, sample_weight=weights)
    np.testing.assert_allclose(model.distances_, copies.distances_[1 - np.count_nonzero(weights) :])
    assert adjusted_rand_score(model.labels_.repeat(weights), copies.labels_) == 1
    assert model.labels_[weights == 0].tolist() == model.predict(x[weights == 0]).tolist()
    (labels, distances), expected = model.predict(new, True), copies.predict(NEW, True)
    assert adjusted_rand_score(labels, expected[0]) == 1
    np.testing.assert_allclose(distances, expected[1])


@pytest.mark.parametrize("kind", ["pandas", "polars", "sparse"])
def test_rows_of_no_weight_leave_any_kind_of_table(kind):
    metric, _, make = KINDS[kind]
    model = AgglomerativeClustering(3, linkage="average", metric=metric)
    expected = model.fit_predict(make(X[:50])).tolist()
    assert model.fit_predict(make(X), sample_weight=np.arange(60) < 50)[:50].tolist() == expected


@pytest.mark.parametrize("weights", [[1, 2], [1, -1, 1], [1, np.nan, 1], [0, 0, 0]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        AgglomerativeClustering().fit(X[:3], sample_weight=weights)


@pytest.mark.parametrize("metric", [manhattan_distances, lambda table: cdist(table, table, "cityblock")])
def test_scikit_learns_callable_gets_the_whole_table(metric):
    model = AgglomerativeClustering(5, linkage="average", metric=metric).fit(X)
    named = AgglomerativeClustering(5, linkage="average", metric=lambda *rows: abs(rows[0] - rows[1]).sum()).fit(X)
    assert (
        model.labels_.tolist()
        == cluster.AgglomerativeClustering(5, linkage="average", metric=metric).fit_predict(X).tolist()
    )
    new = np.vstack([NEW, -NEW])
    np.testing.assert_allclose(model.predict(new, True), named.predict(new, True))
    with pytest.raises(ValueError, match="whole table"):
        model.set_params(metric=np.sum).fit(X)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", manhattan_distances])
@pytest.mark.parametrize("stop", [{"n_clusters": 1}, {"n_clusters": None, "distance_threshold": 3}])
def test_one_row(metric, stop):
    model = AgglomerativeClustering(metric=metric, linkage="average", **stop).fit([[0]])
    assert (model.labels_.tolist(), model.n_clusters_, model.children_.shape) == ([0], 1, (0, 2))
    np.testing.assert_array_equal(model.predict([[2]], return_distance=True), [[0], [2]])


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize(
    "stop", [{"n_clusters": 5}, {"n_clusters": 5, "compute_full_tree": False}, {"distance_threshold": 1.2}]
)
def test_connectivity_is_scikit_learns(linkage, stop):
    parameters = {"n_clusters": None, "linkage": linkage, "compute_distances": True} | stop
    parameters["connectivity"] = lambda rows: kneighbors_graph(rows, 4)
    ours, theirs = (module.AgglomerativeClustering(**parameters).fit(X) for module in (gpuclust, cluster))
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    exact = [] if linkage == "single" else ["labels_", "children_"]
    for name in (*exact, "distances_", "n_clusters_", "n_leaves_", "n_connected_components_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_nearest(ours.set_params(distance_threshold=None).predict(NEW), joining_distances(ours, cdist(NEW, X)))


@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_parts_that_nothing_links_stay_apart(linkage):
    parts = np.arange(60) % 3
    with pytest.warns(UserWarning, match="3 parts"):
        model = AgglomerativeClustering(2, linkage=linkage, connectivity=parts[:, None] == parts).fit(X)
    assert (model.n_clusters_, model.n_connected_components_, adjusted_rand_score(model.labels_, parts)) == (3, 3, 1)
    assert_nearest(model.predict(NEW), joining_distances(model, cdist(NEW, X)))


@pytest.mark.parametrize("linkage", RULES)
def test_stopping_at_the_threshold_changes_no_cluster(linkage):
    whole = AgglomerativeClustering(None, linkage=linkage, distance_threshold=0.8).fit(X)
    early = clone(whole).set_params(compute_full_tree=False).fit(X)
    assert np.isinf(early.distances_).sum() == early.n_clusters_ - 1 == whole.n_clusters_ - 1
    (labels, distances), expected = early.predict(NEW, True), whole.predict(NEW, True)
    assert adjusted_rand_score([*early.labels_, *labels], [*whole.labels_, *expected[0]]) == 1
    np.testing.assert_allclose(distances, expected[1])


def test_a_deep_chain_pickles_and_predicts():
    x = np.arange(100_000.0)[:, None] ** 2
    model = pickle.loads(pickle.dumps(AgglomerativeClustering(3, linkage="single").fit(x)))
    assert model.predict(x[[0, -2, -1]] + 0.25).tolist() == model.labels_[[0, -2, -1]].tolist()
