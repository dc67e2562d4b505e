"""The manual's examples run and print what it says, and its reference is complete. Sphinx checks the links."""

import logging
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import gpuclust

ROOT = Path(__file__).parents[1]
# tests/cli/test_examples.py runs the worked examples, and the recipes have tests of their own.
ELSEWHERE = {*ROOT.glob("docs/examples/*.md"), ROOT / "docs/internals/extending.md"}
PAGES = {*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")} - ELSEWHERE


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def case(page):
    marks = [pytest.mark.slow, *([pytest.mark.emulated] if page.stem == "emulator" else [])]
    return pytest.param(page, id=page.relative_to(ROOT).as_posix(), marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in sorted(PAGES) if "python" in dict(blocks(page))])
def test_the_examples_run(page, tmp_path, monkeypatch, capsys, caplog):
    """A `text` block right after a `python` block is what that prints."""
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging, "basicConfig", lambda: None)
    caplog.set_level(logging.NOTSET, "gpuclust")  # and back to that afterwards
    names, printed = {}, None
    for language, block in blocks(page):
        if language == "text" and printed is not None:
            assert printed.split() == block.split()
        printed = None
        if language == "python":
            exec(block, names)
            printed = capsys.readouterr().out
    pyplot.close("all")
    for name in re.findall(r'"(\w+\.(?:png|html))"', page.read_text("utf-8")):
        assert Path(name).stat().st_size > 5000


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"^   ([\w.]+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE))
    public = {name: getattr(gpuclust, name) for name in gpuclust.__all__}
    for module in ("distance", "hierarchy", "plot"):
        names = getattr(gpuclust, module).__all__
        public |= {f"{module}.{name}": getattr(getattr(gpuclust, module), name) for name in names if name not in public}
    assert listed == {name for name, value in public.items() if getattr(value, "__module__", "").startswith("gpuclust")}
