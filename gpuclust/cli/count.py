"""How many clusters: the cut with the best mean silhouette."""

from typing import Any

import numpy as np

import gpuclust
from gpuclust.cli.choices import Job
from gpuclust.cli.messages import say

_USUAL, _MOST = 20, 100  # the second is tried only if the best cut is at the end of the first range
_SAMPLE = 10_000  # a silhouette costs n squared; on this many rows its standard error is under 0.01
_LEAST_SHARE = 0.01
_WEAK = 0.25  # Kaufman and Rousseeuw's bound for "no substantial structure"


def choose_count(z: np.ndarray, job: Job, machine: dict[str, Any]) -> int:
    n = len(z) + 1
    apart = 1 + int(np.count_nonzero(z[:, 2]))  # more clusters than this would part identical rows
    most = min(apart, n - 1)
    if most < 2:
        say("clusters", f"{apart}, since {'the rows are all alike' if apart == 1 else 'there are only two rows'}")
        return apart
    scores = _scores(z, job, min(most, _USUAL), machine)
    if max(scores, key=scores.__getitem__) == _USUAL < most:
        scores = _scores(z, job, min(most, _MOST), machine)
    best, *others = sorted(scores, key=lambda k: -round(scores[k], 9))
    sample = f", on a random sample of {_SAMPLE:,} rows" if _is_sampled(n, job) else ""
    say("clusters", f"{best}, with the best silhouette ({scores[best]:.2f}) of {min(scores)} to {max(scores)}{sample}")
    if others:
        say("next best", ", ".join(f"{k} ({scores[k]:.2f})" for k in others[:3]) + "; choose with --clusters")
    if scores[best] < _WEAK:
        say("note", f"a silhouette under {_WEAK} means that the clusters are not well separated")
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
    params = {name: value for name, value in job.params.items() if name != "beta"}
    scores = gpuclust.silhouettes(z, y, counts, job.metric, **params, **machine)
    return dict(zip(counts.tolist(), scores.tolist(), strict=True))


def _tree_of_cuts(coarser: np.ndarray, finest: np.ndarray) -> np.ndarray:
    """A tree of the sampled rows whose top cuts are those of the whole tree.

    The finest clusters are laid along a line, each as far from the next as the number of cuts that part them.
    """
    order = np.lexsort(coarser.T[::-1])
    places = np.zeros(len(order))
    places[order[1:]] = np.cumsum((np.diff(coarser[order], axis=0) != 0).sum(axis=1))
    return gpuclust.linkage(places[finest, None], "single", backend="cpu")
