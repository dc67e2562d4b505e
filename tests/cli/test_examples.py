"""Run the code of the worked examples. A `text` block is what the code before it prints.

With GPUCLUST_REDRAW=1 the pictures that a page shows are replaced by those that its code has drawn.
"""

import os
import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot
from PIL import Image

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted(DOCS.glob("examples/*.md")), ids=lambda page: page.stem)
def test_page(page, command, capsys):
    pyplot.switch_backend("agg")
    text, names, printed = page.read_text("utf-8"), {}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
            printed = capsys.readouterr().out
        elif language == "sh":
            program, *arguments = shlex.split(block.replace("\\\n", ""))
            status, _, printed = command(*arguments)
            assert (program, status) == ("gpuclust", 0), printed
        else:
            assert printed.split() == block.split()
    pyplot.close("all")
    pictures = re.findall(r'savefig\("(.*?)"', text) + re.findall(r"--plot (\S+)", text)
    assert all(Path(picture).stat().st_size > 5000 for picture in pictures)
    for shown in re.findall(r"!\[.*?\]\((.*?)\)", text) if page.parent.name == "examples" else ():
        assert Path(shown).name in pictures
        if os.environ.get("GPUCLUST_REDRAW"):
            with Image.open(Path(shown).name) as drawn:
                small = drawn.convert("RGB")
            small.thumbnail((1000, 1000), Image.Resampling.LANCZOS)
            small.quantize(128, Image.Quantize.FASTOCTREE).save(page.parent / shown, optimize=True)
