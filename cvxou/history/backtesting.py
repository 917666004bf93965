"""`cvxou.backtest`: forecasts from rolling origins, beside a random walk and an autoregression."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou import checks
from cvxou.checks import Array
from cvxou.data import Panel
from cvxou.fitting import fit
from cvxou.history.walk import one_path, shown
from cvxou.results import Fit, conditioning, forecasts
from cvxou.results.futures import HISTORY, Futures, drift_errors
from cvxou.results.inference import frame, probability
from cvxou.results.signatures import forwards

if TYPE_CHECKING:
    from pandas import DataFrame

LEAST_ROWS = 20
"""In the first fit."""
TAIL_DRAWS = 40
"""Of each origin's futures, so many fall outside the band. The error that this leaves averages out."""
PEER_ROWS = 20_000
"""The autoregressions are fitted to this many of the latest rows."""


@forwards(fit, without=["continuous"])
def backtest(
    data: Any,
    steps: int = 1,
    *,
    train: int | float = 0.5,
    refits: int = 5,
    origins: int = 500,
    level: float = 0.9,
    progress: bool = True,
    **options: Any,
) -> DataFrame:
    """Forecast from many origins, each time from the earlier rows alone, and score the forecasts.

    The peers are a random walk, and each series' own autoregression with its order chosen by Akaike's
    criterion. Inputs are not known ahead. If the steps are uneven, an outcome counts at a horizon when it
    comes within a quarter of that many typical steps.

    Args:
        data: One path, in any form that `cvxou.fit` reads.
        steps: The longest horizon.
        train: The number of rows in the first fit, or their share of the data.
        refits: The number of fits. Each takes all the rows up to its first origin.
        origins: The most origins. They are spread evenly over the rest of the data.
        level: Of the bands.
        progress: Whether to show a bar on a terminal.
        **options: As for `cvxou.fit`.

    Returns:
        A row for each `series` and `horizon`: the count of `forecasts`, their root mean squared error `rmse`,
        its ratios `vs_random_walk` and `vs_autoregression` (below 1 is better), and the `coverage` of the
        bands of that `level`. `cvxou.plots.backtest` draws it.

    Example:
        >>> cvxou.backtest(data, steps=3, refits=2, origins=50)
    """
    steps, level = checks.count("steps", steps), probability("level", level)
    refits, origins = checks.count("refits", refits), checks.count("origins", origins)
    share = checks.number("train", train) < 1
    panel, options = one_path("backtest", data, options)
    first = int(train * panel.rows) if share else checks.count("train", train)
    if not LEAST_ROWS <= first <= panel.rows - steps:
        raise ValueError(
            f"train (--train) must give the first fit at least {LEAST_ROWS} rows and leave {steps:,} after "
            f"them, but gives it {first:,} of {panel.rows:,}"
        )
    # An origin is the number of rows that are known. Even spacing could fall in step with a season.
    count, rng = min(origins, panel.rows - steps - first + 1), np.random.default_rng(0)
    edges = np.linspace(first, panel.rows - steps + 1, count + 1).round().astype(int)
    known = np.r_[first, rng.integers(edges[1:-1], edges[2:])]
    refitted = {block[0] for block in np.array_split(known, min(refits, count))}
    totals = np.zeros((5, steps, len(panel.names)))
    draws = int(np.clip(TAIL_DRAWS / (1 - level), 400, 10_000))
    for rows in shown(known, "Backtesting", progress):
        if rows in refitted:
            past = panel.window(0, rows)
            found = fit(past, **options)
            peer = Autoregressions.of(past.tail(PEER_ROWS).values[:, : len(panel.names)])
            contest = Contest(found, drift_errors(found, draws, rng), draws, peer)
        totals += contest.scores(panel, rows, steps, level, rng)
    counts, ours, walk, own, covered = (total.T.ravel() for total in totals)
    with np.errstate(divide="ignore", invalid="ignore"):
        return frame(
            {
                "series": np.repeat(np.array(panel.names, dtype=object), steps),
                "horizon": np.tile(np.arange(1, steps + 1), len(panel.names)),
                "forecasts": counts.astype(int),
                "rmse": np.sqrt(ours / counts),
                "vs_random_walk": np.sqrt(ours / walk),
                "vs_autoregression": np.sqrt(ours / own),
                "coverage": covered / counts,
                "level": level,
            }
        )


