"""Every translation unit compiles for real GPUs, with no warning and no register spills."""

import json
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest

from bench.kernels import ARCHITECTURES, Usage, compile_for, variants
from gpuclust.backends.cuda import source
from gpuclust.backends.cuda.launch import OPTIONS
from tests.cuda.cache import cached_file

VARIANTS = list(variants())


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

    report = cached_file((text, architecture, nvrtc_version, OPTIONS), ".json", write)
    return {name: Usage(*numbers) for name, numbers in json.loads(report.read_text()).items()}


def test_every_kernel_file_has_a_variant():
    shipped = {file.name for file in files("gpuclust.kernels").iterdir() if file.name.endswith(".cu")}
    assert {variant.file for variant in VARIANTS} == shipped


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: f"{variant.file} {variant.label}".strip())
def test_compiles_without_spills(variant, nvrtc_version):
    with ThreadPoolExecutor() as pool:
        reports = pool.map(lambda architecture: usages(variant.text, architecture, nvrtc_version), ARCHITECTURES)
    for architecture, report in zip(ARCHITECTURES, reports, strict=True):
        assert set(report) == set(source.signatures(variant.text))
        assert all(usage.registers > 0 and usage.spilled == 0 for usage in report.values()), (
            f"sm_{architecture} {report}"
        )
