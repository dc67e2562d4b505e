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
def cuda(request):
    real = request.param == "gpu"
    if real and (reason := why_unusable()):
        pytest.skip(reason)
    with nullcontext() if real else emulated(reverse=request.param == "reversed"), CudaBackend() as backend:
        yield backend
