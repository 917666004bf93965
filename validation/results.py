"""Measure the bands' coverage, the cost of `rolling`, and the errors of `subjects` and `compare`.

    python validation/results.py [bands] [rolling] [subjects] [spillover] [--write]

With --data FOLDER, the bands are also scored on fed_h15.csv and forecasts/exchange.npz there, and the
spillover is that of forecasts/volatility.npz. With --prices FILE, they are scored on spreads between the
shares in skfolio's datasets/data/sp500_dataset.csv.gz.
"""

from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from publish import command_line, publish, table
from scipy.linalg import expm

import cvxou
from cvxou.data import read

PAIRS = [("BAC", "JPM"), ("CVX", "XOM"), ("KO", "PEP"), ("MRK", "PFE"), ("HD", "WMT"), ("AAPL", "MSFT")]
YEAR = 250


def driven(shocks, rng):
    """A sparse system with half-lives of some weeks, under these daily shocks."""
    step, rows = expm(-0.05 * cvxou.random_drift(shocks.shape[1], 0.3, seed=rng)), shocks.copy()
    for k in range(1, len(rows)):
        rows[k] += step @ rows[k - 1]
    return rows


def with_jumps(rng, shape):
    return rng.standard_t(7, shape) * (5 / 7) ** 0.5, 6 * rng.laplace(size=shape) * (rng.random(shape) < 0.01)


def garch(rng, years, d=8):
    noise, jumps = with_jumps(rng, (years * YEAR, d))
    variance = np.ones(d)
    for row in noise:
        row *= np.sqrt(variance)
        variance = 0.01 + 0.1 * row**2 + 0.89 * variance
    return driven(noise + jumps, rng)


def regimes(rng, years, d=8):
    """Every third year, the noise is suddenly four times as large."""
    noise, jumps = with_jumps(rng, (years * YEAR, d))
    return driven(noise * np.repeat(np.where(np.arange(years) % 3 == 1, 4, 1), YEAR)[:, None] + jumps, rng)


