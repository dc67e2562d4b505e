import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import distance

from gpuclust import cdist, pdist
from gpuclust.backends import open_backend
from tests.support.memory import peak_of

X = np.random.default_rng(0).normal(size=(30, 4))


@pytest.mark.parametrize(("metric", "scale"), [("cosine", 1), ("euclidean", 1e200), (distance.cityblock, 1)])
@pytest.mark.parametrize("out_on_device", [False, True])
def test_out_is_filled_and_returned(backend, metric, scale, out_on_device):
    home = open_backend(backend if out_on_device else "cpu", None, None, 0)
    condensed, matrix = home.xp.empty(435), home.xp.empty((10, 20))
    assert pdist(X * scale, metric, out=condensed, backend=backend) is condensed
    assert cdist(X[:10] * scale, X[10:] * scale, metric, out=matrix, backend=backend) is matrix
    assert_allclose(home.to_host(condensed) / scale, distance.pdist(X, metric))
    assert_allclose(home.to_host(matrix) / scale, distance.cdist(X[:10], X[10:], metric))


def test_out_of_a_few_rows_against_many():
    many, out = np.random.default_rng(0).normal(size=(70_000, 4)), np.empty((70_000, 3))
    assert cdist(many, X[:3], out=out) is out
    assert_allclose(out, distance.cdist(many, X[:3]))


def test_a_mapped_out_may_exceed_the_memory_limit(tmp_path):
    table = np.random.default_rng(0).normal(size=(1000, 2))
    out = np.memmap(tmp_path / "out", np.float64, "w+", shape=499_500)
    pdist(X)
    found, peak = peak_of(lambda: pdist(table, out=out, memory_limit="1MB"))
    assert found is out
    assert peak < 1e6
    assert_allclose(out, distance.pdist(table))


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.empty(434), "shape"),
        (np.empty(435, np.float32), "float64"),
        (np.empty(870)[::2], "contiguous"),
        (np.frombuffer(bytes(8 * 435)), "writeable"),
    ],
)
def test_an_unfit_out_is_refused(out, message):
    with pytest.raises(ValueError, match=message):
        pdist(X, out=out)
