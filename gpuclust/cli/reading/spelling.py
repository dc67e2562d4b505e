"""How people write numbers, missing values and dates. The public patterns suit both Python's `re` and Arrow's RE2."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

MISSING_TEXT = "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?"
_SPREADSHEET_ERRORS = "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"
MISSING_NUMBERS = *MISSING_TEXT, *_SPREADSHEET_ERRORS, "na", "n.a.", "NAN", "-nan", "."
DASHES = "-", "--", "*", "\N{EN DASH}", "\N{EM DASH}"  # what people put in the half of a matrix that they leave out

_TRIED = 100  # cells
_MINUS = "\N{MINUS SIGN}"
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_DIGIT = "0-9\N{FULLWIDTH DIGIT ZERO}-\N{FULLWIDTH DIGIT NINE}"
_SIGN = f"[-+{_MINUS}]?"
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_CURRENCY = "$€£¥₹₽₩₺"
_MONEY = f"(?:[{_CURRENCY}]|USD|EUR|GBP|JPY|CHF|CNY|INR|CAD|AUD|R[$]|US[$]) ?"
_FIGURES = f"[.,]?[{_DIGIT}](?:[{_DIGIT}.,\N{FULLWIDTH FULL STOP}{_SPACERS}]*[{_DIGIT}])?[.]?{_EXPONENT}"
_UNIT = f"[{_SPACERS}]?[%°µ/²³A-Za-z{_CURRENCY}]{{1,12}}[23.]?"

BARE = f"^{_SIGN}{_FIGURES}$"  # digits and their punctuation
NUMBER_LIKE = f"^[-+{_MINUS}(<>~≤≥ ]*(?:{_MONEY}{_SIGN})?{_FIGURES}(?:{_UNIT})?[-+)]?$"  # or a bound
AMOUNT = f"^(?P<sign>{_SIGN})(?P<before>(?:{_MONEY})?)(?P<figures>{_SIGN}{_FIGURES})(?P<after>(?:{_UNIT})?)$"
CLASS = r"^(?:[<>≤≥]|[0-9]+(?:st|nd|rd|th)$|[0-9]+\+$|[0-9]+\. +[A-Za-z])"  # a bound, a place, a numbered answer

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", "(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_DATES = (
    r"\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}",
    r"\d{1,2}:\d\d(?:[ap]m)?",
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:\d+(?:st|nd|rd|th)?[-/. ]*)?{_MONTH_NAME}[-/., ]*\d+[a-z]*,?",
    rf"\d+(?:st|nd|rd|th)?[-/. ]+{_MONTH_NAME}",
    rf"\d{{1,2}}\.?[- ](?:de )?[^\d ,;]{{3,10}}[- ](?:de )?{_YEAR}",  # a month's name in another language
    rf"{_YEAR}(?:[-/m]{_MONTH}|[- ]?[qw]\d\d?|年\d.*|{_MONTH}{_DAY}[T_ -]\d+z?)|(?:{_MONTH}[-/]|q[1-4][- ]){_YEAR}",
)
DATE = f"(?i)^(?:{'|'.join(_DATES)})(?:[ T:].*)?$"
_YEAR_LAST = f"(?:(?:{_DAY}|[1-9]){_MONTH}|(?:{_MONTH}|[1-9]){_DAY}){_YEAR}"  # a number loses its leading zero
DAY_IN_FIGURES = rf"^(?:{_YEAR}{_MONTH}{_DAY}(?:\d\d){{0,3}}|{_YEAR_LAST})(?:\.0)?$"  # such as 20240131
MONTH_IN_FIGURES = f"^{_YEAR}{_MONTH}$"


def _separators(mark: str) -> str:
    return f"[{_SPACERS}{',' if mark == '.' else '.'}]"


def _number(mark: str) -> str:
    """A number with this decimal mark, and perhaps with its thousands set apart."""
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_separators(mark)}[0-9]{{3}})+)"
    return f"^{_SIGN}(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}$"


_VOTING = re.compile(AMOUNT), re.compile(_number(".")), re.compile(_number(","))


def decimal_votes(cells: Iterable[str], plain: bool) -> tuple[int, int, list[str]]:
    """How many cells are numbers only with a decimal point, how many only with a comma, and those like 1,234.

    A column of `plain_numbers` has no vote for a comma, so its first for a point settles it.
    """
    affixed, point, comma = _VOTING
    points, commas, either = 0, 0, []
    for cell in cells:
        if (parts := affixed.match(cell.strip("()"))) and ("." in (figures := parts["figures"]) or "," in figures):
            as_point, as_comma = bool(point.match(figures)), bool(comma.match(figures))
            points += as_point and not as_comma
            commas += as_comma and not as_point
            if as_point and as_comma:
                either.append(figures)
            if plain and points:
                break
    return points, commas, either


def plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The quick way, for a column that a program wrote."""
    try:
        cells[:_TRIED].cast(pa.float64(), safe=False)  # Arrow words an error for every cell that fails
        return cells.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        return None


def read_numbers(cells: pa.Array, mark: str) -> tuple[pa.Array, str]:
    """The numbers, null where a cell is not one, and the unit or currency that all cells share."""
    if mark == "." and (numbers := plain_numbers(cells)) is not None:
        return numbers, ""
    cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")  # as accountants write a negative
    parts = pc.extract_regex(cells, AMOUNT)
    sign, before, figures, after = parts.flatten()
    units = pc.unique(_join(before, after).drop_null()).to_pylist()
    unit = units[0].strip() if len(units) == 1 else ""
    cells = _join(sign, figures) if unit else cells
    cells = pc.if_else(pc.match_substring_regex(cells, _number(mark)), cells, None)
    cells = pc.replace_substring_regex(cells, _separators(mark), "")
    return pc.replace_substring(pc.replace_substring(cells, mark, "."), _MINUS, "-").cast(pa.float64()), unit


def _join(left: pa.Array, right: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(left, right, pa.scalar("", left.type))
