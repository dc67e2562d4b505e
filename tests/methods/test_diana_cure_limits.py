"""DIANA and CURE keep to `memory_limit`, report their progress and stop on Ctrl-C."""

import _thread
import re
import threading
import time
from functools import partial

import numpy as np
import pytest

from gpuclust import Cure, Diana
from tests.support.memory import peak_of

MODELS = {"diana": partial(Diana, 5), "cure": partial(Cure, 5), "sample": partial(Cure, 5, sample_size=400)}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("d", "dtype"), [(2, np.float64), (70, np.float32)])
def test_the_bytes_that_a_refusal_asks_for_are_enough_and_hold(name, d, dtype):
    table = np.random.default_rng(0).normal(size=(1600, d)).astype(dtype)
    with pytest.raises(MemoryError) as refusal:
        MODELS[name](memory_limit="10kB").fit(table)
    needed = int(re.search(r"at least ([\d,]+) bytes", str(refusal.value))[1].replace(",", ""))
    for limit in (needed, 3 * needed):
        assert peak_of(partial(MODELS[name](memory_limit=limit).fit, table))[1] <= limit


@pytest.mark.parametrize(("least", "limit"), [(0, 12e6), (8e6, 36e6)])
def test_stored_matrices_keep_to_the_limit(least, limit):
    table = np.random.default_rng(0).normal(size=(1000, 100))
    assert least < peak_of(partial(Diana(memory_limit=limit).fit, table))[1] <= limit


@pytest.mark.parametrize("name", MODELS)
def test_progress_rises_to_its_total(name):
    reports = []
    MODELS[name](progress=lambda *report: reports.append(report)).fit(np.random.default_rng(1).normal(size=(1500, 2)))
    done, totals = zip(*reports, strict=True)
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}


@pytest.mark.parametrize(("name", "shape"), [("diana", (200_000, 2)), ("cure", (50_000, 30)), ("cure", (50_000, 60))])
def test_ctrl_c_stops_a_long_fit(name, shape):
    table, model = np.random.default_rng(2).normal(size=shape), MODELS[name](n_jobs=1)
    model.fit(table[:1700])
    pressed = []
    timer = threading.Timer(0.7, lambda: (pressed.append(time.process_time()), _thread.interrupt_main()))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(table)
    finally:
        timer.cancel()
    assert time.process_time() - pressed[0] < 1
