"""Where one route overtakes another on each back end.

The CPU's thresholds come from `python -m bench.routes` on two AVX-512 cores, and were checked on two with AVX2. The
GPU's are estimates from the kernels' design, and have not been measured.
"""

from typing import NamedTuple

from gpuclust.engine.drivers import Schedule


class Tuning(NamedTuple):
    matrix_rows: int  # up to here a matrix beats summaries and the spanning tree; further where boxes do not help
    members_rows: int  # and up to here it beats starting from the members
    members_columns: int  # beyond this, the passes that an average over members needs cost more than a matrix
    ordered_columns: int  # up to here the ordered loop is faster on summaries than on a matrix
    tree_cells: float  # the tree beats a screen if its leaves visited, times the columns, are under this * rows**0.4
    arranged_columns: int  # up to here a scan gains more from bounding boxes than it pays to arrange the rows
    rounds_rows: int  # from here rounds beat the ordered loop on a stored matrix
    on_matrix: Schedule
    window: int  # also the number of clusters at which a matrix takes over from summaries
    eager: float  # see `Schedule`
    scratch: int
    tree_columns: float = 0.3  # the tree is sure to win up to this many columns for each doubling of the rows


TUNING = {
    "cpu": Tuning(
        matrix_rows=1600,
        members_rows=4000,
        members_columns=64,
        ordered_columns=12,
        tree_cells=18,
        arranged_columns=256,
        rounds_rows=16_000,
        on_matrix=Schedule(16, 0.3, 0.01, handover=2000),
        window=1024,
        eager=0.3,
        scratch=1 << 22,
    ),
    # A round makes about 70 launches and 13 waits however few it merges: as dear as some 100 ordered merges.
    "cuda": Tuning(
        matrix_rows=10_000,
        members_rows=60_000,
        members_columns=16,
        ordered_columns=0,
        tree_cells=0,
        arranged_columns=0,
        rounds_rows=2048,
        on_matrix=Schedule(8, 1.0, 0.01, handover=2048),
        window=8192,
        eager=0.5,
        scratch=1 << 30,
    ),
}
