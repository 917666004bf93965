"""Hidden drivers: a few directions in which the innovations persist.

A driver looks like edges from every series that has felt it. The likelihood gives its direction almost no
weight, so that edges are judged by what no driver could explain (Jalali and Sanghavi, 2012).
"""

from dataclasses import replace

import numpy as np

from cvxou.checks import Array
from cvxou.data import Panel
from cvxou.estimation.filter import moving_average
from cvxou.estimation.model import Drivers
from cvxou.estimation.sample import CROSS_LAGS, Check, Sample
from cvxou.estimation.state import State

TEST = "hidden drivers"

SERIES_PER_DRIVER = 5
"""Each driver takes one direction from the evidence on every source, so several series must remain for it."""

DECAYS = (0.0, 0.5, 0.7, 0.85, 0.95)
"""The grid for the moving average that tracks the drivers."""


def _leading(sample: Sample) -> tuple[float, Array, float]:
    """The top eigenpair of the autocorrelations between series, and the size of the series' own."""
    candidates = []
    for lags in (1, CROSS_LAGS):
        total = sum(sample.autocorrelation(lag) for lag in range(1, lags + 1)) / np.sqrt(lags)
        own = np.diag(total)
        values, vectors = np.linalg.eigh((total + total.T - 2 * np.diag(own)) / np.sqrt(2))
        candidates.append((float(values[-1]), vectors[:, -1], float(np.linalg.norm(own))))
    return max(candidates, key=lambda candidate: candidate[0])


def check(sample: Sample) -> Check:
    """The top eigenvalue, against the tail of the Tracy-Widom law."""
    d = sample.size
    if d < SERIES_PER_DRIVER or sample.count < 5 * d:
        return Check()
    excess = max((_leading(sample)[0] - 2 * np.sqrt(d)) * d ** (1 / 6), 0.01)
    return Check(excess, min(np.exp(-2 / 3 * excess**1.5) / (2 * np.sqrt(np.pi) * excess**0.75), 1.0))


def propose(sample: Sample) -> State | None:
    """A pair of series, or the series' own autocorrelation if that is larger, is left to the memory."""
    (value, vector, own), count = _leading(sample), len(sample.state.model.drivers.effect) + 1
    if count * SERIES_PER_DRIVER > sample.size or np.sum(vector**4) > 1 / 3 or own > value / np.sqrt(2):
        return None
    return refined(sample, count)


def refined(sample: Sample, count: int) -> State:
    """The leading directions of the residuals' covariance with their own recent past (Lam and Yao, 2012)."""
    walk, model, rows = sample.walk.filter, sample.state.model, sample.rows
    d, p = model.coef.shape
    change = (
        -model.steps(walk.lengths[[walk.typical]], tol=1e-8).integral[0] @ model.coef
        - walk.moves[walk.typical]
    )
    pushes = walk.model.drivers.loadings @ walk.model.drivers.effect
    residuals = rows.design[:, -d:] - rows.design[:, :p] @ change.T + rows.drivers @ pushes.T
    residuals = (residuals - residuals[rows.used].mean(axis=0)) * rows.used[:, None]
    values, vectors = np.linalg.eigh(walk.covariances[walk.typical])
    white = residuals @ (vectors / np.sqrt(values))
    lagged = white.T @ moving_average(white, 1 - 1 / CROSS_LAGS)
    directions = np.linalg.eigh(lagged + lagged.T)[1][:, -count:]
    scores, fits = white @ directions, []
    for decay in DECAYS:
        past = moving_average(scores, decay)
        effect = np.linalg.lstsq(past, scores)[0].T
        fits.append((np.sum((scores - past @ effect.T) ** 2), decay, effect))
    _, decay, effect = min(fits, key=lambda fit: fit[0])
    persistence = decay * np.eye(count) + (1 - decay) * effect
    gain = (1 - decay) * directions.T @ (vectors / np.sqrt(values)).T
    drivers = Drivers(vectors * np.sqrt(values) @ directions, effect, persistence, gain)
    return replace(sample.state, model=replace(model, drivers=drivers))


def describe(state: State, panel: Panel) -> str:
    count = len(state.model.drivers.effect)
    subject = "A hidden driver moves" if count == 1 else f"{count} hidden drivers move"
    return f"{subject} many series at once. No edge was credited with that." if count else ""
