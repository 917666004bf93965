"""Measure the bands' coverage, and the errors of `subjects` and `compare`.

    python validation/results.py [bands] [subjects] [--data FOLDER] [--write]

With --data, the bands are also scored on FOLDER/fed_h15.csv and FOLDER/forecasts/exchange.npz.
"""

from pathlib import Path

import numpy as np
from publish import command_line, publish, table
from scipy.linalg import expm

import cvxou
from cvxou.data import read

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


def yearly_coverage(x):
    """One-step coverage in each year after the fourth, from a fit to the four years before it."""
    years = []
    for first in range(4 * YEAR, len(x) - YEAR + 1, YEAR):
        fit, held = cvxou.fit(x[first - 4 * YEAR : first]), []
        for t in range(first, first + YEAR):
            _, low, high = fit.forecast(1, start=x[t - 4 * YEAR : t], draws=1000, seed=t)
            held.append((low.to_numpy() <= x[t]) & (x[t] <= high.to_numpy()))
        years.append(np.mean(held))
    return years


def short_coverage(rng, dt, repeats=200):
    """Ten-step coverage from 50 rows of three series."""
    held = []
    for _ in range(repeats):
        drift = cvxou.random_drift(3, seed=rng)
        x = cvxou.simulate(drift, 59, dt, seed=rng).path
        _, low, high = cvxou.fit(x[:50], dt=dt).forecast(10, draws=1000)
        held.append((low.to_numpy()[-1] <= x[-1]) & (x[-1] <= high.to_numpy()[-1]))
    return np.mean(held)


def bands(folder):
    rng = np.random.default_rng(0)
    sets = {"GARCH with jumps": garch(rng, 12), "Every third year four times as noisy": regimes(rng, 12)}
    if folder:
        yields = read(folder / "fed_h15.csv").table()[1][:, [0, 2, 5, 7]]
        sets["Four Treasury yields (Federal Reserve, H.15)"] = yields[~np.isnan(yields).any(axis=1)]
        sets["Eight exchange rates (Lai et al.)"] = np.load(folder / "forecasts/exchange.npz")["x"].astype(
            float
        )
    rows = []
    for name, x in sets.items():
        years = yearly_coverage(x)
        rows.append(
            [f"{name}, one day, {len(years)} years", *(f"{f(years):.1%}" for f in (np.mean, min, max))]
        )
    for dt in (0.1, 0.5):
        rows.append([f"50 simulated rows at dt = {dt}, ten steps", f"{short_coverage(rng, dt):.1%}", "", ""])
    publish("api.md", "bands", table(["Data and horizon", "Coverage", "Worst year", "Highest year"], rows))


def group(drift, rng):
    drifts = drift + 0.2 * rng.standard_normal((100, *drift.shape))
    drifts = drifts[np.linalg.eigvals(drifts).real.min(axis=1) > 0.1][:25]
    paths = [cvxou.simulate(own, 300, 0.2, seed=rng).path for own in drifts]
    return cvxou.fit(paths, dt=0.2), drifts, paths


def subjects(studies=100, d=6):
    rng, false, found, errors = np.random.default_rng(0), [], [], []
    for study in range(studies):
        drift = cvxou.random_drift(d, 0.3, margin=1, seed=rng)
        changed = drift + 0.5 * np.outer(np.eye(d)[1], np.eye(d)[0])
        (fit, drifts, paths), (same, *_), (other, *_) = (group(mean, rng) for mean in (drift, drift, changed))
        false.append(len(cvxou.compare(fit, same, fdr=0.05)) > 0)
        found.append(len(cvxou.compare(fit, other, fdr=0.05).query("source == 'x0' and target == 'x1'")))
        if study < 10:
            shrunk = fit.subjects()["weight"].to_numpy().reshape(drifts.shape)
            separate = np.array([cvxou.fit(path, dt=0.2).drift for path in paths])
            errors.append([np.mean((guess - drifts) ** 2) for guess in (shrunk, separate, fit.drift)])
    rows = [
        [f"Of {studies} studies with no difference, those that find any", f"{np.mean(false):.0%}"],
        [f"Of {studies} studies with the difference, those that find it", f"{np.mean(found):.0%}"],
    ]
    for name, error in zip(
        ["`subjects()`", "separate fits", "the pooled fit"], np.mean(errors, axis=0), strict=True
    ):
        rows.append([f"Root mean squared error of a subject's entries: {name}", f"{error**0.5:.3f}"])
    publish("subjects.md", "subjects", table(["Measure", "Result"], rows))


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("parts", nargs="*", default=["bands", "subjects"])
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    if "bands" in options.parts:
        bands(options.data)
    if "subjects" in options.parts:
        subjects()
