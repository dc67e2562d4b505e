"""Draw time and peak memory against n from a run of the scaling suite."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench.job import OURS

Curves = dict[str, dict[str, dict[int, dict[str, Any]]]]  # series, contender, n: measurement


def curves(rows: list[dict[str, Any]]) -> Curves:
    """Group the finished measurements. A scaling job is named ``scaling/SERIES-nSIZE``."""
    found: Curves = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        suite, _, name = row["job"].partition("/")
        for measured in [row["ours"], *row["peers"]]:
            if suite == "scaling" and measured["status"] == "ok":
                found[name.rpartition("-n")[0]][measured["name"]][row["n"]] = measured
    return found


def draw(series: Curves, title: str) -> Figure:
    figure = Figure(figsize=(3.8 * len(series) + 1, 6.2), layout="constrained")
    grid = figure.subplots(2, len(series), sharex=True, sharey="row", squeeze=False)
    names = sorted({name for contenders in series.values() for name in contenders}, key=lambda x: (OURS not in x, x))
    lines = {}
    for (time_axes, memory_axes), (label, contenders) in zip(grid.T, series.items(), strict=True):
        for name, by_size in contenders.items():
            sizes = sorted(by_size)
            style = {"color": f"C{names.index(name)}", "marker": "o", "ms": 4, "lw": 2.5 if OURS in name else 1.2}
            (lines[name],) = time_axes.loglog(sizes, [by_size[n]["seconds"] for n in sizes], **style)
            peaks = [by_size[n]["device_bytes"] or by_size[n]["peak_bytes"] for n in sizes]
            memory_axes.loglog(sizes, [peak / 1e9 for peak in peaks], **style)
        time_axes.set_title(label.replace("-", ", "))
        memory_axes.set_xlabel("rows")
    for axes in grid.flat:
        axes.grid(alpha=0.3)
    grid[0, 0].set_ylabel("seconds")
    grid[1, 0].set_ylabel("process peak, GB" + (" (cuda: device peak)" if f"{OURS} cuda" in names else ""))
    figure.legend([lines[name] for name in names], names, loc="outside lower center", ncols=len(names), frameon=False)
    figure.suptitle(title, fontsize=10)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.plot", description=__doc__)
    parser.add_argument("results", type=Path, help="the bench.json of `python -m bench scaling`")
    parser.add_argument("image", type=Path, help="the PNG to write")
    args = parser.parse_args()
    run = json.loads(args.results.read_text())
    series = curves(run["rows"]) or parser.error(f"{args.results} has no finished scaling job")
    machine = run["machine"]
    gpu = "cuda emulated, not GPU times" if run["emulated"] else machine["gpu"]
    title = "; ".join(filter(None, [f"{machine['cpu']}, {machine['cores']} cores", gpu]))
    draw(series, title).savefig(args.image, dpi=110)


if __name__ == "__main__":
    main()
