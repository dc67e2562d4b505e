"""Whether the columns are in different units, and so must be standardized."""

from argparse import Namespace
from typing import Any

import numpy as np

from gpuclust.cli.messages import say
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.headings import Heading, classify, stem
from gpuclust.inputs.arrays import is_sparse

_UNLIKE_SPREADS = 10  # a column this many times narrower than another has under 1% of its say in Ward linkage
_LONE_SPREAD = 100  # times the next widest; the commonest species is seldom so far ahead, but an income is
_MANY_COLUMNS = 5
_TWOS = 4  # that a count with so many ones would have by chance; a column with none then answers yes or no
_FEW = 0.1


def should_scale(frame: Frame, options: Namespace, matters: bool) -> bool:
    """`matters` says that the metric depends on the columns' units."""
    if options.scale:
        say("scaling", "standardized")
    if options.scale is not None or not matters or frame.content == "one unit":
        return bool(options.scale)
    y, names = frame.values, [variable.name for variable in frame.variables]
    if len(set(map(stem, names))) == 1 or not len(varying := _varying(y)):
        return False
    spreads = _spreads(y[:, varying])
    if not spreads.max() / _UNLIKE_SPREADS > spreads.min():
        return False
    widest, narrowest = (frame.title(varying[at]) for at in (spreads.argmax(), spreads.argmin()))
    reason = f"{widest} spreads over {_UNLIKE_SPREADS} times as widely as {narrowest}"
    if counts := _holds_counts(y[:, varying], [names[at] for at in varying], spreads):
        say("scaling", f"none, since the table seems to hold counts or shares, although {reason} (see --scale)")
        return False
    if counts is None or options.method or options.metric or options.height is not None:
        raise ValueError(f"{reason}: pass --scale if their units differ, or --no-scale to use the numbers as they are")
    say("scaling", f"standardized, since {reason} (--no-scale turns this off)")
    return True


def _holds_counts(y: np.ndarray, names: list[str], spreads: np.ndarray) -> bool | None:
    """Whether the columns are counts or shares of like things, as of species. None says that there is no telling."""
    least, widest = np.fmin.reduce(y), int(spreads.argmax())
    if len(names) < 3 or least.min() < 0:
        return False
    with np.errstate(all="ignore"):
        if any(np.allclose(np.nansum(y, axis=1), whole, rtol=0.005) for whole in (1, 100)):
            return True
    if Heading.QUANTITY in map(classify, names):
        return False
    zeros, many = np.count_nonzero(y == 0, axis=0) / len(y), len(names) >= _MANY_COLUMNS
    if (np.floor(y) < y).any():  # such as cover in per cent
        return None if many and zeros.mean() > 1 / 3 else False
    flags = (np.fmax.reduce(y) == 1) & (np.count_nonzero(y == 1, axis=0) ** 2 / (2 * len(y)) > _TWOS)
    if flags.mean() > _FEW:
        return False
    if 3 * np.count_nonzero(zeros) < len(names):  # scaling would let one rare species decide the clusters
        return None if many and zeros.max() > 1 / 2 else False
    alone = spreads[widest] / _LONE_SPREAD > np.sort(spreads)[-2]
    return None if alone or (least[widest] > 0 and not (many and zeros.mean() > _FEW)) else True


def _varying(y: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.fmin.reduce(y) < np.fmax.reduce(y))


def _spreads(y: np.ndarray) -> np.ndarray:
    """Standard deviations, even of numbers whose squares would overflow."""
    largest = np.fmax.reduce(abs(y)).astype(np.float64)
    return np.nanstd(y / largest, axis=0) * largest


def scaling_weights(y: Any) -> np.ndarray:
    """Euclidean distance with these weights is in proportion to that of the standardized table."""
    y = y.toarray() if is_sparse(y) else y
    weights, varying = np.full(y.shape[1], 1.0), _varying(y)
    if len(varying):
        spreads = _spreads(y[:, varying])
        weights[varying] = (spreads.min() / spreads) ** 2
    return weights


def standardized(y: np.ndarray, centred: bool) -> np.ndarray:
    """Where only differences count, the origin is the median: a mean far from most rows costs digits."""
    varying, scaled = _varying(y), np.where(np.isnan(y), np.nan, 0.0)
    if len(varying):
        part = y[:, varying].astype(np.float64, copy=False)
        scaled[:, varying] = (part - (np.nanmean if centred else np.nanmedian)(part, axis=0)) / _spreads(part)
    return scaled
