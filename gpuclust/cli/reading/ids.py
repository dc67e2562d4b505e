"""Which columns label the rows rather than measure them, and which of those is the id."""

from collections.abc import Collection

import numpy as np

from gpuclust.cli.messages import count, option, say
from gpuclust.cli.reading.columns import Column
from gpuclust.cli.reading.headings import Heading, stem

_SERIAL = 4.5  # repeats that chance would give, beyond which having none is telling; 1 to 10 just reaches it
_LONG_COUNT = 100  # rows; a dose, a day or a percentage seldom counts further
_FAR = 1000  # ids start anywhere, but a measurement that is this large does not rise in steps of one
_MANY_ROWS = 20


def find_labels(columns: list[Column], settled: Collection[int], asked: Collection[int]) -> set[int]:
    """The columns of labels, but for those settled by options. A doubtful one stops the run if it is among `asked`."""
    if len(columns) == 1:
        return set()
    leading = next((c.index for c in columns if not (c.heading == Heading.ROW_NAMES and c.is_numeric)), 0)
    verdicts = {c.index: _is_label(c, c.index == leading) for c in columns if c.index not in settled}
    labels = {index for index, verdict in verdicts.items() if verdict}
    doubtful = [columns[index] for index, verdict in verdicts.items() if verdict is None and index in asked]
    if doubtful and len(columns) - len(labels) > 1:
        column = doubtful[0]
        raise ValueError(
            f"column {column.name} could number the rows or measure them: pass {option('--id', column.name)} or "
            f"{option('--exclude', column.name)} if it is an id, or {column.as_kind('interval')} to cluster by it"
        )
    return labels


def _is_label(column: Column, leading: bool) -> bool | None:
    """A name or a pattern of values alone is seldom enough. None says that there is no telling."""
    heading = column.heading
    if heading == Heading.ROW_NAMES and not column.is_vector:
        return True
    if column.is_vector or column.is_opaque or column.is_empty or column.is_date:
        return False
    if column.plain is None:
        return heading >= (Heading.SUBJECT if column.is_numeric else Heading.NUMBERING)
    if not column.is_whole:
        return None if heading == Heading.ID else False
    if heading >= Heading.KEY:
        return True
    if heading == Heading.SUBJECT:
        return len(column.distinct) > 2 or column.is_naming
    return _numbers_rows(column, column.plain, leading)


def _numbers_rows(column: Column, numbers: np.ndarray, leading: bool) -> bool | None:
    """`_is_label` for whole numbers under a name that leaves it open."""
    n, least, most = len(numbers), numbers.min(), numbers.max()
    if not 0 <= least <= most < np.inf:
        return False
    hinted, steps = column.heading == Heading.NUMBERING, np.diff(numbers)
    if most - least < n - 1 or len(np.unique(numbers)) < n:
        return None if hinted and leading and n >= _MANY_ROWS and (steps >= 0).all() else False
    counts, rises = bool((steps == 1).all()), bool((steps > 0).all())
    if column.padded_row is not None or (counts and least >= _FAR and n > 2):
        return True
    if column.heading == Heading.QUANTITY:
        return False
    repeats_by_chance = n * (n - 1) / 2 / (most - least + 1)
    serial = repeats_by_chance >= (_SERIAL if rises or most <= n or (leading and n >= _MANY_ROWS) else 2 * _SERIAL)
    banded = rises and least >= _FAR and most / 1.1 < least and n > 3  # such as 61617, 61620, 61633
    if hinted and (counts or serial or banded):
        return True
    if counts and serial and leading and (n > _LONG_COUNT or not column.sheet.headed):
        return True
    large = most >= _FAR and (numbers % 10).any() and not _is_in_a_series(column)  # in any order
    in_front = hinted or (n > 5 and (large or (counts and least <= 1)))
    return None if serial or banded or (leading and in_front) else False


def _is_in_a_series(column: Column) -> bool:
    """Whether the file names the next column alike, as x1 and x2."""
    after = column.sheet.names[column.index + 1 : column.index + 2]
    return column.sheet.headed and [stem(name) for name in after] == [stem(column.name)]


def choose_id(columns: list[Column], labels: Collection[int], settled: Collection[int]) -> int | None:
    """Of the columns that tell the rows apart: by its name, then text before numbers, then the first."""

    def fits(column: Column) -> bool:
        if column.is_vector or column.is_opaque or column.is_empty or column.index in column.sheet.notes:
            return False
        if column.index in labels and column.heading >= Heading.ID:
            return True
        if column.is_numeric and not (column.index in labels or column.is_date):
            return False
        if column.index == 0 and column.index in labels:  # such as genes, some with several rows
            return column.is_naming or len(column.distinct) > min(_MANY_ROWS, len(column.cells) / 2)
        return column.is_naming and len(column.distinct) >= 0.9 * len(column.cells)

    def merit(column: Column) -> tuple[bool, int, bool]:
        automatic = column.heading == Heading.ROW_NAMES and column.is_whole and column.index not in column.sheet.keys
        telling = column.heading > Heading.NUMBERING or (column.heading > Heading.PLAIN and column.name.isalpha())
        return not automatic, column.heading * telling, not (column.is_numeric or column.is_date)

    fitting = [column for column in columns if column.index not in settled and len(columns) > 1 and fits(column)]
    return max(fitting, key=merit).index if fitting else None


def named_id(columns: list[Column], name: str) -> int | None:
    sheet = columns[0].sheet
    return None if name == "none" and name not in sheet.names else sheet.find(name, "--id")


def read_ids(column: Column | None) -> tuple[list[str] | None, str]:
    """The ids, and their heading in the output."""
    say("id", "the row number, from 0" if column is None else column.name)
    if column is None:
        return None, "row"
    if column.is_vector or column.is_opaque:
        raise ValueError(f"column {column.name} holds {column.type}, which cannot name the rows")
    ids = column.text.fill_null("").to_pylist()
    if repeats := len(ids) - len(set(ids)):
        say("note", f"{count(repeats, 'row')} with the id of an earlier row; every row is kept, in the file's order")
    name = column.sheet.names[column.index]
    return ids, "id" if name in ("", "cluster", "__index_level_0__") else name
