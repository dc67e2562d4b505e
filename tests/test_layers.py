"""The package's boundaries: imports point downward, machine code stays in one folder, and heavy libraries load late."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import gpuclust

PACKAGE = Path(gpuclust.__file__).parent
# A folder or module may import from the layers before its own, but not from its neighbours in a layer.
LAYERS = [
    {"core"},
    {"inputs", "rules", "kernels"},
    {"measures"},
    {"backends"},
    {"pairs"},
    {"engine", "tree", "distance"},
    {"hierarchy", "methods"},
    {"estimators", "plot"},
    {"patching"},
    {"cli"},
]
DEPTHS = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    """For each file, by its path within the package, the full names that it imports."""
    return {path.relative_to(PACKAGE).as_posix(): list(imported(path)) for path in PACKAGE.rglob("*.py")}


def importers(imports, *modules):
    prefixes = tuple(f"{module}." for module in modules)
    return sorted(path for path, names in imports.items() if any(f"{name}.".startswith(prefixes) for name in names))


def home(name):
    """The folder or module, right under the package, that an imported name comes from."""
    name = name.removeprefix("gpuclust.")
    return gpuclust._HOMES.get(name, name).split(".")[0]


def test_imports_point_downward(imports):
    wrong = []
    for path in imports.keys() - {"__init__.py", "__main__.py"}:
        own = path.removesuffix(".py").split("/")[0]
        assert own in DEPTHS, f"give {own} a place in LAYERS"
        others = {home(name) for name in imports[path] if name.startswith("gpuclust.")} - {own, "__version__"}
        wrong += [f"{path} imports {other}" for other in others if DEPTHS[other] >= DEPTHS[own]]
    assert not wrong


def test_few_modules_are_loose(imports):
    loose = [path for path in imports if "/" not in path]
    assert len(loose) <= 6, loose


def test_few_files_reach_past_the_protocol(imports):
    """Only loops that are sequential by nature should use the CPU's vector code directly. Others ask the back end."""
    reaching = [path for path in importers(imports, "gpuclust.backends.cpu") if not path.startswith("backends/")]
    assert len(reaching) <= 6, reaching


def test_one_folder_writes_llvm(imports):
    writers = importers(imports, "llvmlite", "numba.core", "numba.cpython")
    assert [path for path in writers if not path.startswith("backends/cpu/simd/")] == ["core/compile_cache.py"]


def test_the_wheel_gets_every_folder(imports):
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    folders = {".".join(["gpuclust", *path.split("/")[:-1]]) for path in imports}
    assert set(settings["tool"]["setuptools"]["packages"]) == folders | {"gpuclust.kernels"}


def test_tests_import_no_test_module():
    for path in Path(__file__).parent.rglob("*.py"):
        ours = [name for name in imported(path) if name.startswith("tests.")]
        assert not [name for name in ours if ".test_" in name or ".conftest" in name], path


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
