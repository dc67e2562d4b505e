"""`gpuclust demo`."""

import argparse
import time

import numpy as np

import gpuclust
from gpuclust.backends import job_cells, open_backend

_COLUMNS, _GROUPS = 50, 8


def run(options: argparse.Namespace) -> None:
    n, rng = options.rows, np.random.default_rng(0)
    groups = rng.choice(_GROUPS, n, p=rng.dirichlet(np.full(_GROUPS, 4.0)))
    table = rng.normal(scale=3, size=(_GROUPS, _COLUMNS))[groups] + rng.normal(size=(n, _COLUMNS))
    with open_backend(options.backend, None, table, job_cells(n * n / 2, _COLUMNS)) as backend:
        name = backend.name
    print(f"Ward linkage of {n:,} points in {_COLUMNS} dimensions, drawn around {_GROUPS} centres")
    print(f"back end: {name}", flush=True)
    for label in ("first call (compiles on first use)", "time"):
        start = time.perf_counter()
        z = gpuclust.linkage(table, "ward", backend=name)
        print(f"{label}: {time.perf_counter() - start:.2f} s", flush=True)
    sizes = np.bincount(gpuclust.cut(z, min(n, _GROUPS)))
    print("cluster sizes:", *sorted(sizes, reverse=True))
