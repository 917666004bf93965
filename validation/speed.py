"""Time cvxou beside its peers, in one run. Rewrites the tables and the plot in docs/speed.md.

python validation/speed.py [paths] [fits] [calls] [start] [--seed N]

Each gap is recomputed by peers.worst_gap. Run it on a quiet machine; it takes about a quarter of an hour.
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
from publish import command_line, publish, publish_figure, table
from scenarios import equicorrelated, fit_system, solver_sums
from threadpoolctl import threadpool_limits

import cvxou
from cvxou.simulation import CompoundPoisson

TOL = 1e-6
PATHS = [  # penalty, d, ill conditioned, last lam / lam_max
    ("lasso", 30, False, 0.01),
    ("lasso", 100, False, 0.01),
    ("lasso", 300, False, 0.1),
    ("lasso", 1000, False, 0.15),
    ("lasso", 100, True, 0.001),
    ("slope", 30, False, 0.03),
    ("slope", 100, False, 0.03),
    ("slope", 50, True, 0.003),
]
FITS = [(30, 10_000, 0), (30, 10_000, 0.7), (100, 20_000, 0), (100, 20_000, 0.7)]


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


def our_path(gram, cross, penalty, lams, threads=1, **options):
    problem = cvxou.Problem(gram, cross, penalty, **options)
    return [solution.coef for solution in cvxou.solve_path(problem, lams, TOL, threads=threads)]


def fastest_peer(gram, cross, penalty, lams, ill):
    """The time, gap and name of the fastest peer, at the loosest setting whose answer is as good as ours."""
    if penalty == "slope":
        for tol in TOL * np.array([10, 3, 1, 0.3, 0.1, 0.01]):
            seconds, coefs = timed(partial(peers.sortedl1_path, gram, cross, lams, tol))
            if (gap := peers.worst_gap(gram, cross, penalty, lams, coefs)) <= TOL:
                break
        return seconds, gap, "sortedl1"
    runs = [(*timed(partial(peers.lars_path, gram, cross, lams)), "LARS")]
    # Descent is skipped where its first, easier half of the path already takes longer than all of LARS.
    if not ill or timed(partial(peers.descent_path, gram, cross, lams[:10], TOL), 0.1)[0] < runs[0][0]:
        runs.append((*timed(partial(peers.descent_path, gram, cross, lams, TOL)), "coordinate descent"))
    seconds, coefs, name = min(runs, key=lambda run: run[0])
    return seconds, peers.worst_gap(gram, cross, penalty, lams, coefs), name


def paths(seed):
    rows, bars = [], {}
    for penalty, d, ill, last in PATHS:
        gram, cross = solver_sums(d, ill, seed)
        lams = cvxou.Problem(gram, cross, penalty).lam_max * np.geomspace(1, last, 20)
        with threadpool_limits(1):
            our_path(gram, cross, penalty, lams[:3])
            ours, coefs = timed(partial(our_path, gram, cross, penalty, lams))
            theirs, their_gap, name = fastest_peer(gram, cross, penalty, lams, ill)
        gap, kind = peers.worst_gap(gram, cross, penalty, lams, coefs), "ill" if ill else "well"
        assert gap <= 1.001 * TOL, gap
        bars[f"{penalty.title()} path, d = {d}{', ill conditioned' * ill}"] = theirs / ours
        figures = (
            show(ours),
            f"{gap:.0e}",
            name,
            show(theirs),
            f"{their_gap:.0e}",
            f"**{theirs / ours:.0f}x**",
        )
        rows.append([penalty.title(), d, kind, last, *figures])
        print(*rows[-1], flush=True)
    header = [
        "Penalty",
        "d",
        "Conditioning",
        "Last lam / lam_max",
        "cvxou",
        "Gap",
        "Peer",
        "Time",
        "Gap",
        "Speed-up",
    ]
    publish("speed.md", "paths", table(header, rows))
    return bars


def fits(seed):
    rows, bars = [], {}
    for d, count, correlation in FITS:
        path = fit_system(d, count, correlation, seed).path
        cvxou.fit(path, 0.01)
        ours, theirs = timed(partial(cvxou.fit, path, 0.01))[0], timed(partial(peers.lasso_cv, path, 0.01))[0]
        left, moves = path[:-1], np.diff(path, axis=0)
        floor = timed(lambda left=left, moves=moves: (left.T @ left, moves.T @ left), 0.5)[0]
        noise = f"correlation {correlation}" if correlation else "independent, with jumps"
        bars[f"fit, d = {d}, {noise}"] = theirs / ours
        rows.append(
            [
                d,
                f"{count:,}",
                noise,
                show(ours),
                show(theirs),
                f"**{theirs / ours:.0f}x**",
                f"{ours / floor:.0f}",
            ]
        )
    header = ["d", "Rows", "Noise", "`fit`", "`LassoCV`", "Speed-up", "Times the two products"]
    publish("speed.md", "fits", table(header, rows))
    return bars


def solver_calls(d, seed):
    gram, cross = solver_sums(d, False, seed)
    rng, noise = np.random.default_rng(seed), equicorrelated(d, 0.7)
    weights, precision = rng.uniform(0.5, 2, (d, d)) * (1 - np.eye(d)), np.linalg.inv(noise @ noise.T)

    def path(penalty, cross=cross, count=20, threads=1, **options):
        lams = cvxou.Problem(gram, cross, penalty, **options).lam_max * np.geomspace(1, 0.15, 20)[-count:]
        return partial(our_path, gram, cross, penalty, lams, threads, **options)

    problem = cvxou.Problem(gram, cross)
    coef = cvxou.solve(problem, 0.15 * problem.lam_max).coef
    yield "`certify`, with its `Problem`", lambda: cvxou.certify(cvxou.Problem(gram, cross), 1, coef)
    for penalty in ("lasso", "slope"):
        name = penalty.title()
        yield f"{name}: one solve", path(penalty, count=1)
        yield f"{name}: path", path(penalty)
        yield f"{name}: path on two cores", path(penalty, threads=2)
        if d <= 300 or penalty == "lasso":
            yield f"{name}: path with weights", path(penalty, weights=weights)
            yield f"{name}: path with a full precision", path(penalty, precision @ cross, precision=precision)


def fit_calls(d, seed):
    truth = fit_system(d, 20_000, 0, seed)
    fit = cvxou.fit(truth.path, 0.01)
    yield (
        "`simulate`, with jumps",
        partial(cvxou.simulate, truth.drift, 20_000, 0.01, jumps=CompoundPoisson(1)),
    )
    yield "`fit` on one core", partial(cvxou.fit, truth.path, 0.01, threads=1)
    yield "`fit` on two cores", partial(cvxou.fit, truth.path, 0.01, threads=2)
    if d <= 300:
        yield '`fit(penalty="slope")`', partial(cvxou.fit, truth.path, 0.01, penalty="slope")
        with tempfile.TemporaryDirectory() as folder:
            frame = pd.DataFrame(truth.path).add_prefix("s")
            frame.to_csv(f"{folder}/x.csv", index=False)
            frame.to_parquet(f"{folder}/x.parquet")
            yield "`fit` from CSV", partial(cvxou.fit, f"{folder}/x.csv", 0.01)
            yield "`pandas.read_csv` alone", partial(pd.read_csv, f"{folder}/x.csv")
            yield "`fit` from Parquet", partial(cvxou.fit, f"{folder}/x.parquet", 0.01)
    if d <= 100:
        yield "`paper.dantzig`", partial(cvxou.paper.dantzig, truth.path, 0.01, 0.3)
    yield "`edges`", fit.edges
    yield "`forecast`, 10 steps", fit.forecast
    yield "`plots.network`, drawn", lambda: (cvxou.plots.network(fit).figure.canvas.draw(), plt.close())


def calls(seed):
    sizes, rows = (30, 100, 300, 1000), {}
    for d in sizes:
        for group in (solver_calls, fit_calls):
            for name, call in group(d, seed):
                rows.setdefault(name, {})[d] = show(timed(call, 1.0)[0])
                print(d, name, rows[name][d], flush=True)
    lines = [[name, *(times.get(d, "") for d in sizes)] for name, times in rows.items()]
    publish("speed.md", "calls", table(["Call", *(f"d = {d}" for d in sizes)], lines))
    return {}


def start(seed):
    """Whole processes. The file is like a yield curve: 1,000 dated rows of 12 correlated, trending series."""
    rng = np.random.default_rng(seed)
    rows = np.cumsum(0.05 * rng.normal(size=(1000, 12)) @ equicorrelated(12, 0.8).T, axis=0).round(2)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(rows, pd.bdate_range("2021-01-04", periods=1000)).add_prefix("s").to_csv(
            f"{folder}/x.csv"
        )
        env = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}

        def run(*words, budget=3.0):
            call = partial(subprocess.run, [sys.executable, *words], env=env, check=True, capture_output=True)
            return show(timed(call, budget)[0])

        fit = "-m", "cvxou", "fit", f"{folder}/x.csv"
        lines = [
            ['`python -c "import cvxou"`', run("-c", "import cvxou")],
            ["`cvxou --help`", run("-m", "cvxou", "--help")],
            ["`cvxou fit` on 1,000 x 12, first run, which compiles", run(*fit, budget=1e-9)],
            ["The same, later runs", run(*fit)],
        ]
    publish("speed.md", "start", table(["Process", "Time"], lines))
    return {}


def plot(bars):
    figure, axes = plt.subplots(figsize=(8, 4.4), layout="constrained")
    drawn = axes.barh(
        list(bars), list(bars.values()), color=["C1" if "fit" in name else "C0" for name in bars]
    )
    axes.bar_label(drawn, fmt="%.0fx", padding=3)
    axes.set(xscale="log", xlim=(1, 2 * max(bars.values())), xlabel="Times faster than the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    publish_figure(figure, "speed.png", dpi=100)


def main():
    parts = {part.__name__: part for part in (paths, fits, calls, start)}
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=1000)
    options, bars = parser.parse_args(), {}
    plt.switch_backend("Agg")
    for name in options.parts:
        bars |= parts[name](options.seed)
    if {"paths", "fits"} <= set(options.parts):
        plot(bars)
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(": ")[1] for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn", "sortedl1"))
    cpu = names[0] if names else platform.machine()
    publish("speed.md", "machine", f"Measured on {os.cpu_count()} cores of {cpu}, with {packages}.")


if __name__ == "__main__":
    main()
