"""How much work one launch may do. A kernel cannot be interrupted, and on a display GPU it holds up the screen.

Every primitive whose work can outgrow the device's memory takes its batch sizes from here. Those that only pass over
an array once need none: a card reads all of its memory in well under `LAUNCH_SECONDS`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from gpuclust.backends.cuda.card import current_card
from gpuclust.backends.protocol import Item
from gpuclust.backends.views import Centres, Members, Stored, View
from gpuclust.measures.formulas import CONSTANTS, Formula
from gpuclust.measures.trace import trace

LAUNCH_SECONDS = 0.5

_EFFICIENCY = 0.5  # the share of a peak rate that a kernel is assumed to reach
_SLOWEST_MULTIPROCESSOR = 3e9  # float64 operations a second: two lanes, as on every GeForce card, at 1.5 GHz
_PAIR_OPERATIONS = 16  # besides the formula: weighing, comparing and ranking a distance
_SCREENED_OPERATIONS = 8  # in float32, to rank one product of the screen
_SECTOR_BYTES = 32  # what it costs to read one scattered cell
# Float64 instructions in NVRTC's code for the operators that take more than one. A population count runs on other
# units, which on an H100 are that much slower.
_INSTRUCTIONS = {"power": 100, "arcsin": 43, "log": 31, "sin": 19, "sqrt": 12, "divide": 10, "bitwise_count": 8}


def tile_pairs(view: View) -> int:
    """Return how many pairs a launch may measure in tiles, which share what they read."""
    return _pairs(view, _SECTOR_BYTES)


def lone_pairs(view: View) -> int:
    """Return how many pairs a launch may measure with one thread to a pair, which reads its own points."""
    return _pairs(view, _SECTOR_BYTES * (1 if isinstance(view, Stored) else view.points.shape[1]))


def block_pairs(view: View) -> int:
    """Return how many pairs one block may measure. It is alike on every card, so it may decide the order of a sum."""
    return max(int(LAUNCH_SECONDS * _EFFICIENCY * _SLOWEST_MULTIPROCESSOR / pair_operations(view)), 1)


def screened_pairs(depth: int) -> int:
    """Return how many pairs of `depth` columns a launch may multiply on the tensor cores, and rank."""
    card = current_card()
    seconds = depth / card.tensor_rate + _SCREENED_OPERATIONS / card.float32_rate
    return max(int(LAUNCH_SECONDS * _EFFICIENCY / seconds), 1)


def pair_operations(view: View) -> int:
    """Return about how many float64 operations one distance takes."""
    if isinstance(view, Stored):
        return _PAIR_OPERATIONS
    column, finish = _formula_operations(view.metric.formula)
    if isinstance(view, Centres) and view.offsets is not None:
        column += 2
    weighing = _INSTRUCTIONS["divide"] if isinstance(view, Members) or view.spread is not None else 0
    return view.points.shape[1] * column + finish + weighing + _PAIR_OPERATIONS


def batches(xp: Any, count: int, most: int, run: int = 1) -> Iterator[slice]:
    """Split `count` items into paced slices of whole runs: as many as stay within `most` items, and one at least."""
    step = max(most // run, 1) * run
    return paced(xp, (slice(start, min(start + step, count)) for start in range(0, count, step)))


def paced(xp: Any, items: Iterable[Item], at_once: int = 1) -> Iterator[Item]:
    """Yield `items`, and wait for the device after every `at_once` of them so that Ctrl-C works."""
    for done, item in enumerate(items):
        if done and done % max(at_once, 1) == 0:
            xp.cuda.get_current_stream().synchronize()
        yield item


def _pairs(view: View, pair_bytes: int) -> int:
    card = current_card()
    seconds = max(pair_operations(view) / card.float64_rate, pair_bytes / card.bandwidth)
    return max(int(LAUNCH_SECONDS * _EFFICIENCY / seconds), 1)


class _Tally:
    """An emitter for `trace` that adds up instructions."""

    def __init__(self) -> None:
        self.instructions = 0

    def constant(self, number: float) -> None:
        pass

    def apply(self, operator: str, operands: Sequence[None]) -> None:
        self.instructions += _INSTRUCTIONS.get(operator, 1)


@cache
def _formula_operations(formula: Formula) -> tuple[int, int]:
    """Return the operations for each column, and those of the last step."""
    terms, finish, constants = _Tally(), _Tally(), (None,) * CONSTANTS
    trace(formula.terms, terms, None, None, None, constants)
    trace(formula.finish, finish, (None,) * (formula.totals + 2 * formula.counted), constants)
    return terms.instructions + formula.totals, finish.instructions
