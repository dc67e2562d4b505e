"""The compile cache never serves stale code, and is cheap to read."""

import ast
import gc
import subprocess
import sys
from importlib import import_module
from inspect import getfile, ismodule
from pathlib import Path

import pytest

import gpuclust
from gpuclust.core import jit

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
    assert not [(path, other) for path in drawn for other in drawn[path] - set(jit.sources(path.parent))]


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
