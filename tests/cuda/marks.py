"""Marks for tests that need the emulator."""

import pytest

from tests.cuda import why_no_emulator

_reason = why_no_emulator()
ON_THE_EMULATOR = [pytest.mark.emulated, pytest.mark.skipif(_reason is not None, reason=str(_reason))]


def on_the_emulator(test):
    for mark in ON_THE_EMULATOR:
        test = mark(test)
    return test
