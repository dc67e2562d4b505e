"""From rows of cells to a sheet: the lines above the table, the header, and rows of the wrong length."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median_low

from gpuclust.cli.arguments import SEPARATORS
from gpuclust.cli.messages import count, say, spans
from gpuclust.cli.reading import spelling
from gpuclust.cli.reading.headings import Heading, classify
from gpuclust.cli.reading.sheet import Row, Sheet, gather
from gpuclust.cli.reading.triangles import is_staircase, read_triangle
from gpuclust.inputs.errors import listed

HEAD = 100  # rows that the layout is read from
_BARE, _NUMBER_LIKE = re.compile(spelling.BARE), re.compile(spelling.NUMBER_LIKE)
_MISSING = {"", *spelling.MISSING_NUMBERS}


def lay_out(rows: Iterator[Row], separator: str | None, options: Namespace, quoted: bool = False) -> Sheet:
    """`quoted` says that the first two lines start with a quote, as R writes a header and a row's name."""
    head = list(islice(rows, HEAD))
    if not head:
        raise ValueError("the file has no rows")
    if len(head) > 3 and head[0][1][0].strip() in ("#1.2", "#1.3"):
        return _read_gct(head, rows, separator, options)
    if is_staircase(head):
        head += rows
        if sheet := read_triangle(head):
            return sheet._replace(separator=separator)
        head, rows = head[:HEAD], iter(head[HEAD:])
    while all(cells[0].startswith("#") for _, cells in head[-HEAD // 2 :]) and (more := list(islice(rows, HEAD))):
        head += more
    width = usual_width([cells for _, cells in head if not cells[0].startswith("#")] or [c for _, c in head])[0]
    head = _below_titles(head, width, options)
    if len(head) == 1 and not options.pairs:
        raise ValueError(f"clustering needs at least two rows, but the file has only line {head[0][0]}")
    if headed := options.header or (options.header is None and _has_header(head, width, options.pairs)):
        names, head = _names(head, width, separator, quoted or bool(options.header)), head[1:]
    else:
        say("header", f"none, so line {head[0][0]} is data (--header if it names the columns)")
        names = [f"column{column + 1}" for column in range(width)]
    return gather(names, _evened(chain(head, rows), names, separator))._replace(separator=separator, headed=headed)


def usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(0, 0))


def _read_gct(head: list[Row], rows: Iterator[Row], separator: str | None, options: Namespace) -> Sheet:
    """The second line counts the rows and columns of numbers, and in version 1.3 those of their descriptions."""
    (line, sizes), names = head[1], [name.strip() for name in head[2][1]]
    sizes = " ".join(sizes).split()
    if len(sizes) not in (2, 4) or not all(map(str.isdecimal, sizes)):
        raise ValueError(f"line {line} of a GCT file must count its rows and columns: correct it, or pass --skip 1-2")
    height, _, described, describing = [*map(int, sizes), 1, 0][:4]
    sheet = gather(names, _evened(islice(chain(head[3:], rows), describing, None), names, separator))
    if sheet.height != height and not options.skip:
        raise ValueError(
            f"line {line} promises {count(height, 'row')}, but the file has {sheet.height:,}: correct it if the file "
            "is whole"
        )
    notes = tuple(range(1, min(1 + described, len(names))))
    return sheet._replace(separator=separator, keys=(0,), notes=notes, content="one unit")


def _below_titles(head: list[Row], width: int, options: Namespace) -> list[Row]:
    def is_title(cells: list[str]) -> bool:
        if cells[0].startswith("#") and len(cells) != width:
            return True
        return width > 1 and (len(cells) < width - 1 or not any(cells[1:]))

    titles = 0
    while options.header is not False and titles < len(head) - 2 and is_title(head[titles][1]):
        titles += 1
    if titles:
        lines, (line, top) = spans(line for line, _ in head[:titles]), head[titles]
        if not head[0][1][0].startswith("#") and all(map(_BARE.match, top)) and not options.header:
            raise ValueError(
                f"the lines above line {line} have too few cells to be its header: check the separator (--sep), or "
                f"leave them out with --skip {lines}"
            )
        say("skipped", f"line {lines}, above the table")
    return head[titles:]


def _numberness(cell: str) -> int:
    return 2 if _BARE.match(cell) else bool(_NUMBER_LIKE.match(cell))


def _is_above_header(top: list[str], rows: list[list[str]]) -> bool:
    """Whether this is a row of headings that each span several columns, with the columns' own names below."""
    if not any(cell and not name for name, cell in zip(top[1:], rows[0][1:], strict=True)):
        return False
    return all(cell not in rest and not _numberness(cell) for cell, *rest in zip(*rows, strict=True) if cell)


def _has_header(head: list[Row], width: int, pairs: bool) -> bool:
    """Whether the first row names the columns. Taking a row for the header, or the reverse, would go unnoticed."""
    line, top = head[0][0], [cell.strip() for cell in head[0][1]]
    if len(top) != width:
        return True
    numbered = [name for name in top if name] == list(map(str, range(width - (not top[0]))))  # as pandas heads columns
    if pairs and not numbered and any(_BARE.match(name) or name in spelling.MISSING_NUMBERS for name in top):
        return False  # it has a score
    rows = [cells for _, cells in head[1:] if len(cells) == width]
    if len(rows) > 2 and _is_above_header(top, rows):
        raise ValueError(
            f"line {line} leaves columns unnamed that line {head[1][0]} seems to name: pass --skip {line}, or "
            "--header if it is the only header"
        )
    numbers, words, recurring = [], [], 0
    for name, column in zip(top, zip(*rows, strict=True), strict=False):
        known = [cell for cell in map(str.strip, column) if cell not in _MISSING]
        if not known or name in _MISSING:
            continue
        if not (usual := median_low(map(_numberness, known))):
            words.append(name)
            recurring += any(name in row for row in rows)
        elif _numberness(name) < usual:
            return True
        else:
            numbers.append(name)
    whole = [int(name) for name in numbers if name.isdecimal()]
    counting = len(whole) == len(numbers) > 1 and whole == sorted(set(whole))  # like years or time points
    if numbers and not counting and (recurring or not words) and (top[0] or not all(row[0] for row in rows)):
        return False
    if not recurring and (not numbers or (classify(top[0]) > Heading.PLAIN and (words or not top[0]))):
        return True
    if counting and words and not recurring and whole[0] >= 1500 and whole[-1] <= 2200:
        return True
    if _is_hollow([top, *rows]):
        return False
    raise ValueError(
        f"line {line} ({listed(top)}) could be column names or a row of data: pass --header or --no-header"
    )


def _is_hollow(rows: list[list[str]]) -> bool:
    """Whether these could be the first rows of a matrix of distances, with or without their names."""
    size = len(rows[0]) - (named := not _BARE.match(rows[0][0]))
    if len(rows) != min(size, HEAD) or size < 3:
        return False
    return all(re.fullmatch(r"0[.,]?0*(e\+0+)?", cells[named + at].strip()) for at, cells in enumerate(rows))


def _names(head: list[Row], width: int, separator: str | None, vouched: bool) -> list[str]:
    """A header that is one cell short is R's, which gives the rows' names no heading."""
    line, names = head[0][0], [" ".join(cell.split()) for cell in head[0][1]]
    if len(names) == width - 1:
        if not any(cells[-1].strip() for _, cells in head[1:]):
            return [*names, ""]
        firsts = [cells[0].strip() for _, cells in head[1:]]
        counted = firsts == [str(row + 1) for row in range(len(firsts))] and width > 2
        named = not any(map(_BARE.match, firsts)) or separator in ("\t", " ")
        plausible = counted or (named and classify(names[0]) <= Heading.PLAIN)
        if vouched or (plausible and len(set(firsts)) == len(firsts)):
            return ["", *names]
        raise ValueError(
            f"line {line} has {count(len(names), 'name')} for {width} columns: add the missing name, pass --header "
            "if the first column names the rows, or name another separator with --sep"
        )
    while len(names) > width and not names[-1]:
        names.pop()
    return names


def _evened(rows: Iterable[Row], names: list[str], separator: str | None) -> Iterator[Row]:
    """Forgive a row its trailing separators, or their lack, and nothing else."""
    width = len(names)
    for row in rows:
        line, cells = row
        if len(cells) == width:
            yield row
        elif any(map(str.strip, cells[width:])) or any(names[len(cells) :]):
            name = next((name for name, symbol in SEPARATORS.items() if symbol == separator), repr(separator))
            raise ValueError(
                f"line {line} has {count(len(cells), 'cell')} where the table has {width}, with {name} as the "
                f"separator: correct the line, leave it out with --skip {line}, or name another separator with --sep"
            )
        else:
            yield line, (cells + [""] * width)[:width]
