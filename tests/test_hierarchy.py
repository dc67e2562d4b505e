"""`linkage` as users call it: arguments, kinds of input, and inputs that go wrong elsewhere."""

import logging

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from gpuclust import linkage
from tests.support.naive import EUCLIDEAN_METHODS, METHODS, assert_replays, assert_same_tree, depth
from tests.support.reference import REFERENCE, reference_cases

TABLE = np.random.default_rng(0).normal(size=(30, 4))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "d"), [(700, 2), (2100, 5), (4200, 40)])
def test_planned_routes_match_scipy(method, n, d):
    rng = np.random.default_rng(n)
    table = rng.normal(size=(n, d)) + rng.normal(scale=5, size=(4, d))[rng.integers(4, size=n)]
    assert_same_tree(linkage(table, method), hierarchy.linkage(table, method))


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "d", "limit"), [(6000, 32, None), (30_000, 2, "200MB"), (12_000, 200, "250MB")])
def test_a_full_gpu_matches_the_cpu(method, n, d, limit):
    from gpuclust.backends.cuda import why_unusable

    if why_unusable():
        pytest.skip("no usable NVIDIA GPU")
    table = np.random.default_rng(n).normal(size=(n, d))
    z = linkage(table, method, backend="cuda", memory_limit=limit)
    assert_same_tree(z, linkage(table, method, backend="cpu"))
    np.testing.assert_array_equal(z, linkage(table, method, backend="cuda", memory_limit=limit))


@pytest.mark.parametrize("case", reference_cases("hclust"))
def test_r_hclust(backend, case):
    table = np.genfromtxt(REFERENCE / case["input"], delimiter=",", skip_header=1, comments=None)
    header = (REFERENCE / case["input"]).read_text().splitlines()[0].split(",")
    y, method = table[:, [header.index(column) for column in case["columns"]]], case["params"]["scipy_method"]
    expected, power = np.array(case["expected"]["linkage"]), 1
    if case["params"]["linkage"] == "ward.D":  # Ward's update on unsquared distances
        y, method, power = np.sqrt(pdist(y)), "ward", 2
    z = linkage(y, method, backend=backend)
    assert_replays(z, y if y.ndim == 1 else pdist(y), method)
    z[:, 2] **= power
    if not case["ties"]["ambiguous"] and not case["ties"]["equal_heights"]:
        assert_same_tree(z, expected)
    elif case["ties"]["heights_stable"]:
        np.testing.assert_allclose(np.sort(z[:, 2]), case["expected"]["heights_sorted"], rtol=1e-9)


def test_the_result_is_scipys_matrix(backend):
    table = TABLE.copy()
    z = linkage(table, "ward", backend=backend)
    assert type(z) is np.ndarray
    assert (z.dtype, z.shape, z.flags.writeable, z.flags.c_contiguous) == (np.float64, (29, 4), True, True)
    np.testing.assert_array_equal(table, TABLE)
    condensed = pdist(TABLE)
    linkage(condensed, "average", backend=backend)
    np.testing.assert_array_equal(condensed, pdist(TABLE))
    assert linkage([[1, 2]], backend=backend).shape == linkage([[0]], metric="precomputed").shape == (0, 4)


def test_a_large_offset(backend):
    column = 1.7e9 + np.array([[0], [1], [40], [42]])
    assert linkage(column, backend=backend)[:, 2].tolist() == [1, 2, 39]
    assert linkage(np.tile(column, 64), backend=backend)[:, 2].tolist() == [8, 16, 312]


@pytest.mark.parametrize("scale", [1e170, 1e-170])
def test_extreme_magnitudes(backend, scale):
    column = np.array([[1], [2], [9]]) * scale
    for table in (column, np.c_[column, np.full(3, max(scale, 1))]):
        np.testing.assert_allclose(linkage(table, backend=backend)[:, 2], [scale, 7 * scale], rtol=1e-14)
    z = linkage(TABLE * scale, "average", "cosine", backend=backend)
    assert_same_tree(z, hierarchy.linkage(TABLE, "average", "cosine"))


def test_heights_beyond_float64_are_refused(backend):
    with pytest.raises(ValueError, match="too large for float64"):
        linkage([[-1e308], [1e308]], backend=backend)


@pytest.mark.parametrize("method", METHODS)
def test_identical_rows(backend, method):
    assert linkage([[5, 5], [5, 5], [7, 1]], method, backend=backend)[0].tolist() == [0, 1, 0, 2]
    z = linkage(np.full((1200, 3), 0.1), method, backend=backend)
    assert not z[:, 2].any()
    assert depth(z) == 11
    assert len(hierarchy.dendrogram(z, no_plot=True)["leaves"]) == 1200


