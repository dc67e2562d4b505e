"""The compile cache never serves stale code."""

import ast
from importlib import import_module
from inspect import getfile, ismodule
from pathlib import Path

import gpuclust
from gpuclust import jit


def drawn_on(path):
    """The package's files that the compiled functions in this one take names from."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    compiled = (n for n in nodes if {"kernel", "helper"} & set(map(ast.unparse, getattr(n, "decorator_list", ()))))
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
