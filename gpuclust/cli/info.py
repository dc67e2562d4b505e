"""`gpuclust info`."""

import argparse
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import gpuclust
from gpuclust.backends import open_backend
from gpuclust.core.memory import format_size, free_host_memory
from gpuclust.core.threads import usable_cores


def run(options: argparse.Namespace) -> None:
    print(*describe(), sep="\n")


def describe() -> Iterator[str]:
    """The versions and the hardware, a line at a time. A GPU is usable if it gets some known searches right."""
    yield f"gpuclust {gpuclust.__version__} on Python {platform.python_version()}, {platform.platform()}"
    packages = "numpy", "scipy", "numba", "scikit-learn", *metadata.packages_distributions().get("cupy", [])
    yield ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    yield f"cpu: usable, {usable_cores()} cores, {processor()}, {format_size(free_host_memory())} free"
    try:
        with open_backend("cuda", None, None, cells=1) as backend:
            gpu = f"usable, {_card(backend)}, {format_size(backend.free_memory())} free"
    except RuntimeError as error:
        gpu = str(error)
    yield f"cuda: {gpu}"


def processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()


def _card(backend: Any) -> str:
    card, (major, minor) = backend.card, divmod(backend.xp.cuda.runtime.driverGetVersion(), 1000)
    return (
        f"{card.name} (compute capability {card.capability / 10}, {card.multiprocessors} multiprocessors, float64 at "
        f"1/{card.float64_ratio}, {format_size(card.memory)}), driver for CUDA {major}.{minor // 10}"
    )
