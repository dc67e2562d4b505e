"""What has no distance is named, before any route starts."""

import itertools

import numpy as np
import pytest
from scipy import sparse

from gpuclust import cdist, linkage, medoids, pdist, point_symmetry, similarity, standardize
from gpuclust.engine import plan
from tests.support.tables import table_for

NAN = np.nan
PAIRWISE = {"missing": "pairwise"}
UNDEFINED = [
    ("euclidean", [[1, 2], [1, NAN]], {}, "row 1, column 1.*missing='pairwise'"),
    ("spearman", [[1, 2], [NAN, 1]], {}, "row 1, column 0.*missing='pairwise'"),
    ("canberra", [[1, 2], [1, NAN]], {}, "row 1, column 1$"),
    ("euclidean", [[1, NAN], [np.inf, 2]], PAIRWISE, "infinite cells, first at row 1, column 0"),
    ("euclidean", [[1, 2], [1, NAN], [NAN, 2]], PAIRWISE, "rows 1 and 2 have no column in common"),
    ("chebyshev", [[1, 2], [3, 4], [NAN, 2]], {**PAIRWISE, "min_overlap": 2}, "rows 0 and 2 share fewer than"),
    ("pearson", [[1, 2, 4], [3, 1, 2], [1, 5, NAN]], PAIRWISE, "rows 0 and 2 share fewer than min_overlap=3"),
    ("pearson", [[1, 2, 4, 3], [0.1, 0.1, 0.1, 7], [1, 5, 2, NAN]], PAIRWISE, "rows 1 and 2 have no correlation"),
    ("spearman", [[1, 2, 4, 3], [0.1, 0.1, 0.1, 7], [1, 5, 2, NAN]], PAIRWISE, "rows 1 and 2 have no correlation"),
    ("cosine", [[1, 2], [0, 7], [1, NAN]], PAIRWISE, "rows 1 and 2 have no cosine"),
    ("spearman", [[1, 2, 3], [4, 4, 4]], {}, "constant rows: 1"),
    ("gower", [[1, 2], [3, NAN], [NAN, 5]], {}, "rows 1 and 2 have no column in common"),
    (
        "gower",
        [[True, False], [False, False], [False, False]],
        {"types": 2 * ["asymmetric"]},
        "rows 1 and 2 .* 'symmetric'",
    ),
    ("gower", [[1, 2], [3, NAN]], {"missing": "raise"}, "row 1, column 1"),
    ("nominal", [["a", "b"], ["a", None]], {}, "row 1, column 1.*missing='pairwise'"),
    ("ordinal", [[1, 2], [NAN, 1]], {}, "row 1, column 0"),
    ("mahalanobis", [[1, 2], [3, 5]], {}, "singular with only 2 rows"),
    ("mahalanobis", [[1, 7, 0.1], [2, 1, 0.2], [4, 2, 0.4], [3, 9, 0.3], [7, 0, 0.7]], {}, "each other: 0, 2$"),
    ("mahalanobis", [[1, 7], [2, 7], [4, 7]], {}, "singular.*constant: 1"),
    ("haversine", [[0.1, 0.2], [48.2, 16.4]], {}, "radians.*: 1"),
    ("jaccard", [[1, 0], [NAN, 1]], {}, "row 1, column 0"),
]
UNDEFINED_SPARSE_TOO = [
    ("phi", [[1, 0], [1, 1], [0, 0]], {}, "constant rows: 1, 2"),
    ("dice", [[0, 0], [1, 1], [0, 0]], {}, "rows 0 and 2 are both all zero"),
    ("sokalsneath", [[1, 1], [0, 1], [0, 0]], {"w": [1, 0]}, "rows 1 and 2 are both all zero"),
    ("matching", [[1, 0], [0, 2]], {}, "0/1 data.*row 1, column 1"),
    ("yule", [[1, 0], [0.5, 1]], {}, "0/1 data.*row 1, column 0"),
    ("braycurtis", [[1, 2], [0, 0], [0, 0]], {}, "rows 1 and 2 have no Bray-Curtis"),
    ("braycurtis", [[1, -2], [3, 3], [-1, 2]], {}, "rows 0 and 2 have no Bray-Curtis"),
    ("jensenshannon", [[1, 2], [0, 0]], {}, "all-zero rows: 1"),
    ("jensenshannon", [[1, 2], [3, -1]], {}, "negative cells, first at row 1, column 1"),
    ("seuclidean", [[1, 0.1, 0], [2, 0.1, 0], [4, 0.1, 0]], {}, "constant.*: 1, 2"),
    ("cosine", [[1, 2], [0, 0]], {}, "all-zero rows: 1"),
    ("correlation", [[1, 2], [0.1, 0.1], [0, 0]], {}, "constant rows: 1, 2"),
    ("cityblock", [[1, 2], [0, np.inf]], {}, "row 1, column 1$"),
]


@pytest.mark.parametrize(("metric", "table", "params", "message"), UNDEFINED + UNDEFINED_SPARSE_TOO)
def test_undefined_values_are_named(backend, monkeypatch, metric, table, params, message):
    monkeypatch.setattr(plan, "choose", lambda *_: pytest.fail("a route was chosen"))
    for function in (pdist, linkage):
        with pytest.raises(ValueError, match=message):
            function(table, metric=metric, backend=backend, **params)


