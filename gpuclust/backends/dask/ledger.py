"""What the replicas of one table must hold, and the least that brings each of them up to date.

Centres are not sent as they move: a replica repeats the merges, at 32 bytes each whatever the number of columns.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backends.dask.replica import MEMBERSHIP
from gpuclust.backends.views import Centres, Members
from gpuclust.core.lazy_table import LazyTable
from gpuclust.core.merges import Merges
from gpuclust.rules import Rule

Call = Callable[[Any], Any]  # on a `Replica`


@dataclass
class Seen:
    """How much of a ledger one replica has been sent."""

    events: int = 0
    stamps: dict[Hashable, Any] = field(default_factory=dict)


class _Entry(NamedTuple):
    stamp: int
    values: np.ndarray
    patch: Call | None  # from the stamp before, where that is less to send


class Ledger:
    def __init__(self, points: np.ndarray | LazyTable) -> None:
        self.points = points
        self._events: list[Call] = []
        self._entries: dict[str, _Entry] = {}
        self._profiles: dict[Hashable, tuple[Any, Call]] = {}
        self._keys: dict[tuple[int, int], int | None] = {}
        self._views: list[Centres | Members] = []  # held so that no id in `_keys` is used again

    def key(self, view: Centres | Members) -> int | None:
        """The name of a view on the replicas, or None if its centres have moved in ways that were not recorded."""
        identity = _identity(view)
        if identity not in self._keys:
            self._views.append(view)
            self._keys[identity] = self._open(len(self._views), view)
        return self._keys[identity]

    def _open(self, key: int, view: Centres | Members) -> int | None:
        outline: Any
        if isinstance(view, Members):
            outline = view._replace(**dict.fromkeys(("points", "profiles", *MEMBERSHIP)))  # type: ignore[arg-type]
        elif view.spread is None:
            outline = view._replace(points=None)
        elif view.offsets is None:
            return None
        else:
            outline = Centres(
                None, view.metric, _unless_zero(view.offsets), np.array(view.spread), np.array(view.divisor)
            )
        self._events.append(methodcaller("open", key, outline, len(getattr(view, "profiles", ()))))
        return key

    def disown(self, view: Centres) -> None:
        self._views.append(view)
        self._keys[_identity(view)] = None

    def merging(self, view: Centres, rule: Rule, merges: Merges, sizes: np.ndarray, chained: bool) -> None:
        """Record merges that are about to be applied."""
        if (key := self.key(view)) is not None:
            before = np.stack([sizes[merges.kept], sizes[merges.gone]])
            self._events.append(methodcaller("merge", key, rule, Merges(*map(np.array, merges)), before, chained))

    def post(self, name: str, values: np.ndarray) -> None:
        """Make a copy of a vector the replicas' array of this name."""
        old, patch = self._entries.get(name), None
        if old is not None and len(old.values) == len(values):
            where = np.flatnonzero(old.values != values).astype(np.int32)
            if not len(where):
                return
            if len(where) * (where.itemsize + values.itemsize) < values.nbytes:
                patch = methodcaller("put", name, values[where], where)
        self._entries[name] = _Entry(old.stamp + 1 if old else 0, values.copy(), patch)

    def post_slots(self, name: str, slots: np.ndarray) -> None:
        """Ascending slots travel as one bit for each row of the table."""
        present = np.zeros(len(self.points), bool)
        present[slots] = True
        self.post(name, np.packbits(present))

    def post_members(self, key: int, view: Members) -> None:
        for name in MEMBERSHIP:
            if (values := getattr(view, name)) is not None:
                self.post(name, values)
        # Profiles are too large to keep a copy of. Clusters only grow, so a slot and a count say whose one it is; the
        # sum tells it from the same profile built again in another order.
        self._profiles = {}
        for slot in np.flatnonzero(view.profiled >= 0).tolist():
            row = int(view.profiled[slot])
            stamp = slot, int(view.count[slot]), float(view.profiles[row].sum())
            self._profiles[key, row] = stamp, methodcaller("put_profile", key, row, view.profiles[row])

    def news(self, seen: Seen) -> list[Call]:
        """The calls that a replica lacks, which it is then taken to have."""
        calls, seen.events = self._events[seen.events :], len(self._events)
        for name, (stamp, values, patch) in self._entries.items():
            if (had := seen.stamps.get(name)) != stamp:
                calls.append(patch if patch and had == stamp - 1 else methodcaller("put", name, values))
                seen.stamps[name] = stamp
        for row, (stamp, call) in self._profiles.items():
            if seen.stamps.get(row) != stamp:
                calls.append(call)
                seen.stamps[row] = stamp
        return calls


def _identity(view: Centres | Members) -> tuple[int, int]:
    """A space makes its `Members` anew after each merge, around the same profiles."""
    return id(view.metric), id(view.profiles if isinstance(view, Members) else view.spread)


def _unless_zero(offsets: np.ndarray | LazyTable) -> np.ndarray | LazyTable | None:
    """A copy of the offsets as they stand, without the zeros that need not be sent."""
    if isinstance(offsets, LazyTable):
        return replace(offsets, cells=offsets.cells[: offsets.taken[0] + 1]).mapped(np.array)
    return np.array(offsets) if offsets.any() else None


def stored_cells(points: np.ndarray | LazyTable) -> np.ndarray:
    """The large array of a table, which each replica is sent once."""
    return points.cells if isinstance(points, LazyTable) else points
