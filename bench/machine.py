"""The hardware and versions that a result was measured on."""

import importlib.metadata
import platform
import re
import subprocess
import sys
from datetime import UTC, datetime
from typing import Any

import psutil

from bench.process import ROOT
from gpuclust.cli.info import processor

PACKAGES = re.compile(r"numpy|scipy|numba|scikit-learn|fastcluster|quitefastmst|cuhc|(cupy|cuml)(-.*)?")
GPU_PROBE = """
import cupy
card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
print(f"{card['name'].decode()}, {card['totalGlobalMem'] / 1e9:.0f} GB, CUDA {cupy.cuda.runtime.driverGetVersion()}")
"""


def describe() -> dict[str, Any]:
    """Facts for the report. The GPU is probed in a child, so this process holds no device memory."""
    process = psutil.Process()
    installed = {(package.name or "").lower(): package.version for package in importlib.metadata.distributions()}
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": _output("git", "describe", "--always", "--dirty"),
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": processor(),
        "cores": len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "gpu": _output(sys.executable, "-c", GPU_PROBE),
        "versions": {"python": platform.python_version()}
        | {name: version for name, version in sorted(installed.items()) if PACKAGES.fullmatch(name)},
    }


def _output(*command: str) -> str | None:
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
