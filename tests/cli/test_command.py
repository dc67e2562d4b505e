"""The command as a whole: `demo`, `info`, help, and life without the extras."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuclust
from gpuclust.cli import demo
from tests.support.samples import NUMBERS

ROOT = Path(__file__).parents[2]


def start(code, **streams):
    return subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, text=True, stderr=subprocess.PIPE, **streams)


@pytest.mark.parametrize("rows", [2, 300])
def test_demo(command, rows):
    sizes = command("demo", "--rows", rows).out.split("cluster sizes:")[1].split()
    assert (len(sizes), sum(map(int, sizes))) == (min(rows, 8), rows)


def test_info(command):
    out = command("info").out
    assert out.startswith(f"gpuclust {gpuclust.__version__}")
    assert re.search(r"^cpu: usable, \d+ cores, .* free\ncuda: \w", out, re.MULTILINE)


def test_the_manual_has_every_option(command):
    flags = set(re.findall(r"--[a-z-]+", command("cluster", "--help").out)) - {"--help"}
    assert len(flags) > 20
    assert flags == set(re.findall(r"--[a-z][a-z-]+", (ROOT / "docs/cli.md").read_text("utf-8"))) - {"--help"}


def test_an_interrupt_is_quiet(command, monkeypatch):
    def interrupt(options):
        raise KeyboardInterrupt

    monkeypatch.setattr(demo, "run", interrupt)
    assert command("demo") == (130, "", "")


def test_without_the_extras():
    code = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "matplotlib", "pandas", "distributed", "cupy"]))
        from gpuclust.cli import main
        print(main(["info"]), main(["demo", "--rows", "50"]), main(["cluster", "table.csv"]))
    """
    out, err = start(code, stdout=subprocess.PIPE).communicate()
    assert out.endswith("0 0 1\n")
    assert re.fullmatch(r'gpuclust: .* needs pyarrow.*pip install "\.\[cli\]".*\n', err)


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [("matplotlib", ["--plot", "t.png"], "cli"), ("distributed", ["--scheduler", "tcp://127.0.0.1:0"], "dask")],
)
def test_a_missing_extra_is_named(cluster, monkeypatch, module, arguments, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in cluster(NUMBERS, *arguments).error


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdin")
def test_in_a_pipeline_whose_reader_has_left():
    code = "from gpuclust.cli import main; raise SystemExit(main(['cluster', '/dev/stdin', '--clusters', '2']))"
    with start(code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(NUMBERS)
        process.stdin.close()
        assert process.stderr.read().endswith("sizes:     3 3\n")
    assert process.returncode == 141
