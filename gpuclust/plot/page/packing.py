"""Arrays and texts as compressed base64, in the forms that `tree.js` reads."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from gpuclust.core.ties import SPARE_BITS, levels
from gpuclust.tree.nodes import LinkageTree


def packed_tree(tree: LinkageTree) -> dict[str, Any]:
    """The order of the leaves, the position at which each merge's two sides meet, and the heights.

    Heights are rounded as `cut` rounds them to compare them, which also saves a third of their bytes.
    """
    rounded = levels(tree.heights)
    halves = np.where(rounded > 1, rounded << SPARE_BITS, 0).astype("<i8").view("<u4").reshape(-1, 2)
    steps = np.diff(halves, axis=0, prepend=np.zeros((1, 2), "<u4"))  # small where heights ascend; they wrap around
    return {
        "order": _words(tree.order),
        "meetings": _words(tree.starts[tree.children[:, 1]]),
        "lowSteps": _words(steps[:, 0]),
        "highSteps": _words(steps[:, 1]),
        "spareBits": SPARE_BITS,
    }


def packed_json(value: Any) -> str:
    return _text(json.dumps(value, separators=(",", ":")).encode())


def _words(values: np.ndarray) -> str:
    """All the lowest bytes of the 32-bit words come first, and so on, since like bytes compress better together."""
    return _text(np.ascontiguousarray(values, "<u4").view(np.uint8).reshape(-1, 4).T.tobytes())


def _text(raw: bytes) -> str:
    return base64.b64encode(zlib.compress(raw, 4)).decode()
