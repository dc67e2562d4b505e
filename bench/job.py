"""What a suite declares: jobs, their peers and their goals. Nothing here knows about clustering."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gpuclust.tree.compare import Verdict

OURS = "gpuclust"


class Timed(NamedTuple):
    """Returned by a contender that times itself, such as one inside ``Rscript``, in place of its bare result."""

    result: Any
    seconds: float
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Peer:
    """Another library's way to do a job. `run` imports that library itself, so only its own process pays for it."""

    name: str
    run: Callable[[Any], Any]  # data -> result, None if there is nothing to compare, or Timed
    module: str | None = None  # the peer is absent without this Python module
    program: str | None = None  # or without this executable
    prepare: Callable[[Any], Any] = lambda data: data  # not timed
    bytes_needed: Callable[[int], float] = lambda n: 0  # of host memory
    max_n: int | None = None  # beyond this it takes too long to be worth starting
    stand_in_n: int | None = None  # time it at this size instead, and scale by n squared
    gpu: bool = False
    exact: bool = True  # disagreeing with an inexact peer is shown, but is no failure


@dataclass
class Measurement:
    """One contender's outcome on one job."""

    name: str
    status: Literal["ok", "absent", "not run", "cannot fit", "timed out", "failed"]
    reason: str = ""
    times: list[float] = field(default_factory=list)
    scale: float = 1.0  # of a stand-in's times
    peak_bytes: int | None = None  # the whole process, input included
    added_bytes: int | None = None  # the part of the peak that the call added
    device_bytes: int | None = None

    @property
    def seconds(self) -> float:
        return min(self.times) * self.scale


@dataclass
class Row:
    """One job on one of our back ends, beside its peers."""

    job: str
    n: int
    backend: str
    ours: Measurement
    peers: list[Measurement] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # by the other contender's name
    goals: dict[str, bool | None] = field(default_factory=dict)  # None: this run cannot tell

    def peer(self, name: str | None = None) -> Measurement | None:
        """The named peer, or the fastest, among those that finished."""
        finished = [peer for peer in self.peers if peer.status == "ok" and name in (None, peer.name)]
        return min(finished, key=lambda peer: peer.seconds, default=None)

    def speedup(self, over: str | None = None) -> float | None:
        peer = self.peer(over)
        return peer.seconds / self.ours.seconds if peer and self.ours.status == "ok" else None

    @property
    def failed(self) -> bool:
        return self.ours.status in ("failed", "timed out") or not all(v.ok for v in self.verdicts.values())


class Goal(NamedTuple):
    """A target. `met` sees only rows where gpuclust finished, and gives None if what it needs was not measured."""

    text: str
    met: Callable[[Row], bool | None]


def faster(times: float, over: str | None = None) -> Goal:
    """At least `times` the speed of the named peer, or of the fastest."""
    text = f"{times:g}x" + (f" {over}" if over else "")
    return Goal(text, lambda row: None if (speedup := row.speedup(over)) is None else speedup >= times)


def within(seconds: float) -> Goal:
    return Goal(f"{seconds:g} s", lambda row: row.ours.seconds <= seconds)


def peak_under(gigabytes: float) -> Goal:
    return Goal(f"peak {gigabytes:g} GB", lambda row: row.ours.peak_bytes <= gigabytes * 1e9)


def leaner_than(name: str) -> Goal:
    """The call adds no more memory than the named peer's."""
    return Goal(f"{name}'s memory", lambda row: (peer := row.peer(name)) and row.ours.added_bytes <= peer.added_bytes)


@dataclass(frozen=True)
class Job:
    """The same work for gpuclust and its peers. Data and results cross processes, so they must pickle."""

    name: str
    n: int
    data: Callable[[int], Any]  # n -> data; may raise data.Unavailable
    ours: Callable[[Any, str], Any]  # (data, back end) -> result
    peers: tuple[Peer, ...]
    compare: Callable[[Any, Any], Verdict]  # (ours, theirs)
    goals: tuple[Goal, ...] = ()
    backends: tuple[str, ...] = ("cpu", "cuda")  # the job needs the first, and its goals are for that one
    fastest: tuple[str, ...] = ()  # the peers kept by ``--peers fastest``; all if empty
