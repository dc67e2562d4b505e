"""`--pairs`: from lines of two names and a score to one distance for each pair."""

from argparse import Namespace
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpuclust.cli.messages import count, say
from gpuclust.cli.reading import scores
from gpuclust.cli.reading.columns import Column, plain_word
from gpuclust.cli.reading.decimals import decimal_marks
from gpuclust.cli.reading.frame import Frame
from gpuclust.cli.reading.pair_columns import BIT_SCORE, find_pairs, pair_columns, program, similarity_hint

_COMBINED = {"mean": "their mean", "nearer": "the nearer", "farther": "the farther"}


def refuse_pairs(columns: list[Column], options: Namespace) -> None:
    """Without --pairs, the lines would be clustered as a table of two categories and a number."""
    if not (sides := find_pairs(columns)):
        return
    flags = "--pairs"
    with suppress(ValueError):  # what else is wrong is said once the option is given
        *names, score = pair_columns(columns, options)
        own = pc.equal(*(side.text for side in names)).fill_null(False).to_numpy(zero_copy_only=False)
        if options.similarity is None and score.plain is not None:
            flags += " --similarity" * bool(_sign(score.plain, own, score, columns))
    raise ValueError(
        f"columns {sides[0].name} and {sides[1].name} look like a list of pairs: pass {flags} to cluster the names, "
        "or --keep-all to cluster the lines themselves"
    )


def _sign(values: np.ndarray, own: np.ndarray, score: Column, columns: list[Column]) -> scores.Sign | None:
    return scores.sign_of_similarity(values[own], values[~own], similarity_hint(score, columns))


def read_pairs(columns: list[Column], options: Namespace) -> Frame:
    """A condensed vector if every pair is listed, and otherwise the upper triangle of a sparse matrix."""
    *sides, score = pair_columns(columns, options)
    writer = program(columns) if score.index == 2 else None
    if writer == "Mash" and options.similarity:
        raise ValueError("Mash writes distances: leave --similarity out, and give --height as a distance")
    names, ends = _numbered(sides)
    values, n = score.numbers(decimal_marks([score], options.decimal)[0], scores=True), len(names)
    if n < 2:
        raise ValueError("clustering needs at least two names, but the pairs have only one")
    say(
        "read", f"{count(len(values), 'line')} of pairs among {n:,} names" + (f", as {writer} writes" if writer else "")
    )
    say("pairs", f"{sides[0].name} and {sides[1].name}, scored by {score.name}")
    firsts: dict[str, str] = {}
    if twin := next((name for name in names if firsts.setdefault(plain_word(name), name) != name), None):
        say("note", f"names such as {firsts[plain_word(twin)]!a} and {twin!a} differ only in spelling, and stay two")
    own = ends[:, 0] == ends[:, 1]
    scores.refuse_similarities(_sign(values, own, score, columns), values[own], options)
    if not options.similarity and (negative := values < -scores.NOISE).any():
        raise score.fault(int(negative.argmax()), "is negative, which no distance is: correct it, or pass --similarity")
    distances, top = scores.as_distances(values, options)
    if blank := int(np.count_nonzero(np.isnan(values) & ~own)):
        say("missing", f"{count(blank, 'line')} with no score, taken as not listed")

    rows = np.flatnonzero(~own & ~np.isnan(values))
    preference = -columns[BIT_SCORE].numbers(".")[rows] if writer == "BLAST" else None
    first, second, distances = _combined(ends[rows], np.maximum(distances[rows], 0), preference, options.directions)
    listed = distances if len(distances) == n * (n - 1) // 2 else sparse.coo_array((distances, (first, second)), (n, n))
    return Frame(n, listed, [], names, "id", content="distances", top=top)


def _numbered(sides: list[Column]) -> tuple[list[str], np.ndarray]:
    """The names in the order in which they first appear, and each line's two positions among them."""
    for side in sides:
        if (row := pc.index(side.text.fill_null(""), "").as_py()) >= 0:
            raise ValueError(f"{side.sheet.place(row)}, column {side.name}: a pair needs two names")
    lines = len(sides[0].text)
    by_line = pa.concat_arrays([side.text for side in sides]).take(np.arange(2 * lines).reshape(2, -1).T.ravel())
    encoded = by_line.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().reshape(-1, 2)


def _combined(
    ends: np.ndarray, distances: np.ndarray, preference: np.ndarray | None, directions: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair once, in the order of a condensed vector. Of repeated lines, that of least `preference` counts."""
    one, other = ends.T
    keys = np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other).astype(np.int64) << 1 | (one > other)
    order = np.argsort(keys) if preference is None else np.lexsort((distances, preference, keys))
    keys, distances = keys[order], distances[order]
    if len(starts := _starts(keys)) < len(keys):
        best = "the nearest" if preference is None else "that with the highest bit score"
        say("repeats", f"{count(len(keys) - len(starts), 'line')} left out; of a pair's hits, {best} counts")
        distances = np.minimum.reduceat(distances, starts) if preference is None else distances[starts]
    pairs = keys[starts] >> 1
    starts = _starts(pairs)
    there, back = distances[starts], distances[np.append(starts, len(pairs))[1:] - 1]
    if (unlike := there != back).any():
        widest, how = abs(there[unlike] - back[unlike]).max(), _COMBINED[directions or "mean"]
        differ = f"two scores for {count(int(unlike.sum()), 'pair')}, up to {widest:.3g} apart"
        say("two ways", f"{differ}; {how} counts (see --directions)")
    return pairs[starts] >> 31, pairs[starts] & (1 << 31) - 1, scores.DIRECTIONS[directions or "mean"](there, back)


def _starts(keys: np.ndarray) -> np.ndarray:
    """Of the runs of equal keys."""
    return np.flatnonzero(np.diff(keys, prepend=-1))
