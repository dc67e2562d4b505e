"""Time the planner's route beside the others: `python -m bench.routes [ROWS ...]`.

Each other route is what the planner picks when a threshold is pushed to its end.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import product
from unittest.mock import patch

import numpy as np

import gpuclust
from bench import data
from gpuclust.engine import plan

ALL = 10**9
NO_MATRIX = {"matrix_rows": 0, "members_rows": 0, "members_columns": ALL, "ordered_columns": ALL}
MATRIX = {"matrix_rows": ALL, "members_rows": ALL}
ROUTES: dict[str, dict[str, float]] = {
    "planned": {},
    "tree": {**NO_MATRIX, "tree_columns": ALL},
    "scan": {**NO_MATRIX, "tree_columns": 0, "tree_cells": 0},
    "matrix": {**MATRIX, "rounds_rows": ALL},
    "matrix rounds": {**MATRIX, "rounds_rows": 0},
}
LARGEST_MATRIX, WIDEST_TREE = 20_000, 16


def best_time(table: np.ndarray, method: str, changes: dict[str, float]) -> float:
    times: list[float] = []
    with patch.dict(plan.TUNING, cpu=plan.TUNING["cpu"]._replace(**changes)):
        while len(times) < 2 or (sum(times[1:]) < 0.2 and len(times) < 10):
            start = time.perf_counter()
            gpuclust.linkage(table, method, backend="cpu", progress=False)
            times.append(time.perf_counter() - start)
    return min(times)


def rows(sizes: list[int]) -> Iterator[tuple[float, str]]:
    methods = ("single", "complete", "average", "centroid", "ward")
    for n, d, kind, method in product(sizes, (2, 7, 14, 40, 150), ("normal", "blobs"), methods):
        table = data.load(kind, n, d)
        times = {
            name: best_time(table, method, changes)
            for name, changes in ROUTES.items()
            if not (name == "tree" and d > WIDEST_TREE) and not ("matrix" in name and n > LARGEST_MATRIX)
        }
        ratio = times["planned"] / min(times.values())
        cells = ", ".join(f"{name} {1000 * seconds:.1f}" for name, seconds in times.items())
        yield ratio, f"| {ratio:.2f} | {method}, {kind} {n:,} x {d} | {cells} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.routes", description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 3000, 8000])
    sizes = parser.parse_args().rows
    print("| Planned over best | Job | Milliseconds |\n|---|---|---|")
    for _, row in sorted(rows(sizes), reverse=True):
        print(row)
