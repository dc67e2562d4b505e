"""What is free, under the limits that a shell can set."""

import sys

import psutil
import pytest

from gpuclust.backends.cpu import CpuBackend
from gpuclust.core import memory


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize(("name", "field"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_ulimit_refuses_a_job_before_it_starts(name, field):
    import resource

    kind, room = getattr(resource, name), 400 << 20
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), field) + room, before[1]))
    try:
        free = memory.free_host_memory()
        with pytest.raises(memory.Refusal):
            memory.admit(CpuBackend(1), "1TB", room, "the job")
    finally:
        resource.setrlimit(kind, before)
    assert room / 3 < free < room


def test_a_job_may_use_a_share_of_what_is_free(monkeypatch):
    monkeypatch.setattr(CpuBackend, "free_memory", lambda _: 10**9)
    assert [memory.allowance(CpuBackend(1), limit, 10**12) for limit in (None, "1MB", "1TB")] == [8e8, 1e6, 1e9]
