"""Every translation unit compiles for real GPUs, with no warning and no register spills."""

from importlib.resources import files

import pytest

from bench.kernels import ARCHITECTURES, compile_for, variants
from gpuclust.backends.cuda import source

VARIANTS = list(variants())


@pytest.fixture(scope="module")
def nvrtc():
    library = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    try:
        library.getVersion()
    except (RuntimeError, OSError) as error:
        pytest.skip(f"NVRTC cannot be loaded: {error}")


def test_every_kernel_file_has_a_variant():
    shipped = {file.name for file in files("gpuclust.kernels").iterdir() if file.name.endswith(".cu")}
    assert {variant.file for variant in VARIANTS} == shipped


@pytest.mark.usefixtures("nvrtc")
@pytest.mark.parametrize("architecture", ARCHITECTURES, ids="sm_{}".format)
@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: f"{variant.file} {variant.label}".strip())
def test_compiles_without_spills(variant, architecture):
    _, usages = compile_for(variant.text, architecture)
    assert set(usages) == set(source.signatures(variant.text))
    assert all(usage.registers > 0 and usage.spilled == 0 for usage in usages.values()), usages