def yearly_coverage(x, years=None):
    """One-step coverage in each year after the fourth, from a fit to the four years before it."""
    years = np.arange(len(x) // YEAR * YEAR) // YEAR if years is None else years
    coverage = {}
    for year in np.unique(years)[4:]:
        fit, held = cvxou.fit(x[np.flatnonzero((years >= year - 4) & (years < year))]), []
        for t in np.flatnonzero(years == year).tolist():
            _, low, high = fit.forecast(1, start=x[:t], draws=1000, seed=t)
            held.append((low.to_numpy() <= x[t]) & (x[t] <= high.to_numpy()))
        coverage[year] = np.mean(held)
    return pd.Series(coverage)


def short_coverage(rng, d, dt, repeats=200):
    """Ten-step coverage from 50 rows."""
    held = []
    for _ in range(repeats):
        drift = cvxou.random_drift(d, seed=rng)
        x = cvxou.simulate(drift, 59, dt, seed=rng).path
        _, low, high = cvxou.fit(x[:50], dt=dt).forecast(10, draws=1000)
        held.append((low.to_numpy()[-1] <= x[-1]) & (x[-1] <= high.to_numpy()[-1]))
    return np.mean(held)


def bands(options):
    rng, rows = np.random.default_rng(0), []
    sets = {"GARCH with jumps": [garch(rng, 12)], "Every third year four times as noisy": [regimes(rng, 12)]}
    if options.data:
        yields = read(options.data / "fed_h15.csv").table()[1][:, [0, 2, 5, 7]]
        sets["Four Treasury yields (Federal Reserve, H.15)"] = [yields[~np.isnan(yields).any(axis=1)]]
        sets["Eight exchange rates (Lai et al.)"] = [np.load(options.data / "forecasts/exchange.npz")["x"]]
    if options.prices:
        prices = np.log(pd.read_csv(options.prices, index_col=0, parse_dates=True))["2001":"2021"]
        spreads = np.transpose([prices[first] - prices[second] for first, second in PAIRS])
        sets["Six spreads between US shares (skfolio's prices)"] = [spreads, prices.index.year.to_numpy()]
    for name, arguments in sets.items():
        years = yearly_coverage(*arguments)
        figures = [f"{figure:.1%}" for figure in years.agg(["mean", "min", "max"])]
        rows.append([f"{name}, one day, {len(years)} years", *figures])
        rows += [
            [f"The same in {year}", f"{years[year]:.1%}", "", ""] for year in (2008, 2020) if year in years
        ]
    for d, dt in [(3, 0.1), (3, 0.5), (10, 0.1)]:
        rows.append(
            [f"50 rows of {d} series at dt = {dt}, ten steps", f"{short_coverage(rng, d, dt):.1%}", "", ""]
        )
    publish("api.md", "bands", table(["Data and horizon", "Coverage", "Lowest year", "Highest year"], rows))


def seconds(call, *arguments):
    """The least processor time of three calls."""
    times = []
    for _ in range(3):
        start = process_time()
        call(*arguments)
        times.append(process_time() - start)
    return min(times)


def rolling(options):
    rng, rows = np.random.default_rng(0), []
    for d, window in [(5, 1000), (10, 2000), (20, 5000), (50, 5000), (20, 50_000)]:
        x = cvxou.simulate(cvxou.random_drift(d, 2 / d, seed=rng), 2 * window, 0.1, seed=rng).path
        cold = np.mean([seconds(cvxou.fit, x[k : k + window]) for k in range(0, window + 1, window // 4)])
        warm = seconds(cvxou.rolling, x, window, window // 100) / 101
        rows.append([d, f"{window:,}", f"{1000 * cold:.0f} ms", f"{warm / cold:.2f}"])
    publish("api.md", "rolling", table(["Series", "Window", "A cold fit", "A window over a cold fit"], rows))


def spillover(options):
    if options.data:
        x = np.load(options.data / "forecasts/volatility.npz")["x"]
        shares = cvxou.fit(x, penalty="none", jumps=False, terms=(), lags=4).connectedness(10, totals=True)
        publish("analyst.md", "spillover", f"{shares.loc['to others', 'from others']:.1%}.")


def group(drift, steps, dt, rng):
    drifts = drift + 0.2 * rng.standard_normal((200, *drift.shape))
    drifts = drifts[np.linalg.eigvals(drifts).real.min(axis=1) > 0.1][:25]
    paths = [
        cvxou.simulate(own, steps, dt, mean=rng.standard_normal(len(own)), seed=rng).path for own in drifts
    ]
    return cvxou.fit(paths, dt=dt), drifts, paths


def studies(d, steps, dt, rng, count=100):
    """The shares of studies with a false difference and with the true one; and three errors for a subject."""
    false, found, errors = [], [], []
    for study in range(count):
        drift = cvxou.random_drift(d, 2 / d, margin=1, seed=rng)
        changed = drift + 0.5 * np.outer(np.eye(d)[1], np.eye(d)[0])
        fit, drifts, paths = group(drift, steps, dt, rng)
        same, other = (cvxou.compare(fit, group(mean, steps, dt, rng)[0], 0.05) for mean in (drift, changed))
        false.append(len(same) > 0)
        found.append(len(other.query("source == 'x0' and target == 'x1'")))
        if study < 10:
            shrunk = fit.subjects()["weight"].to_numpy().reshape(drifts.shape)
            separate = np.array([cvxou.fit(path, dt=dt).drift for path in paths])
            errors.append([np.mean((guess - drifts) ** 2) for guess in (shrunk, separate, fit.drift)])
    return [
        f"{np.mean(false):.0%}",
        f"{np.mean(found):.0%}",
        *(f"{e**0.5:.3f}" for e in np.mean(errors, axis=0)),
    ]


def subjects(options):
    rng, sizes = np.random.default_rng(0), [(3, 500, 0.1), (6, 300, 0.2), (12, 400, 0.25), (6, 60, 0.4)]
    rows = [[d, f"{steps} of {dt}", *studies(d, steps, dt, rng)] for d, steps, dt in sizes]
    header = ["Series", "Steps", "Any false difference", "The true one found"]
    header += ["Error: `subjects()`", "Separate fits", "The pooled fit"]
    publish("subjects.md", "subjects", table(header, rows))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bands, rolling, subjects, spillover)}
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--prices", type=Path)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
