"""Time `linkage` in one process and on local Dask clusters, and count what each round sends.

On the CPU: one and two one-thread workers, beside two threads in this process. With `--backend cuda`: one GPU worker,
beside the same GPU in this process. It fails if a tree differs, or if the workers were given nothing to do.
"""

import argparse
import statistics
import sys
import time
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

import gpuclust
from bench import data, report
from gpuclust.backends import dask
from gpuclust.core.memory import format_size
from gpuclust.tree.compare import compare_trees
from tests.support.cluster import local_client, recorded_traffic

METRICS = {"ward": "euclidean", "single": "euclidean", "average": "cosine", "complete": "euclidean"}
HEADER = "Job", "Where", "Seconds", "Speed", "Serial share", "Exchanges", "Sent", "Received", "Tree"
LEGEND = (
    "Seconds: the best run. Speed: against the process alone, and then against one worker. Serial share: the part of "
    "the run in which the client is not waiting for workers. Sent and received: the first exchange, which carries the "
    "table; then the median and the largest of the others."
)
_REHEARSAL_CELLS = 1e4  # so that even a tiny job goes to the workers


class Run(NamedTuple):
    seconds: float
    tree: np.ndarray
    exchanges: list[Any]


def timed(X: np.ndarray, method: str, backend: Any, **options: Any) -> Run:
    with recorded_traffic() as exchanges:
        start = time.perf_counter()
        tree = gpuclust.linkage(X, method, METRICS[method], backend=backend, progress=False, **options)
        return Run(time.perf_counter() - start, tree, exchanges)


def sizes(counts: list[int]) -> str:
    first, *others = counts
    return format_size(first) + (
        f"; {format_size(statistics.median(others))}, {format_size(max(others))}" if others else ""
    )


def rows(job: str, runs: dict[str, Run]) -> tuple[list[list[str]], bool]:
    """The table's lines, and whether all is well. The first run is the one without a cluster."""
    (where, alone), *spread = runs.items()
    lines, ok = [[job, where, f"{alone.seconds:.3g}", *["-"] * 6]], True
    for count, (where, run) in enumerate(spread):
        same, verdict = (
            (True, "identical") if np.array_equal(run.tree, alone.tree) else compare_trees(run.tree, alone.tree)
        )
        ok &= same and bool(run.exchanges)
        speed = "; ".join(f"{other.seconds / run.seconds:.2f}x" for other in [alone, spread[0][1]][: count + 1])
        serial = 1 - sum(exchange.seconds for exchange in run.exchanges) / run.seconds
        moved = [sizes([getattr(exchange, way) for exchange in run.exchanges] or [0]) for way in ("sent", "received")]
        lines.append(
            [job, where, f"{run.seconds:.3g}", speed, f"{serial:.0%}", str(len(run.exchanges)), *moved, verdict]
        )
    return lines, ok


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.dask", description=__doc__)
    parser.add_argument("methods", nargs="*", metavar="METHOD", help=f"of {', '.join(METRICS)}; by default all")
    parser.add_argument("--data", default="normal", choices=data.DATA_SETS)
    parser.add_argument("-n", type=int, default=30_000)
    parser.add_argument("-d", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=4, help="runs of each; the first may include compiling")
    parser.add_argument("--backend", default="cpu", choices=("cpu", "cuda"), help="the workers'")
    parser.add_argument("--emulate", action="store_true", help="rehearse --backend cuda on the CPU emulator")
    args = parser.parse_args()
    if unknown := set(args.methods) - set(METRICS):
        parser.error(f"unknown method {unknown.pop()!r}")
    X, lines, ok, options = data.load(args.data, args.n, args.d), [], True, {}
    with ExitStack() as stack:
        if args.backend == "cpu":
            places = {"2 threads": "cpu", "1 worker": stack.enter_context(local_client(1))}
            places["2 workers"], options["n_jobs"] = stack.enter_context(local_client(2)), 2
        else:
            places = {"GPU": "cuda", "1 GPU worker": stack.enter_context(local_client(1, "cuda", args.emulate))}
        if args.emulate:
            from tests.cuda import emulated

            stack.enter_context(emulated())
            dask.backend._PIECE_CELLS, dask.backend._TABLE_CELLS = _REHEARSAL_CELLS, 0
            options["memory_limit"] = 3 * args.n**2  # less than a matrix
        for method in args.methods or METRICS:
            turns = [
                {name: timed(X, method, at, **options) for name, at in places.items()} for _ in range(args.repeats)
            ]
            best = {name: min((turn[name] for turn in turns), key=lambda run: run.seconds) for name in places}
            more, good = rows(f"{method}, {METRICS[method]}", best)
            lines, ok = lines + more, ok and good
    print(f"{args.data}, {args.n:,} x {args.d}. {report.EMULATED * args.emulate}".strip(), end="\n\n")
    print(f"{report.table(HEADER, lines)}\n\n{LEGEND}\n")
    print("The workers took part, and the trees agree" if ok else "A tree differs, or the workers took no part")
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
