from fractions import Fraction

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from gpuclust import Rock
from gpuclust.estimators.sampling import draw_sample
from gpuclust.methods.rock import join, links
from tests.support import estimators, naive_rock
from tests.support.estimators import by_appearance, table_of, unpickled
from tests.support.reference import reference_cases


def survey(rng, n, p=8, kinds=3, noise=0.25, missing=0.05):
    """Copies of a few rows, with some cells changed and some blank."""
    X = rng.integers(4, size=(kinds, p))[rng.integers(kinds, size=n)].astype(float)
    X = np.where(rng.random((n, p)) < noise, rng.integers(12, size=(n, p)), X)
    return np.where(rng.random((n, p)) < missing, np.nan, X)


@pytest.fixture(params=["paths", "bits"])
def _counting(request, monkeypatch):
    monkeypatch.setattr(links, "PATH_WORDS", 0 if request.param == "paths" else 1e9)
    monkeypatch.setattr(links, "DENSE_FROM", 3)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(Rock(), expected_failed_checks={"check_clustering": "its rows share no values"})


@pytest.mark.parametrize("case", reference_cases("rock"))
def test_cba_rock(case):
    X, expected, theta = table_of(case), case["expected"], case["params"]["theta"]
    model = Rock(case["params"]["n_clusters"], theta=theta).fit(X)
    assert (model.n_clusters_, model.labels_.tolist()) == (expected["n_clusters"], expected["labels"])
    if "links_condensed" in expected:
        assert naive_rock.links(X.to_numpy(), theta)[np.triu_indices(len(X), 1)].tolist() == expected["links_condensed"]


@pytest.mark.usefixtures("_counting")
@pytest.mark.parametrize("theta", [0, 0.2, 1 / 3, 0.5, 0.6, 0.9])
def test_labels_are_those_of_the_definition(backend, theta):
    rng = np.random.default_rng(int(100 * theta))
    X = survey(rng, 70)
    X[[3, 30, 60]] = np.nan
    for k in (1, 12, 45):
        assert np.array_equal(Rock(k, theta=theta, backend=backend).fit_predict(X), naive_rock.rock(X, k, theta))


@pytest.mark.parametrize("seed", range(20))
def test_ties_and_copies(seed, monkeypatch):
    monkeypatch.setattr(join, "_CALL_ENTRIES", 50)
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(rng.integers(1, 50), rng.integers(1, 5)))
    k, theta = rng.integers(len(X)) // 2 + 1, rng.choice([0.2, 0.5, 0.6])
    assert np.array_equal(Rock(k, theta=theta).fit_predict(X), naive_rock.rock(X, k, theta))


def test_the_threshold_is_exact():
    fractions = {Fraction(shared, union) for union in range(1, 45) for shared in range(union + 1)}
    for theta in {Fraction(hundredths, 100) for hundredths in range(100)} | {Fraction(2, 3), Fraction(7, 11)}:
        within = links.cutoff(float(theta), 22)
        assert all((1 - float(similarity) < within) == (similarity >= theta) for similarity in fractions)
    X = np.where(np.eye(3, 10), np.nan, 1.0)  # any two rows have 8 of 10 items in common
    assert [Rock(1, theta=theta).fit(X).n_clusters_ for theta in (0.8, np.nextafter(0.8, 1))] == [1, 3]


def test_a_sample_labels_the_rest(backend):
    X, rows = survey(np.random.default_rng(0), 300, noise=0.35), draw_sample(300, 70, 5)
    model = Rock(3, theta=0.3, sample_size=70, random_state=5, backend=backend).fit(X)
    owners = naive_rock.rock(X[rows], 3, 0.3)
    predicted = naive_rock.assign(X[rows], owners, X, 0.3)
    expected = predicted.copy()
    expected[rows] = owners
    assert (expected < 0).any()
    assert np.array_equal(model.labels_ < 0, expected < 0)
    assert np.array_equal(model.labels_[expected >= 0], by_appearance(expected[expected >= 0]))
    numbers = dict(zip(expected, model.labels_, strict=True))
    assert unpickled(model).predict(X).tolist() == [numbers[label] for label in predicted]


def test_a_sample_of_every_row_is_no_sample():
    X = survey(np.random.default_rng(1), 60)
    assert np.array_equal(Rock(sample_size=99).fit_predict(X), Rock().fit_predict(X))


def test_an_unknown_value_counts_against_a_neighbour_and_a_missing_value_does_not():
    model = Rock(1, theta=0.6).fit([["a", "b", "c"]] * 3)
    assert model.predict([["a", "b", None], ["a", "b", "None"]]).tolist() == [0, -1]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_of_text(library):
    X = survey(np.random.default_rng(2), 60, noise=0.1)
    columns = {f"q{at}": [None if v != v else f"answer {v}" for v in column] for at, column in enumerate(X.T)}
    frame = pytest.importorskip(library).DataFrame(columns)
    model, expected = Rock(3).fit(frame), Rock(3).fit(X)
    assert np.array_equal(model.labels_, expected.labels_)
    assert np.array_equal(model.predict(frame[::-1]), expected.predict(X)[::-1])


def test_a_table_on_the_device(backend):
    xp, X = pytest.importorskip("cupy") if backend == "cuda" else np, survey(np.random.default_rng(3), 40)
    assert np.array_equal(Rock(backend=backend).fit_predict(xp.asarray(X)), naive_rock.rock(X, 2, 0.5))


@pytest.mark.parametrize(
    "bad", [{"theta": 1}, {"theta": -0.1}, {"n_clusters": 0}, {"n_clusters": 4}, {"sample_size": 1}, {"backend": "tpu"}]
)
def test_bad_parameters_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Rock(**bad).fit([[0], [1], [2]])


@pytest.mark.usefixtures("_counting")
def test_memory_threads_and_progress():
    X = survey(np.random.default_rng(4), 2000, kinds=12)
    assert np.array_equal(Rock(40, n_jobs=1).fit_predict(X), Rock(40, n_jobs=3).fit_predict(X))
    estimators.assert_limits_hold(Rock(40), X, [1_500_000, 6_000_000, 20_000_000])
    estimators.assert_limits_hold(Rock(40, sample_size=300, random_state=0), X, [100_000, 500_000])
    estimators.assert_progress_is_reported(Rock(sample_size=300), X)


def test_a_job_too_large_is_refused_early():
    for shape in ((10**10, 4), (400_000, 2)):
        with pytest.raises(MemoryError):
            Rock(progress=lambda *_: pytest.fail("work began")).fit(np.broadcast_to(1, shape))


def test_too_many_links_are_refused_before_they_are_counted(monkeypatch):
    walked, walk = [], links._walk
    monkeypatch.setattr(links, "_walk", lambda graph, rows, *rest: walked.extend(rows) or walk(graph, rows, *rest))
    with pytest.raises(MemoryError, match=r"counting the links .* sample_size"):
        Rock(theta=0.4, memory_limit="10MB").fit(np.random.default_rng(6).integers(4, size=(3000, 10)))
    assert 0 < len(walked) < 100


def test_ctrl_c():
    X = np.random.default_rng(5).integers(9, size=(100_000, 6))
    Rock().fit(X[:100])
    estimators.assert_ctrl_c_is_prompt(lambda: Rock(theta=0.9).fit(X), after=0.4)
