"""One emulated GPU: its memory, the order of its threads, and its counts."""

import math
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

from tests.cuda.emulator import interpreter
from tests.cuda.emulator.cards import LARGEST_GRID, MOST_SHARED_BYTES, MOST_THREADS, resident_threads
from tests.cuda.emulator.counts import Counts
from tests.cuda.emulator.interpreter import KernelFault

# Read as a float the first is NaN and the second hugely negative; as an index both are far out of range.
POISONS = (0x7FF77FF7, 0xFEFEFEFE)
MOST_RESIDENT_BLOCKS = 2  # on a multiprocessor. PTX does not say how many registers a kernel takes.


class _Setting(NamedTuple):
    """What holds for one `emulated` block."""

    memory_in_use: int
    reverse: bool | None
    turns: Counter


class Gpu:
    """`counts` covers the innermost `emulated` block, and `counting` any part of it."""

    def __init__(self, card, number):
        self.card = card
        self.number = number
        self.used_bytes = 0
        self.counts = None
        self._setting = None
        self._open_counts = []  # each with the bytes in use at its start

    @contextmanager
    def in_use(self, memory_in_use, reverse):
        outer = self.counts, self._setting
        try:
            with self.counting() as self.counts:
                self._setting = _Setting(memory_in_use, reverse, Counter())
                yield self
        finally:
            if self._open_counts:  # otherwise the last counts stay to be read
                self.counts, self._setting = outer

    @contextmanager
    def counting(self):
        """Yield the `Counts` of the work done inside the block."""
        counts = Counts()
        self._open_counts.append((counts, self.used_bytes))
        try:
            yield counts
        finally:
            self._open_counts.pop()

    def count(self, field, amount=1):
        for counts, _ in self._open_counts:
            setattr(counts, field, getattr(counts, field) + amount)

    def count_launch(self, name, module=None):
        for counts, _ in self._open_counts:
            counts.launches[name] += 1
            if module:
                counts.modules.add(module)

    @property
    def free_bytes(self):
        return self.card.memory - self._setting.memory_in_use - self.used_bytes

    def allocate(self, size):
        """Return the address of poisoned memory, or 0 if there is no room."""
        if size > self.free_bytes:
            return 0
        address = interpreter.library().allocate(size, POISONS[self._is_reversed("allocation")])
        self.used_bytes += size if address else 0
        for counts, start in self._open_counts:
            counts.peak_bytes = max(counts.peak_bytes, self.used_bytes - start)
        return address

    def release(self, address, size):
        interpreter.library().release(address)
        self.used_bytes -= size

    def resident_blocks(self, threads):
        """How many blocks of a cooperative launch fit one multiprocessor."""
        return min(resident_threads(self.card) // threads, MOST_RESIDENT_BLOCKS)

    def launch(self, kernel, grid, block, dynamic_shared_bytes, arguments, cooperative):
        """Run a kernel to its end. `arguments` is the address of an array of their addresses."""
        threads = math.prod(block)
        if not all(0 < size <= most for size, most in zip(grid, LARGEST_GRID, strict=True)):
            raise KernelFault(f"{kernel.name}: the grid {grid} is outside the limits")
        if not 0 < threads <= (kernel.most_threads or MOST_THREADS):
            raise KernelFault(f"{kernel.name}: the block {block} is outside the limits")
        if kernel.program.shared_bytes + dynamic_shared_bytes > MOST_SHARED_BYTES:
            raise KernelFault(f"{kernel.name}: more than {MOST_SHARED_BYTES} bytes of shared memory")
        if cooperative and math.prod(grid) > self.resident_blocks(threads) * self.card.multiprocessors:
            raise KernelFault(f"{kernel.name}: too many blocks for a cooperative launch")
        self.count_launch(kernel.name, kernel.module.label)
        reverse = self._is_reversed(kernel.name)
        settings = dynamic_shared_bytes, POISONS[reverse], reverse, cooperative
        self.count("float64_fmas", Counter({kernel.name: interpreter.run(kernel, arguments, grid + block, *settings)}))

    def _is_reversed(self, activity):
        """Unless an order was asked for, each kernel's launches alternate, and so does the poison of allocations."""
        _, reverse, turns = self._setting
        turns[activity] += 1
        return turns[activity] % 2 == 0 if reverse is None else reverse
