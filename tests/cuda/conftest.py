"""The `cuda` fixture: a `CudaBackend` on the emulator in each thread order, and on a real GPU."""

from contextlib import nullcontext

import pytest

from gpuclust.backends.cuda import CudaBackend, why_unusable
from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR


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
    with nullcontext() if on_gpu else emulated(reverse=request.param == "reversed"), CudaBackend() as backend:
        yield backend


@pytest.fixture
def on_gpu(request):
    """Whether the test has a real GPU, and so can afford a large input."""
    return request.node.get_closest_marker("gpu") is not None
