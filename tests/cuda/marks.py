"""Marks for tests that need the emulator. tests/conftest.py skips them where it cannot run."""

import pytest

on_the_emulator = pytest.mark.emulated
ON_THE_EMULATOR = [on_the_emulator]
