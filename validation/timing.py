"""What the speed scripts share: the clock, the command line, and the plot of docs/speed.md."""

import os
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure
from publish import DOCS, command_line, publish, publish_figure, table, writing


def timed(function, budget=2.0):
    """The least time of as many runs as fit in the budget, and the result."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def show(seconds):
    return f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def time_table(calls, seed, sizes=(30, 100, 300, 1000)):
    """A row for each (name, function) that `calls(d, seed)` yields, and a column for each d."""
    rows = {}
    for d in sizes:
        for name, call in calls(d, seed):
            rows.setdefault(name, {})[d] = show(timed(call, 1.0)[0])
            print(d, name, rows[name][d], flush=True)
    lines = [[name, *(times.get(d, "") for d in sizes)] for name, times in rows.items()]
    return table(["Call", *(f"d = {d}" for d in sizes)], lines)


def plot():
    """The speed-ups that the page's tables hold, so the sections may be run apart."""
    page, bars = (DOCS / "speed.md").read_text(encoding="utf-8"), []
    for section in ("paths", "fits"):
        for line in page.partition(f"<!-- {section} -->")[2].partition("<!--")[0].splitlines():
            if found := re.search(r"\*\*([\d.]+)x\*\*", line):
                first, second, third = (cell.strip() for cell in line.split("|")[1:4])
                path = f"{first} path, d = {second}" + ", ill conditioned" * (third == "ill")
                label, colour = (path, "C0") if section == "paths" else (f"fit, d = {first}, {third}", "C1")
                bars.append((label, float(found[1]), colour))
    labels, ratios, colours = zip(*bars, strict=True)
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(labels, ratios, color=colours), fmt="%.0fx", padding=3)
    axes.set(xscale="log", xlim=(1, 2 * max(ratios)), xlabel="Times faster than the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    publish_figure(figure, "speed.png", dpi=100)


def machine():
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn", "sortedl1"))
    return (
        f"Measured on {os.cpu_count()} cores of {names[0] if names else platform.machine()}, with {packages}."
    )


def main(description, *sections):
    """Run the sections that the command line names, or all of them. Each takes the seed."""
    known, parser = {section.__name__: section for section in sections}, command_line(description)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    if unknown := set(options.sections) - set(known):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    for name in options.sections or known:
        known[name](options.seed)
    publish("speed.md", "machine", machine())
    if writing():
        plot()
