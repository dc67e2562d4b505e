"""Time and memory at ten times the rows, beside what the algorithm needs."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

from bench import data
from bench.sweep.timing import Case, Outcome, best_time, duration

LINEAR, LOG_LINEAR, QUADRATIC = 10, 13, 100
SLACK = 1.5  # for falling out of the caches

# method, data, columns, rows at first, growth of time, growth of memory
TREES = (
    ("single", "heavy_tails", 3, 20_000, LOG_LINEAR, LINEAR),
    ("ward", "heavy_tails", 3, 20_000, LOG_LINEAR, LINEAR),
    ("ward", "pixels", 3, 20_000, LOG_LINEAR, LINEAR),
    ("centroid", "heavy_tails", 1, 20_000, LOG_LINEAR, LINEAR),
    ("single", "hub", 30, 2000, QUADRATIC, LINEAR),
    ("ward", "hub", 30, 2000, QUADRATIC, LINEAR),
    ("ward", "parallel", 100, 2000, QUADRATIC, LINEAR),
    ("centroid", "patches", 27, 2000, QUADRATIC, QUADRATIC),
    ("average", "hub", 30, 2000, QUADRATIC, QUADRATIC),
    ("average", "heavy_tails", 3, 2000, QUADRATIC, QUADRATIC),
    ("complete", "patches", 27, 2000, QUADRATIC, QUADRATIC),
)


def _cost(run: Callable[[], Any]) -> tuple[float, int]:
    """Seconds and peak bytes. Tracing is slow, so it has a run of its own."""
    tracemalloc.start()
    try:
        run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return best_time(run)[0], peak


def _growth(name: str, method: str, data_set: str, d: int, n: int, time_needs: int, memory_needs: int) -> Outcome:
    import gpuclust

    runs = [partial(gpuclust.linkage, data.load(data_set, rows, d), method, backend="cpu") for rows in (n, 10 * n)]
    for run in runs:
        run()  # the compiler's memory does not count
    (first, first_peak), (second, second_peak) = map(_cost, runs)
    slower, larger = second / first, second_peak / first_peak
    return Outcome(
        name,
        SLACK * min(time_needs / slower, memory_needs / larger),
        f"{duration(second)}, {second_peak / 1e6:.0f} MB",
        f"a tenth: time {slower:.0f}x, memory {larger:.1f}x",
        f"{SLACK * time_needs:g}x, {SLACK * memory_needs:g}x",
        figures={"seconds": second, "peak_bytes": second_peak, "time_growth": slower, "memory_growth": larger},
    )


def cases(large: bool) -> dict[str, Case]:
    found = {}
    for method, data_set, d, n, *needs in TREES:
        n = n * 3 if large and data_set != "pixels" else n  # the photo has no more
        name = f"growth-{method}-{data_set}-{10 * n}x{d}"
        found[name] = partial(_growth, name, method, data_set, d, n, *needs)
    return found