@pytest.mark.parametrize(("metric", "table", "params", "message"), UNDEFINED_SPARSE_TOO)
def test_undefined_values_are_named_in_sparse_rows(metric, table, params, message):
    with pytest.raises(ValueError, match=message):
        pdist(sparse.csr_array(np.array(table)), metric, **params)


def _has_value(metric, x, y):
    shared = ~np.isnan(x + y)
    if metric == "gower":
        return bool((x + y)[shared].any() or shared[:2].any())
    if metric == "cosine":
        return x[shared].any() and y[shared].any()
    return shared.sum() >= 3 and (metric == "euclidean" or (np.ptp(x[shared]) > 0 and np.ptp(y[shared]) > 0))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "pearson", "spearman", "gower"])
def test_an_error_comes_exactly_when_a_pair_is_undefined(metric):
    """Only suspect rows are checked, so no undefined pair may lack one."""
    rng, outcomes = np.random.default_rng(0), set()
    params = {"types": 2 * ["interval"] + 4 * ["asymmetric"]} if metric == "gower" else PAIRWISE
    params = {**params, "min_overlap": 3} if metric == "euclidean" else params
    for _ in range(150):
        table = rng.integers(2 if metric in ("gower", "cosine") else 3, size=(4, 6)).astype(float)
        table[rng.random((4, 6)) < rng.uniform(0, 0.4)] = NAN
        defined = all(_has_value(metric, x, y) for x, y in itertools.combinations(table, 2))
        outcomes.add(defined)
        if defined:
            assert (pdist(table, metric, **params) >= 0).all()
        else:
            with pytest.raises(ValueError, match="rows"):
                pdist(table, metric, **params)
    assert outcomes == {True, False}


def test_a_single_undefined_pair_among_many_tiles(backend):
    table = np.where(np.random.default_rng(0).random((300, 9)) < 0.6, NAN, 1.0)
    table[:, :2] = 1
    table[[17, 290]] = NAN
    table[17, 0] = table[290, 1] = 1
    with pytest.raises(ValueError, match="rows 17 and 290"):
        linkage(table, missing="pairwise", backend=backend)
    with pytest.raises(ValueError, match="row 17 of XA and row 190 of XB"):
        cdist(table[:100], table[100:], missing="pairwise", backend=backend)
    assert not cdist(table[:5], table[5:], missing="pairwise", backend=backend).any()


TABLE = table_for("euclidean", n=12, d=3)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("euclidean", {"missing": "drop"}, "missing must be"),
        ("euclidean", {"min_overlap": 2}, "needs missing='pairwise'"),
        ("euclidean", {**PAIRWISE, "min_overlap": 0}, "positive integer"),
        ("minkowski", {"p": 1e-3}, "too small"),
        ("jaccard", {"u": 1}, "between 0 and 1"),
        ("hamming", {"w": [0, 0, 0]}, "positive weight"),
        ("seuclidean", {"V": [1, 0, 1]}, "not in columns: 1"),
        ("seuclidean", {"V": [1, 1]}, "each of the 3 columns"),
        ("mahalanobis", {"VI": -np.eye(3)}, "semi-definite"),
        ("mahalanobis", {"VI": np.eye(2)}, r"shape \(3, 3\)"),
        ("mahalanobis", {"ddof": 12}, "ddof must be"),
        ("mahalanobis", {"ddof": 0, "VI": np.eye(3)}, "together with VI"),
        ("haversine", {}, "two columns"),
        ("nominal", {"w": "level"}, "or be 'levels'"),
        ("ordinal", {"coefficient": "phi"}, "coefficient must be"),
        ("gower", {"types": {0: "ratio"}}, "unknown type 'ratio'"),
        ("gower", {"types": {"age": "log"}}, "names column 'age'"),
        ("gower", {"types": ["log"]}, "each of 3 columns"),
        ("precomputed", {}, "nothing to compute"),
        ("tanimotto", {}, "unknown metric"),
    ],
)
def test_bad_parameters(metric, params, message):
    with pytest.raises(ValueError, match=message):
        pdist(TABLE, metric, **params)


def test_other_bad_calls():
    stored = sparse.csr_array(TABLE)
    for call, message in [
        (lambda: pdist(TABLE[0]), "rows and columns"),
        (lambda: pdist([[1.7e308], [-1.7e308]]), "too large"),
        (lambda: pdist([["a"], ["b"]]), "gower"),
        (lambda: cdist(TABLE, TABLE[:, :2]), "3 and 2"),
        (lambda: similarity(TABLE, "euclidean"), "unknown measure"),
        (lambda: standardize([[1, 0.1], [2, 0.1], [3, NAN]]), "constant.*: 1"),
        (lambda: standardize(TABLE, 0), "q must be"),
        (lambda: point_symmetry(TABLE, [[0, 0]]), "3 columns"),
        (lambda: point_symmetry([[1], [5], [1]], [[0], [1]]), "centre 1: 0, 2"),
        (lambda: pdist(stored, "mahalanobis"), "needs a dense table"),
        (lambda: pdist(stored, missing="pairwise"), "needs a dense table"),
        (lambda: medoids([0, 0, 0], stored[:3], metric="precomputed"), "cannot be sparse"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="'missing'"):
        pdist(TABLE, "canberra", missing="pairwise")


@pytest.mark.parametrize("metric", ["canberra", "braycurtis", "hamming"])
def test_weights_that_would_overflow(metric):
    with pytest.raises(ValueError, match="w may be at most"):
        pdist(np.arange(12).reshape(4, 3), metric, w=[1e308] * 3)
