"""A card's costs, from its own rates. They are estimates from the kernels' design; `ci/gpu` sweeps them."""

from gpuclust.backends.cuda.card import Card
from gpuclust.backends.tuning import Tuning

_EFFICIENCY = 0.5  # the share of a peak rate that a kernel reaches
_LAUNCH = 1e-5  # seconds, most of them Python's
_WAIT = 2e-5
_BARRIER = 1.5e-6  # for a whole grid to meet
_LATENCY = 6e-7  # of a scattered read
_WARPS = 24  # that a multiprocessor keeps waiting for reads at once
_SECTOR = 32  # bytes that a scattered read moves


def tuning(card: Card) -> Tuning:
    operation, byte = 1 / (_EFFICIENCY * card.float64_rate), 1 / (_EFFICIENCY * card.bandwidth)
    read = _LATENCY / (card.multiprocessors * _WARPS)
    return Tuning(
        cell=2 * operation,
        entry=8 * byte,
        ordered_entry=4 * _SECTOR * byte,
        cached_entry=4 * _SECTOR * byte,
        rounds_entry=3 * _SECTOR * byte,
        ordered_merge=4 * _BARRIER,
        sweep_cell=max(2 * 16 * byte, 2 * 4 * operation),  # each pair twice, with its offsets
        round=15 * _LAUNCH + 2 * _WAIT,
        row=20 * read,
        box_cell=max(read, 128 * operation),  # a warp measures 32 points, or 32 boxes
        scratch=1 << 30,
        window=8192,
        eager=0.5,
        matrix_eager=1.0,
        matrix_width=8,
        member_width=16,
        member_eager=0.5,
        lazy_tiles=True,  # each cell is widened once, on its way to shared memory
    )
