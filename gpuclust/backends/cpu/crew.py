"""Sharing steps that take microseconds, far less than waking a thread.

For a batch of merges one thread *leads*, and the others spin in a kernel until it posts a request.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.core.jit import aligned
from gpuclust.core.threads import Pool

POST = 16  # words: two cache lines. The first post is the leader's request, and the others are answers.
IDLE_PAUSES = 1 << 12  # after which a helper that has had no request returns
_IDLE_NAPS, _FIRST_NAP = 7, 1e-4  # each nap takes twice the seconds of the last


def new_posts(parts: int) -> np.ndarray:
    posts = aligned((parts * POST,), np.int64)
    posts[:] = 0
    return posts


def with_helpers(pool: Pool, parts: int, answer: Callable[[int, np.ndarray], bool], lead: Callable[[], Any]) -> Any:
    """Call `lead`, while the pool's other threads take their parts.

    `answer(part, dismissals)` returns True once the first word of those is set, or False if it has been idle.
    """
    dismissals = new_posts(1)

    def work(part: int) -> Any:
        if not part:
            try:
                return lead()
            finally:
                dismissals[0] = 1
        for nap in range(_IDLE_NAPS):  # not for ever: the leader may lack a core, or be compiling, or interrupted
            if answer(part, dismissals):
                break
            time.sleep(_FIRST_NAP * 2**nap)
        return None

    return pool.each(work, range(parts))[0]
