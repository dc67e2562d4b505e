"""What the command says about its choices. It goes to standard error, which leaves standard output to the result."""

import shlex
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

WIDTH = 100
_MARGIN = 11  # where the text starts, after its topic
_LONG_NAME = 40  # characters


def say(topic: str, text: str) -> None:
    _print(topic, [text])


def _print(topic: str, lines: list[str]) -> None:
    """A name's control characters would move the terminal's cursor."""
    plain = ("".join(letter if letter.isprintable() else " " for letter in line) for line in lines)
    print(f"{topic + ':':<{_MARGIN - 1}}", f"\n{' ' * _MARGIN}".join(plain), file=sys.stderr, flush=True)


def say_names(topic: str, names: list[str], remark: str = "") -> None:
    """Every name, whole. If some are long or hold commas, each gets a line of its own."""
    room, lines = WIDTH - _MARGIN, list[str]()
    if len(names) > 1 and any(len(name) > _LONG_NAME or "," in name for name in names):
        lines = [line for name in names for line in textwrap.wrap(name, room, subsequent_indent="  ")]
        _print(topic, [f"({remark})", *lines] if remark else lines)
        return
    for item in [*(f"{name}," for name in names[:-1]), names[-1], *([f"({remark})"] if remark else [])]:
        if lines and len(lines[-1]) + len(item) < room:
            lines[-1] += f" {item}"
        else:
            lines += textwrap.wrap(item, room, subsequent_indent="  ")
    _print(topic, lines)


def shortened(names: list[str]) -> list[str]:
    """Long names lose their middles, unless that would make two alike."""
    half = _LONG_NAME * 3 // 4
    short = [name if len(name) <= 2 * half else f"{name[:half]}…{name[1 - half :]}" for name in names]
    uses = Counter(short)
    return [brief if uses[brief] == 1 else name for name, brief in zip(names, short, strict=True)]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def option(flag: str, value: str) -> str:
    """An option as it would be typed."""
    return f"{flag}={shlex.quote(value)}" if value.startswith("-") else f"{flag} {shlex.quote(value)}"


def joined(items: Iterable[str]) -> str:
    """The value of an option that takes a list."""
    return ",".join('"{}"'.format(item.replace('"', '""')) if {",", '"'} & set(item) else item for item in items)


def spans(numbers: Iterable[int]) -> str:
    """Ascending numbers as `--skip` takes them: 1-3,9."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
