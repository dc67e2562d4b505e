"""Whether a point or a comma marks the decimals, and whether a comma marks anything of the kind."""

import numpy as np
import pyarrow.compute as pc

from gpuclust.cli.messages import say
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.columns import Column

_SAMPLED_CELLS = 20_000  # from which the mark is read
_CHOICE = "(?:[1-9]|[12][0-9])"  # the number of a box that can be ticked


def decimal_marks(columns: list[Column], given: str | None) -> list[str]:
    """Each column's own evidence decides. Without any, a cell like 0,5 elsewhere settles those like 1,234."""
    votes = [_votes(column, max(_SAMPLED_CELLS // len(columns), 10)) for column in columns]
    own = ["," if commas > points else "." if points else None for points, commas, _ in votes]
    if given:
        return ["." if mark == "." and c.plain is not None else given for c, mark in zip(columns, own, strict=True)]
    found = set(own) - {None}
    _refuse_lists([column for column, mark in zip(columns, own, strict=True) if mark == ","], "." in found)
    beside_whole = any(c.is_whole and not either for c, (_, _, either) in zip(columns, votes, strict=True))
    for column, mark, (_, _, either) in zip(columns, own, votes, strict=True):
        if mark is None and either and found != {","} and _is_doubtful(column, either, found, beside_whole):
            row = pc.index(pc.match_substring(column.text, either[0]), True).as_py()
            raise column.fault(row, "could have a decimal or a thousands mark: pass --decimal . or --decimal ,")
    if "," in found:
        say("note", "numbers are read with a decimal comma" + (" in the columns that have one" if "." in found else ""))
    return [mark or ("," if found == {","} else ".") for mark in own]


def _votes(column: Column, most: int) -> tuple[int, int, list[str]]:
    if column.plain is not None and column.sheet.separator is None:  # stored as numbers, not spelt out
        return not column.is_whole, 0, []
    cells = column.marked_numbers()
    sample = (cells[row].as_py() for row in range(0, len(cells), len(cells) // most + 1))
    return spelling.decimal_votes(sample, column.plain is not None)


def _is_doubtful(column: Column, either: list[str], found: set[str | None], beside_whole: bool) -> bool:
    """1.010 is taken at its word, unless it stands among or beside whole numbers, or the file hints at commas."""
    commas, separator = any("," in cell for cell in either), column.sheet.separator
    if len(found) > 1 or (not found and (commas or separator == ";" or (beside_whole and separator != ","))):
        return True
    unmarked = column.known.filter(pc.match_substring_regex(column.known, "^-?[1-9][0-9]{0,2}$"))
    if commas or not len(unmarked):
        return False
    whole = np.median(abs(unmarked.cast("float64").to_numpy()))
    marked = np.median([abs(float(cell.lstrip("\N{MINUS SIGN}"))) for cell in either])
    return bool(whole > 10 * marked or any(cell.endswith("0") for cell in either))


def _refuse_lists(columns: list[Column], points_elsewhere: bool) -> None:
    """Of columns with cells like 1,2. Surveys write two ticked boxes so."""
    pairs = [_choices(column) for column in columns]
    for column, choices in zip(columns, pairs, strict=True):
        separator = column.sheet.separator
        if choices is None:
            doubtful = points_elsewhere and separator == ","
        else:
            firsts, seconds = ({pair[side] for pair in choices} for side in (0, 1))
            alone = {int(cell) for cell in column.distinct.to_pylist() if cell.isdecimal()}
            ordered = (
                len(seconds) > 1
                and all(a < b for a, b in choices)
                and 2 * len(seconds & (firsts | alone)) >= len(seconds)
            )
            doubtful = points_elsewhere or ordered or (separator != ";" and None not in pairs)
        if doubtful:
            raise column.fault(
                pc.index(pc.match_substring(column.text, ","), True).as_py(),
                f"could be a decimal number or a list: pass --decimal , for a number, or {column.as_kind('nominal')}",
            )


def _choices(column: Column) -> list[tuple[int, int]] | None:
    """The pairs in the column, if each cell is the number of a box or of two."""
    if not pc.all(pc.match_substring_regex(column.distinct, f"^{_CHOICE}(?:,{_CHOICE})?$")).as_py():
        return None
    pairs = [(int(a), int(b)) for a, comma, b in (cell.partition(",") for cell in column.distinct.to_pylist()) if comma]
    return None if any(a == b for a, b in pairs) else pairs
