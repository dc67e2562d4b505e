"""Cards that people own, from NVIDIA's specifications. Their memory is about what the driver reports."""

from gpuclust.backends.cuda.card import Card

_MIB = 2**20

T4 = Card("Tesla T4", 75, 40, 1.59e9, 32, 15_095 * _MIB, 320.064e9)
RTX_3060 = Card("NVIDIA GeForce RTX 3060", 86, 28, 1.777e9, 64, 12_044 * _MIB, 360.048e9)
RTX_4090 = Card("NVIDIA GeForce RTX 4090", 89, 128, 2.52e9, 64, 24_217 * _MIB, 1008.096e9)
H100 = Card("NVIDIA H100 80GB HBM3", 90, 132, 1.98e9, 2, 81_008 * _MIB, 3352.32e9)
CARDS = {"T4": T4, "RTX 3060": RTX_3060, "RTX 4090": RTX_4090, "H100": H100}


def attributes(card):
    """What `cudaDeviceGetAttribute` gives on this card, by CuPy's names, were its memory bus 256 bits wide."""
    return {
        "MultiProcessorCount": card.multiprocessors,
        "ClockRate": round(card.clock / 1e3),
        "SingleToDoublePrecisionPerfRatio": card.float64_ratio,
        "GlobalMemoryBusWidth": 256,
        "MemoryClockRate": round(card.bandwidth / (2e3 * 256 / 8)),
    }


def properties(card):
    """The part of `cudaGetDeviceProperties` that describes this card."""
    major, minor = divmod(card.capability, 10)
    return {"name": card.name.encode(), "major": major, "minor": minor, "totalGlobalMem": card.memory}
