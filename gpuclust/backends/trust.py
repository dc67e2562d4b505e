"""First contact: a card is given real work only after it has got a small job of the same kind right.

The results are kept on disk for that card, driver and version of the code, one file for each check, so that processes
need no lock. A file that is missing, damaged or cannot be written costs only the check again.
"""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gpuclust.kernels
from gpuclust.backends.protocol import Backend

_PASSED = "passed\n"
_FAILURE = "failure"


class CheckError(RuntimeError):
    """The card got a known job wrong, or could not run it."""


class Check(NamedTuple):
    name: str  # the job in words; checks with one name are the same check
    run: Callable[[Backend], None]  # raises `CheckError` for a wrong answer


def enabled() -> bool:
    return os.environ.get("GPUCLUST_CHECK_GPU") != "0"


def require(backend: Any, check: Check) -> None:
    """Raise `CheckError` unless the entered back end's card has passed `check` and failed none.

    A lack of memory says nothing about the card: that error passes through, and is not remembered.
    """
    from gpuclust.backends.cuda.device import is_busy

    record = record_of(backend.card, backend.xp.cuda.runtime.getDevice())
    if record.failure is None and not record.has_passed(check.name):
        logging.getLogger("gpuclust").info("checking the %s on %s", backend.card.name, check.name)
        try:
            check.run(backend)
        except CheckError as error:
            record.fail(f"the {backend.card.name} gave a wrong answer for {check.name} ({error})")
        except Exception as error:  # The compiler, the driver and cuBLAS share no base class.
            if is_busy(error):
                raise
            # The cause may be this process's alone, so it does not go on disk.
            problem = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
            record.failure = f"the {backend.card.name} could not run {check.name} ({problem})"
        else:
            record.passes(check.name)
    if record.failure is not None:
        raise CheckError(record.failure)


class Record:
    """What is known of one card."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._passed = folder, set[str]()
        digest, _, reason = _read(folder / _FAILURE).partition("\n")
        self.failure = self._with_advice(reason) if digest == _digest(reason) else None

    def has_passed(self, name: str) -> bool:
        if name not in self._passed and _read(self._folder / _digest(name)) == _PASSED + name:
            self._passed.add(name)
        return name in self._passed

    def passes(self, name: str) -> None:
        self._passed.add(name)
        _write(self._folder / _digest(name), _PASSED + name)

    def fail(self, reason: str) -> None:
        self.failure = self._with_advice(reason)
        _write(self._folder / _FAILURE, f"{_digest(reason)}\n{reason}")

    def _with_advice(self, reason: str) -> str:
        return f"{reason}: please report it with the output of `gpuclust info`. To check again, delete {self._folder}"


@cache
def record_of(card: Any, device: int) -> Record:
    import cupy

    runtime = cupy.cuda.runtime
    # The runtime gives only the CUDA version that the driver supports. Linux also gives the driver's own.
    driver = runtime.driverGetVersion(), _read(Path("/proc/driver/nvidia/version"))
    libraries = cupy.__version__, cupy.cuda.nvrtc.getVersion()
    identity = card.name, card.capability, runtime.getDeviceProperties(device).get("uuid"), driver, libraries
    return Record(_home() / _digest(repr(identity)))


def passed_on_any_card(name: str) -> bool:
    """Whether this version has run such a job here before. Asking does not start CUDA."""
    return any(_home().glob(f"*/{_digest(name)}"))


def _home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gpuclust", "cards", _version())


@cache
def _version() -> str:
    """A digest of the sources, which also tells apart the commits between two releases."""
    files = [*Path(__file__).parents[1].rglob("*.py"), *Path(gpuclust.kernels.__file__).parent.glob("*.cu*")]
    return _digest("".join(map(_read, sorted(files))))


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def _write(path: Path, text: str) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", "replace")
