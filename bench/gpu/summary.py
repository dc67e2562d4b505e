"""The tables of ``summary.md``, from the notes that the tasks left."""

from pathlib import Path

from bench.gpu import tasks
from bench.gpu.goals import GOALS, OVER_CUHC
from bench.report import table

_SHOWN_SHARE = 0.02  # of a job's time; the results file has the smaller primitives too


def goals(results: Path, rehearse: bool) -> str:
    notes, lines = tasks.read(results, "goals"), []
    for case, goal in GOALS.items():
        note, rival = notes.get(str(case), {"text": "not run"}), notes.get(f"cuhc: {case}", {"text": "-"})
        if "seconds" not in note:
            lines.append([str(case), "-", "-", f"{goal:g}", "-", note["text"], "-"])
            continue
        met, over = "" if rehearse else _met(note["seconds"] <= goal), rival["text"]
        if "seconds" in rival:
            ratio = rival["seconds"] / note["seconds"]
            over = f"{ratio:.1f}x{_met(ratio >= OVER_CUHC)}"
        total = sum(note["primitives"].values())
        shares = {name: seconds / total for name, seconds in note["primitives"].items()}
        where = ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if share >= _SHOWN_SHARE)
        times = f"{note['first']:.3g}", f"{note['seconds']:.3g}"
        lines.append([str(case), *times, f"{goal:g}{met}", over, note["text"], where])
    warm = "Emulated seconds" if rehearse else "Seconds"
    return table(["Job", "First call", warm, "H100 goal", "Over cuhc", "Check", "Time by primitive"], lines)


def sweep(results: Path) -> str:
    lines = [[name, note["text"]] for name, note in tasks.read(results, "sweep").items()]
    return table(["Threshold", "Time over the present time"], lines)


def _met(met: bool) -> str:
    return ": met" if met else ": missed"
