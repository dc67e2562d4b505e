"""Time gpuclust beside its peers. Exits with 1 if gpuclust fails, times out or disagrees with an exact peer."""

import argparse
import fnmatch
import math
import sys
import time
from pathlib import Path

from bench import machine, report, suites
from bench.job import Row
from bench.runner import Settings, run_job


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help="suites, or parts of job names (wildcards allowed); default: every job")
    add("--list", action="store_true", help="name the jobs and stop")
    add("--out", type=Path, default=Path("results"), metavar="DIR", help="for bench.md and bench.json")
    add("--backend", type=_names, metavar="cpu,cuda", help="default: every usable one")
    add("--peers", type=_names, default=("all",), help="all (default), fastest, none, or names with commas")
    add("--budget", type=float, default=math.inf, metavar="SECONDS", help="for the whole run")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="for one contender on one job (default: 600)")
    add("--shrink", type=float, default=1, metavar="F", help="make every n smaller: 10 and 0.1 both give a tenth")
    add("--emulate", action="store_true", help="run the cuda back end on the CPU emulator")
    return parser


def _matches(pattern: str, names: list[str]) -> list[str]:
    in_suite = [name for name in names if name.startswith(f"{pattern}/")]
    return in_suite or fnmatch.filter(names, f"*{pattern}*")


def main() -> int:
    start, parser = time.monotonic(), _parser()
    args = parser.parse_args()
    jobs = suites.jobs()
    chosen: dict[str, None] = {}
    for pattern in args.filters or ["*"]:
        chosen |= dict.fromkeys(
            _matches(pattern, list(jobs)) or parser.error(f"no job matches {pattern!r}; see --list")
        )
    if args.list:
        print("\n".join(chosen))
        return 0
    if min(args.shrink, args.timeout, args.budget) <= 0:
        parser.error("--shrink, --timeout and --budget must be positive")
    known_peers = {"all", "fastest", "none"} | {peer.name for job in jobs.values() for peer in job.peers}
    if unknown := set(args.peers) - known_peers:
        parser.error(f"unknown peer {unknown.pop()!r}; choose from {', '.join(sorted(known_peers))}")

    facts = machine.describe()
    usable = ("cpu", "cuda") if facts["gpu"] or args.emulate else ("cpu",)
    if unusable := set(args.backend or ()) - set(usable):
        parser.error(f"the {unusable.pop()} back end is not usable here; see `gpuclust info`")
    shrink = max(args.shrink, 1 / args.shrink)
    settings = Settings(args.backend or usable, args.peers, shrink, args.timeout, start + args.budget, args.emulate)
    run = {"command": ["python", "-m", "bench", *sys.argv[1:]], "machine": facts}
    run |= {"shrink": shrink, "emulated": args.emulate}

    args.out.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    for name in chosen:
        for row in run_job(name, jobs[name], settings):
            rows.append(row)
            print(*report.cells(row, args.emulate), sep="  ", file=sys.stderr, flush=True)
        report.write(rows, run, args.out)
    print(report.markdown(rows, run))
    finished, failed = sum(row.ours.status == "ok" for row in rows), sum(row.failed for row in rows)
    missed = sum(met is False for row in rows for met in row.goals.values())
    print(f"{finished} of {len(rows)} rows timed, {failed} failed, {missed} goals missed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
