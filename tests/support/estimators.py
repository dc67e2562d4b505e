"""Checks that the tests of BIRCH, MONA and ROCK share."""

import io
import pickle
import re
import signal
import time

import numpy as np
import pytest

from tests.support.memory import peak_of
from tests.support.reference import REFERENCE


def table_of(case):
    pandas = pytest.importorskip("pandas")
    return pandas.read_csv(REFERENCE / case["input"])[case["columns"]]


def by_appearance(labels):
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def unpickled(model):
    """A copy through a pickle that may name only NumPy, the built-ins and this package."""

    class Plain(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.partition(".")[0] in ("numpy", "builtins", "gpuclust"), module
            return super().find_class(module, name)

    return Plain(io.BytesIO(pickle.dumps(model))).load()


def assert_limits_hold(model, X, limits):
    """Under each limit the labels are the same and the peak is within it. The first limit is refused."""
    expected = model.fit(X).labels_
    with pytest.raises(MemoryError, match=re.escape("memory_limit")):
        model.set_params(memory_limit=limits[0]).fit(X)
    for limit in limits[1:]:
        labels, peak = peak_of(lambda limit=limit: model.set_params(memory_limit=limit).fit(X).labels_)
        assert peak <= limit
        assert np.array_equal(labels, expected)


def assert_ctrl_c_is_prompt(call, after=0.15):
    """Times are the processor's, so that a busy machine does not fail this."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("no interval timer")
    previous, start = signal.signal(signal.SIGPROF, signal.default_int_handler), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, after)
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert time.process_time() - start < after + 1


def assert_progress_is_reported(model, X):
    calls = []
    model.set_params(progress=lambda done, total: calls.append((done, total))).fit(X)
    done, totals = zip(*calls, strict=True)
    assert sorted(done) == list(done)
    assert set(totals) == {done[-1]}
