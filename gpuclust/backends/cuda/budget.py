"""What a pair costs at the card's peak rates, and so how much work one launch may do.

A kernel cannot be interrupted, and on a display GPU it holds up the screen. So every primitive whose work can outgrow
the device's memory takes its batch sizes from here. Those that only pass over an array once need none: a card reads all
of its memory in well under `LAUNCH_SECONDS`.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from gpuclust.backends.cuda.card import current_card
from gpuclust.backends.views import Centres, Members, Stored, View
from gpuclust.measures.formulas import CONSTANTS, Formula
from gpuclust.measures.trace import trace

LAUNCH_SECONDS = 0.5

_EFFICIENCY = 0.5  # the share of a peak rate that a kernel is assumed to reach
_SLOWEST_MULTIPROCESSOR = 3e9  # float64 operations a second: two lanes, as on every GeForce card, at 1.5 GHz
_PAIR_OPERATIONS = 16  # besides the formula: weighing, comparing and ranking a distance
_FUSED_OPERATIONS = {"half": 4, "integer": 8}  # in float32, to rank one product on the tensor cores
_BOUND_OPERATIONS = 32  # in float32, to turn a tile's length into a bound, and rank or fold that
# Products of bytes that a multiprocessor's shared memory can feed in a cycle: to tensor cores, and to `dp4a`.
_TILE_PRODUCTS = {True: 512, False: 192}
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


def pairs_in_launch(pair_seconds: float) -> int:
    return max(int(LAUNCH_SECONDS * _EFFICIENCY / pair_seconds), 1)


def exact_seconds(view: View) -> float:
    """For a pair in a float64 tile."""
    return pair_operations(view) / current_card().float64_rate


def contender_seconds(view: Members) -> float:
    """For a pair that one thread picks out of a tile. Its reads are scattered, and take a cycle for each column."""
    card = current_card()
    return max(exact_seconds(view), view.points.shape[1] / (card.multiprocessors * card.clock))


def single_seconds(view: Centres | Members) -> float:
    """For a pair in a float32 tile."""
    column, finish = _formula_operations(view.metric.formula)
    return (view.points.shape[1] * column + finish + _BOUND_OPERATIONS) / current_card().float32_rate


def integer_seconds(depth: int) -> float:
    """For a pair of `depth` bytes in a tile."""
    card = current_card()
    products = depth / (card.multiprocessors * _TILE_PRODUCTS[card.has_mma] * card.clock)
    return products + (_INSTRUCTIONS["sqrt"] + _BOUND_OPERATIONS) / card.float32_rate


def fused_seconds(depth: int, precision: str) -> float:
    """For a pair of `depth` columns in ``screen_fused.cu``."""
    card = current_card()
    rate = card.integer_rate if precision == "integer" else card.tensor_rate
    return depth / rate + _FUSED_OPERATIONS[precision] / card.float32_rate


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


def paced[Item](xp: Any, items: Iterable[Item], at_once: int = 1) -> Iterator[Item]:
    """Yield `items`, and wait for the device after every `at_once` of them so that Ctrl-C works."""
    for done, item in enumerate(items):
        if done and done % max(at_once, 1) == 0:
            xp.cuda.get_current_stream().synchronize()
        yield item


def _pairs(view: View, pair_bytes: int) -> int:
    return pairs_in_launch(max(exact_seconds(view), pair_bytes / current_card().bandwidth))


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
