"""Child processes with a time limit, started in the checkout so that nothing needs installing."""

import contextlib
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent


def run_bounded(
    command: Sequence[str | Path], log: Path, seconds: float, grace: float = 0, append: bool = False
) -> int | None:
    """Run `command` with its output in `log`. Return its exit status, or None if it ran out of time.

    A late command is interrupted, given `grace` seconds to report, and then killed with all its descendants.
    """
    with log.open("a" if append else "w") as output:
        child = subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
    try:
        return child.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if child.poll() is None:
            _stop(child, grace)


def last_line(log: Path) -> str:
    """The last line of a log: usually its summary, or the error that ended it."""
    return log.read_text(errors="replace").strip().rpartition("\n")[2][:200]


def _stop(child: subprocess.Popen, grace: float) -> None:
    descendants = psutil.Process(child.pid).children(recursive=True)
    if grace:
        child.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(grace)
    for process in [child, *descendants]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    child.wait()
