"""Scores of pairs, in a matrix or a list: whether they are similarities, and the distances that they stand for."""

from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuclust.cli.arguments import Score
from gpuclust.cli.messages import say

NOISE = 1e-5  # of the largest score
_LEAST_IDENTITY = 70  # per cent; FastANI and its like report nothing much below 80
DIRECTIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "mean": lambda one, other: one / 2 + other / 2,
    "nearer": np.minimum,
    "farther": np.maximum,
}


class Sign(NamedTuple):
    """That scores are similarities."""

    reason: str
    certain: bool


def sign_of_similarity(own: np.ndarray, others: np.ndarray, hint: str | None = None) -> Sign | None:
    """`own` are the scores of names with themselves, which say more than any `hint`."""
    own, others = own[np.isfinite(own)], others[np.isfinite(others)]
    if not len(others) or (len(own) and own.min() <= NOISE * others.max()):
        return None
    if len(own) and np.median(own) >= np.median(others):
        return Sign(f"a name scores {own[0]:g} with itself", certain=True)
    if not hint and _LEAST_IDENTITY <= others.min() <= others.max() <= 100:
        hint = f"all lie between {_LEAST_IDENTITY} and 100"
    return Sign(f"the scores {hint}", certain=False) if hint else None


def refuse_similarities(sign: Sign | None, own: np.ndarray, options: Namespace) -> None:
    """Read as distances, they would join the least alike first."""
    if options.similarity:
        if len(own) and not own.any():
            say("note", "each name scores 0 with itself: if these are distances, leave --similarity out")
    elif sign and sign.certain:
        raise ValueError(f"{sign.reason}, so these are not distances: pass --similarity")
    elif sign and options.similarity is None:
        raise ValueError(f"{sign.reason}: pass --similarity if higher means nearer, or else --no-similarity")


def as_distances(scores: np.ndarray, options: Namespace) -> tuple[np.ndarray, float | None]:
    """Also the similarity that stands for a distance of 0, if the scores are similarities."""
    if not options.similarity:
        return scores, None
    scores = scores if scores.dtype.kind == "f" else scores.astype(np.float64)
    if (largest := float(np.fmax.reduce(scores, None, initial=0))) == np.inf:
        raise ValueError("a similarity cannot be infinite: give such pairs the highest finite score")
    top = next((full for full in (1.0, 100.0) if largest <= full * (1 + NOISE)), largest)
    say("scores", f"{'percentages' if top == 100 else 'similarities'}; a distance is {top:g} minus the score")
    return np.maximum(top - scores, 0), top


def distance_of(score: Score, top: float | None, flag: str) -> float:
    """The value of --height or --absent, which is in the units of the scores unless it has a per cent sign."""
    value, typed = score.value, f"{flag} {score.value:g}"
    if top is None:
        if score.percent:
            raise ValueError(f"{typed}% is a similarity: pass --similarity, or give a distance")
        return value
    if score.percent:
        if top not in (1, 100):
            raise ValueError(f"{typed}%: the scores reach {top:g}, so they are not percentages; give a score")
        value = value if top == 100 else value / 100
    elif top == 100 and 0 < value <= 1:
        raise ValueError(f"the scores are percentages: pass {flag} {100 * value:g}, or {typed}% if you mean so little")
    if value > top:
        advice = f": pass {typed}%" if top == 1 and value <= 100 and not score.percent else ""
        raise ValueError(f"{typed} is above {top:g}, the highest similarity{advice}")
    return top - value
