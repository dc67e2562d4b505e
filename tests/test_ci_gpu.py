"""`ci/gpu` gets few runs on a real GPU, so its rehearsal must keep working."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.marks import on_the_emulator

ROOT = Path(__file__).parents[1]


@pytest.mark.exhaustive
@on_the_emulator
def test_the_rehearsal(tmp_path):
    command = [sys.executable, ROOT / "ci/gpu", "--rehearse", tmp_path, "--only", "smoke", "goals", "sweep"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "not a GPU time" in run.stdout
    notes = {
        (note["step"], note["task"]): note
        for note in map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    }
    assert "tasks in 2 processes" in run.stdout  # the sticky error cost the first
    assert notes["smoke", "first contact"]["ok"]
    assert notes["goals", "ward, euclidean, 1,000,000 x 32"]["primitives"]["screen.scan"] > 0
    assert any(note.get("ratios") for note in notes.values())


def test_every_suite_of_the_benchmark_loads():
    run = subprocess.run(
        [sys.executable, "-m", "bench", "--list"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert "gpu/ward-normal-1000000x32" in run.stdout.split(), run.stderr


def test_the_tests_do_not_import_the_benchmarks():
    imports = "from bench", "import bench"
    lines = ((path, line) for path in (ROOT / "tests").rglob("*.py") for line in path.read_text("utf-8").splitlines())
    assert not [path for path, line in lines if line.lstrip().startswith(imports)]
