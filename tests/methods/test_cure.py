import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import Cure, cut
from gpuclust.methods.cure import join as method
from tests.support.naive_cure import naive_cure
from tests.support.r_trees import table_of
from tests.support.reference import reference_cases

N = 80
TABLE = np.random.default_rng(0).normal(size=(N, 3))
DATA = {
    "plane": lambda rng: rng.uniform(size=(N, 2)),
    "hub": lambda rng: rng.normal(size=(N, 19)) * rng.lognormal(size=(N, 1)),
    "growing steps": lambda rng: rng.permutation(np.cumsum(rng.uniform(1, 1.05, N) * 1.07 ** np.arange(N)))[:, None],
    "copies": lambda rng: rng.normal(size=(N // 2, 2))[rng.integers(N // 2, size=N)],
}


@pytest.fixture(params=["tree", "scan"])
def _search(request, monkeypatch):
    if request.param == "scan":
        monkeypatch.setattr(method, "HOST_TREE_COLUMNS", 0)
        monkeypatch.setattr(method, "DEVICE_TREE_COLUMNS", 0)
        monkeypatch.setattr(method, "TREE_CELLS", 0)


def assert_fitted(model, labels, representatives, atol=1e-12):
    np.testing.assert_array_equal(model.labels_, labels)
    for ours, theirs in zip(model.representatives_, representatives, strict=True):
        np.testing.assert_allclose(sorted(ours.tolist()), sorted(np.asarray(theirs).tolist()), rtol=1e-9, atol=atol)


def noisy_blobs(n, d):
    """Five groups, then a twentieth as many rows of noise. Returns the table and the groups' labels."""
    centres = np.pad([[0, 0], [14, 0], [0, 14], [14, 14], [28, 7]], ((0, 0), (0, d - 2)))
    table, truth = make_blobs(n, centers=centres, random_state=0)
    return np.concatenate([table, np.random.default_rng(0).uniform(-15, 45, (n // 20, d))]), truth


@pytest.mark.parametrize("case", reference_cases("cure"))
def test_pyclustering(backend, case):
    model = Cure(**case["params"], backend=backend).fit(table_of(case))
    assert_fitted(model, case["expected"]["labels"], case["expected"]["representatives"])


@pytest.mark.usefixtures("_search")
@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize(("k", "count", "shrink"), [(3, 10, 0.3), (12, 2, 0.7)])
def test_the_papers_clusters(backend, kind, k, count, shrink):
    table = DATA[kind](np.random.default_rng(k))
    model = Cure(k, n_representatives=count, shrink=shrink, backend=backend).fit(table)
    assert_fitted(model, *naive_cure(table, k, count, shrink))


@pytest.mark.usefixtures("_search")
@pytest.mark.parametrize(("linkage", "shrink"), [("centroid", 1), ("single", 0)])
def test_the_extremes_are_linkages(linkage, shrink):
    table = np.random.default_rng(1).normal(size=(500, 2))
    z = hierarchy.linkage(table, linkage)
    for k in (1, 7, 200, 500):
        np.testing.assert_array_equal(Cure(k, n_representatives=500, shrink=shrink).fit_predict(table), cut(z, k))


def test_the_tree_and_the_scan_agree_on_a_large_table(monkeypatch):
    table, _ = noisy_blobs(2000, 3)
    expected = Cure(20, n_jobs=1).fit(table)
    monkeypatch.setattr(method, "HOST_TREE_COLUMNS", 0)
    monkeypatch.setattr(method, "TREE_CELLS", 0)
    assert_fitted(Cure(20, n_jobs=3).fit(table), expected.labels_, expected.representatives_)


@pytest.mark.parametrize(("scale", "shift"), [(2.0**600, 0), (2.0**-600, 0), (1, 2.0**40)])
def test_neither_magnitude_nor_origin_matters(scale, shift):
    table = np.round(TABLE * 2**12) / 2**12
    expected, model = Cure(5).fit(table), Cure(5).fit(table * scale + shift)
    moved = [part * scale + shift for part in expected.representatives_]
    assert_fitted(model, expected.labels_, moved, atol=0)


@pytest.mark.usefixtures("_search")
def test_groups_far_apart_cluster_as_they_do_nearer(backend):
    table, groups = np.round(TABLE * 2**8) / 2**8, np.arange(N)[:, None] % 3 - 1
    expected = Cure(25).fit(table + 2.0**7 * groups)
    model = Cure(25, backend=backend).fit(table + 2.0**44 * groups)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    central = model.labels_[1]
    np.testing.assert_allclose(model.representatives_[central], expected.representatives_[central], rtol=1e-12)


def test_rows_keep_their_digits_when_most_hold_a_fill_value():
    table = np.vstack([TABLE, np.column_stack([np.full(2 * N, 1e20), np.linspace(0, 1e-3, 4 * N).reshape(-1, 2)])])
    np.testing.assert_array_equal(Cure(6).fit_predict(table)[:N], Cure(5).fit_predict(TABLE))


@pytest.mark.parametrize("sample_size", [None, 30])
def test_there_are_as_many_clusters_as_asked_for_even_among_copies(sample_size):
    for table in (np.ones((40, 2)), np.arange(40)[:, None] % 3):
        for k in (1, 2, 5, 30):
            labels = Cure(k, sample_size=sample_size, random_state=0).fit_predict(table)
            assert list(dict.fromkeys(labels.tolist())) == list(range(k))


def test_predict_takes_the_nearest_representative(backend):
    model, new = Cure(6, backend=backend).fit(TABLE), np.random.default_rng(2).normal(size=(200, 3))
    nearest = np.argmin([cdist(new, part).min(axis=1) for part in model.representatives_], axis=0)
    np.testing.assert_array_equal(model.predict(new), nearest)


@pytest.mark.usefixtures("_search")
def test_sampling_leaves_out_the_noise_that_would_take_up_clusters(backend):
    table, truth = noisy_blobs(1500, 4)
    model = Cure(5, sample_size=200, random_state=0, backend=backend).fit(table)
    assert adjusted_rand_score(truth, model.labels_[: len(truth)]) > 0.99
    assert adjusted_rand_score(truth, Cure(5).fit_predict(table)[: len(truth)]) < 0.9
    assert (model.labels_ != model.predict(table)).sum() < 10


def test_a_sparse_cluster_is_not_taken_for_outliers():
    table, truth = make_blobs([2000, 600], centers=[[0, 0], [80, 0]], cluster_std=[0.01, 8], random_state=0)
    assert adjusted_rand_score(truth, Cure(2, sample_size=10**6).fit_predict(table)) == 1


def test_the_seed_decides_the_sample():
    table = np.random.default_rng(3).uniform(size=(3000, 2))
    first, again, other = (Cure(4, sample_size=100, random_state=seed).fit_predict(table) for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0),
        ("n_clusters", N + 1),
        ("n_representatives", 0),
        ("n_representatives", 2.5),
        ("shrink", 1.1),
        ("shrink", np.nan),
        ("sample_size", 1),
        ("random_state", "seed"),
        ("memory_limit", "lots"),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        Cure(**{name: value}).fit(TABLE)


def test_a_missing_value_is_named_even_outside_the_sample():
    table = TABLE.copy()
    table[71, 2] = np.nan
    for call in (Cure().fit, Cure(sample_size=2, random_state=0).fit, Cure().fit(TABLE).predict):
        with pytest.raises(ValueError, match="row 71, column 2"):
            call(table)


def test_a_job_too_large_is_refused_before_its_input_is_read():
    with pytest.raises(MemoryError, match="CURE of 1,000,000,000 rows needs"):
        Cure().fit(np.broadcast_to(np.nan, (10**9, 10**4)))


@pytest.mark.parametrize("model", [Cure(), Cure(sample_size=40, random_state=0)], ids=["exact", "sampled"])
def test_scikit_learns_checks(model):
    check_estimator(model, on_skip=None)
