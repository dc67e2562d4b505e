"""Imports point downward, and heavy libraries load only when used."""

import ast
import subprocess
import sys
from pathlib import Path

import gpuclust

PACKAGE = Path(gpuclust.__file__).parent
# A module may import from its own entry and those before it. It belongs to the longest entry that its name starts with.
LAYERS = [
    "core",
    "rules",
    "kernels",
    "inputs",
    "measures",
    "backends",
    "pairs",
    "engine",
    "distance",
    "tree",
    "hierarchy",
    "methods",
    "estimators",
    "patching",
    "plot",
    "cli",
    "__main__",
]


def layer(module):
    entries = [entry for entry in LAYERS if f"{module}.".startswith(f"{entry}.")]
    assert entries, f"give {module} a place in LAYERS"
    return LAYERS.index(max(entries, key=len))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_downward():
    upward = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        module = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for name in imported(path):
            if name.startswith("gpuclust."):
                name = name.removeprefix("gpuclust.")
                if layer(gpuclust._HOMES.get(name, name)) > layer(module):
                    upward.append(f"{module} imports {name}")
    assert not upward


def test_linkage_loads_no_optional_library():
    script = "import sys, gpuclust; gpuclust.linkage([[0], [1], [5]]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], cwd=PACKAGE.parent, capture_output=True, text=True, check=True)
    assert not {"scipy.cluster", "scipy.spatial"} & set(run.stdout.split())
    assert not {"cupy", "sklearn", "dask", "pandas", "polars", "narwhals", "joblib", "matplotlib", "tqdm"} & set(
        run.stdout.split()
    )


def test_only_sequential_loops_use_the_cpu_back_end_directly():
    paths = (path for folder in ("measures", "methods", "pairs", "tree") for path in (PACKAGE / folder).rglob("*.py"))
    users = {path.name for path in paths if any(name.startswith("gpuclust.backends.cpu") for name in imported(path))}
    assert users <= {"birch.py", "representatives.py", "mona.py", "links.py"}
