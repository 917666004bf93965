"""Time the fit and the calls around it, for docs/speed.md.

python validation/speed_fit.py [fits] [causal] [terms] [wide] [calls] [start] [--seed N] [--write]

Run it on a quiet machine.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from resource import RUSAGE_SELF, getrusage

import matplotlib.pyplot as plt
import messy
import network_peers
import numpy as np
import pandas as pd
import peers
from publish import publish, table
from scenarios import equicorrelated, fit_system
from scipy.signal import lfilter
from timing import main, show, time_table, timed

import cvxou
from cvxou.simulation import CompoundPoisson

FITS = [(30, 10_000, 0), (30, 10_000, 0.7), (100, 20_000, 0), (100, 20_000, 0.7)]


def fits(seed):
    rows = []
    for d, count, correlation in FITS:
        path = fit_system(d, count, correlation, seed).path
        cvxou.fit(path, 0.01)
        ours, theirs = timed(partial(cvxou.fit, path, 0.01))[0], timed(partial(peers.lasso_cv, path, 0.01))[0]
        left, moves = path[:-1], np.diff(path, axis=0)
        floor = timed(lambda left=left, moves=moves: (left.T @ left, moves.T @ left), 0.5)[0]
        noise = f"correlation {correlation}" if correlation else "independent, with jumps"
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


def causal(seed):
    rows = []
    for name in ("clean", "everything"):
        x = messy.observe(name, seed)[1]
        cvxou.fit(x)
        ours, filled = timed(partial(cvxou.fit, x))[0], network_peers.filled(x)
        theirs = [
            timed(partial(peer, [filled], 1))[0] for peer in (network_peers.pcmci, network_peers.varlingam)
        ]
        rows.append([name, *map(show, [ours, *theirs]), f"{min(theirs) / ours:.0f}x"])
    publish("speed.md", "causal", table(["System", "`fit`", "PCMCI", "VARLiNGAM", "Over the faster"], rows))


def terms(seed):
    times = {}
    for name in messy.KINDS:
        _, x, keywords = messy.observe(name, seed)
        times[name] = timed(partial(cvxou.fit, x, **keywords), 1.0)[0]
    text = ", ".join(f"{name} {seconds / times['clean']:.1f}" for name, seconds in list(times.items())[1:])
    publish(
        "speed.md", "terms", f"The clean system takes {show(times['clean'])}. As multiples of that: {text}."
    )


def wide(seed):
    """Each size has a process of its own, so that its peak memory is its own."""
    rows = []
    for d in (1500, 2000):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            rows.append(pool.submit(wide_row, d, seed).result())
    publish("speed.md", "wide", table(["Series", "`fit`", "Times one `eigh`", "Peak memory"], rows))


def wide_row(d, seed):
    x = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(size=(100, d)), axis=0)
    cvxou.fit(x[:, :300])
    ours, floor = timed(partial(cvxou.fit, x))[0], timed(partial(np.linalg.eigh, x.T @ x + np.eye(d)))[0]
    return [f"{d:,}", show(ours), f"{ours / floor:.0f}", f"{getrusage(RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"]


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
    yield "`edge_scores`", fit.edge_scores
    yield "`connectedness`", fit.connectedness
    yield "`summary`", fit.summary
    yield "`plots.network`, drawn", lambda: (cvxou.plots.network(fit).figure.canvas.draw(), plt.close())


def calls(seed):
    publish("speed.md", "calls", time_table(fit_calls, seed))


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


if __name__ == "__main__":
    plt.switch_backend("Agg")
    main(__doc__, fits, causal, terms, wide, calls, start)
