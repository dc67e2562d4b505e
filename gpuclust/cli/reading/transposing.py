"""`--transpose`: cluster the file's columns."""

from argparse import Namespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.cli.messages import count, say
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.columns import Column
from gpuclust.cli.reading.frame import Frame, Variable
from gpuclust.cli.reading.headings import Heading
from gpuclust.cli.reading.sheet import Sheet


def turned_sheet(sheet: Sheet, options: Namespace) -> Sheet | None:
    """The cells turned, if the rows are to be read one by one: most columns hold text, or an option names a row."""
    columns = [Column(sheet, index, options.gaps) for index in range(len(sheet.names))]
    if any(column.is_vector or column.is_opaque for column in columns):
        return None
    typed = [name for name, _ in (*options.types, *options.levels)]
    named = [*typed, *options.columns, *options.exclude, *([options.id] if options.id not in (None, "none") else [])]
    body = [column for column in columns[1:] if column.index not in sheet.notes]
    if all(map(sheet.matches, named)) and 2 * sum(map(_has_text, body)) <= len(body):
        return None
    labelled = not columns[0].is_numeric or columns[0].heading > Heading.PLAIN
    body = body if labelled else [columns[0], *body]
    titles = columns[0].text.fill_null("").to_pylist() if labelled else [f"row{at + 1}" for at in range(sheet.height)]
    text = pa.concat_arrays([column.text for column in body])
    cells = [text.take(np.arange(row, len(text), sheet.height)) for row in range(sheet.height)]
    if not sheet.headed:
        return Sheet(titles, cells, separator=sheet.separator, headed=labelled, content=sheet.content)
    names, ids = [sheet.names[0] if labelled else "", *titles], pa.array([c.name for c in body], pa.large_string())
    return Sheet(names, [ids, *cells], separator=sheet.separator, keys=(0,), content=sheet.content)


def _has_text(column: Column) -> bool:
    return column.plain is None and not pc.all(pc.match_substring_regex(column.known, spelling.BARE)).as_py()


def turned_numbers(frame: Frame, headed: bool) -> Frame:
    """The quick way, for thousands of genes: the file was read as it lies, and holds only numbers."""
    names = frame.ids or [f"row{at + 1}" for at in range(frame.n)]
    ids = [variable.name for variable in frame.variables]
    say("turned", f"{count(len(ids), 'column')} clustered by {count(frame.n, 'row')}")
    variables = [Variable(name, "interval") for name in names]
    values = np.ascontiguousarray(frame.values.T)
    turned = Frame(len(ids), values, variables, content=frame.content)
    return turned._replace(ids=ids, id_name="id") if headed and len(set(ids)) > 1 else turned
