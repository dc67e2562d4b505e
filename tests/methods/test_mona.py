import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from gpuclust import Mona
from gpuclust.methods import mona
from tests.support import estimators, naive_mona
from tests.support.estimators import by_appearance, table_of, unpickled
from tests.support.reference import reference_cases

PETS = {
    "fur": ["yes", "yes", "no", "no", None],
    "wings": [False, False, True, True, False],
    "legs": [4, 4, 2, 2, 2],
}


def traits(rng, n, p):
    """Correlated columns, some of them rare or constant."""
    return rng.normal(size=(n, 3)) @ rng.normal(size=(3, p)) + rng.normal(size=(n, p)) > rng.normal(0, 2.5, p)


def answer(model):
    return model.order_.tolist(), model.steps_.tolist(), model.variables_.tolist()


@pytest.mark.parametrize("case", reference_cases("mona"))
def test_r_mona(backend, case):
    X, expected = table_of(case), case["expected"]
    differing = (naive_mona.filled(X.to_numpy(float)) != expected["filled_data"]).sum()
    assert differing == case["ties"].get("cells_filled_differently_by_textbook_rule", 0)
    if differing:
        X = type(X)(expected["filled_data"], columns=X.columns)
    assert answer(Mona(backend=backend).fit(X)) == (expected["order"], expected["step"], expected["variable"])
    for step, labels in expected["labels_after_step"].items():
        assert Mona(int(step)).fit_predict(X).tolist() == labels


@pytest.mark.parametrize("small_rows", [1, 20, 4096])
@pytest.mark.parametrize(("n", "p"), [(1, 3), (2, 1), (40, 2), (64, 64), (65, 130), (300, 9), (2100, 6)])
def test_the_splits_are_those_of_the_definition(monkeypatch, small_rows, n, p):
    monkeypatch.setattr(mona, "_SMALL_ROWS", small_rows)
    X = traits(np.random.default_rng(n), n, p)
    assert answer(model := Mona().fit(X)) == naive_mona.mona(X)
    assert np.array_equal(model.labels_, by_appearance(np.unique(X, axis=0, return_inverse=True)[1].ravel()))
    assert np.array_equal(model.predict(X), model.labels_)
    for depth in (0, 3):
        assert answer(model := Mona(depth).fit(X)) == naive_mona.mona(X, depth)
        assert np.array_equal(model.predict(X), model.labels_)
        assert model.n_clusters_ == model.labels_.max() + 1 == len(model.rules().splitlines())


def test_scores_beyond_32_bits():
    X = traits(np.random.default_rng(0), 200_000, 5)
    assert answer(Mona(1).fit(X)) == naive_mona.mona(X, 1)


def test_one_row_leaves_at_each_of_many_steps():
    assert Mona().fit(np.eye(150, dtype=bool)).steps_.max() == 149


@pytest.mark.parametrize("seed", range(6))
def test_missing_values_are_filled_by_the_textbook_rule(seed):
    rng = np.random.default_rng(seed)
    X = traits(rng, 90, 12).astype(float)
    X[:, ::2][rng.random((90, 6)) < 0.3] = np.nan
    model = Mona().fit(X)
    assert answer(model) == naive_mona.mona(naive_mona.filled(X))
    assert np.array_equal(model.predict(X[::-1]), model.labels_[::-1])
    assert answer(Mona().fit(np.ma.array(np.nan_to_num(X, nan=7), mask=np.isnan(X)))) == answer(model)


def test_missing_values_do_not_make_a_constant_column_vary():
    X = [["ticked", 1, 0], [None, None, 1], [None, None, 0], ["ticked", 1, 1]]
    assert Mona().fit(X).rules() == "0: x2 = 0 (2 rows)\n1: x2 = 1 (2 rows)"


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frames_names_and_values_make_the_rules(library):
    frame = pytest.importorskip(library).DataFrame
    model = unpickled(Mona().fit(frame(PETS)))
    assert model.rules().splitlines() == [
        "0: fur = yes and legs = 4 (2 rows)",
        "1: fur = no (2 rows)",
        "2: fur = yes and legs = 2 (1 row)",
    ]
    assert model.variables_.tolist() == [None, "legs", "fur", None]
    assert model.predict(frame({"fur": ["yes", None], "wings": [True, True], "legs": [2, 4]})).tolist() == [2, 1]


def test_a_table_on_the_device(backend):
    xp, X = pytest.importorskip("cupy") if backend == "cuda" else np, traits(np.random.default_rng(0), 50, 6)
    assert answer(Mona(backend=backend).fit(xp.asarray(X))) == naive_mona.mona(X)


def test_clones_and_pipelines():
    X = np.random.default_rng(0).normal(size=(50, 4))
    assert np.array_equal(clone(make_pipeline(Binarizer(), Mona(2))).fit(X).predict(X), Mona(2).fit_predict(X > 0))
    with pytest.raises(NotFittedError):
        Mona().rules()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0, 0], [1, 1], [0, 2]], "two values .* row 1, column 1 holds 1"),
        ([["a"], ["c"], ["b"]], "two values .* row 1, column 0 holds 'c'"),
        ([[0.0], [np.inf]], "row 1, column 0 holds inf"),
        ([[0, np.nan], [1, np.nan]], "column 1 has no known"),
        ([[0, np.nan], [np.nan, 1]], "every column has missing"),
        (np.empty((0, 2)), "0 sample"),
        ([0, 1], "2D array"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises(ValueError, match=message):
        Mona().fit(X)


@pytest.mark.parametrize(
    ("row", "message"),
    [([np.nan, 1], "column 0, which had none in fitting"), ([0, 2], "holds 2"), ([0, 1, 1], "3 features")],
)
def test_bad_rows_to_predict(row, message):
    with pytest.raises(ValueError, match=message):
        Mona().fit([[0, 0], [1, 1], [1, np.nan]]).predict([row])


@pytest.mark.parametrize("bad", [{"max_depth": -1}, {"max_depth": 1.5}, {"backend": "tpu"}])
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Mona(**bad).fit([[0], [1]])


def test_memory_threads_and_progress():
    X = traits(np.random.default_rng(1), 30_000, 70)
    assert answer(Mona(n_jobs=1).fit(X)) == answer(Mona(n_jobs=3).fit(X))
    estimators.assert_limits_hold(Mona(), X, [1_000_000, mona.least_memory(*X.shape)])
    estimators.assert_progress_is_reported(Mona(), X)
    with pytest.raises(MemoryError):
        Mona().fit(np.broadcast_to(True, (10**9, 10**4)))


def test_ctrl_c():
    X = np.random.default_rng(2).integers(2, size=(8000, 2000), dtype=bool)
    Mona().fit(X[:, :9])
    estimators.assert_ctrl_c_is_prompt(lambda: Mona().fit(X), after=0.4)
