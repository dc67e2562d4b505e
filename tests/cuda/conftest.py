"""The `cuda` fixture: a `CudaBackend` on the emulator in each thread order, and on a real GPU.

The forward order runs the code for sm_80 and later, and the reversed order the code for sm_75.
"""

from collections import Counter
from contextlib import nullcontext

import pytest

from gpuclust.backends.cuda import CudaBackend, why_unusable
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR

EMULATED = {"forward": {"reverse": False}, "reversed": {"reverse": True, "capability": 75}}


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


@pytest.fixture(
    params=[
        pytest.param("forward", marks=ON_THE_EMULATOR),
        pytest.param("reversed", marks=ON_THE_EMULATOR),
        pytest.param("gpu", marks=pytest.mark.gpu),
    ]
)
def cuda(request, on_gpu):
    if on_gpu and (reason := why_unusable()):
        pytest.skip(reason)
    with nullcontext() if on_gpu else emulated(**EMULATED[request.param]), CudaBackend() as backend:
        yield backend


@pytest.fixture
def on_gpu(request):
    """Whether the test has a real GPU, and so can afford a large input."""
    return request.node.get_closest_marker("gpu") is not None
