"""The emulated device: its memory, its schedule and a count of the traffic to it."""

import mmap
import weakref
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

GUARD_BYTES = 256
MULTIPROCESSORS = 3
UNTOUCHED_BYTES = 2**28  # from this size an array is zeros rather than poison, and takes memory only where it is used
_MAP_NORESERVE = 0x4000
# Read as a float the first is NaN and the second hugely negative; as an index both are far out of range.
POISONS = (0x7FF77FF7, 0xFEFEFEFE)


class KernelFault(AssertionError):
    """A kernel did something that is undefined on a GPU."""


class OutOfMemoryError(MemoryError):
    """The emulated device is full."""


@dataclass
class Traffic:
    """What the host asked of the device. `syncs` counts each wait for a result, copies to the host included."""

    launches: Counter = field(default_factory=Counter)
    operations: int = 0
    syncs: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0


def _poisoned(words, poison):
    if 4 * words < UNTOUCHED_BYTES:
        return np.full(words, poison, np.uint32)
    buffer = np.frombuffer(mmap.mmap(-1, 4 * words, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.uint32)
    buffer[:GUARD_BYTES] = buffer[-GUARD_BYTES:] = poison
    return buffer


class Machine:
    """State of the one emulated device. `emulated` resets it on entry and yields it."""

    def __init__(self):
        self._buffers = {}
        self._exposed = {}
        self.used_bytes = 0
        self.reset()

    def reset(self, reverse=None, total_bytes=2**31):
        self.reverse = reverse
        self.total_bytes = total_bytes
        self.peak_bytes = self.used_bytes
        self.traffic = Traffic()
        self._allocations = 0

    def next_order_is_reversed(self, kernel_name):
        """Unless an order was asked for, successive launches of each kernel alternate."""
        return self.traffic.launches[kernel_name] % 2 == 1 if self.reverse is None else self.reverse

    def allocate(self, shape, dtype, order="C"):
        """Return a poisoned NumPy array, aligned as CuPy's are, between two guard zones."""
        dtype = np.dtype(dtype)
        if dtype.kind not in "biufc" or dtype.char in "gG" or not dtype.isnative:
            raise ValueError(f"Unsupported dtype {dtype}")
        size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
        if self.used_bytes + size > self.total_bytes:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self._allocations += 1
        poison = POISONS[self._allocations % 2 if self.reverse is None else self.reverse]
        buffer = _poisoned(size // 4 + GUARD_BYTES, poison)
        start = GUARD_BYTES + -buffer.__array_interface__["data"][0] % GUARD_BYTES
        self._buffers[id(buffer)] = (start, size, poison, weakref.ref(buffer, self._releaser(id(buffer), size)))
        self.used_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.used_bytes)
        return np.ndarray(shape, dtype, buffer, start, order=order)

    def holds(self, array):
        return id(array.base) in self._buffers

    def locate(self, address):
        """Return the buffer that holds a device address, and the offset of the address in it."""
        for *_, reference in list(self._buffers.values()):
            buffer = reference()
            if buffer is not None and 0 <= (offset := address - buffer.ctypes.data) < buffer.nbytes:
                return buffer, offset
        raise ValueError(f"{address:#x} is not a device address")

    def expose(self, array):
        """Return the address of `array`, whose guard zones are then checked after the next launch."""
        if self.holds(array):
            self._exposed[id(array.base)] = weakref.ref(array.base)
        return array.__array_interface__["data"][0]

    def check_guards(self, kernel_name):
        exposed, self._exposed = self._exposed, {}
        for key, reference in exposed.items():
            if (buffer := reference()) is None:
                continue
            start, size, poison, _ = self._buffers[key]
            intact = poison.to_bytes(4, "little") * (GUARD_BYTES // 4 + 1)
            raw = buffer.data.cast("B")
            before, after = raw[start - GUARD_BYTES : start], raw[start + size : start + size + GUARD_BYTES]
            if bytes(before) != intact[:GUARD_BYTES] or bytes(after) != intact[size % 4 :][:GUARD_BYTES]:
                raise KernelFault(f"{kernel_name} wrote outside an array of {size} bytes")

    def _releaser(self, key, size):
        def release(_):
            del self._buffers[key]
            self.used_bytes -= size

        return release


machine = Machine()
