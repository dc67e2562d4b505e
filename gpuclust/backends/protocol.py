"""What a back end provides: an array library, and the loops that array operations cannot do quickly.

Arguments named `rows`, `columns`, `targets` and `slots` are int32 arrays of slots. In searches `rows` and `targets`
ascend; `descend` needs every row among the targets. `sizes` is float64 by slot: the cluster's total weight, or 0 for a
slot that is gone. Results never depend on the number of threads or on their timing. No primitive runs for more than
about a second without returning to Python, so that Ctrl-C works, and none needs scratch memory beyond a few arrays the
size of its arguments plus `Backend.scratch` bytes.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from gpuclust.backends.tuning import Tuning
from gpuclust.backends.views import SAME, Array, Centres, Line, Lineage, Lists, Members, Stored, Subtrees, View
from gpuclust.core.assembly import Assembler
from gpuclust.core.merges import Merges
from gpuclust.rules import Rule

PrecisionName = Literal["integer", "half", "single"]  # of 8, 16 and 32 bits


class Precision(NamedTuple):
    """A way in which a back end can screen a table."""

    name: PrecisionName
    cost: float  # of a pair, as a share of what it costs in float64
    row_bytes: int  # that the screen holds


class Screen(Protocol):
    """A low-precision copy of a `Centres` view, which bounds its distances from below."""

    def refresh(self, slots: Array) -> None:
        """Read these slots from the view again, after merges. Centres stay within the points' convex hull."""

    def scan(
        self, lists: Lists, rows: Array, targets: Array, groups: Array | None = None, members: Members | None = None
    ) -> None:
        """As `Backend.scan`, but by rigorous lower bounds. It leaves `near` and `dist` to `Backend.settle`.

        With `members`, whose points the view must be, it scans those clusters.
        """

    def tabulate(self, members: Members, slots: Array) -> Array:
        """As `Backend.tabulate`, and as exact, for `farthest` clusters of the view's points.

        Only the pairs of points whose bounds let them be the farthest are measured in float64.
        """


class GuidedScreen(Screen, Protocol):
    """What a back end's screens are if its tuning has `guided_columns`."""

    def scan_farthest(self, lists: Lists, rows: Array, targets: Array, members: Members, means: Screen) -> None:
        """As `scan`, for `farthest` clusters under SQEUCLIDEAN, given a screen of their mean squared distances.

        That rules out most pairs of clusters, and one pair of points beyond the lists' bounds rules out any other.
        """


class BoundMatrix(Protocol):
    """Bounds on the distances among some `farthest` clusters, a byte each way. They serve any that those form."""

    def attached(self, members: Members) -> Members:
        """The view as the methods below take it. `settle` then measures only the pairs that may be farthest."""

    def scan(self, lists: Lists, rows: Array, targets: Array, members: Members) -> None:
        """As `Screen.scan`."""

    def tabulate(self, members: Members, slots: Array) -> Array:
        """As `Screen.tabulate`."""


