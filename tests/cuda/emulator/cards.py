"""What the emulator says of a card. The real cards to pose as are in `tests.support.cards`."""

from tests.support import cards

MOST_THREADS = 1024
MOST_SHARED_BYTES = 48 * 1024
LARGEST_GRID = (2**31 - 1, 65535, 65535)

# So few multiprocessors that small inputs take the paths of large ones.
SMALL = cards.H100._replace(name="CPU emulator", multiprocessors=3, memory=2**31)


def resident_threads(card):
    """The most that one multiprocessor holds."""
    return {75: 1024, 86: 1536, 89: 1536}.get(card.capability, 2048)


def attributes(card):
    """By the names of ``cupy.cuda.Device.attributes``. The emulated runtime refuses any other."""
    return cards.attributes(card) | {
        "ComputeCapabilityMajor": card.capability // 10,
        "ComputeCapabilityMinor": card.capability % 10,
        "CooperativeLaunch": 1,
        "MaxGridDimX": LARGEST_GRID[0],
        "MaxGridDimY": LARGEST_GRID[1],
        "MaxGridDimZ": LARGEST_GRID[2],
        "MaxSharedMemoryPerBlock": MOST_SHARED_BYTES,
        "MaxThreadsPerBlock": MOST_THREADS,
        "MaxThreadsPerMultiProcessor": resident_threads(card),
        "WarpSize": 32,
    }


def properties(card):
    """Part of what ``getDeviceProperties`` gives."""
    return cards.properties(card) | {
        "multiProcessorCount": card.multiprocessors,
        "maxThreadsPerBlock": MOST_THREADS,
        "warpSize": 32,
    }
