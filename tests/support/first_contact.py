"""Turn first contact on for a test, start afresh as a new process would, and break kernels."""

from contextlib import contextmanager
from unittest.mock import patch

import gpuclust.backends
from gpuclust.backends import trust, worth
from gpuclust.backends.cuda import launch, source


def new_process():
    """Forget all that is not on disk."""
    trust.record_of.cache_clear()
    gpuclust.backends._warn_once.cache_clear()
    worth.start = worth.Start()


@contextmanager
def checking(folder):
    """Cards are checked, the results go to `folder`, and "auto" is the default."""
    settings = {"GPUCLUST_CHECK_GPU": "1", "GPUCLUST_BACKEND": "auto", "XDG_CACHE_HOME": str(folder)}
    with patch.dict("os.environ", settings):
        new_process()
        try:
            yield
        finally:
            new_process()


@contextmanager
def sabotaged(file, right, wrong):
    """Compile the kernels with `wrong` in place of `right` in one of their files."""
    read = source.read
    assert right in read(file), f"{file} has changed: choose other text to break"
    with patch.object(source, "read", lambda name: read(name).replace(right, wrong) if name == file else read(name)):
        _forget_kernels()
        try:
            yield
        finally:
            _forget_kernels()


def _forget_kernels():
    launch._kernel.cache_clear()
    launch._module.cache_clear()
