"""The emulator, which runs the CUDA back end without a GPU, and the tests of the emulator itself."""

from tests.cuda.emulator import emulated, why_no_emulator

__all__ = ["emulated", "why_no_emulator"]
