"""The CPU's costs, from `python -m bench.routes` on AVX-512 cores. The planner needs only their ratios."""

from functools import cache

from gpuclust.backends.cpu.farthest import ENTRY_CELLS
from gpuclust.backends.tuning import Tuning

_MEMORY_THREADS = 8  # more do not make passes over memory any quicker


@cache
def tuning(threads: int) -> Tuning:
    streams = min(threads, _MEMORY_THREADS)
    return Tuning(
        cell=5e-11 / threads,
        entry=1.5e-9 / streams,
        ordered_entry=5e-9,
        cached_entry=2.5e-9,
        rounds_entry=9.7e-9 / streams,
        ordered_merge=3e-7,
        sweep_cell=1e-11 / streams,
        round=2e-4,
        row=1.2e-6 / streams**0.5,
        box_cell=1.6e-9 / threads,
        scratch=1 << 22,
        window=1024,
        eager=0.3,
        matrix_eager=0.3,
        matrix_width=16,
        member_width=32,
        member_eager=0.6,
        cached_rows=1500,
        arranged_columns=256,
        subtree_columns=8,
        guided_columns=128,
        farthest_cells=ENTRY_CELLS,
        bound_entry=3e-9 / streams,
    )
