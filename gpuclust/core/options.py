"""The arguments that every function with real work to do takes."""

from typing import Any, NamedTuple

from gpuclust.core.progress import Progress


class Options(NamedTuple):
    """The common arguments."""

    backend: Any
    memory_limit: float | str | None
    n_jobs: int | None
    progress: Progress
