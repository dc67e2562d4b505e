"""Run the code of the worked examples. A `text` block is what the code before it prints."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

DOCS = Path(__file__).parents[2] / "docs"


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
