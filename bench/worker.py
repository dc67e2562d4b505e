"""Times one contender on one job, in a process of its own: ``python -m bench.worker REQUEST_FILE``."""

import contextlib
import pickle
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from bench import memory, suites
from bench.job import Measurement, Timed

REPEAT_SECONDS = 2.0  # repeat until this much time is spent,
MAX_REPEATS = 20  # or this often
LONG_SECONDS = 30.0  # code compiled on first use gets a second run unless the first took this long


class Request(NamedTuple):
    job: str
    name: str
    backend: str | None  # None for a peer
    emulate: bool
    warm_up: Path
    data: Path
    reply: Path


def save(value: Any, path: Path) -> None:
    """Pickle `value`, whole or not at all."""
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        pickle.dump(value, file, protocol=5)
    draft.replace(path)


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def serve(request: Request) -> None:
    """Reply with ``(Measurement, result)`` after every run, so that a repeat cut short loses nothing."""
    job = suites.jobs()[request.job]
    if request.backend:
        run, prepare = lambda data: job.ours(data, request.backend), lambda data: data
        on_gpu = request.backend == "cuda" and not request.emulate
    else:
        peer = next(peer for peer in job.peers if peer.name == request.name)
        run, prepare, on_gpu = peer.run, peer.prepare, peer.gpu
    # A small warm-up can take another route than the real size, and so leave kernels uncompiled.
    compiles = on_gpu or request.backend is not None

    run(prepare(load(request.warm_up)))
    data = prepare(load(request.data))
    before = psutil.Process().memory_info().rss
    measured = Measurement(request.name, "ok")
    while _wants_another(measured.times, compiles):
        meter = memory.device_meter() if on_gpu and request.backend and not measured.times else None
        memory.reset_host_peak()
        with meter or contextlib.nullcontext():
            start = time.perf_counter()
            result = run(data)
            if on_gpu:
                _wait_for_gpu()
            seconds = time.perf_counter() - start
        if isinstance(result, Timed):
            result, seconds, measured.peak_bytes = result
        else:
            measured.peak_bytes = memory.host_peak()
            measured.added_bytes = max(0, measured.peak_bytes - before)
        if meter:
            measured.device_bytes = meter.peak
        measured.times.append(seconds)
        save((measured, result), request.reply)
        del result


def _wants_another(times: list[float], compiles: bool) -> bool:
    if compiles and times and times[0] < LONG_SECONDS:
        times = times[1:]
    return sum(times) < REPEAT_SECONDS and len(times) < MAX_REPEATS


def _wait_for_gpu() -> None:
    import cupy

    cupy.cuda.Device().synchronize()


def main() -> None:
    request = load(Path(sys.argv[1]))
    with contextlib.ExitStack() as stack:
        if request.emulate and request.backend == "cuda":
            from tests.cuda import emulated

            stack.enter_context(emulated())
        serve(request)


if __name__ == "__main__":
    main()
