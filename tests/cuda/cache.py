"""Compiler output kept on disk between test runs, under a hash of all that went into it."""

import hashlib
import os
import tempfile
from pathlib import Path

FOLDER = Path(os.environ.get("GPUCLUST_TEST_CACHE", Path(__file__).parents[2] / ".kernel_cache"))


def cached_file(inputs, suffix, write):
    """Return the file for `inputs`, calling `write(path)` if there is none yet. Safe for concurrent runs."""
    path = FOLDER / (hashlib.sha256(repr(inputs).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            partial = Path(folder, path.name)
            write(partial)
            partial.replace(path)
    return path
