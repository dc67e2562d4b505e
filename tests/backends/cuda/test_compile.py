"""Every translation unit compiles for real GPUs, with no warning and no register spills.

Every kernel, every formula and every rule meets every architecture. A formula or rule outside `THOROUGH` has its
units take the architectures in turn, unless ``--every-architecture`` is given.
"""

import json
from collections import Counter
from importlib.resources import files

import pytest

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.launch import OPTIONS
from gpuclust.measures.formulas import FORMULAS
from gpuclust.rules import RULES
from tests.cuda.cache import cached_file
from tests.cuda.variants import ARCHITECTURES, CUPY_OPTIONS, Usage, compile_for, variants

VARIANTS = list(variants())
# Correlation with missing values has the most totals, so it is the nearest to spilling.
THOROUGH = {"sqeuclidean", "incomplete_correlation", "average"}
IN_TURN = [name for name in (*(formula.name for formula in FORMULAS), *RULES) if name not in THOROUGH]


def pytest_generate_tests(metafunc):
    if "variant" not in metafunc.fixturenames:
        return
    cases, turns = [], Counter()
    for variant in VARIANTS:
        subject, architectures = variant.label.rpartition(" ")[2], ARCHITECTURES
        if subject in IN_TURN and not metafunc.config.getoption("--every-architecture"):
            architectures = [ARCHITECTURES[(IN_TURN.index(subject) + turns[subject]) % len(ARCHITECTURES)]]
            turns[subject] += 1
        cases += [pytest.param(variant, sm, id=f"{variant.file} {variant.label} sm_{sm}") for sm in architectures]
    assert all(count >= len(ARCHITECTURES) for count in turns.values())
    metafunc.parametrize(("variant", "architecture"), cases)


@pytest.fixture(scope="module")
def nvrtc_version():
    library = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    try:
        return library.getVersion()
    except (RuntimeError, OSError) as error:
        pytest.skip(f"NVRTC cannot be loaded: {error}")


def usages(text, architecture, nvrtc_version):
    def write(path):
        path.write_text(json.dumps(compile_for(text, architecture)[1]))

    report = cached_file((text, architecture, nvrtc_version, OPTIONS, CUPY_OPTIONS), ".json", write)
    return {name: Usage(*numbers) for name, numbers in json.loads(report.read_text()).items()}


def test_every_kernel_file_has_a_variant():
    shipped = {file.name for file in files("gpuclust.kernels").iterdir() if file.name.endswith(".cu")}
    assert {variant.file for variant in VARIANTS} == shipped


def test_compiles_without_spills(variant, architecture, nvrtc_version):
    report = usages(variant.text, architecture, nvrtc_version)
    assert set(report) == set(source.signatures(variant.text))
    assert all(usage.registers > 0 and usage.spilled == 0 for usage in report.values()), report
