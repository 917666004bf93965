"""Accuracy of the default fit. Its drift and its forecasts, for docs/accuracy.md.

python validation/accuracy.py [--seeds N] [--data FOLDER] [--write]

FOLDER holds the public data sets that the page lists; without it, their tables are left out.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from peers import lasso_cv
from publish import command_line, publish, table
from scenarios import SCENARIOS, equicorrelated, scenario, system
from statsmodels.datasets import macrodata

import cvxou
from cvxou.simulation import CompoundPoisson

FIRST_SEED = 1000
"""The estimator's constants were chosen on seeds below this."""
PEER_SEEDS = 5


def baseline(truth):
    """(1.10) with the true continuous part and Sigma, tuned as in section 5; and its refit."""
    known = {"sigma": truth.sigma, "continuous": truth.continuous}
    chosen = cvxou.paper.select(truth.path, truth.dt, **known)
    return chosen.solution.coef, cvxou.paper.lasso(truth.path, truth.dt, chosen.lam, **known).coef


def scenario_row(name, seeds):
    ours, others, covered = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        truth = scenario(name, seed)
        (split, refit), fit = baseline(truth), cvxou.fit(truth.path, truth.dt)
        unit, (low, high) = truth.error(split), fit.confint(0.95)
        ours.append([truth.error(fit.drift) / unit, truth.error(refit) / unit, truth.f1(fit.drift)])
        covered.append(np.mean((low <= truth.drift) & (truth.drift <= high)))
        if len(others) < PEER_SEEDS:
            others.append(truth.error(lasso_cv(truth.path, truth.dt)[0]) / unit)
    error, refit, f1 = np.median(ours, axis=0)
    figures = f"{np.median(others):.3g}", f"{refit:.2f}", f"{f1:.3f}", f"{np.mean(covered):.1%}"
    return [name, f"**{error:.3f}**", *figures]


def safeguards(seeds):
    rng, filtered, holed, false = np.random.default_rng(FIRST_SEED), [], [], []
    for _ in range(seeds):
        truth = system(cvxou.random_drift(20, seed=rng), np.eye(20), 10_000, rng)
        filtered.append([truth.error(cvxou.fit(truth.path, 0.01, jumps=on).drift) for on in (True, False)])
        apart = system(np.diag(rng.uniform(0.5, 3, 20)), np.eye(20), 10_000, rng, jumps=CompoundPoisson(1))
        false.append((np.count_nonzero(cvxou.fit(apart.path, 0.01).drift) - 20) / 380)
    for seed in range(FIRST_SEED, FIRST_SEED + 10):
        truth = scenario("wide", seed)
        gappy = np.where(rng.random(truth.path.shape) < 0.01, np.nan, truth.path)
        holed.append([truth.error(cvxou.fit(path, 0.01).drift) for path in (gappy, truth.path)])
    return [
        ["Extra error from the jump filter when there are no jumps (d = 20, T = 100)", _extra(filtered)],
        ['Extra error from 1% of cells missing ("wide", 10 seeds)', _extra(holed)],
        ["Edges falsely chosen among 20 independent series with jumps (T = 100)", f"{np.mean(false):.2%}"],
    ]


def _extra(pairs):
    return f"{np.divide(*np.sum(pairs, axis=0)) - 1:.1%}"


def forecast_row(name, paths):
    """Squared one-step error on the last fifth of each path, over LassoCV's and a random walk's."""
    ratios = []
    for path in paths:
        cut = len(path) * 4 // 5
        before, after, (drift, intercept) = path[cut - 1 : -1], path[cut:], lasso_cv(path[:cut], 1)
        guesses = cvxou.fit(path[:cut]).predict(before), before - before @ drift.T + intercept, before
        ours, peer, walk = (np.mean((guess - after) ** 2) for guess in guesses)
        ratios.append([ours / peer, ours / walk])
    (peer, walk), worst = np.median(ratios, axis=0), np.max(ratios, axis=0)[0]
    return [name, len(paths), f"{peer:.3f}", f"{worst:.3f}" if len(paths) > 1 else "", f"{walk:.3f}"]


