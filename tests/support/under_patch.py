"""Run another library's tests under `patch`: `python -m tests.support.under_patch REPORT FILE [pytest's options]`.

The patch comes after their imports, and takes jobs however small. The report has the tests that failed and how many
calls were ours.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import pytest

import gpuclust
from gpuclust.pairs.source import Pairs
from gpuclust.patching import functions


class Patched:
    def __init__(self):
        self.failed, self.counts = set(), Counter()

    def pytest_collection_finish(self):
        functions.LEAST_CELLS = functions.LEAST_PAIRS_A_ROW = 0
        making = Pairs.__init__
        Pairs.__init__ = lambda *arguments: self.counts.update(["ours"]) or making(*arguments)
        gpuclust.patch()

    def pytest_runtest_logreport(self, report):
        self.counts["passed"] += report.passed and report.when == "call"
        if report.failed:
            self.failed.add(report.head_line)


if __name__ == "__main__":
    report, *options = sys.argv[1:]
    pytest.main([*options, "-q", "-c", "/dev/null", "-p", "no:cacheprovider"], plugins=[plugin := Patched()])
    Path(report).write_text(json.dumps({"failed": sorted(plugin.failed), **plugin.counts}))