def test_parallel_rows_are_not_negative(backend):
    assert linkage([[1, 1, 1], [2, 2, 2], [1, 0, 3]], "average", "cosine", backend=backend)[0].tolist() == [0, 1, 0, 2]


def test_weights_act_like_repeated_rows(backend):
    z = linkage([[0], [4], [9]], "ward", sample_weight=[10, 10, 1], backend=backend)
    np.testing.assert_allclose(np.sort(z[:, 2]), [6.74199862, 14.41800222])
    assert z[:, 3].tolist() == [2, 3]
    counts = np.random.default_rng(1).integers(2, 5, len(TABLE))
    for method in METHODS:
        repeated = hierarchy.linkage(np.repeat(TABLE, counts, axis=0), method)[1 - len(TABLE) :, 2]
        np.testing.assert_allclose(linkage(TABLE, method, sample_weight=counts, backend=backend)[:, 2], repeated)


def _memory_mapped(values, path):
    np.save(path / "values.npy", values)
    return np.load(path / "values.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda x, _, dtype=dtype: x.astype(dtype) for dtype in ("u1", "i8", "?", "f2", "f4", ">f8", ">i4", "g", "O")),
        lambda x, _: np.asfortranarray(x),
        lambda x, _: np.repeat(x, 2, axis=-1)[..., ::2],
        lambda x, _: np.broadcast_to(x, x.shape),
        lambda x, _: np.ma.array(x, mask=False),
        lambda x, _: x.tolist(),
        _memory_mapped,
    ],
)
def test_any_layout_gives_the_float64_answer(backend, convert, tmp_path):
    rng = np.random.default_rng(2)
    table, condensed = rng.integers(256, size=(20, 6)).astype(float), rng.integers(1, 256, 190).astype(float)
    for values, metric in ((table, "euclidean"), (condensed, "euclidean"), (squareform(condensed), "precomputed")):
        y = convert(values, tmp_path)
        expected = linkage(np.array(y, float), "average", metric, backend=backend)
        np.testing.assert_array_equal(linkage(y, "average", metric, backend=backend), expected)


def test_rounding_noise_in_distances_is_accepted(backend):
    assert linkage([-2e-16, 0.4, 0.5], backend=backend)[:, 2].tolist() == [0, 0.4]
    rows = np.random.default_rng(3).normal(size=(40, 384)).astype(np.float32)
    rows = np.r_[rows, rows[:5]] / np.linalg.norm(np.r_[rows, rows[:5]], axis=1, keepdims=True)
    square = 1 - rows @ rows.T
    square[0, 1] += 2e-7
    z = linkage(square, "average", "precomputed", backend=backend)
    np.testing.assert_allclose(z[:, 2], hierarchy.linkage(rows, "average", "cosine")[:, 2], atol=1e-6)


def _with(array, at, value):
    array = np.array(array, float)
    array[at] = value
    return array


SQUARE = squareform(pdist(TABLE))
PRECOMPUTED = {"metric": "precomputed"}


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.empty((0, 3)), {}, "empty"),
        (np.empty((3, 0)), {}, "empty"),
        ([], {}, "empty"),
        (np.ones(4), {}, "no n gives 4"),
        (np.ones((2, 2, 2)), {}, "shape"),
        (5.0, {}, "shape"),
        ([[1, 2], [3]], {}, "rectangular"),
        ([["a"], ["b"]], {}, "numbers"),
        (TABLE + 0j, {}, "real numbers"),
        (_with(TABLE, (7, 2), np.nan), {}, "row 7, column 2"),
        (_with(TABLE, (7, 2), -np.inf), {"metric": "cosine"}, "row 7, column 2"),
        (np.ma.masked_equal(_with(TABLE, (3, 1), 9), 9), {}, "row 3, column 1"),
        (_with(TABLE, 4, 0.1), {"metric": "correlation"}, "constant rows: 4"),
        (_with(TABLE, [4, 6], 0), {"metric": "cosine"}, "zero rows: 4, 6"),
        ([1, 2, 1e300], {"method": "ward"}, "too small beside the largest"),
        ([0.4, -3, 0.5], {}, "between rows 0 and 2 is -3"),
        ([4e-170, -3e-170, 5e-170], {}, "negative"),
        (_with(np.ones(10), 8, np.nan), {}, "rows 2 and 4"),
        (np.triu(SQUARE), PRECOMPUTED, "one triangle"),
        (np.tril(SQUARE * 1e-7).astype("f4"), PRECOMPUTED, "one triangle"),
        (_with(SQUARE, (9, 2), 7), PRECOMPUTED, "not symmetric: rows [29] and [29]"),
        (np.exp(-SQUARE), PRECOMPUTED, "ones on its diagonal"),
        (_with(SQUARE, (5, 5), 0.5), PRECOMPUTED, "0.5 in row 5"),
        (TABLE, PRECOMPUTED, "square"),
        *((TABLE, {"method": method, "metric": "cosine"}, "unit length") for method in EUCLIDEAN_METHODS),
        (TABLE, {"method": "upgma"}, "unknown method"),
        (TABLE, {"metric": "taxi"}, "unknown metric"),
        (TABLE, {"metric": "minkowski", "p": 0}, "p must be"),
        (TABLE, {"w": [1, 2]}, "each of the 4 columns"),
        (TABLE, {"sample_weight": np.ones(3)}, "each of the 30 rows"),
        (TABLE, {"sample_weight": _with(np.ones(30), 8, 0)}, "positive.*rows 8"),
        (TABLE, {"memory_limit": "lots"}, "memory_limit"),
        (TABLE, {"n_jobs": 0}, "n_jobs"),
        (TABLE, {"progress": "yes"}, "progress"),
    ],
)
def test_bad_input_names_its_cause(backend, y, options, message):
    with pytest.raises(ValueError, match=message):
        linkage(y, backend=backend, **options)


