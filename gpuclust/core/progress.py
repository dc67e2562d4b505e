"""The `progress` argument."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

Advance = Callable[[int], object]  # told the amount done so far
Report = Callable[[int, int], object]
Progress = bool | str | Report

_DELAY = 2.0  # seconds before an automatic bar appears
_TICK = 0.25


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def reporting(progress: Progress, total: int, unit: str) -> Iterator[Advance]:
    """Yield a function to call with the amount done so far."""
    if callable(progress):
        yield lambda done: progress(done, total)
    elif progress not in (True, False, "auto"):
        raise ValueError(f"progress must be 'auto', True, False or a function of (done, total), not {progress!r}")
    elif not progress or (progress == "auto" and not _watched()):
        yield lambda done: None
    else:
        latest, finished = [0], Event()
        drawer = Thread(target=_draw, args=(latest, finished, total, unit, progress == "auto"), daemon=True)
        drawer.start()
        try:
            yield lambda done: latest.__setitem__(0, done)
        finally:
            finished.set()
            drawer.join()


def _draw(latest: list[int], finished: Event, total: int, unit: str, automatic: bool) -> None:
    """The bar has its own thread, so it appears and ticks during a long first search."""
    if automatic and finished.wait(_DELAY):
        return
    from tqdm.auto import tqdm

    # No time remaining is shown: the first merges take far longer than the rest.
    layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} {unit}s [{elapsed}]"
    with tqdm(total=total, unit=unit, desc="gpuclust", leave=not automatic, miniters=0, bar_format=layout) as bar:
        while not finished.wait(_TICK):
            bar.update(latest[0] - bar.n)
        bar.update(latest[0] - bar.n)
