"""Peak memory of the calling process, on the host and in CuPy's pools."""

import contextlib
import re
import resource
import sys
from pathlib import Path
from typing import Any


def reset_host_peak() -> None:
    """Forget earlier peaks, such as the compiler's, where the system allows it."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def host_peak() -> int:
    """Most resident bytes. Linux's ``ru_maxrss`` inherits the parent's peak, so it is only the fallback."""
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def device_meter() -> Any:
    """A context manager whose `peak` is the most bytes lent at once by CuPy's pools. It slows each allocation."""
    from cupy.cuda import MemoryHook

    class Meter(MemoryHook):
        name = "bench"
        used = peak = 0

        def malloc_postprocess(self, mem_size: int, mem_ptr: int, **_: Any) -> None:
            self.used += mem_size if mem_ptr else 0
            self.peak = max(self.peak, self.used)

        def free_postprocess(self, mem_size: int, **_: Any) -> None:
            self.used -= mem_size

    return Meter()
