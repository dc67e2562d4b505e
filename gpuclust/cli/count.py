"""Where to cut the tree. `python -m bench.defaults` compares these rules with others."""

import math
from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli.choices import Job
from gpuclust.cli.messages import say
from gpuclust.cli.reading.frame import Frame

_USUAL, _MOST = 20, 100  # the second is tried only if the best cut is at the end of the first range
_SAMPLE = 10_000  # a silhouette costs n squared; on this many rows its standard error is under 0.01
_LEAST_SHARE = 0.01
FEW = 10  # with categories, a best silhouette beyond this is that of one cluster for each mix of answers
_CATEGORIES = "nominal", "ordinal", "symmetric", "asymmetric"
_WEAK = 0.25  # Kaufman and Rousseeuw's bound for "no substantial structure"


def stable_size(n: int, given: int | None) -> int:
    if given == 1:
        raise ValueError("--clusters stable needs a --min-size of at least 2")
    size = given or max(2, math.isqrt(n))
    say("clusters", f"the stable ones of at least {size:,} rows" + ("" if given else " (see --min-size)"))
    return size


def choose_count(z: np.ndarray, frame: Frame, job: Job, machine: dict[str, Any]) -> int:
    n = len(z) + 1
    apart = 1 + int(np.count_nonzero(z[:, 2]))  # more clusters than this would part identical rows
    most = min(apart, n - 1)
    if most < 2:
        say("clusters", f"{apart}, since {'the rows are all alike' if apart == 1 else 'there are only two rows'}")
        return apart
    if not frame.has_every_distance():
        return _widest_step(z, job.params.get("absent", np.inf))
    scores = _scores(z, job, min(most, _USUAL), machine)
    best = max(scores, key=scores.__getitem__)
    if best > FEW and any(variable.kind in _CATEGORIES for variable in frame.variables):
        return _steepest_rise(z, list(scores))
    if best == _USUAL < most:
        scores = _scores(z, job, min(most, _MOST), machine)
    best, *others = sorted(scores, key=lambda k: -round(scores[k], 9))
    sample = f", on a random sample of {_SAMPLE:,} rows" if _is_sampled(n, job) else ""
    say("clusters", f"{best}, with the best silhouette ({scores[best]:.2f}) of {min(scores)} to {max(scores)}{sample}")
    if others:
        say("next best", ", ".join(f"{k} ({scores[k]:.2f})" for k in others[:3]) + "; choose with --clusters")
    if scores[best] < _WEAK:
        say("note", f"a silhouette under {_WEAK} means that the clusters are not well separated")
    return best


def _widest_step(z: np.ndarray, absent: float) -> int:
    """Without silhouettes: the parts that nothing links, or else the clusters that last over the widest range."""
    heights = np.sort(z[:, 2])
    if (parts := 1 + int(np.count_nonzero(heights >= absent))) > 1:
        say("clusters", f"{parts:,}, which no listed pairs join; choose with --height or --clusters")
        return parts
    best = len(heights) - int(np.diff(heights).argmax())
    say("clusters", f"{best:,}, at the widest step between heights; choose with --height or --clusters")
    return best


def _steepest_rise(z: np.ndarray, counts: list[int]) -> int:
    """The count whose next merge is the most times higher than its last."""
    rises = {k: z[1 - k, 2] / z[-k, 2] if z[-k, 2] else 0.0 for k in counts}
    best, *others = sorted(rises, key=lambda k: -round(rises[k], 9))
    say("clusters", f"{best}, where the tree's heights rise most steeply; the silhouette has no early peak")
    if others:
        say("next best", ", ".join(map(str, others[:3])) + "; choose with --clusters")
    return best


def _is_sampled(n: int, job: Job) -> bool:
    return n > _SAMPLE and job.metric != "precomputed"


def _scores(z: np.ndarray, job: Job, most: int, machine: dict[str, Any]) -> dict[int, float]:
    """The silhouette of each cut into at most `most` clusters that does more than set a few outliers aside."""
    n, counts = len(z) + 1, np.arange(2, most + 1)
    finest = gpuclust.cut(z, most)
    firsts, sizes = np.unique(finest, return_index=True, return_counts=True)[1:]
    coarser = np.column_stack([gpuclust.cut(z, k)[firsts] for k in counts])  # where each of the finest clusters goes
    runners_up = np.array([np.sort(np.bincount(column, sizes))[-2] for column in coarser.T])
    if (real := runners_up >= max(2, _LEAST_SHARE * n)).any():
        counts = counts[real]
    y = job.y
    if _is_sampled(n, job):
        rows = np.union1d(np.random.default_rng(0).choice(n, _SAMPLE, replace=False), firsts)
        if job.metric == "gower":  # which divides by each column's range
            rows = np.union1d(rows, [np.nanargmin(y, axis=0), np.nanargmax(y, axis=0)])
        z, y = _tree_of_cuts(coarser, finest[rows]), y[rows]
    scores = gpuclust.silhouettes(z, y, counts, job.metric, **job.metric_params(), **machine)
    return dict(zip(counts.tolist(), scores.tolist(), strict=True))


def _tree_of_cuts(coarser: np.ndarray, finest: np.ndarray) -> np.ndarray:
    """A tree of the sampled rows whose top cuts are those of the whole tree.

    The finest clusters are laid along a line, each as far from the next as the number of cuts that part them.
    """
    order = np.lexsort(coarser.T[::-1])
    places = np.zeros(len(order))
    places[order[1:]] = np.cumsum((np.diff(coarser[order], axis=0) != 0).sum(axis=1))
    return gpuclust.linkage(places[finest, None], "single", backend="cpu")
