"""The command's options and their help."""

import argparse
import codecs
import csv
import io
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import gpuclust
from gpuclust.inputs.kinds import KINDS
from gpuclust.rules import RULES

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}  # the earlier wins a tie
_BACKENDS = "auto", "cpu", "cuda"

_CLUSTER = """\
Cluster the rows of a table. The result is CSV with the columns <id>,cluster.
Every choice that is made for you is printed on standard error.

With no options: Ward linkage, on Gower's distance if the table has categories,
and the number of clusters by silhouette."""
_EXAMPLES = """\
examples:
  gpuclust cluster table.csv --out labels.csv --report clusters.html
  gpuclust cluster genes.tsv --metric pearson --clusters 6 --tree genes.nwk
  gpuclust cluster vectors.npy --metric cosine --height 0.1 --min-size 2
  gpuclust cluster ani.tsv --pairs --similarity --height 95
  gpuclust cluster survey.csv --types zip=nominal --levels use=never,weekly,daily"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gpuclust: {message} (see {self.prog} --help)\n")


def _whole(least: int, *words: str) -> Callable[[str], Any]:
    def parse(text: str) -> int | str:
        if text not in words and not (text.isdecimal() and int(text) >= least):
            raise argparse.ArgumentTypeError(" or ".join([f"needs a whole number of at least {least}", *words]))
        return text if text in words else int(text)

    return parse


class Score(NamedTuple):
    """A distance or a similarity, as it was typed."""

    value: float
    percent: bool


def _score(text: str) -> Score:
    with suppress(ValueError):
        if not math.isnan(value := float(text.removesuffix("%"))):
            return Score(value, text.endswith("%"))
    raise argparse.ArgumentTypeError(f"needs a number such as 0.05 or 95%, not {text!r}")


def _items(text: str) -> list[str]:
    """A list separated by commas. An item that holds one goes in double quotes."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), [])]


class Lines(list[range]):
    """Runs of line numbers."""

    def __contains__(self, number: object) -> bool:
        return any(number in run for run in self)


