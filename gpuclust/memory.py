"""How much memory there is, and how much the user allows."""

import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_NO_LIMIT = 1 << 62  # the first version of control groups writes "max" as nearly 2**63
_LONGEST_WAVE = 64  # progress is reported between waves
_SIZE = re.compile(r"\s*(\d+\.?\d*(?:e\d+)?|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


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


def waves(tasks: list[slice], task_bytes: int, allowed: int) -> Iterator[list[slice]]:
    """Runs of tasks that fit in `allowed` bytes even if each has its own thread."""
    step = max(min(allowed // task_bytes, _LONGEST_WAVE), 1)
    return (tasks[start : start + step] for start in range(0, len(tasks), step))


def free_host_memory() -> int:
    """Bytes available to this process, within the limits of any container or job that it runs in."""
    if sys.platform != "linux":
        import psutil

        return psutil.virtual_memory().available
    kilobytes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return min([1024 * int(kilobytes["MemAvailable:"]), *_cgroup_headroom()])


def _cgroup_headroom(membership: Path = Path("/proc/self/cgroup"), root: Path = _CGROUPS) -> Iterator[int]:
    """What is left under each enclosing control group's limit. Idle file cache can be reclaimed, so it is free."""
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            limit, usage, idle = "memory.max", "memory.current", "inactive_file"
        elif controllers == "memory":
            limit, usage, idle = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"
        else:
            continue
        own = Path(path.lstrip("/"))
        for group in (root / controllers / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such group here, or its limit is "max"
                if (allowed := int((group / limit).read_text())) >= _NO_LIMIT:
                    continue
                used = int((group / usage).read_text())
                counts = dict(row.split() for row in (group / "memory.stat").read_text().splitlines())
                yield max(allowed - used + int(counts.get(idle, 0)), 0)
