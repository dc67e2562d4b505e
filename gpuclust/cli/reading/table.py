"""From a file to the frame that is clustered: which columns are used, and as what."""

from argparse import Namespace
from collections import Counter, defaultdict

import numpy as np

from gpuclust.cli.messages import count, say, say_names, shortened
from gpuclust.cli.reading import distances, files, ids, strays
from gpuclust.cli.reading.arrays import read_array
from gpuclust.cli.reading.columns import Column
from gpuclust.cli.reading.decimals import decimal_marks
from gpuclust.cli.reading.frame import Frame, Variable
from gpuclust.cli.reading.pairs import read_pairs, refuse_pairs
from gpuclust.cli.reading.sheet import Sheet
from gpuclust.cli.reading.transposing import turned_numbers, turned_sheet

_NAMED = 50  # columns of the commonest kind that are listed by name; those of the other kinds all are
_NAMED_MISSING = 5
_BOOKKEEPING = {"GWEIGHT", "GORDER"}  # the columns in which Cluster 3.0 keeps its own settings


def read_table(options: Namespace) -> Frame:
    suffix = files.file_format(options)
    _settle_scores(options, suffix)
    if suffix in files.ARRAYS:
        return _checked_array(read_array(options, suffix), options)
    sheet = files.read_sheet(options, suffix)
    if sheet.height < (1 if options.transpose or options.pairs else 2):
        raise ValueError(f"clustering needs at least two rows, but the file has {sheet.height}")
    columns = _columns(sheet, options)
    if options.pairs:
        return read_pairs(columns, options)
    if not options.keep_all:
        refuse_pairs(columns, options)
    if options.metric == "precomputed" or (options.metric is None and sheet.content == "distances"):
        return distances.read_matrix(sheet, options)
    if options.metric is None and distances.is_matrix(sheet, options):
        raise ValueError(distances.MATRIX_ADVICE)
    if not options.transpose:
        return _interpret(sheet, columns, options)
    if turned := turned_sheet(sheet, options):
        return _interpret(turned, _columns(turned, options), options)
    return turned_numbers(_interpret(sheet, columns, options, only_numbers=True), sheet.headed)


def _settle_scores(options: Namespace, suffix: str) -> None:
    """The options about scores say that the file holds scores, unless a metric says that it holds a table."""
    if options.pairs or options.absent is not None or options.directions:
        if options.metric not in (None, "precomputed"):
            raise ValueError(f"--pairs, --absent and --directions are for scores, not for --metric {options.metric}")
        options.metric = "precomputed"
    elif options.similarity:
        options.metric = options.metric or "precomputed"
    if options.pairs and suffix in files.ARRAYS:
        raise ValueError(f"--pairs needs columns of names, which a {suffix} file does not have")
    if options.pairs and (unused := [f for f in ("transpose", "id", "types", "levels") if getattr(options, f)]):
        raise ValueError(f"--{unused[0]} does not apply to --pairs")


def _checked_array(frame: Frame, options: Namespace) -> Frame:
    if not isinstance(frame.values, np.ndarray):
        return frame
    if frame.content == "distances":
        return distances.completed(frame, options)
    if options.metric is None and distances.looks_like_matrix(frame.values):
        raise ValueError(distances.MATRIX_ADVICE)
    return frame


def _columns(sheet: Sheet, options: Namespace) -> list[Column]:
    return [Column(sheet, index, options.gaps) for index in range(len(sheet.names))]


