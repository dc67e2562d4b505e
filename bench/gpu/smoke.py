"""Small jobs on the routes of large ones, checked against SciPy. Between them they launch every kind of kernel."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

from scipy.cluster.hierarchy import linkage

from bench.gpu.cases import REHEARSAL_ROWS, SMOKE_ROWS, Case
from bench.gpu.tasks import Task
from gpuclust.tree.compare import compare_trees

# The most varied come first, in case time runs out.
CASES = [
    Case("ward", 1_000_000, 13),
    Case("average", 20_000, 33),
    Case("complete", 1_000_000, 5, "cityblock"),
    Case("single", 1_000_000, 2),
    Case("average", 1_000_000, 384, "cosine"),
    Case("centroid", 20_000, None),
    Case("median", 1_000_000, 5),
    Case("ward", 1_000_000, 2),
    Case("single", 1_000_000, 32),
    Case("single", 20_000, None),
    Case("average", 1_000_000, 13),
]


def tasks(rehearse: bool) -> Iterator[Task]:
    cases = [case._replace(stand_in=REHEARSAL_ROWS if rehearse else SMOKE_ROWS) for case in CASES]
    for case in cases:
        yield Task(str(case), partial(_against_scipy, case))
    if rehearse:
        yield Task("a sticky error, on purpose", _lose_the_gpu)
    yield Task("first contact", partial(_first_contact, cases[0]))


def _against_scipy(case: Case) -> dict[str, Any]:
    y = case.input()
    return compare_trees(case.run(y)[0], linkage(y, case.method, case.metric))._asdict()


def _first_contact(case: Case) -> dict[str, Any]:
    """The other tasks skip it, since a card that fails it is refused all further work."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict("os.environ", GPUCLUST_CHECK_GPU="1", XDG_CACHE_HOME=folder),
    ):
        return _against_scipy(case)


def _lose_the_gpu() -> dict[str, Any]:
    import cupy

    illegal_address = cupy.cuda.runtime.CUDARuntimeError(700)
    patch("cupy.cuda.runtime.deviceSynchronize", side_effect=illegal_address).start()
    return {"ok": None, "text": "the next task needs a new process"}
