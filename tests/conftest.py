import functools
import os
import signal
from collections import Counter
from contextlib import nullcontext

import pytest

from gpuclust.engine import plan
from gpuclust.pairs import source
from tests.cuda import emulated, emulator
from tests.cuda.marks import ON_THE_EMULATOR

_EMULATING = pytest.StashKey[bool]()
# The forward order runs the code for sm_80 and later, and the reversed order the code for sm_75.
_THREAD_ORDERS = {"forward": {"reverse": False}, "reversed": {"reverse": True, "capability": 75}}


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="also run the tests that need up to 20 GB of memory")
    parser.addoption("--exhaustive", action="store_true", help="also run the cases that are left out to save time")
    parser.addoption("--seeds", type=int, default=30, help="random cases in each property test of linkage")


def pytest_configure(config):
    """One process has either the emulator or the real GPUs. Where there is a card, ``-m emulated`` chooses."""
    os.environ["GPUCLUST_CHECK_GPU"] = "0"  # first contact has tests of its own, which turn it on
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start out ignoring Ctrl-C
    wanted = config.option.markexpr.startswith("emulated")
    config.stash[_EMULATING] = not emulator.why_no_emulator() and (wanted or not emulator.has_real_gpu())
    if config.stash[_EMULATING]:
        emulator.install()


def pytest_runtest_setup(item):
    if item.get_closest_marker("emulated") and not item.config.stash[_EMULATING]:
        pytest.skip(emulator.why_no_emulator() or "this run uses the real GPU: pass -m emulated")
    if item.get_closest_marker("huge") and not item.config.getoption("--huge"):
        pytest.skip("needs up to 20 GB of memory: pass --huge")
    if item.get_closest_marker("exhaustive") and not (
        item.config.getoption("--exhaustive") or item.get_closest_marker("gpu")
    ):
        pytest.skip("left out to save time: pass --exhaustive")


def _test_of(item):
    return item.nodeid.partition("[")[0]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Order ``-m gpu`` so that a run cut short has seen the most.

    Tests that run nowhere else come first; then one case of each other test, then a second of each, and so on.
    """
    shared = {_test_of(item) for item in items if not item.get_closest_marker("gpu")}
    yield
    if config.option.markexpr == "gpu":
        seen, turns = Counter(), {}
        for item in reversed(items):  # the first cases of a test tend to be the trivial ones
            test = _test_of(item)
            seen[test] += 1
            turns[item] = seen[test] if test in shared else 0
        items.sort(key=turns.get)


@functools.cache
def _why_no_gpu():
    from gpuclust.backends.cuda import why_unusable

    return why_unusable()


@pytest.fixture(
    params=["cpu", pytest.param("emulated", marks=ON_THE_EMULATOR), pytest.param("gpu", marks=pytest.mark.gpu)]
)
def backend(request):
    """The `backend` argument for each place that a test can run: the CPU, the CUDA emulator and a real GPU."""
    if request.param == "emulated":
        with emulated():
            yield "cuda"
    elif request.param == "gpu" and _why_no_gpu():
        pytest.skip("no usable NVIDIA GPU")
    else:
        yield "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(
    params=[
        pytest.param("forward", marks=ON_THE_EMULATOR),
        pytest.param("reversed", marks=ON_THE_EMULATOR),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def cuda(request, on_gpu):
    """A `CudaBackend` on the emulator in each thread order, and on a real GPU."""
    from gpuclust.backends.cuda import CudaBackend

    if on_gpu and (reason := _why_no_gpu()):
        pytest.skip(reason)
    with nullcontext() if on_gpu else emulated(**_THREAD_ORDERS[request.param]), CudaBackend() as backend:
        yield backend


@pytest.fixture
def on_gpu(request):
    """Whether the test has a real GPU, and so can afford a large input."""
    return request.node.get_closest_marker("gpu") is not None


@pytest.fixture(autouse=True)
def _cpu_by_default(monkeypatch):
    monkeypatch.setenv("GPUCLUST_BACKEND", "cpu")


@pytest.fixture
def force(monkeypatch):
    """force(route) makes every later call take that route, however small its input."""

    def force(route):
        monkeypatch.setattr(plan, "choose", lambda job, budget: route._replace(arranged=route.search != "scan"))
        monkeypatch.setattr(plan, "SMALL", 0)

    return force


@pytest.fixture
def always_lazy(monkeypatch):
    """Every float32 table is read where it is, however small."""
    monkeypatch.setattr(source, "_LEAST_LAZY_CELLS", 0)
    monkeypatch.setattr(source, "_LEAST_LAZY_COLUMNS", 0)