def _interpret(sheet: Sheet, columns: list[Column], options: Namespace, only_numbers: bool = False) -> Frame:
    say("read", f"{count(sheet.height, 'row')}, {count(len(columns), 'column')}")
    kinds = {sheet.find(name, "--types"): kind for name, kind in options.types}
    levels = {sheet.find(name, "--levels"): order for name, order in options.levels}
    chosen = [sheet.find(name, "--columns") for name in options.columns]
    excluded = {sheet.find(name, "--exclude") for name in options.exclude}
    wanted = {*chosen, *kinds, *levels} - excluded
    key = ids.named_id(columns, options.id) if options.id else None
    offered = [index for index in dict.fromkeys(chosen or range(len(columns))) if index not in excluded]
    offered = [index for index in offered if index != key or index in wanted]

    doubts_matter = not (chosen or only_numbers or (options.id and key is None))
    labels = ids.find_labels(columns, wanted, set(offered) if doubts_matter else set())
    key = key if options.id else ids.choose_id(columns, labels, wanted)
    row_ids, id_name = ids.read_ids(None if key is None else columns[key])
    used = _usable([columns[i] for i in offered if i != key or i in wanted], wanted, labels, only_numbers)
    kinds = {index: "nominal" for index in labels if columns[index].is_numeric} | kinds  # such as a store's id
    if not options.keep_all:
        strays.refuse_headers(sheet, used)

    spelt = [column for column in used if kinds.get(column.index) != "nominal" and column.index not in levels]
    marks = dict(zip(spelt, decimal_marks(spelt, options.decimal), strict=True))
    variables, parts = [], []
    for column in used:
        variable, values = column.read(kinds.get(column.index), levels.get(column.index), marks.get(column, "."))
        parts.append(values.reshape(sheet.height, -1))
        variables += [variable._replace(asked_for=column.index in wanted)] * parts[-1].shape[1]
    frame = Frame(sheet.height, parts[0] if len(parts) == 1 else np.hstack(parts), variables, row_ids, id_name)
    frame = frame._replace(lines=sheet.lines, content="anything" if sheet.content == "distances" else sheet.content)
    if not options.keep_all and not any(column.is_vector for column in used):
        text = [c for c in columns if c.index == key or (c.is_text and not c.is_numeric)]
        frame = _without_summaries(frame, sheet, sorted(text, key=lambda column: column.index != key), only_numbers)
    _describe(frame)
    return frame


def _usable(offered: list[Column], wanted: set[int], labels: set[int], only_numbers: bool) -> list[Column]:
    """The columns to cluster by. The others are named in the report."""

    def why_not(column: Column) -> str | None:
        if only_numbers and not (column.is_vector or (column.is_numeric and column.index not in labels)):
            return "not measurements"
        if column.index in wanted:
            return None
        if column.name in _BOOKKEEPING:
            return "weights or order"
        if column.index in labels and (column.index in column.sheet.keys or column.is_naming):
            return "another id"
        return column.why_unusable()

    by_reason = defaultdict(list)
    for column in offered:
        by_reason[why_not(column)].append(column)
    used = by_reason.pop(None, [])
    for reason, columns in by_reason.items():
        say_names("left out", [column.name for column in columns], reason or "")
    if not used:
        raise ValueError("no column is left to cluster by: name some with --columns")
    return used


def _without_summaries(frame: Frame, sheet: Sheet, labels: list[Column], turned: bool) -> Frame:
    numeric = [at for at, variable in enumerate(frame.variables) if variable.kind == "interval"]
    numbers = frame.values if len(numeric) == len(frame.variables) else frame.values[:, numeric]
    strays.refuse_summaries(sheet, labels, numbers, turned)
    total = strays.total_column([frame.variables[at].name for at in numeric], numbers)
    if total is None or frame.variables[total := numeric[total]].asked_for:
        return frame
    say("left out", f"{frame.variables[total].name} (the sum of the other numbers)")
    variables = frame.variables[:total] + frame.variables[total + 1 :]
    return frame._replace(values=np.delete(frame.values, total, axis=1), variables=variables)


def _describe(frame: Frame) -> None:
    by_kind = defaultdict(list)
    widths: Counter[Variable] = Counter(frame.variables)
    for variable, width in widths.items():
        topic = {"symmetric": "yes/no", "interval": "numbers"}.get(variable.kind, variable.kind)
        by_kind[topic].append(variable.name + (f" ({width} values)" if width > 1 else ""))
    commonest = max(by_kind, key=lambda topic: len(by_kind[topic]))
    unlisted = by_kind.pop(commonest) if len(by_kind[commonest]) > _NAMED else []
    for topic, names in by_kind.items():
        say_names(topic, names)
    if unlisted:
        first, last = shortened([unlisted[0], unlisted[-1]])
        say_names(
            commonest, [f"all {'the other ' * bool(by_kind)}{len(unlisted):,} columns in use, from {first} to {last}"]
        )
    missing = np.isnan(frame.values).sum(axis=0)
    if total := int(missing.sum()):
        names = shortened(list(dict.fromkeys(frame.variables[at].name for at in np.flatnonzero(missing))))
        few = len(names) == 1 or (len(names) <= _NAMED_MISSING and len(", ".join(names)) < 70)
        say("missing", f"{count(total, 'cell')}, in {', '.join(names) if few else count(len(names), 'column')}")
