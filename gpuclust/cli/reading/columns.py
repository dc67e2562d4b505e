"""What one column is, and its values as numbers."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.cli.messages import joined, option, say
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.frame import Variable
from gpuclust.cli.reading.headings import Heading, classify, names_a_date
from gpuclust.cli.reading.sheet import Sheet
from gpuclust.inputs import columns as library
from gpuclust.inputs.errors import listed
from gpuclust.inputs.kinds import infer_kind

_YES_NO, _TRUE_FALSE = {"yes": 1, "y": 1, "no": 0, "n": 0}, {"true": 1, "t": 1, "false": 0, "f": 0}
_TRUTHS = _YES_NO | _TRUE_FALSE | {"1": 1, "0": 0, "1.0": 1, "0.0": 0}
_NO_YES = "no", "yes"
_TICKS = {"x", "yes", "y", "true", "checked", "selected", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"}
_NUMBER_TYPES = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
_MANY = 20  # distinct values, beyond which a column where most values differ holds names rather than categories
_LEAST_DATE = 20_000  # a spreadsheet's day in 1954; under a date's heading, less is a day of the year or a duration
_LEAST_UNIX_TIME = 5e8  # in 1985


class Column:
    """One column of a sheet. Each fact about it is worked out on first use, since a file may have thousands."""

    def __init__(self, sheet: Sheet, index: int, missing: Sequence[str] | None) -> None:
        self.sheet, self.index, self.name, self.missing = sheet, index, sheet.title(index), missing
        self.heading = classify(self.name if index else sheet.names[0])  # only the first may go unnamed
        if index in sheet.keys:
            self.heading = Heading.ROW_NAMES
        cells = sheet.columns[index]
        self.cells = cells.cast(pa.large_string()) if cells.type in (pa.string(), pa.string_view()) else cells
        self.type = self.cells.type
        self.is_text = pa.types.is_large_string(self.type)
        self._could_be_plain = self.is_text or any(test(self.type) for test in _NUMBER_TYPES)
        self.is_vector = hasattr(self.type, "value_field")
        self.is_opaque = not self.is_vector and (pa.types.is_nested(self.type) or "binary" in str(self.type))

    @cached_property
    def text(self) -> pa.Array:
        return pc.utf8_trim_whitespace(self.cells.cast(pa.large_string()))

    def _without(self, words: Sequence[str]) -> pa.Array:
        return pc.if_else(pc.is_in(self.text, pa.array(["", *words], self.text.type)), None, self.text)

    @cached_property
    def _untouched(self) -> pa.Array | None:
        """The numbers, if the cells need no tidying to be read as such."""
        return spelling.plain_numbers(self.cells) if self._could_be_plain and not self.missing else None

    @cached_property
    def known(self) -> pa.Array:
        """The text, with nulls for everything that is missing among numbers."""
        return self._without([*spelling.MISSING_NUMBERS, *(self.missing or ())])

    @cached_property
    def distinct(self) -> pa.Array:
        return pc.unique(self.known).drop_null()

    @cached_property
    def plain(self) -> np.ndarray | None:
        """The numbers, if they are stored as such or are all written as programs write them. Missing ones are NaN."""
        if not self._could_be_plain:
            return None
        numbers = spelling.plain_numbers(self.known) if self._untouched is None else self._untouched
        return None if numbers is None else numbers.to_numpy(zero_copy_only=False)

    @cached_property
    def is_date(self) -> bool:
        if self.plain is None:
            return _share(self.distinct, spelling.DATE) > 0.5 if self.is_text else pa.types.is_temporal(self.type)
        if not (self.is_whole and (least := np.nanmin(self.plain)) >= _LEAST_DATE):
            return False
        if names_a_date(self.name, least >= _LEAST_UNIX_TIME) or _share(self.distinct, spelling.DAY_IN_FIGURES) > 0.6:
            return True
        return len(self.distinct) > 3 and _share(self.distinct, spelling.MONTH_IN_FIGURES) == 1

    @cached_property
    def is_numeric(self) -> bool:
        """Whether it is meant as numbers, although some cells may not be. 1st, 2nd and 3rd are not; nor are <5, >5."""
        if self.plain is not None:
            return True
        if not self.is_text or self.is_date:
            return False
        numbers = self.distinct.filter(pc.match_substring_regex(self.distinct, spelling.NUMBER_LIKE))
        share = len(numbers) / len(self.distinct) if len(numbers) else 0
        if not share or max(share, pc.mean(pc.is_in(self.known.drop_null(), numbers)).as_py()) < 0.5:
            return False
        return _share(self.distinct, spelling.CLASS) < share

    @cached_property
    def is_empty(self) -> bool:
        if self.plain is not None:
            return bool(np.isnan(self.plain).all())
        return pc.all((self.known if self.is_text else self.cells).is_null(nan_is_null=True)).as_py()

    @cached_property
    def is_whole(self) -> bool:
        return self.plain is not None and not (self.is_empty or (np.floor(self.plain) < self.plain).any())

    @cached_property
    def is_naming(self) -> bool:
        """Whether its values tell rows apart rather than group them."""
        known = len(self.known) - self.known.null_count
        return len(self.distinct) == known or len(self.distinct) > max(_MANY, known / 2)

    @property
    def _tidy(self) -> pa.Array:
        """Of a text column: `known`, but perhaps with NaN spelt out."""
        return self.known if self._untouched is None else self.cells

    def marked_numbers(self) -> pa.Array:
        """The cells that may show which decimal mark the file has."""
        if not (self.is_text and self.is_numeric):
            return pa.nulls(0)
        return self._tidy.filter(pc.match_substring(self._tidy, ".")) if self.is_whole else self._tidy.drop_null()

    def why_unusable(self) -> str | None:
        """Why the column says nothing about which rows are alike."""
        if self.index in self.sheet.notes:
            return "descriptions"
        if self.is_vector:
            return None
        if self.is_opaque:
            return f"of type {self.type}"
        if self.is_empty:
            return "empty"
        if self.is_date:
            return "dates or times"
        if self.is_numeric or self._is_tick_box():
            return None
        if len(self.distinct) == 1:
            return "the same text throughout"
        return "names or free text" if self.is_naming and not self._is_binary() else None

    def _is_tick_box(self) -> bool:
        """Whether it has a mark where the answer is yes, and is empty where it is no."""
        if self.is_numeric or not self.is_text or len(self.distinct) != 1:
            return False
        mark = self.distinct[0].as_py().casefold()
        empty = pc.sum(pc.equal(self.text, "").fill_null(True)).as_py()
        return (mark in _TICKS or mark == self.name.casefold()) and 0 < empty == self.known.null_count

    def read(self, kind: str | None, levels: Sequence[str] | None, mark: str) -> tuple[Variable, np.ndarray]:
        """As this kind, or as what it seems to be. The values have shape (n,), or (n, d) for a column of vectors."""
        if self.is_opaque:
            raise ValueError(f"column {self.name} holds {self.type}: pass {option('--exclude', self.name)}")
        if levels is None and kind in (None, "ordinal") and getattr(self.type, "ordered", False):
            levels = self.cells.dictionary.cast(pa.string()).to_pylist()
        holds, values, labels = self._values(kind, levels, mark)
        if kind is None or levels is not None or self.is_vector:
            kind = infer_kind(library.Column(self.name, holds, values))
        return Variable(self.name, kind, tuple(labels)), values

    def _values(self, kind: str | None, levels: Sequence[str] | None, mark: str) -> tuple[Any, np.ndarray, Any]:
        """What the column holds, in the library's words; its values as numbers; and what those stand for."""
        if self.is_vector:
            return "numbers", self._vectors(), ()
        if levels is not None:
            return "grades", self._positions(levels), levels
        if kind in (None, "symmetric", "asymmetric") and self._is_tick_box():
            say("note", f"{self.name} is read as a tick box, so an empty cell means no")
            return "truths", self.known.is_valid().cast(pa.float64()).to_numpy(), _NO_YES
        if kind in ("symmetric", "asymmetric") or (kind is None and not self.is_numeric and self._is_binary()):
            return "truths", self._truths(), _NO_YES
        if kind == "nominal" or (kind is None and not self.is_numeric):
            return "categories", *self._categories(as_written=kind is not None or not self.is_text)
        if kind == "ordinal" and not self.is_numeric:
            example = ",".join(self.distinct[:3].to_pylist())
            raise ValueError(f"give the order of {self.name}'s levels, as in {self._option('--levels', example)}")
        if kind is None and (row := self.padded_row) is not None:
            raise self.fault(row, f"looks like a code: pass {self.as_kind('nominal')}, or {self.as_kind('interval')}")
        return "numbers", self.numbers(mark), ()

    def _option(self, flag: str, value: str) -> str:
        return option(flag, f"{self.name}={value}")

    def as_kind(self, kind: str) -> str:
        return self._option("--types", kind)

    def fault(self, row: int, complaint: str) -> ValueError:
        return ValueError(f"{self.sheet.place(row)}, column {self.name}: {self.text[row].as_py()!r} {complaint}")

    @cached_property
    def padded_row(self) -> int | None:
        """The first row with a whole number like 007."""
        if not (self.is_text and self.is_whole):
            return None
        return _first(pc.match_substring_regex(self._tidy, "^0[0-9]+$"))

    def numbers(self, mark: str, scores: bool = False) -> np.ndarray:
        """The `scores` of pairs may be infinite, and cannot be categories."""
        if self.plain is not None and (mark == "." or not self.is_text):
            numbers, unit = self.plain, ""
        else:
            cells, unit = spelling.read_numbers(self.known, mark)
            if (row := _first(pc.and_(cells.is_null(), self.known.is_valid()))) is not None:
                raise self.fault(row, f"is not a number: {self._remedies(row, mark, scores)}")
            numbers = cells.to_numpy(zero_copy_only=False)
        if not scores and (infinite := np.isinf(numbers)).any():
            row = int(infinite.argmax())
            raise self.fault(row, f"is infinite: correct it, or pass {option('--gaps', self.text[row].as_py())}")
        if unit:
            say("note", f"{self.name} is read as numbers, without its {unit!r}")
        return numbers

    def _remedies(self, row: int, mark: str, scores: bool) -> str:
        cell = self.text[row].as_py()
        missing = option("--gaps", joined([*(self.missing or ()), cell]))
        remedies = f"pass {missing} to read it as a missing value"
        remedies += "" if scores else f", or {self.as_kind('nominal')} for categories"
        if re.match(spelling.BARE, cell) and ("," if mark == "." else ".") in cell:
            return f"the decimal mark is {mark!r}; correct the cell, {remedies}"
        if self.index == 0 and len(self.distinct) == len(self.cells):
            remedies += f", or {option('--id', self.name)} if it names the rows"
        if self.sheet.lines is None:
            return f"correct it, or {remedies}"
        line = self.sheet.lines[row]
        heading = f" (--skip {line - 1} if this line has the column names)" if row == 0 and line > 1 else ""
        return f"correct it, leave its line out with --skip {line}{heading}, or {remedies}"

    def _vectors(self) -> np.ndarray:
        lengths = pc.list_value_length(self.cells).fill_null(0).to_numpy()
        if (row := _first(pa.array((lengths != lengths.max()) | (lengths == 0)))) is not None:
            raise ValueError(
                f"row {row}, column {self.name}: a list of {lengths[row]} values, not {lengths.max() or 'more'}"
            )
        values = self.cells.flatten()
        if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
            raise ValueError(f"column {self.name} holds lists of {values.type}: pass {option('--exclude', self.name)}")
        return values.to_numpy(zero_copy_only=False).reshape(len(lengths), -1)

    @cached_property
    def _words(self) -> tuple[list[str], np.ndarray]:
        """The distinct answers, and each row's index among them: -1 if it is missing."""
        encoded = self._without(spelling.MISSING_TEXT if self.missing is None else self.missing).dictionary_encode()
        words = [" ".join(unicodedata.normalize("NFC", word).split()) for word in encoded.dictionary.to_pylist()]
        coded = len(words) > 1 and all(re.fullmatch("[A-Z]{2,5}", word) for word in words) and not _are_truths(words)
        if coded and self.missing is None and (row := _first(pc.equal(self.text, "NA"))) is not None:
            raise self.fault(row, "could be missing or a code like the others: pass --gaps NA, or --gaps '' to keep it")
        return words, encoded.indices.fill_null(-1).to_numpy()

    def _recode(self, codes: Sequence[float]) -> np.ndarray:
        return np.array([*codes, np.nan])[self._words[1]]

    def _folded(self) -> list[str]:
        return [word.casefold() for word in self._words[0]]

    def _is_binary(self) -> bool:
        return _are_truths(self._words[0])

    def _lookup(self, words: Sequence[str], codes: dict[str, int], complaint: str) -> np.ndarray:
        if unknown := [index for index, word in enumerate(words) if word not in codes]:
            raise self.fault(int(np.argmax(self._words[1] == unknown[0])), complaint)
        return self._recode([codes[word] for word in words])

    def _truths(self) -> np.ndarray:
        return self._lookup(self._folded(), _TRUTHS, f"is not yes or no, 1 or 0: pass {self.as_kind('nominal')}")

    def _positions(self, levels: Sequence[str]) -> np.ndarray:
        exact = set(self._words[0]) <= set(levels)
        codes = {level if exact else level.casefold(): position for position, level in enumerate(levels)}
        words = self._words[0] if exact else self._folded()
        return self._lookup(words, codes, f"is not one of its --levels ({listed(levels)})")

    def _categories(self, as_written: bool) -> tuple[np.ndarray, list[str]]:
        """People vary the case of words, but in short codes such as Aa and AA it may be the whole meaning."""
        words = self._words[0]
        if (row := _first(pc.match_substring_regex(self.text, r"[\x00-\x08]"))) is not None:
            raise self.fault(row, "holds a control character: correct it, or name the file's --encoding")
        keys = words if as_written else [plain_word(word) for word in words]
        firsts: dict[str, str] = {}
        twins = [
            (firsts[key], word) for key, word in zip(keys, words, strict=True) if firsts.setdefault(key, word) != word
        ]
        if twins:
            pair, apart = "{!r} and {!r}".format(*twins[0]), f"{self.as_kind('nominal')} keeps them apart"
            if max(map(len, keys)) <= 2:
                raise ValueError(
                    f"column {self.name} has both {pair}: spell them alike if they are one answer; {apart}"
                )
            say("note", f"in {self.name}, spellings such as {pair} are one answer ({apart})")
        codes = {key: code for code, key in enumerate(sorted(firsts))}
        return self._recode([codes[key] for key in keys]), [firsts[key] for key in codes]


def plain_word(word: str) -> str:
    """What the spellings of one word have in common."""
    return unicodedata.normalize("NFKC", word).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").rstrip(".")


def _are_truths(words: Sequence[str]) -> bool:
    """Letters are truths only beside their own opposites: Y, T, F and N are four codes, and T and t two alleles."""
    folded = {word.casefold() for word in words}
    if any(len(word) == 1 for word in folded):
        paired = folded <= _YES_NO.keys() or folded <= _TRUE_FALSE.keys()
        return paired and (len(folded) > 1 or len(words) == 1)
    return folded <= _TRUTHS.keys()


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0.0


def _first(flags: pa.Array) -> int | None:
    row = pc.index(flags, True).as_py()
    return None if row < 0 else row
