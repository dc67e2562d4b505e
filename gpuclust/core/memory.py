"""How much memory there is, and how much the user allows."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Protocol

from gpuclust.core.threads import visible_cores

_CGROUPS = Path("/sys/fs/cgroup")
_CGROUP_NAMES = {
    "": ("memory.max", "memory.current", b"inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", b"total_inactive_file"),
}
_NO_LIMIT = 1 << 62  # the first version of control groups writes "max" as nearly 2**63
_SURELY_FREE = 1 << 26  # a job this small does not ask the system what is free
_THREAD_BYTES = 72 << 20  # of address space: a stack, and one of glibc's arenas
_LONGEST_WAVE = 64  # progress is reported between waves
_SIZE = re.compile(r"\s*(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


class Place(Protocol):
    """The part of a back end that admitting a job needs."""

    free_share: float

    def free_memory(self) -> int: ...


class Refusal(MemoryError):
    """A job that cannot fit, as opposed to an allocation that failed."""


def parse_size(size: float | str) -> int:
    """Bytes in a number, or in a string such as "2GB" (powers of 1000) or "512 MiB" (of 1024)."""
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** (" kmgt".index((prefix or " ").lower()))
    if isinstance(size, bool) or not isinstance(size, Real) or not 0 < float(size) < float("inf"):
        raise ValueError(f"memory_limit must be a positive number of bytes or a string such as '2GB', not {size!r}")
    return math.ceil(size)


def format_size(size: float) -> str:
    power = min((len(str(int(size))) - 1) // 3, 4)
    return f"{size / 1000**power:.3g} {['bytes', 'kB', 'MB', 'GB', 'TB'][power]}"


def refusal(needed: float, allowed: int, task: str, advice: str = "") -> Refusal:
    allowed = max(allowed, 0)
    return Refusal(
        f"{task} needs at least {int(needed):,} bytes ({format_size(needed)}) of working memory, but only "
        f"{allowed:,} bytes ({format_size(allowed)}) are free or allowed by memory_limit{advice and '; '}{advice}"
    )


def require(needed: float, allowed: int, task: str, advice: str = "") -> None:
    """Refuse a task that needs more bytes than are allowed."""
    if needed > allowed:
        raise refusal(needed, allowed, task, advice)


def require_host(needed: float, task: str) -> None:
    """Refuse a task that needs more bytes than this machine has free."""
    if needed > _SURELY_FREE:
        require(needed, free_host_memory(), task)


def allowance(backend: Place, memory_limit: float | str | None, most: float) -> int:
    """The bytes that a job may use. `most` is as many as it could want."""
    limit = None if memory_limit is None else parse_size(memory_limit)
    if most <= _SURELY_FREE:
        return limit or 4 * _SURELY_FREE
    free = backend.free_memory()
    return int(backend.free_share * free) if limit is None else min(limit, free)


def admit(
    backend: Place, memory_limit: float | str | None, needed: int, task: str, advice: str = "", most: float = 0
) -> int:
    """The `allowance` of a task that takes from `needed` to `most` bytes. Refuses it if that is too little."""
    allowed = allowance(backend, memory_limit, max(needed, most))
    require(needed, allowed, task, advice)
    return allowed


def waves(tasks: list[slice], task_bytes: int, allowed: int) -> Iterator[list[slice]]:
    """Runs of tasks that fit in `allowed` bytes even if each has its own thread."""
    step = max(min(allowed // task_bytes, _LONGEST_WAVE), 1)
    return (tasks[start : start + step] for start in range(0, len(tasks), step))


def free_host_memory() -> int:
    """Bytes available to this process, within the limits of any container, job or shell that it runs in."""
    import psutil

    return min([psutil.virtual_memory().available, *_cgroup_headroom(), *_ulimit_headroom()])


def _ulimit_headroom() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave. They count what is mapped, so also the threads that are yet to start."""
    if sys.platform == "linux":
        import resource

        import psutil

        for kind, field in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
            if (allowed := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                left = max(allowed - getattr(psutil.Process().memory_info(), field), 0)
                yield max(left - _THREAD_BYTES * visible_cores(), left // 2)


def _read(path: str | Path) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _field(text: bytes, name: bytes) -> int:
    """The number after a name at the start of a line, or 0."""
    found = re.search(rb"^%s\s+(\d+)" % name, text, re.MULTILINE)
    return int(found[1]) if found else 0


def _cgroup_headroom(membership: Path = Path("/proc/self/cgroup"), root: Path = _CGROUPS) -> Iterator[int]:
    """What is left under each enclosing control group's limit. Idle file cache can be reclaimed, so it is free."""
    for limit, usage, counts, idle in _cgroup_files(_read(membership) if membership.exists() else b"", root):
        with suppress(OSError, ValueError):  # the limit is "max"
            if (allowed := int(_read(limit))) < _NO_LIMIT:
                yield max(allowed - int(_read(usage)) + _field(_read(counts), idle), 0)


@cache
def _cgroup_files(membership: bytes, root: Path) -> list[tuple[Path, Path, Path, bytes]]:
    """For each enclosing group: the files of its limit, usage and counts, and the name of its idle cache."""
    files = []
    for line in os.fsdecode(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers in _CGROUP_NAMES:
            (limit, usage, idle), own = _CGROUP_NAMES[controllers], Path(path.lstrip("/"))
            groups = (root / controllers / part for part in (own, *own.parents))
            files += [(at / limit, at / usage, at / "memory.stat", idle) for at in groups if os.path.exists(at / limit)]
    return files
