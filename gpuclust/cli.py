"""The `gpuclust` command."""

import argparse
import platform
import sys
import time
from collections.abc import Sequence
from importlib import metadata

import numpy as np

import gpuclust
from gpuclust.backends import open_backend
from gpuclust.backends.cpu.pool import usable_cores
from gpuclust.memory import format_size

_DEMO_COLUMNS, _DEMO_GROUPS = 50, 8


def _demo(options: argparse.Namespace) -> None:
    from scipy.cluster.hierarchy import fcluster

    n, rng = options.rows, np.random.default_rng(0)
    groups = rng.choice(_DEMO_GROUPS, n, p=rng.dirichlet(np.full(_DEMO_GROUPS, 4.0)))
    table = rng.normal(scale=3, size=(_DEMO_GROUPS, _DEMO_COLUMNS))[groups] + rng.normal(size=(n, _DEMO_COLUMNS))
    with open_backend(options.backend, None, table, n * n * _DEMO_COLUMNS) as backend:
        name = backend.name
    print(f"Ward linkage of {n:,} points in {_DEMO_COLUMNS} dimensions, drawn around {_DEMO_GROUPS} centres")
    print(f"back end: {name}", flush=True)
    for label in ("first call (compiles on first use)", "time"):
        start = time.perf_counter()
        z = gpuclust.linkage(table, "ward", backend=name)
        print(f"{label}: {time.perf_counter() - start:.2f} s", flush=True)
    sizes = np.bincount(fcluster(z, _DEMO_GROUPS, "maxclust"))[1:]
    print("cluster sizes:", *sorted(sizes, reverse=True))


def _info(options: argparse.Namespace) -> None:
    print(f"gpuclust {gpuclust.__version__} on Python {platform.python_version()}, {platform.platform()}")
    for package in ("numpy", "scipy", "numba", "scikit-learn", *metadata.packages_distributions().get("cupy", [])):
        print(package, metadata.version(package))
    for name, note in (("cpu", f"{usable_cores()} cores, "), ("cuda", "")):
        try:
            with open_backend(name, None, None, 0) as backend:
                print(f"{name}: usable, {note}{format_size(backend.free_memory())} free")
        except RuntimeError as error:
            print(f"{name}: {error}")


def _rows(text: str) -> int:
    if not text.isdigit() or int(text) < 2:
        raise argparse.ArgumentTypeError("needs a whole number, at least 2")
    return int(text)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gpuclust", description=gpuclust.__doc__)
    parser.add_argument("--version", action="version", version=gpuclust.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    demo = commands.add_parser("demo", help="cluster built-in data, and print the time and the cluster sizes")
    demo.add_argument("--rows", type=_rows, default=30_000, help="how many points (default: %(default)s)")
    demo.add_argument("--backend", choices=("auto", "cpu", "cuda"), default="auto")
    demo.set_defaults(run=_demo)
    commands.add_parser("info", help="versions, usable back ends and free memory").set_defaults(run=_info)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, MemoryError, RuntimeError) as error:
        print(f"gpuclust: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
