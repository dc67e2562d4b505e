"""Time the planner's route beside the others: `python -m bench.routes [ROWS ...]`.

Of each kind of route it takes the one that the planner expects to be quickest, and gives that estimate in brackets.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import product
from unittest.mock import patch

import numpy as np

import gpuclust
from bench import data
from gpuclust.engine import plan, timing
from gpuclust.engine.footprint import peak_bytes

BUDGET = 4 * 10**9
HOPELESS = 10  # times the best estimate


def contenders(table: np.ndarray, method: str) -> dict[str, tuple[plan.Plan, float]]:
    with patch.object(plan, "adopt", wraps=plan.adopt) as adopt:
        gpuclust.linkage(table, method, backend="cpu", memory_limit=BUDGET, progress=False)
    job, planned, budget, _ = adopt.call_args.args
    found = {"planned": (planned, timing.seconds(job, planned))}
    for route in sorted(plan.routes(job, budget), key=lambda route: timing.seconds(job, route)):
        if (
            peak_bytes(job, route) <= budget
            and (seconds := timing.seconds(job, route)) < HOPELESS * found["planned"][1]
        ):
            found.setdefault(f"{route.driver} {route.space} {route.search}", (route, seconds))
    return found


def best_time(table: np.ndarray, method: str, route: plan.Plan) -> float:
    times: list[float] = []
    with patch.object(plan, "choose", lambda job, budget: route):
        while len(times) < 2 or (sum(times[1:]) < 0.2 and len(times) < 10):
            start = time.perf_counter()
            gpuclust.linkage(table, method, backend="cpu", progress=False)
            times.append(time.perf_counter() - start)
    return min(times)


def rows(sizes: list[int]) -> Iterator[tuple[float, str]]:
    methods = ("single", "complete", "average", "centroid", "ward")
    for n, d, kind, method in product(sizes, (2, 7, 14, 40, 150), ("normal", "blobs"), methods):
        table = data.load(kind, n, d)
        routes = contenders(table, method)
        times = {name: best_time(table, method, route) for name, (route, _) in routes.items()}
        ratio = times["planned"] / min(times.values())
        cells = ", ".join(
            f"{name} {1000 * seconds:.1f} ({1000 * routes[name][1]:.1f})" for name, seconds in times.items()
        )
        yield ratio, f"| {ratio:.2f} | {method}, {kind} {n:,} x {d} | {cells} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.routes", description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 3000, 8000])
    sizes = parser.parse_args().rows
    print("| Planned over best | Job | Milliseconds |\n|---|---|---|")
    for _, row in sorted(rows(sizes), reverse=True):
        print(row)
