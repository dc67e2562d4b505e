"""The jobs that have goals on an H100: warm, from a host array, and at least twice as fast as cuhc."""

import importlib.util
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.gpu.cases import REHEARSAL_ROWS, Case
from bench.gpu.tasks import Task

OVER_CUHC = 2
# Seconds, the headline first.
GOALS = {
    Case("ward", 1_000_000, 32): 0.8,
    Case("single", 1_000_000, 32): 0.8,
    Case("ward", 1_000_000, 2, data_set="blobs"): 0.12,
    Case("ward", 100_000, 32): 0.06,
    Case("average", 20_000, 32): 0.04,
    Case("average", 1_000_000, 384, "cosine", "synthetic_embeddings"): 4,
    Case("complete", 1_000_000, 32): 8,
}
_SLOW_SECONDS = 20  # a first run this long is nearly all work, and is not repeated
_MOST_CUHC_ROWS = 100_000  # it stores the matrix


def tasks(rehearse: bool) -> Iterator[Task]:
    for case in GOALS:
        yield Task(str(case), partial(_measure, case._replace(stand_in=REHEARSAL_ROWS * rehearse)))
    for case in GOALS if importlib.util.find_spec("cuhc") and not rehearse else []:
        if case.n <= _MOST_CUHC_ROWS:
            yield Task(f"cuhc: {case}", partial(_cuhc, case))


def _measure(case: Case) -> dict[str, Any]:
    from bench.gpu.primitives import timed_primitives
    from gpuclust.tree.audit import audit

    X = case.input()
    with timed_primitives() as primitives:
        Z, first = case.run(X)
    seconds = profiled = first
    if first < _SLOW_SECONDS:
        seconds = case.best_time(X)
        with timed_primitives() as primitives:
            profiled = case.run(X)[1]
    primitives["the rest"] = profiled - sum(primitives.values())
    figures = {"first": first, "seconds": seconds, "primitives": dict(primitives.most_common())}
    return audit(Z, X, case.method, case.metric)._asdict() | figures


def _cuhc(case: Case) -> dict[str, Any]:
    import cuhc
    import cupy

    X, times = case.input().astype(np.float32), []
    cupy.get_default_memory_pool().free_all_blocks()
    for _ in range(3):
        start = time.perf_counter()
        np.asarray(cuhc.linkage(X, method=case.method, metric=case.metric))
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return {"ok": True, "text": f"{min(times):.3g} s", "seconds": min(times)}