def forecast_rows(folder):
    rng = np.random.default_rng(FIRST_SEED)

    def windows(rows):
        return [rows[start : start + 300] for start in rng.integers(len(rows) - 300, size=20)]

    def walk(trend):
        d, rows = rng.integers(4, 31), rng.integers(200, 500)
        return np.cumsum(
            rng.normal(size=(rows, d)) @ equicorrelated(d, 0.4).T + trend * rng.normal(size=d), axis=0
        )

    wind = np.sqrt(pd.read_csv(folder / "irish_wind.csv").iloc[:, 3:].to_numpy())
    yields = pd.read_csv(folder / "fed_h15.csv", skiprows=5, na_values="ND").iloc[:, 2:10].dropna().to_numpy()
    sets = {
        "Irish wind, square roots": [wind],
        "Treasury yields, 2021 to 2024": [
            pd.read_csv(folder / "treasury/2021-2024-clean.csv", index_col=0).to_numpy()
        ],
        "ECB yield curve": [pd.read_csv(folder / "ecb_curve.csv", index_col=0).to_numpy()],
        "US macroeconomic series, 7 logarithms": [
            np.log(macrodata.load_pandas().data.iloc[:, 2:9].to_numpy())
        ],
        "300 days of wind": windows(wind),
        "300 days of H.15 yields": windows(yields),
        "Random walks, 4 to 30 series": [walk(0) for _ in range(20)],
        "The same with trends": [walk(0.3) for _ in range(20)],
    }
    return [forecast_row(name, paths) for name, paths in sets.items()]


def long_autoregression(x, cut, lags, horizon, own):
    """Forecasts from each row from `cut - 1` on, by least squares on each series' own lags or on all."""
    d, origins = x.shape[1], np.arange(cut - 1, len(x) - horizon)
    past = np.lib.stride_tricks.sliding_window_view(x, lags, axis=0)
    coef, known, answers = np.zeros((d, d, lags)), past[: cut - lags], x[lags:cut]
    if own:
        for i in range(d):
            coef[i, i] = np.linalg.lstsq(known[:, i], answers[:, i])[0]
    else:
        coef = np.linalg.lstsq(known.reshape(len(known), -1), answers)[0].T.reshape(coef.shape)
    window = past[origins - lags + 1]
    for _ in range(horizon):
        window = np.concatenate(
            [window[:, :, 1:], np.einsum("ijl,tjl->ti", coef, window)[:, :, None]], axis=2
        )
    return window[:, :, -1]


def dated_row(file):
    """Squared error on the last fifth, over that of the better of the two long autoregressions."""
    case = np.load(file)
    cut, lags, horizon = len(case["x"]) * 4 // 5, int(case["lags"]), int(case["horizon"])
    x = (case["x"] - case["x"][:cut].mean(axis=0)) / case["x"][:cut].std(axis=0).astype(float)
    frame = pd.DataFrame(x, pd.date_range("1960", periods=len(x), freq=str(case["freq"]))).add_prefix("x")
    fit, ratios = cvxou.fit(frame[:cut]), []
    for steps in (1, horizon):
        guesses = [fit.predict(frame, steps=steps).to_numpy()[cut - 1 : -steps]]
        guesses += [long_autoregression(x, cut, lags, steps, own) for own in (True, False)]
        ours, *peers = (np.mean((guess - x[cut - 1 + steps :]) ** 2) for guess in guesses)
        ratios.append(f"{ours / min(peers):.2f}")
    return [file.stem, ", ".join(fit.terms), lags, horizon, *ratios]


def main():
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    header = ["Scenario", "`fit`", "`LassoCV`", "Baseline refitted", "F1", "Coverage"]
    rows = [scenario_row(name, options.seeds) for name in SCENARIOS]
    publish("accuracy.md", "scenarios", f"{table(header, rows)}\n\nMedians over {options.seeds} seeds.")
    publish("accuracy.md", "safeguards", table(["Check", "Result"], safeguards(options.seeds)))
    if options.data:
        header = ["Data", "Paths", "Over `LassoCV`", "Worst", "Over a random walk"]
        publish("accuracy.md", "forecasts", table(header, forecast_rows(options.data)))
        header = ["Data", "Terms", "Peers' lags", "Horizon", "At one step", "At the horizon"]
        publish(
            "accuracy.md",
            "dated",
            table(header, map(dated_row, sorted(options.data.glob("forecasts/*.npz")))),
        )


if __name__ == "__main__":
    main()
