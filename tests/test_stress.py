"""Interruptions, concurrent callers, awkward installs and very large indices."""

import gc
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuclust
from gpuclust import linkage
from gpuclust.core.threads import Pool
from gpuclust.engine.drivers import Schedule
from gpuclust.engine.plan import Plan
from tests.support.naive import assert_same_tree

TABLE = np.random.default_rng(0).integers(6, size=(4000, 12))
SCRIPT = "import gpuclust; print(gpuclust.__file__, gpuclust.linkage([[0], [1], [5]], 'average')[:, 2])"


def ward(_=None):
    return linkage(TABLE, "ward")


@pytest.mark.parametrize("method", ["single", "average", "centroid", "ward"])
def test_ctrl_c_stops_the_threads_and_frees_the_memory(method, monkeypatch):
    table, tasks, each = np.random.default_rng(1).normal(size=(9000, 30)), [], Pool.each
    expected, threads = linkage(table, method), threading.active_count()

    def interrupting(self, function, items):
        def task(item):
            tasks.append(None)
            if len(tasks) == 20:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return function(item)

        return each(self, task, items)

    with monkeypatch.context() as patch:
        patch.setattr(Pool, "each", interrupting)
        tracemalloc.start()
        gc.disable()
        try:
            with pytest.raises(KeyboardInterrupt):
                linkage(table, method, n_jobs=2)
            held, peak = tracemalloc.get_traced_memory()
        finally:
            gc.enable()
            tracemalloc.stop()
    assert held < peak / 4
    assert threading.active_count() == threads
    np.testing.assert_array_equal(linkage(table, method), expected)


def test_concurrent_callers():
    with ThreadPoolExecutor(4) as executor:
        assert all(np.array_equal(z, ward()) for z in executor.map(ward, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_fork():
    expected = ward()
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert all(np.array_equal(z, expected) for z in processes.map_async(ward, range(2)).get(120))


def test_under_joblib():
    from joblib import Parallel, delayed

    expected = ward()
    trees = Parallel(2, max_nbytes=0)(delayed(linkage)(TABLE, "ward", backend="cpu") for _ in range(2))
    assert all(np.array_equal(z, expected) for z in trees)


def start(folder, **environment):
    options = {"cwd": folder, "env": {**os.environ, **environment}, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], **options)


def test_an_install_with_nowhere_to_write(tmp_path):
    """A file in place of each cache folder stops even the superuser from making it."""
    package = tmp_path / "gpuclust"
    shutil.copytree(Path(gpuclust.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    nowhere = str(package / "__pycache__")
    output = start(tmp_path, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR=nowhere).communicate()[0]
    assert output == f"{package / '__init__.py'} [1.  4.5]\n"


def test_narrower_vectors():
    """The tiles take their width from the processor, so try a plain one too."""
    script = (
        "import numpy as np, gpuclust, scipy.cluster.hierarchy as h;"
        "x = np.random.default_rng(0).normal(size=(5000, 80));"
        "assert np.allclose(gpuclust.linkage(x, 'ward'), h.linkage(x, 'ward'), rtol=1e-12)"
    )
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], env=environment, check=True)


@pytest.mark.huge
@pytest.mark.parametrize("n", [46_342, 65_537])
def test_a_stored_matrix_past_two_to_the_31(force, n):
    table = np.random.default_rng(n).normal(size=(n, 2))
    expected = {method: linkage(table, method) for method in ("ward", "centroid")}
    for method, route in (
        ("ward", Plan("rounds", "matrix", schedule=Schedule(16, 0.3, handover=2048))),
        ("centroid", Plan("ordered", "matrix")),
    ):
        force(route)
        assert_same_tree(linkage(table, method), expected[method])
