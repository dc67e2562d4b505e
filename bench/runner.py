"""Runs a job: decides who can take part, starts a worker for each, and compares their results."""

import importlib.util
import math
import shutil
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from bench import worker
from bench.data import Unavailable
from bench.job import OURS, Job, Measurement, Peer, Row, Verdict
from bench.process import last_line, run_bounded

SMALLEST_N = 50
WARM_UP_N = 200


@dataclass(frozen=True)
class Settings:
    backends: tuple[str, ...]
    peers: tuple[str, ...] = ("all",)  # or "fastest", "none", or names
    shrink: float = 1.0
    timeout: float = math.inf  # for one contender
    deadline: float = math.inf  # for the whole run, by time.monotonic
    emulate: bool = False

    def size(self, n: int) -> int:
        return min(n, max(SMALLEST_N, round(n / self.shrink)))

    def seconds_left(self) -> float:
        return min(self.timeout, self.deadline - time.monotonic())


def run_job(name: str, job: Job, settings: Settings) -> list[Row]:
    """One row for each back end that the job runs on, or one row that says why it did not run."""
    n = settings.size(job.n)
    try:
        if job.backends[0] not in settings.backends:
            raise Unavailable(f"needs the {job.backends[0]} back end")
        if settings.seconds_left() <= 0:
            raise Unavailable("the time budget is spent")
        with tempfile.TemporaryDirectory(prefix="gpuclust-bench-") as folder:
            return _Contest(name, job, settings, Path(folder)).rows()
    except (Unavailable, MemoryError) as reason:
        return [Row(name, n, job.backends[0], Measurement(OURS, "not run", str(reason)))]


class _Contest:
    """One job's contenders, sharing data files in a scratch folder."""

    def __init__(self, name: str, job: Job, settings: Settings, folder: Path) -> None:
        self.name, self.job, self.settings, self.folder = name, job, settings, folder
        self.n = settings.size(job.n)
        self.results: dict[str, Any] = {}

    def rows(self) -> list[Row]:
        backends = [backend for backend in self.job.backends if backend in self.settings.backends]
        ours = {backend: self._measure(f"{OURS} {backend}", self.n, backend) for backend in backends}
        peers = {peer.name: self._excuse(peer) or self._measure_peer(peer) for peer in self.job.peers}
        rows = []
        for backend, measured in ours.items():
            rivals = [peer for peer in self.job.peers if backend == "cuda" or not peer.gpu]
            row = Row(self.name, self.n, backend, measured, [peers[peer.name] for peer in rivals])
            others = {peer.name: peer.exact for peer in rivals} | {m.name: True for m in ours.values() if m != measured}
            row.verdicts = self._verdicts(measured.name, others)
            if backend == self.job.backends[0]:
                judged = measured.status == "ok" and self.n == self.job.n and not self.settings.emulate
                row.goals = {goal.text: goal.met(row) if judged else None for goal in self.job.goals}
            rows.append(row)
        return rows

    def _excuse(self, peer: Peer) -> Measurement | None:
        """Why this peer is not started, if it is not."""
        n = self.settings.size(peer.stand_in_n or self.job.n)
        chosen = set(self.settings.peers)
        if "fastest" in chosen:
            chosen |= set(self.job.fastest or ["all"])
        if peer.module and not importlib.util.find_spec(peer.module):
            return Measurement(peer.name, "absent", f"{peer.module} is not installed")
        if peer.program and not shutil.which(peer.program):
            return Measurement(peer.name, "absent", f"{peer.program} is not on the PATH")
        if peer.gpu and ("cuda" not in self.settings.backends or self.settings.emulate):
            return Measurement(peer.name, "not run", "needs a GPU")
        if (needed := peer.bytes_needed(n)) > 0.9 * psutil.virtual_memory().available:
            return Measurement(peer.name, "cannot fit", f"needs {needed / 1e9:,.0f} GB")
        if peer.max_n and n > peer.max_n:
            return Measurement(peer.name, "not run", f"too slow beyond n = {peer.max_n:,}")
        if not chosen & {"all", peer.name}:
            return Measurement(peer.name, "not run", "left out by --peers")
        return None

    def _measure_peer(self, peer: Peer) -> Measurement:
        n = self.settings.size(peer.stand_in_n or self.job.n)
        measured = self._measure(peer.name, n)
        measured.scale = (self.n / n) ** 2
        return measured

    def _measure(self, name: str, n: int, backend: str | None = None) -> Measurement:
        warm_up, data = self._data_file(min(n, WARM_UP_N)), self._data_file(n)
        if (seconds := self.settings.seconds_left()) <= 0:
            return Measurement(name, "not run", "the time budget is spent")
        request, reply, log = (self.folder / file for file in ("request", "reply", "log"))
        reply.unlink(missing_ok=True)
        worker.save(worker.Request(self.name, name, backend, self.settings.emulate, warm_up, data, reply), request)
        status = run_bounded([sys.executable, "-m", "bench.worker", request], log, seconds)
        if status:
            print(log.read_text(errors="replace")[-3000:], file=sys.stderr)
            return Measurement(name, "failed", last_line(log) if status > 0 else f"killed by signal {-status}")
        if not reply.exists():
            if seconds < self.settings.timeout:
                return Measurement(name, "not run", f"the time budget ended after {seconds:.0f} s")
            return Measurement(name, "timed out", f"after {seconds:.0f} s")
        measured, result = worker.load(reply)
        if n == self.n and result is not None:
            self.results[name] = result
        return measured

    def _data_file(self, n: int) -> Path:
        path = self.folder / f"data-{n}"
        if not path.exists():
            worker.save(self.job.data(n), path)
        return path

    def _verdicts(self, name: str, exact_by_name: dict[str, bool]) -> dict[str, Verdict]:
        verdicts = {}
        for other, exact in exact_by_name.items():
            if name in self.results and other in self.results:
                try:
                    ok, text = self.job.compare(self.results[name], self.results[other])
                except Exception as error:  # A malformed result must cost only its own row.
                    ok, text = False, f"cannot compare: {error!r}"
                verdicts[other] = Verdict(bool(ok), text) if ok or exact else Verdict(True, f"inexact peer: {text}")
        return verdicts
