import numpy as np
import pytest
import scipy.sparse
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import Birch
from tests.support import estimators, naive_birch
from tests.support.estimators import by_appearance, table_of, unpickled
from tests.support.reference import reference_cases

TABLE = np.random.default_rng(0).normal(size=(600, 3))


def ranking(centres):
    return np.lexsort(np.transpose(centres)[::-1])


def ranked(model):
    return model.subcluster_centers_[ranking(model.subcluster_centers_)]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(Birch())


@pytest.mark.parametrize("case", reference_cases("birch"))
def test_reference_answers(backend, case):
    X, expected = table_of(case), case["expected"]
    model = Birch(**case["params"], backend=backend).fit(X)
    order = ranking(model.subcluster_centers_)
    assert ranked(model) == pytest.approx(np.array(expected["subcluster_centers"]), rel=1e-12)
    assert model.subcluster_sizes_[order].tolist() == expected["subcluster_sizes"]
    assert model.transform(X)[:, order].argmin(axis=1).tolist() == expected["nearest_subcluster"]
    assert by_appearance(model.labels_).tolist() == expected["labels"]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("wide", [1, 256])
def test_subclusters_are_those_of_the_definition(monkeypatch, seed, wide):
    monkeypatch.setattr("gpuclust.methods.birch._WIDE", wide)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, rng.choice([1, 2, 9]))) * rng.lognormal(0, 0.5, (150, 1))
    threshold, branching = rng.uniform(0.01, 0.3) * X.shape[1], [2, 3, 7, 31, 32, 65][seed % 6]
    model = Birch(threshold=threshold, branching_factor=branching, n_clusters=None).fit(X)
    groups = naive_birch.subclusters(X, threshold, branching)
    centres = np.array([X[rows].mean(axis=0) for rows in groups])
    assert ranked(model) == pytest.approx(centres[ranking(centres)], abs=1e-14)
    assert sorted(model.subcluster_sizes_) == sorted(map(len, groups))


@pytest.mark.parametrize("options", [{}, {"threshold": 0.2, "branching_factor": 5, "n_clusters": 7}])
def test_it_replaces_scikit_learns(backend, options):
    ours, theirs = Birch(**options, backend=backend).fit(TABLE), cluster.Birch(**options).fit(TABLE)
    assert ranked(ours) == pytest.approx(ranked(theirs), abs=1e-13)
    assert np.array_equal(by_appearance(ours.labels_), by_appearance(theirs.labels_))
    assert np.array_equal(ours.predict(TABLE), ours.labels_)
    assert ours.transform(TABLE[:9]) == pytest.approx(cdist(TABLE[:9], ours.subcluster_centers_))
    assert np.array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_a_radius_equal_to_the_threshold_is_allowed():
    sizes = [Birch(threshold=t, n_clusters=None).fit([[0], [1]]).subcluster_sizes_.tolist() for t in (0.5, 0.4999)]
    assert sizes == [[2], [1, 1]]


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1.0), (0.0, 2.0**700), (0.0, 2.0**-700)])
def test_position_and_scale_change_nothing(offset, scale):
    X = TABLE + offset - offset
    plain, moved = Birch(threshold=0.5).fit(X), Birch(threshold=0.5 * scale).fit(X * scale + offset)
    assert np.array_equal(plain.subcluster_sizes_, moved.subcluster_sizes_)
    assert (moved.subcluster_centers_ - offset) / scale == pytest.approx(plain.subcluster_centers_, abs=2e-7)
    assert np.array_equal(plain.labels_, moved.labels_)


def test_a_far_centre_keeps_moving_however_many_rows_it_has():
    """Each late row moves the centre by far less than its last digit."""
    X = 2.0**50 + np.repeat([0.0, 8.0], 5000)[:, None]
    assert Birch(threshold=5, n_clusters=None).fit(X).subcluster_centers_.tolist() == [[2.0**50 + 4]]


def test_chunks_and_pickles_give_the_tree_of_one_pass():
    X = TABLE * np.linspace(0.01, 5, len(TABLE))[:, None]
    whole, model = Birch(branching_factor=4).fit(X), Birch(branching_factor=4, n_clusters=None)
    for chunk in np.split(X, [1, 50, 51, 400]):
        model = unpickled(model.partial_fit(chunk))
    assert len(model.labels_) == 200
    assert np.array_equal(model.subcluster_centers_, whole.subcluster_centers_)
    assert np.array_equal(model.set_params(n_clusters=3).partial_fit().predict(X), whole.labels_)
    assert model.fit(X[-9:]).subcluster_sizes_.sum() == 9


