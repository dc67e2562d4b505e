"""Findings as plain sentences."""

import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.inputs.frames import Frame
from gpuclust.tree.description.contrasts import Kind, contrasts
from gpuclust.tree.description.table import Data

_EMBEDDING_COLUMNS = 32  # from this many unnamed columns of numbers, one of them is unlikely to mean anything
_TEXTS = 50_000  # whose words are counted
_TEXT_LENGTH = 1000  # characters of each
_LEAST_WORD_SCORE = 0.15  # a broad topic has many words, each in a few of its texts
_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def in_words(data: Data, atoms: np.ndarray, groups: sparse.csr_array, top: int) -> tuple[list[list[Any]], list[str]]:
    """For each group, as `contrasts` takes them: the columns that set it apart, and a sentence."""
    count = groups.shape[0]
    columns: list[list[Any]] = [[] for _ in range(count)]
    phrases: list[list[str]] = [[] for _ in range(count)]
    for group, column, level, kind, _, inside, outside in contrasts(data.values, atoms, groups, top).tolist():
        name = column if data.column_names is None else data.column_names[column]
        columns[group].append(name)
        subject = f"column {name}" if isinstance(name, int | np.integer) else str(name)
        where = "" if phrases[group] else " elsewhere"
        phrases[group].append(_phrase(data, subject, column, level, kind, inside, outside).format(where))
    if _is_embedding(data) and data.row_names is not None:
        phrases = _shared_words(data.row_names, atoms, groups, top + 2) or phrases
    sizes = groups @ np.bincount(atoms, minlength=groups.shape[1])
    nothing = "" if data.values is None else "no single column sets it apart"
    return columns, [
        "; ".join(parts) or ("all the rows" if size == len(atoms) else nothing)
        for parts, size in zip(phrases, sizes, strict=True)
    ]


def _phrase(data: Data, subject: str, column: int, level: int, kind: int, inside: float, outside: float) -> str:
    """With a ``{}`` where "elsewhere" may go."""
    if kind == Kind.NUMBER:
        *words, write = _QUANTITIES[data.times.get(column)]
        figures = write(inside, outside)
        head, tail = f"{words[inside < outside]} {subject}", "average " + " vs ".join(figures)
    else:
        if kind == Kind.BINARY:
            value = _label(int(inside > outside), getattr(data.values, "dtype", None) == np.bool_)
            inside, outside = (inside, outside) if inside > outside else (1 - inside, 1 - outside)
        elif kind == Kind.CATEGORY:
            source = data.values.columns[column]
            value = _label(source.labels[level], source.holds == "truths")
        else:
            value = "missing" if kind == Kind.MISSING else "present"
        head, tail = f"{subject}: {_how_often(inside, outside)} {value}", f"{percent(inside)} vs {percent(outside)}"
    return head.replace("{", "{{").replace("}", "}}") + f" ({tail}{{}})"


def _label(label: Any, truth: bool) -> str:
    if truth:
        return "yes" if label else "no"
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _how_often(inside: float, outside: float) -> str:
    if inside > outside:
        return "always" if inside == 1 else "mostly" if inside > 0.5 else "more often"
    return "never" if inside == 0 else "rarely" if inside < 0.15 else "less often"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _numbers(first: float, second: float) -> list[str]:
    """With three digits, or as many more as show their difference."""
    largest, apart = max(abs(first), abs(second)), abs(first - second)
    if not apart or not 1e-4 <= largest < 1e15:
        return [f"{value:.3g}" for value in (first, second)]
    decimals = max(2 - math.floor(math.log10(largest)), 1 - math.floor(math.log10(apart)), 0)
    return [f"{value:z,.{decimals}f}" for value in (first, second)]


def _dates(first: float, second: float) -> list[str]:
    style = "%Y-%m-%d" if abs(first - second) > 2 * _UNITS["days"] else "%Y-%m-%d %H:%M:%S"
    return [(_EPOCH + timedelta(seconds=value)).strftime(style) for value in (first, second)]


def _durations(first: float, second: float) -> list[str]:
    unit = next((unit for unit, seconds in _UNITS.items() if max(abs(first), abs(second)) >= 2 * seconds), "seconds")
    return [f"{figure} {unit}" for figure in _numbers(first / _UNITS[unit], second / _UNITS[unit])]


_QUANTITIES: dict[str | None, tuple[str, str, Callable[[float, float], list[str]]]] = {
    None: ("higher", "lower", _numbers),
    "date": ("later", "earlier", _dates),
    "duration": ("longer", "shorter", _durations),
}


def _is_embedding(data: Data) -> bool:
    values = data.values
    if isinstance(values, Frame):
        numeric = all(column.labels is None and column.values.dtype.kind == "f" for column in values.columns)
    else:
        numeric = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    stems = {str(name).rstrip("0123456789") for name in data.column_names or ()}  # "dim_0", "dim_1" are no names
    return numeric and values.shape[1] >= _EMBEDDING_COLUMNS and len(stems) <= 1


def _shared_words(names: np.ndarray, atoms: np.ndarray, groups: sparse.csr_array, top: int) -> list[list[str]]:
    """Where the rows' names are texts, the words that are frequent in each group and not elsewhere."""
    from sklearn.feature_extraction.text import CountVectorizer

    rows = np.random.default_rng(0).permutation(len(names))[:_TEXTS]
    texts = [str(name)[:_TEXT_LENGTH] for name in names[rows]]
    found: list[list[str]] = [[] for _ in range(groups.shape[0])]
    if sum(" " in text for text in texts) * 2 < len(texts):
        return []
    counter = CountVectorizer(binary=True, stop_words="english", token_pattern=r"\b[^\W\d_]\w+\b")
    if not any(map(counter.build_analyzer(), texts)):
        return []
    counts = sparse.csr_array(counter.fit_transform(texts))
    vocabulary = counter.get_feature_names_out()
    for group, word, _, _, _, inside, outside in contrasts(
        counts, atoms[rows], groups, top, _LEAST_WORD_SCORE
    ).tolist():
        if inside > outside:
            found[group].append(f"{vocabulary[word]} ({percent(inside)})")
    return [["typical words: " + ", ".join(words) if words else "mixed, with no typical words"] for words in found]
