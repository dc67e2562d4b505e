"""`gpuclust info`."""

import argparse
import platform
from importlib import metadata

import gpuclust
from gpuclust.backends import open_backend
from gpuclust.core.memory import format_size
from gpuclust.core.threads import usable_cores


def run(options: argparse.Namespace) -> None:
    print(f"gpuclust {gpuclust.__version__} on Python {platform.python_version()}, {platform.platform()}")
    for package in ("numpy", "scipy", "numba", "scikit-learn", *metadata.packages_distributions().get("cupy", [])):
        print(package, metadata.version(package))
    for name, note in (("cpu", f"{usable_cores()} cores, "), ("cuda", "")):
        try:
            with open_backend(name, None, None, 0) as backend:
                print(f"{name}: usable, {note}{format_size(backend.free_memory())} free")
        except RuntimeError as error:
            print(f"{name}: {error}")
