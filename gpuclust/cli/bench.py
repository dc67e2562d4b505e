"""`gpuclust bench`: a few linkages on this machine's GPU, on its CPU and in SciPy, as a Markdown table."""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy

import gpuclust
from gpuclust.backends import open_backend
from gpuclust.backends.worth import CELL_SECONDS
from gpuclust.cli import info
from gpuclust.cli.messages import say
from gpuclust.core.memory import free_host_memory
from gpuclust.core.threads import usable_cores
from gpuclust.tree.audit import audit
from gpuclust.tree.compare import Verdict, compare_trees

_TOTAL_SECONDS = 60  # no job starts after this much has gone into the timed runs and their like
_LONGEST_CPU_SECONDS = 10  # by estimate, for one run
_REPEAT_SECONDS = 0.5
_MOST_REPEATS = 5
_MOST_SCIPY_ROWS = 10_000
_GROUPS = 10
_WIDTHS = {"Job": 34, "GPU": 10, "CPU": 10, "SciPy": 10, "Best over SciPy": 15, "Trees": 40}


class Job(NamedTuple):
    method: str
    n: int
    d: int
    metric: str = "euclidean"

    def __str__(self) -> str:
        return f"{self.method}, {self.metric}, {self.n:,} x {self.d}"


JOBS = (
    Job("ward", 10_000, 32),
    Job("average", 10_000, 32),
    Job("average", 5_000, 384, "cosine"),
    Job("single", 10_000, 32),
    Job("ward", 100_000, 32),
    Job("ward", 1_000_000, 2),
    Job("ward", 1_000_000, 32),
)


class Timing(NamedTuple):
    seconds: float
    tree: np.ndarray
    spent: float  # on all the runs, leaving out what the first spent on compiling


def run(options: argparse.Namespace) -> None:
    has_gpu, wrong, spent = _has_gpu(), [], 0.0
    say("bench", "about a minute, and longer the first time, which compiles")
    print(*(f"- {line}" for line in info.describe()), sep="\n", end="\n\n")
    _print_row(list(_WIDTHS))
    _print_row(["-" * width for width in _WIDTHS.values()])
    for full in JOBS:
        job = full._replace(n=max(full.n // options.shrink, _GROUPS))
        contenders = _contenders(job, has_gpu)
        if not contenders or spent > _TOTAL_SECONDS:
            continue
        table = _table(job)
        outcomes = {name: _time(call, table, compiles=name != "SciPy") for name, call in contenders.items()}
        timings = {name: outcome for name, outcome in outcomes.items() if outcome is not None}
        spent += sum(timing.spent for timing in timings.values())
        verdict = _verdict(job, table, [timing.tree for timing in timings.values()])
        wrong += [] if verdict.ok else [str(job)]
        times = {name: _seconds(timing.seconds) if timing else "no memory" for name, timing in outcomes.items()}
        _print_row(
            [str(job), *(times.get(name, "-") for name in ("GPU", "CPU", "SciPy")), _ratio(timings), verdict.text]
        )
    print("\nThe best warm run from a host array, on Gaussian groups. A dash means absent, or too slow to run.")
    if wrong:
        raise RuntimeError(f"the trees disagree for {'; '.join(wrong)}: please report it with this table")


def _has_gpu() -> bool:
    try:
        open_backend("cuda", None, None, np.inf)
    except RuntimeError:  # `info` says why
        return False
    return True


def _contenders(job: Job, has_gpu: bool) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    def ours(backend: str) -> Callable[[np.ndarray], np.ndarray]:
        return lambda table: gpuclust.linkage(table, job.method, job.metric, backend=backend, progress=False)

    contenders = {"GPU": ours("cuda")} if has_gpu else {}
    # In two columns the CPU measures few of the pairs.
    if job.d == 2 or job.n**2 / 2 * job.d * CELL_SECONDS / usable_cores() <= _LONGEST_CPU_SECONDS:
        contenders["CPU"] = ours("cpu")
    if job.n <= _MOST_SCIPY_ROWS and 10 * job.n**2 < free_host_memory():
        contenders["SciPy"] = lambda table: hierarchy.linkage(table, job.method, job.metric)
    return contenders


def _table(job: Job) -> np.ndarray:
    rng = np.random.default_rng(0)
    table = rng.standard_normal((job.n, job.d))
    for rows, centre in zip(np.array_split(table, _GROUPS), rng.normal(0, 3, (_GROUPS, job.d)), strict=True):
        rows += centre
    return rng.permutation(table)


def _time(call: Callable[[np.ndarray], np.ndarray], table: np.ndarray, compiles: bool) -> Timing | None:
    """None if there is not the memory for it."""
    times: list[float] = []
    while len(times) <= compiles or (sum(times[compiles:]) < _REPEAT_SECONDS and len(times) < _MOST_REPEATS):
        start = time.perf_counter()
        try:
            tree = call(table)
        except MemoryError:
            return None
        times.append(time.perf_counter() - start)
    return Timing(min(times), tree, min(times) * len(times))


def _verdict(job: Job, table: np.ndarray, trees: list[np.ndarray]) -> Verdict:
    if len(trees) < 2:
        return audit(trees[0], table, job.method, job.metric) if trees else Verdict(True, "-")
    verdicts = [compare_trees(tree, trees[-1], job.method == "single") for tree in trees[:-1]]
    return Verdict(all(verdict.ok for verdict in verdicts), "; ".join(sorted({verdict.text for verdict in verdicts})))


def _ratio(timings: dict[str, Timing]) -> str:
    ours = [timing.seconds for name, timing in timings.items() if name != "SciPy"]
    return f"{timings['SciPy'].seconds / min(ours):,.1f}x" if ours and "SciPy" in timings else "-"


def _seconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def _print_row(cells: list[str]) -> None:
    print("|", " | ".join(map(str.ljust, cells, _WIDTHS.values())), "|", flush=True)
