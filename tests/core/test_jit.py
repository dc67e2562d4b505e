"""The compile cache never serves stale code, and is cheap to read."""

import ast
import gc
import os
import subprocess
import sys
from importlib import import_module
from inspect import getfile, ismodule
from pathlib import Path

import pytest

import gpuclust
from gpuclust.core import compile_cache, jit

COMPILERS = {"kernel", "helper", "macro"}


def drawn_on(path):
    """The package's files that the compiled functions in this one take names from."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    compiled = (n for n in nodes if COMPILERS & set(map(ast.unparse, getattr(n, "decorator_list", ()))))
    used = {name.id for function in compiled for name in ast.walk(function) if isinstance(name, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gpuclust"):
            for alias in (alias for alias in node.names if (alias.asname or alias.name) in used):
                value = getattr(home := import_module(node.module), alias.name)
                yield Path(getfile(value if ismodule(value) else home))


def test_a_kernel_is_cached_under_every_file_that_it_draws_on():
    drawn = {path: set(drawn_on(path)) for path in Path(gpuclust.__file__).parent.rglob("*.py")}
    assert any(drawn.values())
    assert not [(path, other) for path in drawn for other in drawn[path] - compile_cache.sources(path)]


def test_a_warm_start_leaves_the_compiler_unloaded():
    script = "import sys, gpuclust; gpuclust.cut([[0, 1, 1, 2]], 2); print(*sys.modules)"
    command, root = [sys.executable, "-c", script], Path(gpuclust.__file__).parents[1]
    _, warm = (subprocess.check_output(command, cwd=root, text=True) for _ in range(2))
    assert "numba.np.linalg" not in warm.split()


@pytest.mark.parametrize("collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        assert jit.kernel(lambda x: x + 1)(1) == 2
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


UPDATE = """
import sys, numpy as np
from gpuclust.backends.cpu import CpuBackend
from gpuclust.backends.views import Stored, condensed_starts
from gpuclust.core.merges import Merges
from gpuclust.rules import RULES
for method in sys.argv[1:]:
    view = Stored(np.array([1.0, 2.0, 4.0]), condensed_starts(np, 3))
    CpuBackend(1).merge(view, RULES[method], Merges(np.int32([0]), np.int32([1]), np.ones(1)), np.ones(3))
    print(view.values[1])
"""


def updating(cache, *methods, **variables):
    """A process that prints what each rule makes of the distances 2 and 4, by one kernel for each."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache), "XDG_CACHE_HOME": str(cache), **variables}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": environment}
    return subprocess.Popen([sys.executable, "-c", UPDATE, *methods], cwd=Path(gpuclust.__file__).parents[1], **options)


@pytest.mark.slow
def test_racing_processes_and_damage_never_swap_code(tmp_path):
    racing = [updating(tmp_path, method) for method in ("single", "complete")]
    assert [process.communicate()[0] for process in racing] == ["2.0\n", "4.0\n"]
    first, second = files = sorted(tmp_path.rglob("*.nbc"))
    stamps = [file.stat().st_mtime_ns for file in files]
    assert updating(tmp_path, "complete", "single").communicate()[0] == "4.0\n2.0\n"
    assert [file.stat().st_mtime_ns for file in sorted(tmp_path.rglob("*.nbc"))] == stamps
    whole = first.read_bytes()
    second.write_bytes(whole)
    first.write_bytes(whole[:5000] + bytes(500) + whole[5500:])
    assert updating(tmp_path, "single", "complete").communicate()[0] == "2.0\n4.0\n"


def test_a_disabled_compiler_is_named(tmp_path):
    assert (
        "RuntimeError: gpuclust cannot run with NUMBA_DISABLE_JIT"
        in updating(tmp_path, "single", NUMBA_DISABLE_JIT="1").communicate()[0]
    )
