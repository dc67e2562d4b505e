"""Halve and double each of the planner's costs and settings for the GPU, and time the jobs whose plan that changes.

It knows none by name, so it follows `backends/tuning.py` as that changes.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from itertools import product
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.gpu.cases import REHEARSAL_ROWS, Case
from bench.gpu.tasks import Task
from gpuclust.backends.cuda import CudaBackend
from gpuclust.engine import plan
from gpuclust.tree.compare import compare_trees

METHODS = "ward", "single", "average", "centroid"
SIZES = 1_500, 3_000, 7_000, 15_000, 30_000, 50_000, 100_000
WIDTHS = 2, 6, 12, 24, 128
_TIMED = 3  # of the jobs whose plan changes, spread from the smallest to the largest


class _PlannedError(Exception):
    """Stops a job once the planner has been asked."""


def tasks(rehearse: bool) -> Iterator[Task]:
    ladder = [
        Case(method, n, d, stand_in=REHEARSAL_ROWS * rehearse) for n, d, method in product(SIZES, WIDTHS, METHODS)
    ]
    for name, tuning in variations(CudaBackend().tuning):
        yield Task(name, partial(_compare, tuning, ladder[::13] if rehearse else ladder, 1 if rehearse else _TIMED))


def variations(settings: Any) -> Iterator[tuple[str, Any]]:
    """Each named tuple that differs from this one in one number, however deep. A zero means off, and stays."""
    for field, value in settings._asdict().items():
        if hasattr(value, "_asdict"):
            yield from ((f"{field}.{name}", settings._replace(**{field: inner})) for name, inner in variations(value))
        elif type(value) in (int, float) and 0 < value < np.inf:
            most = 1.0 if type(value) is float and value <= 1 else np.inf  # a share stays one
            for other in sorted({type(value)(value / 2), min(value * 2, most)} - {value}):
                yield f"{field} {value:,} to {other:,}", settings._replace(**{field: other})


def _tuned(tuning: Any) -> AbstractContextManager:
    return patch.object(CudaBackend, "tuning", tuning)


@cache
def _question(case: Case) -> tuple[Any, int]:
    """What the planner is asked for this job."""
    with patch.object(plan, "choose", side_effect=_PlannedError) as choose, suppress(_PlannedError):
        case.run(case.input())
    return choose.call_args.args


@cache
def _as_it_is(case: Case) -> tuple[np.ndarray, float]:
    return _warm(case)


def _warm(case: Case) -> tuple[np.ndarray, float]:
    X = case.input()
    return case.run(X)[0], case.best_time(X)


def _route(job: plan.Job, budget: int, **changes: Any) -> plan.Plan:
    return plan.choose(job._replace(**changes), budget)._replace(screens=0)


def _compare(tuning: Any, ladder: list[Case], count: int) -> dict[str, Any]:
    changed = [case for case in ladder if _route(*_question(case)) != _route(*_question(case), tuning=tuning)]
    ratios, ok = {}, True
    for case in [changed[len(changed) * (2 * i + 1) // (2 * count)] for i in range(count)] if changed else []:
        if str(case) not in ratios:
            expected, before = _as_it_is(case)
            with _tuned(tuning):
                Z, after = _warm(case)
            ratios[str(case)] = after / before
            ok &= compare_trees(Z, expected).ok
    text = "; ".join(f"{ratio:.2f} ({case})" for case, ratio in ratios.items()) or "changes no job's plan"
    return {"ok": bool(ok), "text": text if ok else f"a tree differs: {text}", "ratios": ratios}