class Backend(Protocol):
    """Used as a context manager, around all the work of one call."""

    name: str  # "cpu" or "cuda"
    cluster: str  # the Dask workers that take its large scans, in words; empty if there is no cluster
    xp: Any  # NumPy or CuPy
    on_host: bool  # its arrays are in the host's memory
    threads: int  # the most items that `each` works on at once
    chunk: int  # how many cells an array operation should take at once
    symmetric_cost: float  # what scanning every target for itself costs, as a share of doing so row by row
    widest_lists: int  # the most candidates that a list may hold
    free_share: float  # of the free memory, which a job may take unless it is given a limit
    scratch: int  # bytes that a primitive may use for tiles; the planner lowers it to meet a memory limit

    @property
    def tuning(self) -> Tuning: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    def free_memory(self) -> int:
        """Bytes that can be allocated now."""

    def limit(self, scratch: int, spare: int) -> None:
        """From now on, use at most `scratch` bytes for tiles, and `spare` more for anything else that is optional."""

    def visits(self, view: Centres) -> float | None:
        """The leaves that `descend` would visit for a typical row of an arranged table, if it can tell cheaply."""

    def asarray(self, array: Any) -> Array:
        """A host array, or any `__cuda_array_interface__` array, on this device with its dtype; no needless copy."""

    def to_host(self, array: Array) -> np.ndarray: ...

    def each[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Map over independent pieces of array work, on threads where that helps."""

    def assembler(self, rows: int) -> Assembler:
        """For the linkage matrix of so many rows, wherever that is quickest."""

    def duplicates(self, points: Array) -> Array:
        """For each row, the first row with the same bits (int32). It may miss a few, but is never wrong."""

    def arrange(self, points: Array) -> Array:
        """A permutation (int32) that lays the rows out as a k-d tree.

        A range of m > 16 rows splits, along its widest column, after the largest power of two below m. So slots
        that share their high bits are close in space, and stay so as clusters merge.
        """

    def load(self, source: Stored, scale: float, squared: bool, divisor: Array | None) -> Array:
        """A new condensed vector of max(value, 0) * scale, squared if asked, then over divisor[i] + divisor[j]."""

    def tabulate(self, view: View, slots: Array, line: Line = SAME, out: Any = None) -> Array:
        """The condensed vector of distances among `slots`, in any order. Not needed for `Stored`.

        Each is put through `line`. `out` is a C-contiguous float64 array on the device, to be filled and returned.
        """

    def cross(self, view: View, rows: Array, columns: Array, line: Line = SAME, out: Any = None) -> Array:
        """The (rows, columns) matrix of distances, for slots in any order, with `line` and `out` as in `tabulate`.

        A slot's distance to itself is 0 for `Stored`, and what the view's formula gives for the others.
        """

    def scan(self, view: View, lists: Lists, rows: Array, targets: Array, groups: Array | None = None) -> None:
        """Fill the lists of `rows` with their first-ranked other targets, in float64, and set `near` and `dist`.

        `rows is targets` says that symmetry can halve the work.
        With `groups` (int32 by slot, not negative), targets in the row's own group are left out.
        """

    def descend(
        self,
        view: Centres,
        lists: Lists,
        rows: Array,
        targets: Array,
        groups: Array | None = None,
        ceilings: Array | None = None,
    ) -> None:
        """As `scan`, through a tree of boxes fitted to the targets. Needs a boxed formula; fast after `arrange`.

        With `ceilings` (one per row), only targets on that level or below need be listed, and the rest of the list is
        padding just above it. A row's ceiling may be lowered to a distance found for another row of its group.
        """

    def precisions(self, view: Centres | Members) -> Sequence[Precision]:
        """The screens that can serve this view, cheapest first. There may be none."""

    def screen(self, view: Centres, precision: str = "single") -> Screen:
        """A screen of one of the `precisions` of this view, or of a `Members` view of its points."""

    def settle(
        self,
        view: View,
        lists: Lists,
        rows: Array,
        parents: Array | None = None,
        groups: Array | None = None,
        limit: Array | None = None,
    ) -> None:
        """Try to prove the first-ranked neighbour of each row from its list alone; with `limit`, of each *due* row.

        With `parents`, a candidate stands for the live slot that its chain of parents ends at. The row itself, repeats
        and members of the row's own group are dropped. Candidates are measured in float64, lowest first, until none
        left can outrank the best. If the best is below the bound it becomes `near` and `dist`; if not, `near` is -1
        and `dist` the bound. The list is stored again, with what was learnt and the same bound.
        """

    def core_distances(
        self, view: Stored | Centres, lists: Lists, rows: Array, sizes: Array, weight: float, out: Array
    ) -> None:
        """out[row] = the least distance within which the row and its candidates have this weight, or else infinity.

        No other slot can lower it if it is no greater than the row's bound, or if an exact search filled the list.
        """

    def limit_at(self, lists: Lists, live: Array, share: float) -> Array:
        """A limit just above the level that about this share of the `dist` of `live` reach.

        A *limit* is an array of one rank, which stays on the device. A row is *due* if it has no proven neighbour, and
        its `dist` ranked by its own key is below the limit.
        """

    def review(self, lists: Lists, live: Array, limit: Array, ceiling: float, out: Merges) -> tuple[Array, int]:
        """The rows of `live` that are due, and how many pairs of mutual neighbours below `ceiling` it wrote to `out`.

        Both ascend.
        """

    def inherit(self, lists: Lists, rule: Rule, merges: Merges, sizes: Array, parents: Array, lightest: float) -> None:
        """Give each kept slot a list for the merged cluster. `sizes` and `parents` are from before these merges.

        A candidate of either part gets the rule's update of its two lower bounds, each raised to the merge's level.
        The new bound is the update of the two bounds, against a cluster of size `lightest`. Unless the rule is
        ordinal, the update takes the floors of levels and gives one.
        """

    def retire(self, lists: Lists, lineage: Lineage, merges: Merges, live: Array) -> Array:
        """Record merges in the lineage and the keys, and return the slots of `live` that are left.

        Kept slots, and those whose neighbour has merged, lose `near`. A kept slot's `dist` rises to its first `low`.
        """

    def shorten(self, edges: Merges, lists: Lists, rows: Array, groups: Array) -> Array:
        """Give each group the first-ranked proven edge from `rows` to another group, if that outranks edges[group].

        An edge is (row, near, dist), and ranks by the keys of its two rows. One whose ends are equal stands for none,
        and only a lower level outranks it. Returns the rows that have no proven edge, but may have one that does.
        """

    def merge(self, view: Stored | Centres, rule: Rule, merges: Merges, sizes: Array, chained: bool = False) -> None:
        """Apply merges to the view, by `Rule.update` or `Rule.summary`, and to `sizes`.

        They are disjoint pairs with `kept` ascending or, if `chained` (`Centres` only), a sequence in which later
        ones may build on earlier ones.
        """

    def ordered(
        self,
        view: Stored | Centres,
        rule: Rule,
        sizes: Array,
        keys: Array,
        live: Array,
        ceiling: float,
        out: Merges,
        lists: Lists | None = None,
    ) -> Iterator[int]:
        """Merge the first-ranked pair of `live` again and again, while its higher key ranks it below `ceiling`.

        Writes the merges to `out`, and after each bounded batch yields how many that added. It updates the view,
        `sizes` and `keys`. For `Centres`, `lists` has a proven neighbour for every live slot, to start from.
        """


class Host(Backend, Protocol):
    """This machine's CPU, for work that stays in the host's memory whichever back end measures the distances."""

    min_plus_bytes: int  # the scratch of one task of `min_plus`

    def between(self, view: View, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance from each slot first[t] to the slot second[t], and at least 0."""

    def close_rows(self, view: Centres) -> int:
        """The most rows that `close_pairs` takes at once."""

    def close_pairs(self, view: Centres, rows: np.ndarray, targets: np.ndarray, limit: float, room: int) -> tuple:
        """The rows, targets and distances of the pairs below `limit` whose row is the lower slot, on one thread.

        It meets only as many of the first targets as is quick and gives at most `room` pairs, and last returns how
        many. There must be room for eight times the rows.
        """

    def bound_matrix(self, view: Members, slots: np.ndarray) -> BoundMatrix | None:
        """In one pass, for `farthest` clusters whose formula has no `root_of`; or None if it would prove too little."""

    def plant(self, table: Centres) -> Subtrees:
        """Each row of an arranged table as a cluster.

        `descend` (with no groups or ceilings), `settle`, `merge` and `tabulate` take that view. What `descend` lists
        of any candidate after the first may be a lower bound.
        """

    def min_plus(self, a: np.ndarray, b: np.ndarray, out: np.ndarray, tasks: int) -> None:
        """out[i, j] = the least a[i, k] + b[k, j], for arrays of any strides, with at most `tasks` tasks at once."""
