"""Compiler output kept on disk, under a hash of all that went into it. Checkouts and concurrent runs share it."""

import hashlib
import os
import tempfile
from pathlib import Path

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("GPUCLUST_TEST_CACHE") or _USER_CACHE / "gpuclust-tests")


def cached_file(inputs, suffix, write):
    """Return the file for `inputs`, calling `write(path)` if there is none yet. It appears whole or not at all."""
    path = FOLDER / (hashlib.sha256(repr(inputs).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            partial = Path(folder, path.name)
            write(partial)
            partial.replace(path)
    return path
