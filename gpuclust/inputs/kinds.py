"""The kinds of column that Gower's coefficient tells apart, and the one place where a column's is inferred."""

import re

import numpy as np

from gpuclust.inputs.columns import Column, is_number
from gpuclust.inputs.errors import DataError, at_column

KINDS = ("interval", "nominal", "ordinal", "symmetric", "asymmetric", "log", "rank")
# Booleans are symmetric, since that is what they come to when a file or an array holds them as words or as 0 and 1.
_USUAL = {"numbers": "interval", "truths": "symmetric", "text": "nominal", "categories": "nominal", "grades": "ordinal"}
_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")  # in any country's style
_CODE = re.compile(r"\s*[-+]?\d+\s*")


def infer_kind(column: Column) -> str:
    """Refuses text that looks like measurements, since one stray cell must not turn those into categories."""
    if column.holds == "text" and (strays := _strays(column)):
        advice = f"; make it numeric, with NaN for missing values, or pass types={{{column.name!r}: 'nominal'}}"
        raise DataError(at_column(column.name), " looks like numbers, but ", *column.first_cell(strays), advice)
    return _USUAL[column.holds]


def _strays(column: Column) -> list[int]:
    """If most cells are numerals, the positions of the labels that most need explaining. Whole ones may be codes."""
    labels = column.labels or ()
    numerals = np.array([is_number(label) or bool(_NUMERAL.fullmatch(str(label))) for label in labels], bool)
    if (
        not labels
        or not np.nansum(column.recoded(numerals)) * 2 >= np.count_nonzero(column.values == column.values) > 0
    ):
        return []
    words = [at for at, label in enumerate(labels) if isinstance(label, str)]
    fractions = [at for at in words if not _CODE.fullmatch(labels[at])]
    return np.flatnonzero(~numerals).tolist() or fractions or (words if any(map(is_number, labels)) else [])
