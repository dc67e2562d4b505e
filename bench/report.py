"""Rows as a Markdown table and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.job import Measurement, Row

EMULATED = "Every cuda time here is **emulated on the CPU, not a GPU time**."
HEADER = "Job", "n", "Back end", "Ours", "Fastest peer", "Ratio", "Goal", "Our memory", "SciPy's memory", "Agreement"
LEGEND = (
    "Times are the best of the warm runs; a lone first run may include some compiling. "
    "Memory is the process's peak, with the part that the call added in brackets. "
    '"Ties" means that the trees first part at equal distances, where either choice is right; '
    "later merges are not checked."
)


def write(rows: list[Row], run: dict[str, Any], folder: Path) -> None:
    """Write ``bench.md`` and ``bench.json``."""
    (folder / "bench.md").write_text(markdown(rows, run))
    (folder / "bench.json").write_text(json.dumps(run | {"rows": [_record(row) for row in rows]}, indent=1) + "\n")


def markdown(rows: list[Row], run: dict[str, Any]) -> str:
    machine = run["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    paragraphs = [
        f"{machine['cpu']}, {machine['cores']} cores, {machine['memory_bytes'] / 1e9:.0f} GB; "
        f"{machine['gpu'] or 'no GPU'}; {versions}.",
        EMULATED if run["emulated"] else "",
        f"Sizes are divided by {run['shrink']:g}, so goals are not judged." if run["shrink"] != 1 else "",
        table(HEADER, (cells(row, run["emulated"]) for row in rows)),
        LEGEND,
        _missing_peers(rows),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *lines]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def cells(row: Row, emulated: bool) -> list[str]:
    """A row's text, in the order of `HEADER`."""
    emulated = emulated and row.backend == "cuda"
    peer, speedup = row.peer(), row.speedup()
    scipy = next((peer for peer in row.peers if peer.name == "scipy"), None)
    outcome = {True: ": met", False: ": **missed**", None: ""}
    return [
        row.job,
        f"{row.n:,}",
        "cuda, emulated" if emulated else row.backend,
        _time(row.ours) + (" (first run)" if len(row.ours.times) == 1 else ""),
        f"{peer.name} {_time(peer)}" if peer else "-",
        f"{speedup:.3g}x" if speedup and not emulated else "-",
        "; ".join(text + outcome[met] for text, met in row.goals.items()) or "-",
        _memory(row.ours),
        _status(scipy) if scipy and scipy.status == "cannot fit" else _memory(scipy),
        _agreement(row),
    ]


def _record(row: Row) -> dict[str, Any]:
    record = asdict(row) | {"speedup": row.speedup()}
    record["verdicts"] = {name: verdict._asdict() for name, verdict in row.verdicts.items()}
    for fields, measured in zip([record["ours"], *record["peers"]], [row.ours, *row.peers], strict=True):
        fields["seconds"] = measured.seconds if measured.times else None
    return record


def _status(measured: Measurement) -> str:
    return f"{measured.status}: {measured.reason}"


def _time(measured: Measurement) -> str:
    if measured.status != "ok":
        return _status(measured)
    seconds = measured.seconds
    text = f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"
    return text if measured.scale == 1 else f"{text} (scaled by n squared)"


def _bytes(count: int) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def _memory(measured: Measurement | None) -> str:
    if measured is None or measured.peak_bytes is None:
        return "-"
    added = "" if measured.added_bytes is None else f" ({_bytes(measured.added_bytes)})"
    device = "" if measured.device_bytes is None else f"; device {_bytes(measured.device_bytes)}"
    return _bytes(measured.peak_bytes) + added + device


def _agreement(row: Row) -> str:
    names = defaultdict(list)
    for name, (ok, text) in row.verdicts.items():
        names[text if ok else f"**{text}**"].append(name)
    return "; ".join(f"{text} ({', '.join(group)})" for text, group in names.items()) or "not compared"


def _missing_peers(rows: list[Row]) -> str:
    jobs: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for peer in row.peers:
            if peer.status != "ok":
                jobs[f"{peer.name}, {_status(peer)}"][row.job] = None
    lines = [
        f"- {why} ({', '.join(names) if len(names) <= 3 else f'{len(names)} jobs'})" for why, names in jobs.items()
    ]
    return "\n".join(["Peers without a time:", "", *sorted(lines)]) if lines else ""
