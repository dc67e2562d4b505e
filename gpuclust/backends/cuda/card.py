"""What a GPU says about itself, and the peak rates that follow. A fused multiply-add counts as one operation."""

from functools import cache
from typing import NamedTuple

# Half-precision multiply-adds with single-precision sums, for one multiprocessor in one cycle, by compute capability.
# No attribute gives this. Other capabilities get the GeForce figure, which is half that of their data-centre twins.
_TENSOR_LANES = {70: 512, 72: 512, 80: 1024, 90: 2048, 100: 4096, 103: 4096}
_GEFORCE_TENSOR_LANES = 256
_LEAST_INTEGER_LANES = 1024  # for bytes, which GeForce cards do not halve


class Card(NamedTuple):
    name: str
    capability: int  # 75 for compute capability 7.5
    multiprocessors: int
    clock: float  # cycles a second, at its peak
    float64_ratio: int  # float32 operations for each float64 one
    memory: int  # bytes in all, used or not
    bandwidth: float  # bytes a second, between the multiprocessors and that memory

    @property
    def float32_rate(self) -> float:
        """Operations a second."""
        return self.multiprocessors * (64 if self.capability <= 80 else 128) * self.clock

    @property
    def float64_rate(self) -> float:
        """Operations a second."""
        return self.float32_rate / self.float64_ratio

    @property
    def tensor_rate(self) -> float:
        """Half-precision multiply-adds a second on the tensor cores."""
        return self.multiprocessors * _TENSOR_LANES.get(self.capability, _GEFORCE_TENSOR_LANES) * self.clock

    @property
    def integer_rate(self) -> float:
        """Multiply-adds of bytes a second on the tensor cores, if it `has_mma`."""
        return max(2 * self.tensor_rate, self.multiprocessors * _LEAST_INTEGER_LANES * self.clock)

    @property
    def has_mma(self) -> bool:
        """Whether it has the instructions of ``screen_mma.cuh``."""
        return self.capability >= 75


def current_card() -> Card:
    """Return the card of the current device."""
    import cupy

    return read_card(cupy.cuda.runtime.getDevice())


@cache
def read_card(device: int) -> Card:
    """Return the card with this device number. The clocks are attributes: CUDA 13 took them out of the properties."""
    import cupy

    runtime = cupy.cuda.runtime
    properties = runtime.getDeviceProperties(device)

    def attribute(name: str) -> int:
        return runtime.deviceGetAttribute(getattr(runtime, f"cudaDevAttr{name}"), device)

    # The clocks are in kilohertz, and memory makes two transfers a cycle. Some devices that share the host's memory
    # report 0 for these, and are then taken for slow ones.
    transfers = 2e3 * attribute("MemoryClockRate")
    return Card(
        name=properties["name"].decode(errors="replace"),
        capability=10 * properties["major"] + properties["minor"],
        multiprocessors=attribute("MultiProcessorCount"),
        clock=1e3 * attribute("ClockRate") or 1e9,
        float64_ratio=attribute("SingleToDoublePrecisionPerfRatio") or 64,
        memory=properties["totalGlobalMem"],
        bandwidth=transfers * attribute("GlobalMemoryBusWidth") / 8 or 1e11,
    )
