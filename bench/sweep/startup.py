"""What a new process pays: with a warm cache, and on the first call after installing."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.process import ROOT
from bench.sweep.timing import Case, Outcome, best_time, duration

COMPILE_SECONDS = 10
TABLE = "import numpy; X = numpy.random.default_rng(0).random(({n}, {d}))"
FUNCTION = "import gpuclust; gpuclust.linkage(X, {method!r}, backend='cpu')"
ESTIMATOR = "from {module} import AgglomerativeClustering; AgglomerativeClustering(3).fit(X)"
FIRST_CALLS = (("ward", 500, 10), ("ward", 20_000, 3), ("single", 10_000, 50), ("average", 10_000, 50))


def _python(code: str, n: int, d: int, **environment: str) -> None:
    command = [sys.executable, "-c", f"{TABLE.format(n=n, d=d)}; {code}"]
    subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)


def _warm(name: str, code: str) -> Outcome:
    ours, theirs = (
        best_time(partial(_python, source, 500, 10), least=3)[0]
        for source in (code, ESTIMATOR.format(module="sklearn.cluster"))
    )
    other, figures = f"scikit-learn {duration(theirs)}", {"seconds": ours, "peer_seconds": theirs}
    return Outcome(name, theirs / ours, duration(ours), other, "1x", figures=figures)


def _cold(name: str, method: str, n: int, d: int) -> Outcome:
    with tempfile.TemporaryDirectory() as cache:
        run = partial(_python, FUNCTION.format(method=method), n, d, NUMBA_CACHE_DIR=cache)
        seconds = best_time(run)[0] - best_time(run)[0]
        kernels = len(list(Path(cache).rglob("*.nbc")))
    other, figures = f"{kernels} kernels compiled", {"seconds": seconds, "kernels": kernels}
    return Outcome(name, COMPILE_SECONDS / seconds, duration(seconds), other, f"{COMPILE_SECONDS} s", figures=figures)


def cases(large: bool) -> dict[str, Case]:
    warm = {"startup-linkage": FUNCTION.format(method="ward"), "startup-estimator": ESTIMATOR.format(module="gpuclust")}
    cold = {f"compile-{method}-{n}x{d}": (method, n, d) for method, n, d in FIRST_CALLS}
    return {name: partial(_warm, name, code) for name, code in warm.items()} | {
        name: partial(_cold, name, *call) for name, call in cold.items()
    }
