"""Every translation unit compiles for real GPUs, with no warning and no register spills.

Without ``--exhaustive``, each file is compiled once, for the architectures in turn.
"""

import json
from importlib.resources import files

import pytest

from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.launch import OPTIONS
from tests.cuda.cache import cached_file
from tests.cuda.variants import ARCHITECTURES, CUPY_OPTIONS, Usage, compile_for, variants
from tests.support.exhaustive import EXHAUSTIVE

VARIANTS = list(variants())
FIRSTS = list({variant.file: variant for variant in reversed(VARIANTS)}.values())
CASES = [
    pytest.param(
        variant,
        architecture,
        id=f"{variant.file} {variant.label} sm_{architecture}",
        marks=[] if variant in FIRSTS[turn :: len(ARCHITECTURES)] or variant.file == "screen_fused.cu" else EXHAUSTIVE,
    )
    for variant in VARIANTS
    for turn, architecture in enumerate(ARCHITECTURES)
]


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


@pytest.mark.slow
@pytest.mark.parametrize(("variant", "architecture"), CASES)
def test_compiles_without_spills(variant, architecture, nvrtc_version):
    report = usages(variant.text, architecture, nvrtc_version)
    assert set(report) == set(source.signatures(variant.text))
    assert all(usage.registers > 0 and usage.spilled == 0 for usage in report.values()), report
