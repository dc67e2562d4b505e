"""Sparse rows, packed bits, device arrays, and what fits in memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import squareform

from gpuclust import cdist, linkage, pdist, standardize
from gpuclust.backends import open_backend
from gpuclust.backends.cpu import CpuBackend
from gpuclust.measures import MEASURES
from gpuclust.pairs import fill
from gpuclust.pairs.source import Pairs
from tests.support import tables
from tests.support.exhaustive import sampled
from tests.support.memory import peak_of
from tests.support.tables import expected, parameters, table_for, with_missing


def thinned(metric):
    table = table_for(metric, d=25)
    kept = np.random.default_rng(5).random(table.shape) < 0.3
    kept[:, -1] = kept[:, 0] = kept[3] = True
    table = table * kept
    table[7] = table[2]
    return table


@pytest.mark.parametrize(
    "metric",
    sampled(
        [name for name, measure in MEASURES.items() if measure.sparse],
        lambda metric: metric in ("euclidean", "cosine", "cityblock", "jaccard", "correlation"),
    ),
)
def test_sparse_rows(metric):
    table, params = thinned(metric), parameters(metric)
    wanted = expected(table, metric, **params)
    assert_allclose(pdist(sparse.csr_array(table), metric, **params), wanted, rtol=1e-11, atol=1e-14)
    if metric in tables.SCIPY and metric not in (*tables.UNWEIGHTED, "correlation"):
        params["w"] = np.random.default_rng(6).uniform(0.5, 2, table.shape[1])
        wanted = expected(table, metric, **params)
        assert_allclose(pdist(sparse.csc_matrix(table), metric, **params), wanted, rtol=1e-11, atol=1e-14)


def test_sparse_rows_keep_their_digits():
    table = thinned("euclidean") * 1e6
    table[1:20] = table[0] + 1e-6 * table[21:] / 1e6
    for scale in (1, 2.0**700):
        assert_allclose(pdist(sparse.csr_array(table * scale)) / scale, expected(table, "euclidean"), rtol=1e-11)


@pytest.mark.parametrize("d", [70, 3000, 2**22])
@pytest.mark.parametrize("metric", ["cityblock", "braycurtis"])
def test_a_sparse_pair_has_the_same_bits_in_any_tile(metric, d):
    """More rows than a block has lanes, of very unequal lengths, with copies."""
    rng = np.random.default_rng(0)
    table = rng.random((600, 70)) * (rng.random((600, 70)) < rng.random((600, 1)) ** 4)
    table[:, 0], table[9], table[500:520] = rng.random(600), 0, table[100:120]
    cells = sparse.coo_array(table)
    matrix = sparse.csr_array((cells.data, (cells.row, cells.col * ((d - 1) // 69))), shape=(600, d))
    found = pdist(matrix, metric)
    assert_allclose(found, expected(table, metric), rtol=1e-12)
    rows, columns = rng.permutation(600)[:90], rng.permutation(600)
    across = cdist(matrix[rows[rows != 9]], matrix[columns], metric)
    assert_array_equal(across, squareform(found)[rows[rows != 9]][:, columns])


def test_sparse_ranks_across_pieces():
    rng = np.random.default_rng(0)
    table = rng.integers(-3, 9, size=(60, 900)) * (rng.random((60, 900)) < rng.random((60, 1)))
    assert_allclose(pdist(sparse.csr_array(table), "spearman"), expected(table, "spearman"), rtol=1e-11)


def test_copies_among_sparse_rows_are_one_point():
    matrix = sparse.csr_array([[0, 0], [1, 0], [0, 1], [1, 0], [0, 0], [1, 2], [2, 1], [1, 2]])
    points = Pairs(matrix, "euclidean", {}).read(CpuBackend(1)).points
    assert_array_equal(points.ravel(), [0, 1, 2, 1, 0, 5, 6, 5])


def test_untidy_sparse_input_is_read_and_left_alone(backend):
    parts = np.array([1.0, 2, 0, 4]), np.array([2, 2, 0, 1]), np.array([0, 3, 3, 4])
    matrix = sparse.csr_array(tuple(part.copy() for part in parts), shape=(3, 3))
    assert_allclose(pdist(matrix, backend=backend), [3, 5, 4])
    assert_allclose(pdist(matrix, "jaccard", backend=backend), [1, 1, 1])
    assert_allclose(cdist(matrix.copy().tolil(), [[0, 0, 1]], "cityblock", backend=backend), [[2], [1], [5]])
    for part, kept in zip(parts, (matrix.data, matrix.indices, matrix.indptr), strict=True):
        assert_array_equal(part, kept)
    assert_array_equal(pdist(sparse.csr_array((3, 5))), np.zeros(3))


def test_sparse_rows_are_not_sent_to_a_cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        assert type(Pairs(sparse.csr_array(np.eye(3)), "cosine", {}).open(client, None)) is CpuBackend
        assert type(Pairs(np.eye(3), "cosine", {}).open(client, None)) is not CpuBackend


@pytest.mark.parametrize("metric", ["cosine", "jaccard"])
def test_a_wide_sparse_matrix_is_never_dense(metric):
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array((np.ones(4000), (np.arange(4000) // 10, rng.integers(200_000, size=4000))))
    assert peak_of(lambda: linkage(matrix, "average", metric))[1] < 12e6


def test_fingerprints_stay_packed():
    table = (np.random.default_rng(0).random((1500, 2048)) < 0.05).astype(np.uint8)
    limit = 3_000_000  # less than the table at a byte a cell, or the matrix
    assert peak_of(lambda: linkage(table, "average", "jaccard", memory_limit=limit))[1] < limit


def held_cases():
    for metric, measure in MEASURES.items():
        yield metric, "plain"
        yield from ((metric, kind) for kind in ("w", "missing") if kind in measure.parameters)
        if measure.sparse:
            yield metric, "sparse"


@pytest.mark.parametrize(("metric", "kind"), list(held_cases()))
def test_held_bounds_what_reading_allocates(metric, kind):
    table = table_for(metric, n=1000 if metric != "haversine" else 10_000, d=24)
    params = {"w": {"w": np.ones(table.shape[1])}, "missing": {"missing": "pairwise"}}.get(kind, {})
    if kind == "missing":
        table[::7, 5] = np.nan
    table = sparse.csr_array(table) if kind == "sparse" else table
    pairs = Pairs(table, metric, params)
    with pairs.open("cpu", 1) as backend:
        for backend.chunk in (1 << 10, 1 << 20):
            assert peak_of(lambda: pairs.read(backend))[1] <= pairs.held(backend) + 80_000  # NumPy's own buffers


def test_a_result_too_large_is_refused_before_reading(backend):
    table = np.broadcast_to(np.nan, (3_000_000, 2))
    for call in (lambda: pdist(table, backend=backend), lambda: cdist(table, table, backend=backend)):
        with pytest.raises(MemoryError, match="distances need"):
            call()
    with pytest.raises(MemoryError, match="memory_limit"):
        pdist(table[:1000], memory_limit="1MB", backend=backend)


def test_long_jobs_go_band_by_band(backend, monkeypatch):
    table, reports = table_for("cosine"), []
    monkeypatch.setattr(fill, "_STEP_CHUNKS", 2500 / open_backend(backend, None, None, 0).chunk)
    monkeypatch.setattr(fill, "_WHOLE", 1000)
    found = pdist(table, "cosine", backend=backend, progress=lambda *report: reports.append(report))
    assert_allclose(found, expected(table, "cosine"), rtol=1e-11)
    assert len(reports) > 5
    assert reports == sorted(reports)
    assert reports[-1] == (780, 780)
    wanted = np.linalg.norm(table[:15, None] - table[15:], axis=2)
    assert_allclose(cdist(table[:15], table[15:], backend=backend), wanted)
    assert pdist(table[:1], backend=backend).shape == (0,)


@pytest.mark.parametrize("metric", MEASURES)
def test_a_few_rows_against_many(metric, monkeypatch):
    table, params = table_for(metric, n=300), parameters(metric)
    wanted = cdist(table[:3], table[3:], metric, **params)
    monkeypatch.setattr(CpuBackend, "chunk", 256)
    monkeypatch.setattr(fill, "_CACHED_CELLS", 512)
    assert_allclose(cdist(table[:3], table[3:], metric, **params), wanted, rtol=1e-12)
    assert_allclose(cdist(table[3:], table[:3], metric, **params), wanted.T, rtol=1e-12)
    if MEASURES[metric].sparse:
        matrix = sparse.csr_array(table)
        assert_allclose(cdist(matrix[3:], matrix[:3], metric, **params), wanted.T, rtol=1e-11, atol=1e-14)


def test_many_rows_are_not_copied_for_a_few():
    table, reports = np.random.default_rng(0).random((40_000, 50)), []
    table[30_000:] *= 1e-200
    limit, few = table.nbytes // 3, np.zeros((2, 50))
    found, peak = peak_of(lambda: cdist(few, table, memory_limit=limit, progress=lambda *at: reports.append(at)))
    assert peak < limit
    assert reports[-1] == (80_000, 80_000)
    assert_allclose(found[1, 30_000:], np.linalg.norm(table[30_000:] * 1e200, axis=1) / 1e200)
    table[25_000, 7] = np.nan
    with pytest.raises(ValueError, match="row 25000 of XA, column 7"):
        cdist(table, few)


def test_results_are_on_the_device_of_the_table(backend):
    if backend == "cpu":
        assert type(pdist([[1], [2]])) is np.ndarray
        return
    with open_backend("cuda", None, None, 0) as device:
        cases = [(metric, table_for(metric), {}) for metric in ("jaccard", "hamming", "gower", "mahalanobis")]
        cases += [("spearman", with_missing(table_for("cosine")), {"missing": "pairwise"})]
        cases += [(lambda x, y: abs(x - y).sum(), table_for("cosine"), {})]
        for metric, table, params in cases:
            for where in ("cuda", "cpu"):
                found = pdist(device.asarray(table), metric, backend=where, **params)
                assert_allclose(found.get(), pdist(table, metric, **params), rtol=1e-11)
        assert_allclose(cdist(table, device.asarray(table), backend="cuda").get(), cdist(table, table))
        assert_allclose(standardize(device.asarray(table)).get(), standardize(table))


def test_the_index_of_one_full_row_is_counted():
    matrix = sparse.vstack([sparse.csr_array(np.ones((1, 50_000))), sparse.eye_array(99, 50_000)], format="csr")
    limit = Pairs(matrix, "cosine", {}).held(CpuBackend()) + 8 * 4950
    assert peak_of(lambda: pdist(matrix, "cosine", memory_limit=limit))[1] <= limit