@dataclass(frozen=True)
class Contest:
    """A fit, draws of its error, and the autoregressions that were fitted to the same rows."""

    found: Fit
    errors: Array
    draws: int
    peer: Autoregressions

    def scores(self, panel: Panel, rows: int, steps: int, level: float, rng: np.random.Generator) -> Array:
        """(5, steps, d): whether each outcome counts, three squared errors, and whether its band held it."""
        found, d = self.found, len(panel.names)
        kept = [panel.names.index(name) for name in found.names]
        chunk = panel.window(0, rows).tail(HISTORY)
        values = chunk.values[:, [*kept, *range(d, chunk.values.shape[1])]]
        past = replace(conditioning.recent(found), chunk=replace(chunk, values=values))
        futures = Futures(found, past, forecasts.size("steps", steps, found), None, rng)
        ours, shares = np.full((3, steps, d), np.nan), [(1 - level) / 2, (1 + level) / 2]
        ours[0][:, kept] = futures.mean
        ours[1:, :, kept] = futures.quantiles(shares, list(range(len(kept))), self.draws, self.errors)

        coming = panel.window(rows - 1, rows + steps).head(steps + 1)
        outcomes, lengths, history = coming.values[1:, :d], coming.steps[1:], _filled(chunk.values[:, :d])
        walk = np.broadcast_to(history[-1], outcomes.shape)
        errors = outcomes - np.stack([ours[0], walk, self.peer.forecast(history, steps)])
        on_time = np.abs(np.cumsum(lengths) / (panel.dt * np.arange(1, steps + 1)) - 1) <= 0.25
        counts = (on_time & np.logical_and.accumulate(lengths > 0))[:, None] & ~np.isnan(errors).any(axis=0)
        return np.where(counts, [counts, *errors**2, (ours[1] <= outcomes) & (outcomes <= ours[2])], 0.0)


@dataclass(frozen=True)
class Autoregressions:
    """Each series on its own past, by least squares."""

    centre: Array
    coef: Array
    """(1 + lags, d): a constant, and then the latest row's first."""

    @staticmethod
    def of(rows: Array) -> Autoregressions:
        """The longest order tried is Schwert's, 12 (n / 100)^(1/4)."""
        rows = _filled(rows)
        most = max(min(int(12 * (len(rows) / 100) ** 0.25), len(rows) // 5), 1)
        centre, coef = rows[-1], np.zeros((1 + most, rows.shape[1]))
        coef[1] = 1  # Too short a series is a random walk.
        for j, series in enumerate((rows - centre).T):
            series = series[~np.isnan(series)]
            if len(series) < 3 * most + 3:
                continue
            lagged = np.lib.stride_tricks.sliding_window_view(series, most + 1)
            root: Any = np.linalg.qr(np.c_[np.ones(len(lagged)), lagged[:, -2::-1], lagged[:, -1]], "r")
            left = np.cumsum(root[::-1, -1] ** 2)[::-1][2:]  # Each order leaves this sum of squares.
            size = 2 + np.argmin(left * np.exp(2 * np.arange(most) / len(lagged)))
            coef[:size, j] = np.linalg.lstsq(root[:size, :size], root[:size, -1])[0]
        return Autoregressions(centre, coef)

    def forecast(self, history: Array, steps: int) -> Array:
        lags = len(self.coef) - 1
        rows = list(np.nan_to_num(history[-lags:] - self.centre))
        for _ in range(steps):
            rows.append(self.coef[0] + np.sum(self.coef[:0:-1] * rows[-lags:], axis=0))
        return self.centre + rows[lags:]


def _filled(rows: Array) -> Array:
    return frame(rows).ffill().to_numpy() if np.isnan(rows).any() else rows