def test_a_bad_chunk_leaves_the_tree_as_it_was():
    model, chunk = Birch().partial_fit(TABLE), TABLE.copy()
    chunk[-1, 2] = np.nan
    with pytest.raises(ValueError, match="row 599, column 2"):
        model.partial_fit(chunk)
    with pytest.raises(ValueError, match="branching_factor was 50"):
        model.set_params(branching_factor=9).partial_fit(TABLE)
    assert model.set_params(branching_factor=50).partial_fit(TABLE[:1]).subcluster_sizes_.sum() == 601
    with pytest.raises(NotFittedError):
        Birch().partial_fit()


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, np.asfortranarray, np.uint8, np.ndarray.tolist])
def test_other_forms_of_the_same_table(form):
    X = np.maximum(np.round(TABLE * 20), 0)
    expected, model = Birch(threshold=6).fit(X), Birch(threshold=6).fit(form(X))
    assert np.array_equal(model.subcluster_centers_, expected.subcluster_centers_)
    assert np.array_equal(model.predict(form(X)), expected.labels_)
    assert np.array_equal(model.transform(form(X)), expected.transform(X))


def test_a_table_on_the_device(backend):
    xp = pytest.importorskip("cupy") if backend == "cuda" else np
    model = unpickled(Birch(backend=backend).fit(xp.asarray(TABLE)))
    assert np.array_equal(model.labels_, Birch().fit(TABLE).labels_)
    assert np.array_equal(model.set_params(backend="cpu").predict(xp.asarray(TABLE)), model.labels_)
    assert model.transform(xp.asarray(TABLE[:3])) == pytest.approx(cdist(TABLE[:3], model.subcluster_centers_))


def test_the_global_step():
    means = cluster.KMeans(4, random_state=0)
    model = Birch(n_clusters=means, compute_labels=False).fit(TABLE)
    assert np.array_equal(model.subcluster_labels_, means.fit_predict(model.subcluster_centers_))
    assert not hasattr(model, "labels_")
    assert np.array_equal(model.fit_predict(TABLE), model.predict(TABLE))
    with pytest.warns(ConvergenceWarning, match="found 1 subclusters"):
        assert not Birch(threshold=99).fit(TABLE).labels_.any()


@pytest.mark.parametrize("bad", [{"threshold": 0}, {"branching_factor": 1}, {"n_clusters": 0}, {"backend": "tpu"}])
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Birch(**bad).fit(TABLE)


def test_memory_threads_and_progress():
    X = np.random.default_rng(1).normal(size=(40_000, 4)).astype(np.float32)
    assert np.array_equal(Birch(n_jobs=1).fit_predict(X), Birch(n_jobs=3).fit_predict(X))
    estimators.assert_limits_hold(Birch(n_clusters=None), X, [200_000, 2_500_000, 6_000_000])
    estimators.assert_progress_is_reported(Birch(), X)


def test_ctrl_c():
    X = np.random.default_rng(2).normal(size=(200_000, 2))
    Birch().fit(X[:100])
    estimators.assert_ctrl_c_is_prompt(lambda: Birch(threshold=1e-9, branching_factor=100_000).fit(X))


@pytest.mark.parametrize(
    ("table", "params"),
    [
        (np.broadcast_to(np.nan, (10**9, 10**4)), {"compute_labels": False}),
        (np.broadcast_to(np.nan, (10**12, 1)), {}),
        (np.broadcast_to(np.nan, (2, 10**11)), {}),
        (scipy.sparse.coo_array((10**11, 3)), {}),
        (np.full((3, 3), np.nan), {"branching_factor": 10**12}),
    ],
    ids=["cells", "labels", "columns", "sparse", "branches"],
)
def test_an_absurd_size_is_refused_before_any_value_is_read(table, params):
    with pytest.raises(MemoryError, match="BIRCH of"):
        Birch(**params).fit(table)


def test_an_absurd_result_is_refused():
    model, table = Birch(n_clusters=None).fit([[0.0], [9.0]]), np.broadcast_to(np.nan, (10**12, 1))
    for method in (model.predict, model.transform):
        with pytest.raises(MemoryError, match="BIRCH of"):
            method(table)


def test_a_fill_value_in_the_first_row_changes_no_other_subcluster():
    table = np.random.default_rng(0).normal(size=(40, 2))
    plain, filled = (Birch(n_clusters=None).fit(rows) for rows in (table, np.vstack([[1e20, 1e20], table])))
    np.testing.assert_allclose(filled.subcluster_centers_[1:], plain.subcluster_centers_, rtol=1e-12)
    np.testing.assert_array_equal(filled.labels_[1:] - 1, plain.labels_)
