"""What a piece of work asked of the emulated GPU."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Counts:
    """CuPy's own kernels and copies count too."""

    launches: Counter = field(default_factory=Counter)  # by the kernel's name; a call of cuBLAS or Thrust is one
    float64_fmas: Counter = field(default_factory=Counter)  # by kernel: one for each column of a Euclidean distance
    waits: int = 0  # the times that the host waited for the device, as it does for every copy to the host
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    modules: set = field(default_factory=set)  # whose kernels ran: those that a first call would have to compile
    peak_bytes: int = 0  # the most device memory in use, over what was in use at the start
