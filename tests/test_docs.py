"""The manual's introductory code runs, its links lead somewhere, and its reference is complete."""

import logging
import re
from pathlib import Path

import pytest

import gpuclust

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "bench/README.md"]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guide.md",
        "docs/methods.md",
        "docs/moving.md",
        "docs/trees.md",
        "docs/thresholds-and-graphs.md",
    ],
)
def test_the_code_runs(page, monkeypatch):
    monkeypatch.setattr(logging, "basicConfig", lambda: None)
    names, logger = {}, logging.getLogger("gpuclust")
    try:
        for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            exec(block, names)
    finally:
        logger.setLevel(logging.NOTSET)
    assert len(names["labels"]) == len(names["X"])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text()
    assert not [name for name in gpuclust.__all__ if f"`{name}" not in reference]
