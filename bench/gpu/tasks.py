"""Run tasks in one process, in a way that outlives a hung kernel or a sticky CUDA error.

After an illegal access every later CUDA call in a process fails. So each task is noted in a file before it starts, and
again with its result. A process that has lost its GPU exits, and the next one carries on after the last task noted.
"""

import faulthandler
import json
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

LOST_GPU = 3  # an exit status
HUNG_SECONDS = 90  # for one task, compiling included


class Task(NamedTuple):
    name: str
    run: Callable[[], dict[str, Any]]  # gives "ok", "text" and any figures


def read(results: Path, step: str) -> dict[str, dict[str, Any]]:
    """The last note of each of a step's tasks, by name."""
    notes = map(json.loads, results.read_text().splitlines()) if results.exists() else []
    return {note["task"]: note for note in notes if note["step"] == step}


def run(tasks: Iterable[Task], step: str, results: Path) -> int:
    """Return the exit status, which says only whether the process got through the tasks."""

    def note(task: Task, result: dict[str, Any]) -> None:
        with results.open("a") as file:
            file.write(json.dumps({"step": step, "task": task.name, **result}) + "\n")

    done = read(results, step)
    for task in (task for task in tasks if task.name not in done):
        note(task, {"ok": None, "text": "did not finish"})
        faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)  # a signal cannot end a wait for a kernel
        try:
            result = task.run()
        except Exception as error:  # The remaining tasks still have something to show.
            traceback.print_exc()
            result = {"ok": False, "text": f"{type(error).__name__}: {error}".partition("\n")[0][:200]}
        note(task, result)
        print(f"{task.name}: {result['text']}", flush=True)
        if not result["ok"] and not _gpu_answers():
            return LOST_GPU
        faulthandler.cancel_dump_traceback_later()
    return 0


def _gpu_answers() -> bool:
    import cupy

    try:
        cupy.cuda.runtime.deviceSynchronize()
    except cupy.cuda.runtime.CUDARuntimeError:
        return False
    return True
