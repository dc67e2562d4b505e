"""Every module here is a suite: a list `JOBS` of `bench.job.Job`, run in that order.

Each worker imports all the suites, so import libraries and make data inside a job's callables, not at the top.
"""

import importlib
import pkgutil

from bench.job import Job


def jobs() -> dict[str, Job]:
    """Every job, by ``suite/name``."""
    found = {}
    for suite in pkgutil.iter_modules(__path__):
        for job in importlib.import_module(f"{__name__}.{suite.name}").JOBS:
            name = f"{suite.name}/{job.name}"
            if name in found:
                raise ValueError(f"two jobs are named {name}")
            found[name] = job
    return found
