import csv
import io
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pytest
from pyarrow import parquet

from gpuclust.cli import main
from gpuclust.cli.arguments import build_parser
from gpuclust.cli.reading.table import read_table


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.reader(io.StringIO(self.out, newline="")))

    @property
    def ids(self):
        return [row[0] for row in self.rows[1:]]

    @property
    def labels(self):
        return [int(row[1]) for row in self.rows[1:]]

    @property
    def error(self):
        """The one line that a failure ends with."""
        assert self.status != 0
        assert self.out == ""
        last = self.err.splitlines()[-1]
        assert last.startswith("gpuclust: ")
        return last

    def said(self, topic):
        lines = self.err.replace("\n" + " " * 11, " ").splitlines()
        return "\n".join(line[11:] for line in lines if line.startswith(topic + ":"))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `gpuclust ARGUMENTS` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def cluster(command):
    """Runs `gpuclust cluster` on a file with this content."""

    def run(content, *arguments, name="table.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return command("cluster", name, *arguments)

    return run


@pytest.fixture
def read(tmp_path):
    """Reads a file with this content, or a Parquet file of this Arrow table."""

    def run(content, *arguments, name="table.csv"):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            parquet.write_table(content, path := path.with_suffix(".parquet"))
        elif content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(parser.parse_args(["cluster", str(path), *arguments]))

    parser = build_parser()
    return run


@pytest.fixture
def advice(read):
    """The options that the reader's refusal suggests, by flag, as they would be typed."""

    def run(content, cause, *arguments, **where):
        with pytest.raises(ValueError, match=cause) as refusal:
            read(content, *arguments, **where)
        found = re.findall(r"(--[a-z-]+)( '[^']*'| [,.](?= |$)| (?!or |if |for |to )[^ ]*[^ ,:)])?", str(refusal.value))
        return {flag: shlex.split(flag + value) for flag, value in reversed(found)}

    return run
