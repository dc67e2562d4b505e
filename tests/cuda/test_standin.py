"""The stand-in refuses what CuPy refuses, and counts what crosses to the host."""

import sys

import numpy as np
import pytest

from tests.cuda import emulated
from tests.cuda.marks import ON_THE_EMULATOR

pytestmark = ON_THE_EMULATOR

HOST = np.array([3.0, 1.0, 2.0])
REFUSED = {
    "conversion to NumPy": lambda xp, x: np.asarray(x),
    "host operand": lambda xp, x: x + HOST,
    "host operand on the left": lambda xp, x: HOST * x,
    "list operand": lambda xp, x: xp.minimum(x, [1, 2, 3]),
    "host argument": lambda xp, x: xp.cumsum(HOST),
    "host array in a sequence": lambda xp, x: xp.concatenate([x, HOST]),
    "host value assigned": lambda xp, x: x.__setitem__(slice(None), HOST),
    "device index into a host array": lambda xp, x: HOST[x.argsort()],
    "device scalar as an index": lambda xp, x: range(x.argmin()),
    "device scalar as a size": lambda xp, x: xp.zeros(x.argmin()),
    "function that CuPy lacks": lambda xp, x: xp.errstate,
    "NumPy function that CuPy lacks": lambda xp, x: np.busday_count(x, x),
    "keyword that CuPy lacks": lambda xp, x: xp.take(x, x.argsort(), mode="clip"),
    "method keyword that CuPy lacks": lambda xp, x: x.max(initial=0),
    "masked ufunc": lambda xp, x: xp.sqrt(x, where=x > 1),
    "tuple of sort keys": lambda xp, x: xp.lexsort((x, x)),
    "ufunc method that CuPy lacks": lambda xp, x: xp.maximum.accumulate(x),
    "scatter on int64": lambda xp, x: xp.minimum.at(x.argsort(), x.argsort(), 0),
    "scatter that rounds to float32": lambda xp, x: xp.minimum.at(x, x.argsort(), x),
    "scattered sum in any order": lambda xp, x: xp.add.at(x, x.argsort(), x),
    "racing assignment": lambda xp, x: x.__setitem__(xp.zeros(3, int), x),
    "strings": lambda xp, x: xp.asarray(["a"]),
}


@pytest.mark.parametrize("misuse", REFUSED.values(), ids=REFUSED)
def test_refuses(misuse):
    with emulated():
        import cupy

        x = cupy.asarray(HOST)
        with pytest.raises((TypeError, AttributeError, NotImplementedError, ValueError)):
            misuse(cupy, x)


def test_numpy_calls_stay_on_the_device():
    with emulated() as machine:
        import cupy

        x = cupy.asarray(HOST)
        total = np.where(x > 1, np.sqrt(x * x), 0.0).sum() + np.linalg.norm(x[:1])
        assert isinstance(total, cupy.ndarray)
        assert (machine.traffic.bytes_to_device, machine.traffic.bytes_to_host, machine.traffic.syncs) == (24, 0, 0)
        assert float(total) == 8
        assert (machine.traffic.bytes_to_host, machine.traffic.syncs) == (8, 1)


def test_elements_and_slices_are_views():
    with emulated():
        import cupy

        x = cupy.asarray(HOST)
        first = x[0]
        x[:2] *= 2
        assert (float(first), x.tolist()) == (6, [6, 2, 2])


def test_memory_is_poisoned_counted_and_finite():
    with emulated(reverse=False, total_bytes=2**20) as machine:
        import cupy

        before = machine.used_bytes
        x = cupy.empty(1000)
        assert np.isnan(x.get()).all()
        assert machine.used_bytes == before + 8000
        del x
        assert machine.used_bytes == before
        with pytest.raises(MemoryError):
            cupy.empty(2**20)


def test_the_real_module_comes_back():
    with emulated():
        inside = sys.modules["cupy"]
    assert sys.modules["cupy"] is not inside
