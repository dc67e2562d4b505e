"""Tests of the CUDA back end, and the emulator that runs them without a GPU."""

from tests.cuda.emulator import emulated, why_no_emulator

__all__ = ["emulated", "why_no_emulator"]
