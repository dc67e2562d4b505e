"""Timing a case in this process, and judging it against its target."""

import importlib.util
import shutil
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import psutil

from bench.job import Job, Peer, Timed

REPEAT_SECONDS, MAX_REPEATS = 0.1, 50
SMALL_ROWS, LARGE_ROWS = 300, 5000
SMALL_EXTRA_SECONDS = 100e-6


class Outcome(NamedTuple):
    name: str
    margin: float  # how far past the target; under 1 is a miss
    ours: str
    other: str
    target: str
    verdict: str = ""
    correct: bool = True
    figures: dict[str, float] | None = None


Case = Callable[[], Outcome]


def best_time(run: Callable[[], Any], least: int = 1) -> tuple[float, Any]:
    """The best of at least `least` runs, and the result. The first may compile, so it does not count as time spent."""
    times: list[float] = []
    while len(times) < least or (sum(times[least - 1 :]) < REPEAT_SECONDS and len(times) < MAX_REPEATS):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        if isinstance(result, Timed):
            return max(result.seconds, 1e-3), result.result  # R's clock counts milliseconds
    return min(times), result


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _usable(peer: Peer, n: int) -> bool:
    absent = (peer.module and not importlib.util.find_spec(peer.module)) or (
        peer.program and not shutil.which(peer.program)
    )
    too_large = n > (peer.max_n or n) or peer.bytes_needed(n) > psutil.virtual_memory().available
    return not (absent or peer.gpu or too_large)


def contest(job: Job, factor: float) -> Outcome:
    """`factor` is the speed-up wanted of a large job."""
    data = job.data(job.n)
    seconds, result = best_time(partial(job.ours, data, "cpu"), least=3)
    peers = [peer for peer in job.peers if _usable(peer, job.n) and peer.name in (job.fastest or (peer.name,))]
    if not peers:
        return Outcome(job.name, float("inf"), duration(seconds), "no peer", "", figures={"seconds": seconds})
    # A small call is over before its imports would be.
    runs = [(*best_time(partial(peer.run, peer.prepare(data)), 1 + (job.n < LARGE_ROWS)), peer) for peer in peers]
    theirs, expected, peer = min(runs, key=lambda run: run[0])
    verdict, speedup = job.compare(result, expected), theirs / seconds
    if job.n < SMALL_ROWS:
        margin, target = (theirs + SMALL_EXTRA_SECONDS) / seconds, f"+{duration(SMALL_EXTRA_SECONDS)}"
    else:
        wanted = factor if job.n >= LARGE_ROWS else 1
        margin, target = speedup / wanted, f"{wanted}x"
    other = f"{peer.name} {duration(theirs)}, {speedup:.2f}x"
    figures = {"seconds": seconds, "peer_seconds": theirs}
    return Outcome(
        job.name, margin, duration(seconds), other, target, verdict.text, verdict.ok or not peer.exact, figures
    )
