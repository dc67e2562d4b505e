"""Whether a sheet is a list of pairs, and which of its columns hold the two names and the score."""

from argparse import Namespace
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.cli.messages import joined, option
from gpuclust.cli.reading.columns import Column
from gpuclust.cli.reading.headings import Heading, nearness

_FRONT = 4  # the names are among this many first columns
_HEADINGS = "source target", "from to", "query subject", "query target", "query hit", "query reference", "i j", "u v"
BIT_SCORE = 11  # BLAST's last column


def program(columns: list[Column]) -> Literal["Mash", "FastANI", "BLAST"] | None:
    """Each writes two names and a score, and then columns of its own."""
    rest = columns[3:]
    if len(rest) < 2 or not all(column.is_text for column in columns) or columns[2].plain is None:
        return None
    if len(rest) == 2 and pc.all(pc.match_substring_regex(rest[1].distinct, r"^\d+/\d+$")).as_py():
        return "Mash" if rest[0].plain is not None else None  # a p-value, and the shared hashes
    if columns[0].sheet.headed or columns[0].is_numeric or columns[1].is_numeric or not columns[2].plain.max() <= 100:
        return None
    if len(rest) == 2:  # the fragments that were mapped, and all of them
        mapped, whole = (column.plain if column.is_whole else np.nan for column in rest)
        return "FastANI" if np.all(mapped <= whole) and columns[2].plain.min() > 50 else None  # type: ignore[operator]
    counts, scores = columns[3 : BIT_SCORE - 1], columns[BIT_SCORE - 1 : BIT_SCORE + 1]
    is_blast = len(scores) == 2 and all(c.is_whole for c in counts) and all(c.plain is not None for c in scores)
    return "BLAST" if is_blast and not scores[0].plain.max() > 10 else None  # type: ignore[union-attr]


def pair_columns(columns: list[Column], options: Namespace) -> tuple[Column, Column, Column]:
    """The two names and the score."""
    sheet = columns[0].sheet
    chosen = [columns[sheet.find(name, "--columns")] for name in options.columns]
    if len(chosen) == len(set(chosen)) == 3:
        return chosen[0], chosen[1], chosen[2]
    if len(chosen) > 1:
        raise ValueError("with --pairs, --columns names the score, or the two names and the score")
    excluded = {sheet.find(name, "--exclude") for name in options.exclude}
    rest = [c for c in columns if c.index not in excluded and c not in chosen and not (c.is_vector or c.is_opaque)]
    rest = rest[1:] if len(rest) + len(chosen) > 3 and rest[0].heading == Heading.ROW_NAMES else rest
    texts = [column for column in rest[:3] if not column.is_numeric]
    first, second, *_ = texts if len(texts) > 1 else (len(rest) > 3 and find_pairs(rest)) or [*rest, None, None]
    scores = chosen or [c for c in rest if c not in (first, second) and c.is_numeric and not c.is_empty]
    if first is None or second is None or not scores:
        raise ValueError("--pairs needs two columns of names and one of numbers: see --columns, --sep and --header")
    named = [column for column in scores if nearness(column.name)]
    if sheet.headed and len(scores) > 1 and not named:
        choices = " or ".join(option("--columns", joined([column.name])) for column in scores)
        raise ValueError(f"several columns could be the score: pass {choices}")
    return first, second, (named or scores)[0]


def similarity_hint(score: Column, columns: list[Column]) -> str | None:
    """What says, apart from their values, that the scores are similarities."""
    if score.index == 2 and (writer := program(columns)) in ("FastANI", "BLAST"):
        return f"look like {writer}'s identities"
    return f"are headed {score.name}" if nearness(score.name) == "similarity" else None


def find_pairs(columns: list[Column]) -> tuple[Column, Column] | None:
    """The two columns of names, if each row of the sheet says how near two things are."""
    if program(columns):
        return columns[0], columns[1]
    front = [column for column in columns[:_FRONT] if not (column.is_vector or column.is_opaque)]
    return next((pair for pair in combinations(front, 2) if _are_pairs(*pair, columns)), None)


def _are_pairs(first: Column, second: Column, columns: list[Column]) -> bool:
    """Both draw on one set of names, or are headed so, and hardly a pair comes twice."""
    if any(c.is_date or c.is_empty for c in (first, second)):
        return False
    others = [c for c in columns if c not in (first, second) and c.heading != Heading.ROW_NAMES]
    n, narrow = len(first.cells), len(others) == 1
    if not any(column.is_numeric and not column.is_empty for column in others):
        return False
    headed = narrow and f"{first.name} {second.name}".casefold() in _HEADINGS
    if first.plain is not None or second.plain is not None:
        if not (narrow and first.is_whole and second.is_whole):
            return False
        if not (headed or first.heading >= Heading.KEY or _is_triangle(first.plain, second.plain, others[0].plain)):
            return False
    elif any(not column.is_numeric and column.is_text and len(column.distinct) == n for column in others[:2]):
        return False  # each row has a name of its own
    elif (
        narrow
        and first.name[:-1] == second.name[:-1] != "column"
        and first.name[-1] + second.name[-1] in ("12", "ab", "AB")
    ):
        headed = len(first.name) > 2  # doc1 and doc2, but not Q1 and Q2
    shared = pc.sum(pc.is_in(first.distinct, second.distinct)).as_py() or 0
    sizes = len(first.distinct), len(second.distinct)
    if not headed and (sum(sizes) - shared < 3 or 2 * shared < min(sizes) or sizes[0] == n):
        return False
    return len(pa.table([first.text, second.text], ["a", "b"]).group_by(["a", "b"]).aggregate([])) >= 0.9 * n


def _is_triangle(first: Any, second: Any, values: np.ndarray | None) -> bool:
    """Of numbered things: pairs in one order only, or all pairs, with zero from each to itself. A grid is neither."""
    own, things = first == second, len(np.union1d(first, second))
    if values is None or len(first) < 6 or values[own].any():
        return False
    one_order = (first <= second).all() or (first >= second).all()
    return len(first) in (things * (things - 1), things**2) or bool(one_order and len(first) > things)
