"""What a back end tells the planner: how long its basic steps take, and how it likes its rounds."""

import math
from typing import NamedTuple

from gpuclust.measures.formulas import Metric

PAIR_CELLS = 16  # what a pair costs beyond its columns
_USUAL_ROW = 400  # stored cells in the rows that a sparse formula's cost is for


def cells_of(metric: Metric, d: int) -> float:
    """What a pair of rows costs, in columns of a sum of squares."""
    formula, rows, _ = metric
    width = max(len(rows.values) / len(rows.alone) / _USUAL_ROW, 0.1) if formula.layout == "sparse" else 1.0
    return d * width * formula.cost + PAIR_CELLS


class Tuning(NamedTuple):
    """Costs are in seconds of elapsed time, with all of the back end's threads at work where a step can use them."""

    cell: float  # one column of one pair in a float64 tile, under a sum of squares
    entry: float  # writing one entry of a new matrix, or reading it in a scan
    ordered_entry: float  # all that the ordered loop does to one entry
    cached_entry: float  # the same if the matrix fits the cache, or its rows come in about the order that they merge
    rounds_entry: float  # all that rounds do to one entry
    ordered_merge: float  # the ordered loop's fixed cost for each merge
    sweep_cell: float  # one column of one pair, where the ordered loop searches among centres
    round: float  # a round's fixed cost
    row: float  # the upkeep of one row's lists, over a whole job
    box_cell: float  # one column of one leaf that a row's search of the tree visits
    scratch: int  # bytes for tiles
    window: int  # clusters in a window, and at which a matrix takes over from summaries
    eager: float  # see `Schedule`, for searches that pass over all the targets
    matrix_eager: float  # and on a matrix
    matrix_width: int  # of the lists there
    member_width: int  # and among members, where a list that runs out costs a pass for each point
    member_eager: float
    cached_rows: int = 0  # of a matrix that fits the cache; 0 if the order of its rows makes no difference
    arranged_columns: int = 0  # up to here scans skip far boxes, and so gain from arranging the rows
    subtree_columns: int = 0  # up to here `Host.plant` serves complete linkage; 0 without it
    guided_columns: float = math.inf  # from here `GuidedScreen.scan_farthest` beats tiles of members
    farthest_cells: float = 0  # what `Screen.tabulate` spends on an entry, besides the pairs that it measures
    lazy_tiles: bool = False  # float64 tiles read a `LazyTable` as quickly as an array
    bound_entry: float = 0  # all that a job does to one entry of a `BoundMatrix`; 0 without them