@pytest.mark.parametrize(("y", "options"), [(TABLE, {"p": 3}), (TABLE, {"beta": 0.1}), (pdist(TABLE), {"p": 3})])
def test_an_unknown_parameter_is_a_type_error(y, options):
    with pytest.raises(TypeError, match=next(iter(options))):
        linkage(y, **options)


def test_distances_passed_as_observations_warn(backend):
    with pytest.warns(hierarchy.ClusterWarning, match="precomputed") as caught:
        linkage(SQUARE + 1e-7 * np.eye(30), backend=backend)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"])
def test_column_weights(backend, metric):
    w = np.array([0.5, 2, 0, 3, 1.5])
    table = np.c_[TABLE, TABLE[::-1, 0]]
    assert_replays(linkage(table, "average", metric, w=w, backend=backend), pdist(table, metric, w=w), "average")


@pytest.mark.parametrize("method", ["single", "average", "centroid"])
def test_progress_counts_every_merge(backend, method):
    calls = []
    table = np.random.default_rng(4).integers(25, size=(400, 2))
    linkage(table, method, backend=backend, progress=lambda done, total: calls.append((done, total)))
    assert calls == sorted(calls)
    assert calls[-1] == (399, 399)


def test_a_bar_is_drawn_only_when_wanted(capsys):
    linkage(TABLE)
    assert capsys.readouterr() == ("", "")
    linkage(TABLE, progress=True)
    assert "29/29" in capsys.readouterr().err


def test_the_plan_is_logged(caplog):
    with caplog.at_level(logging.INFO, "gpuclust"):
        linkage(np.random.default_rng(5).normal(size=(3000, 2)), "ward")
    assert "rounds driver, summaries space, tree search" in caplog.text


@pytest.mark.parametrize("method", ["single", "ward"])
@pytest.mark.parametrize(("rank", "search"), [(2, "tree"), (20, "screen")])
def test_the_search_follows_the_dimension_of_the_data(caplog, method, rank, search):
    rng = np.random.default_rng(5)
    with caplog.at_level(logging.INFO, "gpuclust"):
        linkage(rng.normal(size=(9000, rank)) @ rng.normal(size=(rank, 20)), method)
    assert [f"{search} search" in message for message in caplog.messages] == [True]


def test_choosing_a_back_end(monkeypatch):
    from gpuclust import backends
    from gpuclust.backends import cuda

    monkeypatch.setattr(cuda, "why_unusable", lambda like: "the driver is broken; reinstall it")
    with pytest.raises(RuntimeError, match="the driver is broken"):
        linkage(TABLE, backend="cuda")
    monkeypatch.setenv("GPUCLUST_BACKEND", "cuda")
    with pytest.raises(RuntimeError, match="the driver is broken"):
        linkage(TABLE)
    monkeypatch.setenv("GPUCLUST_BACKEND", "tpu")
    with pytest.raises(ValueError, match="tpu"):
        linkage(TABLE)
    monkeypatch.delenv("GPUCLUST_BACKEND")
    monkeypatch.setattr(backends.worth, "CELL_SECONDS", 1.0)
    monkeypatch.setattr(backends, "find_spec", lambda name: True)
    with pytest.warns(RuntimeWarning, match="using the CPU: the driver is broken") as caught:
        trees = [linkage(TABLE), linkage(TABLE)]
    assert len(caught) == 1
    assert_same_tree(trees[1], hierarchy.linkage(TABLE))
