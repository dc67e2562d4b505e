import numpy as np
import pytest
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import Diana, coefficient, cut, diana
from gpuclust.backends.cpu import CpuBackend
from gpuclust.methods.diana import divide as method
from tests.support.data import KINDS
from tests.support.naive import assert_same_tree, depth
from tests.support.naive_diana import diameters_of, naive_diana
from tests.support.r_trees import arguments_of, assert_matches_r
from tests.support.reference import reference_cases


def shell(rng, n):
    """Tight pairs at many radii: at split after split, everyone leaves but a remote pair or two."""
    pairs = np.repeat(rng.normal(size=(n // 2, 300)), 2, axis=0) + 0.3 * rng.normal(size=(n, 300))
    return pairs * rng.uniform(0.5, 1, (n, 1))


N = 60
TABLE = np.random.default_rng(0).normal(size=(N, 4))
DATA = {
    "normal": lambda rng: rng.normal(size=(N, 3)),
    "hub": lambda rng: rng.normal(size=(N, 30)) * rng.lognormal(size=(N, 1)),
    "nearly all leave": lambda rng: shell(rng, N),
    "copies": lambda rng: rng.integers(3, size=(N, 2)),
    "grid": lambda rng: rng.permutation(np.indices((7, 8)).reshape(2, -1).T),
    "equidistant": lambda rng: np.eye(N)[1:],
    "far from the origin": lambda rng: rng.normal(size=(N, 2)) + 1.7e9,
    "an outlier that swamps the sums": lambda rng: np.concatenate([rng.normal(size=(N, 2)), [[1e16, 0], [0, 1e40]]]),
    "every scale": lambda rng: rng.permutation(rng.uniform(1, 2, N) * 5.0 ** np.arange(N))[:, None],
}


@pytest.fixture(params=["whole matrix", "a few rows", "inherited matrices"])
def _rows_at_hand(request, monkeypatch):
    if request.param != "whole matrix":
        costly = np.inf if request.param == "a few rows" else 0
        for name, value in (("_SQUARE", 6), ("_BATCH", 4), ("_HELD", 7), ("_COSTLY", costly)):
            monkeypatch.setattr(method, name, value)


def assert_textbook(z, condensed):
    assert is_valid_linkage(z, throw=True)
    assert is_monotonic(z)
    assert diameters_of(z) == pytest.approx(naive_diana(condensed), rel=1e-9, abs=0)


def test_the_books_five_objects():
    z = diana([2, 6, 10, 9, 5, 9, 8, 4, 5, 3])
    assert z.tolist() == [[0, 1, 2, 2], [3, 4, 3, 2], [2, 6, 5, 3], [5, 7, 10, 5]]
    assert coefficient(z) == pytest.approx(0.7)


@pytest.mark.parametrize("case", reference_cases("diana"))
def test_r_diana(backend, case):
    assert_matches_r(diana(backend=backend, **arguments_of(case)), case)


@pytest.mark.usefixtures("_rows_at_hand")
@pytest.mark.parametrize("kind", DATA)
def test_tables_give_the_textbook_tree(backend, kind):
    table = DATA[kind](np.random.default_rng(1))
    assert_textbook(diana(table, backend=backend), pdist(table))


@pytest.mark.usefixtures("_rows_at_hand")
@pytest.mark.parametrize("metric", ["cosine", "russellrao", lambda u, v: abs(u - v).max()])
def test_other_metrics(metric):
    """Under russellrao a row is not at distance 0 from itself."""
    table = np.random.default_rng(5).random((N, 12)) < 0.7 if metric == "russellrao" else TABLE
    assert_textbook(diana(table, metric), pdist(table, metric))


@pytest.mark.usefixtures("_rows_at_hand")
def test_stored_distances_need_not_be_a_metric(backend):
    rng = np.random.default_rng(2)
    for condensed in (rng.integers(3, size=N * (N - 1) // 2), rng.lognormal(size=N * (N - 1) // 2).astype(np.float32)):
        assert_textbook(diana(condensed, backend=backend), condensed)
        assert_textbook(diana(squareform(condensed), "precomputed", backend=backend), condensed)


def test_a_child_as_wide_as_its_parent_comes_first():
    trees = [(diana(table), table) for table in np.random.default_rng(3).normal(size=(30, 25, 5))]
    tied = [(z, table) for z, table in trees if not np.diff(z[:, 2]).all()]
    assert tied
    for z, table in tied:
        assert_textbook(z, pdist(table))


@pytest.mark.parametrize("scale", [2.0**600, 2.0**-600])
def test_a_table_of_any_magnitude(scale):
    assert_same_tree(diana(TABLE * scale), diana(TABLE) * [1, 1, scale, 1])


def test_distances_whose_sums_would_overflow():
    assert_same_tree(diana(pdist(TABLE) * 1e307), diana(TABLE) * [1, 1, 1e307, 1])
    with pytest.raises(ValueError, match="too large for float64"):
        diana([[-1.7e308], [1.7e308]])


def test_the_smallest_inputs_and_rounding_noise():
    assert diana([[1, 2]]).shape == (0, 4)
    assert diana([3.0]).tolist() == [[0, 1, 3, 2]]
    assert diana([-2e-16, 0.4, 0.5]).tolist() == [[0, 1, 0, 2], [2, 3, 0.5, 3]]


def test_copies_form_a_balanced_subtree():
    z = diana(np.concatenate([np.ones((1200, 2)), [[4, 5]]]))
    assert depth(z) == 12
    assert z[-2:, 2].tolist() == [0, 5]


def test_threads_and_memory_do_not_change_the_tree():
    table = np.random.default_rng(4).integers(30, size=(2500, 2))
    expected = diana(table, n_jobs=1)
    for options in ({"n_jobs": 3}, {"memory_limit": "1MB"}):
        np.testing.assert_array_equal(diana(table, **options), expected)


@pytest.mark.parametrize("make", [*KINDS.values(), shell], ids=[*KINDS, "shell"])
@pytest.mark.parametrize(("costly", "most"), [(np.inf, 7), (0, 0.6)])
def test_each_pair_is_measured_a_few_times(monkeypatch, make, costly, most):
    n, measured, cross = 3000, [], CpuBackend.cross
    monkeypatch.setattr(CpuBackend, "cross", lambda *a: measured.append(len(a[2]) * len(a[3])) or cross(*a))
    monkeypatch.setattr(method, "_COSTLY", costly)
    diana(make(np.random.default_rng(0), n))
    assert n * n / 2 < sum(measured) < most * n * n


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y": [[0, 1], [np.nan, 2], [3, 4]]}, ValueError, "row 1, column 0"),
        ({"y": [-3, 0.4, 0.5]}, ValueError, "negative"),
        ({"y": np.empty((0, 2))}, ValueError, "empty"),
        ({"y": TABLE, "metric": "nearness"}, ValueError, "nearness"),
        ({"y": TABLE, "beta": 0.1}, TypeError, "beta"),
        ({"y": np.broadcast_to(np.nan, (10**9, 10**4))}, MemoryError, "DIANA of 1,000,000,000 rows needs"),
    ],
)
def test_bad_input_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        diana(**arguments)


def test_the_estimator_cuts_the_tree(backend):
    condensed = pdist(TABLE, "minkowski", p=3)
    for X, model in (
        (TABLE, Diana(4, metric="minkowski", metric_params={"p": 3}, backend=backend)),
        (squareform(condensed), Diana(4, metric="precomputed", backend=backend)),
    ):
        assert_textbook(model.fit(X).linkage_matrix_, condensed)
        np.testing.assert_array_equal(model.labels_, cut(model.linkage_matrix_, 4))


def test_the_estimator_takes_text():
    rows = [list(word) for word in ("cat", "dog", "cab", "fog", "bat")]
    assert Diana(2, metric="nominal").fit_predict(rows).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("n_clusters", [0, N + 1, 2.5, [2, 3]])
def test_a_bad_number_of_clusters_is_named(n_clusters):
    with pytest.raises(ValueError, match="n_clusters"):
        Diana(n_clusters).fit(TABLE)


def test_scikit_learns_checks():
    check_estimator(Diana(), on_skip=None)
