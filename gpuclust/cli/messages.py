"""What the command says about its choices. It goes to standard error, which leaves standard output to the result."""

import shlex
import sys


def say(topic: str, text: str) -> None:
    print(f"{topic + ':':<10} {text}", file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def option(flag: str, value: str) -> str:
    """An option as it would be typed."""
    return f"{flag}={shlex.quote(value)}" if value.startswith("-") else f"{flag} {shlex.quote(value)}"
