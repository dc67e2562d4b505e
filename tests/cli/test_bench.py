"""`gpuclust bench`."""

import pytest

import gpuclust
from gpuclust.cli import bench
from tests.cuda import emulated
from tests.cuda.marks import on_the_emulator


@pytest.fixture(autouse=True)
def _small_jobs(monkeypatch):
    monkeypatch.setattr(bench, "JOBS", (bench.Job("ward", 600, 4), bench.Job("average", 900, 4, "cosine")))
    monkeypatch.setattr(bench, "_MOST_SCIPY_ROWS", 60)
    monkeypatch.setattr(bench, "_MOST_REPEATS", 1)


def table(outcome):
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in outcome.out.splitlines() if "|" in line
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def timed(row):
    return [name for name in ("GPU", "CPU", "SciPy") if row[name].endswith("s")]


def test_without_a_gpu_it_gives_the_other_two(command, monkeypatch):
    monkeypatch.setattr("gpuclust.backends.cuda.why_unusable", lambda like: "no NVIDIA driver was found")
    outcome = command("bench", "--shrink", 10)
    small, large = table(outcome)
    assert (outcome.status, timed(small), timed(large)) == (0, ["CPU", "SciPy"], ["CPU"])
    assert (small["Job"], small["Trees"]) == ("ward, euclidean, 60 x 4", "same")
    assert large["Trees"].endswith("neighbours are right")
    assert "no NVIDIA driver" in outcome.out


@on_the_emulator
def test_with_a_gpu_it_gives_all_three(command):
    with emulated():
        outcome = command("bench", "--shrink", 10)
    small, large = table(outcome)
    assert (outcome.status, timed(small), timed(large)) == (0, ["GPU", "CPU", "SciPy"], ["GPU", "CPU"])
    assert small["Trees"] == large["Trees"] == "same"
    assert "cuda: usable, CPU emulator" in outcome.out


def test_a_wrong_tree_fails_the_command(command, monkeypatch):
    linkage = gpuclust.linkage
    monkeypatch.setattr(gpuclust, "linkage", lambda *job, **options: linkage(*job, **options) * [1, 1, 1.001, 1])
    outcome = command("bench", "--shrink", 10)
    assert outcome.status == 1
    assert "the trees disagree for ward, euclidean, 60 x 4; average" in outcome.err
