"""List gpuclust's margins over its targets, worst first. Exits with 1 if it disagrees with an exact peer."""

import argparse
import fnmatch
import json
import math
import sys
from pathlib import Path

from bench import machine
from bench.sweep import cases, growth, startup
from bench.sweep.timing import Outcome

HEADER = "| Margin | Case | gpuclust | Beside | Target | Result |\n|---|---|---|---|---|---|"


def _line(outcome: Outcome) -> str:
    verdict = outcome.verdict if outcome.correct else f"WRONG: {outcome.verdict}"
    return (
        f"| {outcome.margin:.2f} | {outcome.name} | {outcome.ours} | {outcome.other} | {outcome.target} | {verdict} |"
    )


def _record(outcome: Outcome) -> dict:
    return outcome._asdict() | {"margin": outcome.margin if math.isfinite(outcome.margin) else None}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help="parts of case names (wildcards allowed); default: every case")
    add("--list", action="store_true", help="name the cases and stop")
    add("--large", action="store_true", help="go on to 20,000 rows, where the peers need much time and memory")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="for sweep.json")
    args = parser.parse_args()
    every = {name: case for group in (cases, growth, startup) for name, case in group.cases(args.large).items()}
    chosen: dict[str, None] = {}
    for pattern in args.filters or ["*"]:
        chosen |= dict.fromkeys(fnmatch.filter(every, f"*{pattern}*") or parser.error(f"no case matches {pattern!r}"))
    if args.list:
        print("\n".join(chosen))
        return 0

    outcomes = []
    for name in chosen:
        outcomes.append(every[name]())
        print(_line(outcomes[-1]), file=sys.stderr, flush=True)
    outcomes.sort(key=lambda outcome: (outcome.correct, outcome.margin))
    args.out.mkdir(parents=True, exist_ok=True)
    run = {"command": ["python", "-m", "bench.sweep", *sys.argv[1:]], "machine": machine.describe()}
    (args.out / "sweep.json").write_text(json.dumps(run | {"cases": list(map(_record, outcomes))}, indent=1))
    missed, wrong = sum(outcome.margin < 1 for outcome in outcomes), sum(not outcome.correct for outcome in outcomes)
    print(HEADER, *map(_line, outcomes), f"\n{len(outcomes)} cases, {missed} targets missed, {wrong} wrong", sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
