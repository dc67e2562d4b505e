"""What the command says about its choices. It goes to standard error, which leaves standard output to the result."""

import shlex
import sys
from collections.abc import Iterable
from itertools import groupby


def say(topic: str, text: str) -> None:
    print(f"{topic + ':':<10} {text}", file=sys.stderr, flush=True)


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
