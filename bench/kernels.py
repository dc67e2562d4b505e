"""Compile the CUDA kernels with NVRTC, and report what the compiler made of the hot ones. Needs no GPU.

    python -m bench.kernels [--arch 90]

The instruction mix needs ``nvdisasm``: pip install nvidia-cuda-nvdisasm.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from bench.report import table
from tests.cuda.variants import compile_for, variants

CLASSES = {
    "float64": r"D(ADD|MUL|FMA|SETP|MNMX)",
    "float32": r"F(ADD|MUL|FMA|SETP|MNMX)|[HI]MMA",
    "shared": r"LDS|STS",
    "global": r"LDG|STG|LD$|ST$|ATOM|RED",
}


class Hot(NamedTuple):
    """A kernel that the report covers, and the device memory that it must move, worked out from its source."""

    file: str
    label: str
    kernel: str
    traffic: str
    gated: bool = False  # its main loop nearly always ends at its first vote


HOT = (
    Hot("distances.cu", "euclidean", "tabulate", "8 written and d/4 read a pair"),
    Hot("distances.cu", "cityblock", "tabulate", "8 written and d/4 read a pair"),
    Hot("scan.cu", "sqeuclidean", "scan", "d/4 read a pair"),
    Hot("scan.cu", "summaries", "scan", "d/2 read a pair"),
    Hot("scan.cu", "stored", "scan", "8 read a pair"),
    Hot("settle.cu", "summaries", "settle", "24k a row, and 16d read for each candidate measured"),
    Hot("load.cu", "float64", "load", "8 read and 8 written a pair"),
    Hot("merge_stored.cu", "average", "update_merged_rows", "16 or 32 read and 8 written a cell"),
    Hot("merge_stored.cu", "average", "update_other_rows", "16 read and 8 written a cell, scattered"),
    Hot("ordered.cu", "stored centroid", "merge_in_order", "56 read and 28 written for each live slot and merge"),
    Hot("ordered.cu", "summaries centroid", "merge_in_order", "16d + 48 read and 20 written, likewise"),
    Hot("screen_fused.cu", "integer", "screen_fused", "d/70 read a pair", gated=True),
    Hot("screen_fused.cu", "half", "screen_fused", "d/35 read a pair", gated=True),
    Hot("scan.cu", "single sqeuclidean", "scan", "d/8 read a pair"),
    Hot("members.cu", "single cityblock", "fold_tiles", "d/8 read a pair of points, 4 written a pair of pieces"),
    Hot("tree.cu", "summaries", "descend", "16d + 32 read for each box, and 16d + 20 for each target visited"),
    Hot("members.cu", "members sqeuclidean", "fold_tiles", "d/4 read a pair of points, 8 written a pair of pieces"),
)


def disassemble(cubin: bytes, kernel: str) -> list[str]:
    """Return the labels and instructions of one kernel."""
    wheels = (path for folder in sys.path for path in Path(folder).glob("nvidia/*/bin/nvdisasm"))
    tool = next(wheels, None) or shutil.which("nvdisasm")
    if tool is None:
        sys.exit("nvdisasm was not found: pip install nvidia-cuda-nvdisasm")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin + b"\0")  # CuPy drops the last byte, as if it ended a string
        file.flush()
        listing = subprocess.check_output([tool, "--print-code", file.name], text=True)
    section = listing.partition(f"\n.text.{kernel}:")[2].partition("\n//-----")[0]
    return [label or code for label, code in re.findall(r"^(\.L\w+):|/\*\w+\*/\s+(?:@\S+\s+)?(.*);", section, re.M)]


def mix(lines: list[str]) -> Counter[str]:
    opcodes = [re.split(r"[. ]", line)[0] for line in lines if not line.startswith(".")]
    return Counter(next((name for name, kind in CLASSES.items() if re.match(kind, op)), "other") for op in opcodes)


def hottest_loop(lines: list[str]) -> Counter[str]:
    """Return the mix of the innermost loop with the most arithmetic and memory instructions."""
    labels = {line: at for at, line in enumerate(lines) if line.startswith(".")}
    jumps = ((at, re.match(r"BRA.*\((\.L\w+)\)", line)) for at, line in enumerate(lines))
    loops = [(labels[jump[1]], at) for at, jump in jumps if jump and labels[jump[1]] < at]
    innermost = [(a, b) for a, b in loops if not any(a <= c and d < b for c, d in loops)]
    mixes = [mix(lines[first : last + 1]) for first, last in innermost] or [mix(lines)]
    return max(mixes, key=lambda counts: counts.total() - counts["other"])


def before_the_gate(lines: list[str]) -> Counter[str]:
    """Return the mix of the unbranched run with the most float32 arithmetic."""
    text = "\n".join(lines)
    targets = map(re.escape, re.findall(r"^BRA.*\((\.L\w+)\)", text, re.M))
    runs = re.split(f"^(?:BRA.*|{'|'.join(targets)})$", text, flags=re.M)
    return max((mix(run.strip().splitlines()) for run in runs), key=lambda counts: counts["float32"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.kernels", description=__doc__.partition("\n")[0])
    parser.add_argument("--arch", type=int, default=90, help="compute capability, such as 80 (default: 90)")
    architecture = parser.parse_args().arch
    units = {(variant.file, variant.label): variant for variant in variants()}
    rows = []
    for hot in HOT:
        cubin, usages = compile_for(units[hot.file, hot.label].text, architecture)
        counts = (before_the_gate if hot.gated else hottest_loop)(disassemble(cubin, hot.kernel))
        shares = ", ".join(f"{count / counts.total():.0%} {name}" for name, count in counts.most_common())
        rows.append(
            [f"`{hot.kernel}`, {hot.label}", *map(str, usages[hot.kernel]), f"{counts.total()}: {shares}", hot.traffic]
        )
    print(table(["Kernel", "Registers", "Shared bytes", "Spilled bytes", "Main loop", "Bytes moved"], rows))


if __name__ == "__main__":
    main()
