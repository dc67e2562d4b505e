import csv
import io
from pathlib import Path
from typing import NamedTuple

import pytest

from gpuclust.cli import main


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
        return "\n".join(line[11:] for line in self.err.splitlines() if line.startswith(topic + ":"))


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
