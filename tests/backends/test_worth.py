"""`backend="auto"` weighs the CPU's time against what starting the GPU still costs."""

import numpy as np
import pytest

from gpuclust import backends
from gpuclust.engine.effort import measured_pairs
from gpuclust.pairs.source import Pairs
from gpuclust.rules import RULES
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR
from tests.support.first_contact import checking, new_process

pytestmark = ON_THE_EMULATOR


@pytest.fixture(autouse=True)
def kernel_cache(tmp_path, _cpu_by_default, monkeypatch):
    """A machine with two cores, on which no kernel has been compiled or checked."""
    monkeypatch.setattr(backends, "usable_cores", lambda: 2)
    monkeypatch.setattr(backends.worth, "_cupy_cache", lambda: tmp_path / "kernels")
    with emulated(), checking(tmp_path):
        yield tmp_path / "kernels"


def chosen(n, d, metric="euclidean", n_jobs=None, method="ward", **params):
    pairs = Pairs(np.broadcast_to(0.0, (n, d)), metric, params)
    return pairs.open("auto", n_jobs, measured_pairs(RULES[method], pairs)).name


def first_choice(*job, **options):
    new_process()
    return chosen(*job, **options)


def test_the_start_gets_cheaper_as_its_parts_are_paid(kernel_cache):
    assert first_choice(50_000, 32) == "cpu"  # about 2 s
    assert first_choice(200_000, 32) == "cuda"
    assert chosen(15_000, 32) == "cuda"
    assert chosen(2_000, 32) == "cpu"
    assert first_choice(50_000, 32) == "cpu"  # CuPy's cache is empty
    kernel_cache.mkdir()
    (kernel_cache / "0123.cubin").touch()
    assert first_choice(50_000, 32) == "cuda"
    assert first_choice(15_000, 32) == "cpu"
    assert first_choice(50_000, 32, "cityblock") == "cpu"


def test_the_cpu_time_follows_the_cores_the_formula_and_the_columns(monkeypatch):
    assert first_choice(1_000_000, 2) == "cpu"
    assert first_choice(25_000, 32) == "cpu"
    assert first_choice(25_000, 32, "minkowski", p=3) == "cuda"
    monkeypatch.setattr(backends, "usable_cores", lambda: 64)
    assert first_choice(200_000, 32) == "cpu"
    assert first_choice(200_000, 32, n_jobs=2) == "cuda"


def test_few_columns_stay_on_the_cpu_only_where_boxes_serve():
    assert first_choice(10_000_000, 2, method="complete") == "cpu"
    assert first_choice(1_000_000, 2, "canberra", method="complete") == "cuda"
    assert first_choice(1_000_000, 2, missing="pairwise") == "cuda"


def test_many_short_jobs_pay_for_the_start_together():
    choices = [chosen(50_000, 32) for _ in range(6)]
    assert choices == 3 * ["cpu"] + 3 * ["cuda"]