def _lines(text: str) -> list[range]:
    runs = []
    for item in _items(text):
        first, dash, last = (part.strip() for part in item.partition("-"))
        start = _whole(1)(first)
        runs.append(range(start, (_whole(start)(last) if last else sys.maxsize if dash else start) + 1))
    return runs


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name or not value:
        raise argparse.ArgumentTypeError(f"needs NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _types(text: str) -> list[tuple[str, str]]:
    pairs = [_assignment(item) for item in ([text] if text.count("=") == 1 else _items(text))]
    if unknown := [kind for _, kind in pairs if kind not in KINDS]:
        raise argparse.ArgumentTypeError(f"unknown kind {unknown[0]!r}; choose from {', '.join(KINDS)}")
    return pairs


def _levels(text: str) -> tuple[str, list[str]]:
    name, _, order = text.partition("=")
    if len(levels := _items(order)) < 2 or len(set(levels)) < len(levels):
        raise argparse.ArgumentTypeError("needs COLUMN=LOWEST,...,HIGHEST, with each level once")
    return name.strip(), levels


def _parameter(text: str) -> tuple[str, int | float | str]:
    name, value = _assignment(text)
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        return name, value


def _separator(text: str) -> str:
    if len(symbol := SEPARATORS.get(text, text.replace(r"\t", "\t"))) != 1:
        raise argparse.ArgumentTypeError(f"needs one character, or one of {', '.join(SEPARATORS)}")
    return symbol


def _encoding(text: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), text)  # which refuses codecs that are not for text
        return "utf-8-sig" if codecs.lookup(text).name == "utf-8" else text
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _path(*suffixes: str) -> Callable[[str], Path]:
    def parse(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"the name must end in {' or '.join(suffixes)}")
        return Path(text)

    return parse


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gpuclust", description=gpuclust.__doc__)
    parser.add_argument("--version", action="version", version=gpuclust.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    cluster = commands.add_parser(
        "cluster",
        help="cluster the rows of a table in a file",
        usage="%(prog)s FILE [options]",
        description=_CLUSTER,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    cluster.add_argument(
        "file", type=Path, metavar="FILE", help="text such as CSV (perhaps .gz), .xlsx, .parquet, .h5ad or .npy"
    )
    for add_group in (_add_clustering, _add_scores, _add_outputs, _add_columns, _add_text, _add_machine):
        add_group(cluster)
    demo = commands.add_parser("demo", help="cluster built-in data, and print the time and the cluster sizes")
    demo.add_argument("--rows", type=_whole(2), default=30_000, help="how many points (default: %(default)s)")
    demo.add_argument("--backend", choices=_BACKENDS, default="auto")
    bench = commands.add_parser("bench", help="time this machine's GPU, its CPU and SciPy, in about a minute")
    bench.add_argument("--shrink", type=_whole(1), default=1, metavar="F", help="divide the number of rows by F")
    run = commands.add_parser(
        "run",
        help="run a Python script, with SciPy's and scikit-learn's clustering replaced by ours",
        usage="%(prog)s SCRIPT [ARGS]",
    )
    run.add_argument("script", nargs=argparse.PARSER, metavar="SCRIPT", help="the script, and then its own arguments")
    commands.add_parser("info", help="versions, usable back ends and free memory")
    return parser


def _add_clustering(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("clustering")
    add = group.add_argument
    add("--method", type=str.lower, choices=RULES, metavar="M", help=", ".join(RULES))
    add("--metric", type=str.lower, metavar="M", help="euclidean, cosine, pearson, jaccard, gower, precomputed, ...")
    add(
        "--param",
        type=_parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="of the metric or method, such as p=3",
    )
    add(
        "--scale",
        action=argparse.BooleanOptionalAction,
        help="standardize the columns (default: if their units differ; with --method, --metric or --height it asks)",
    )
    cut = group.add_mutually_exclusive_group().add_argument
    cut("--clusters", type=_whole(1, "auto", "stable"), metavar="K", help="how many, auto (the default) or stable")
    cut("--height", type=_score, metavar="H", help="join rows and clusters that are at most this far apart")
    add("--min-size", type=_whole(1), metavar="N", help="rows of smaller clusters get the label -1")


def _add_scores(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("distances and similarities").add_argument
    add("--pairs", action="store_true", help="each line has two names and a score, as from Mash, FastANI or BLAST")
    add(
        "--similarity",
        action=argparse.BooleanOptionalAction,
        help="the scores, --height and --absent are similarities or percentages: higher is nearer",
    )
    add("--absent", type=_score, metavar="D", help="the score of the pairs that have none")
    add(
        "--directions",
        choices=("mean", "nearer", "farther"),
        help="which counts, if A to B and B to A differ (default for --pairs: mean)",
    )


def _add_outputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, metavar="FILE", help="the labels as CSV (default: standard output)")
    add("--tree", type=_path(".npy", ".nwk"), metavar="FILE", help="SciPy's linkage matrix (.npy) or Newick (.nwk)")
    add("--plot", type=_path(".png", ".svg", ".pdf"), metavar="FILE", help="a dendrogram (.png, .svg or .pdf)")
    add("--report", type=_path(".html", ".htm"), metavar="FILE", help="a web page to explore the clusters on (.html)")
    add("--describe", type=_whole(0), default=10, metavar="N", help="describe the N largest clusters (default: 10)")


def _add_columns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--id", metavar="COLUMN", help="the column that names the rows, or none")
    add("--columns", type=_items, action="extend", default=[], metavar="A,B", help="use only these")
    add("--exclude", type=_items, action="extend", default=[], metavar="A,B", help="do not use these")
    add("--types", type=_types, action="extend", default=[], metavar="A=KIND,...", help=", ".join(KINDS))
    add(
        "--levels",
        type=_levels,
        action="append",
        default=[],
        metavar="A=LOW,...,HIGH",
        help="the order of a column's answers; repeat it for each such column",
    )
    add("--gaps", type=_items, action="extend", metavar="X,Y", help="cells that mean no value (default: NA, n/a, ...)")
    add("--transpose", action="store_true", help="cluster the file's columns instead of its rows")
    add(
        "--keep-all",
        "--keep-last",
        action="store_true",
        help="use what looks like totals, a second header, a constant column or a list of pairs as it is",
    )
    add("--sheet", metavar="NAME", help="a sheet of a workbook, or a layer or obsm entry of an .h5ad file")


def _add_text(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("text files (the layout is worked out unless you give it)").add_argument
    add("--sep", type=_separator, metavar="S", help=f"a character, or {', '.join(SEPARATORS)}")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--skip", type=_lines, action="extend", default=Lines(), metavar="N,A-B", help="leave out these lines")
    add("--encoding", type=_encoding, default="utf-8", metavar="E", help="default: %(default)s")


def _add_machine(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where it runs")
    place = group.add_mutually_exclusive_group().add_argument
    place("--backend", choices=_BACKENDS, default="auto", metavar="B", help=", ".join(_BACKENDS))
    place("--scheduler", metavar="ADDRESS", help="build the tree on a Dask cluster, such as tcp://127.0.0.1:8786")
    group.add_argument("--memory-limit", metavar="SIZE", help="working memory, such as 2GB")
    group.add_argument("--jobs", type=_whole(1), metavar="N", help="CPU threads (default: every core)")
