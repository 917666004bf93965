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
from cvxou.linalg import factor

TEST = "hidden drivers"

SERIES_PER_DRIVER = 5
"""Each driver takes one direction from the evidence on every source, so several series must remain for it."""

DECAYS = (0.0, 0.5, 0.7, 0.85, 0.95)
"""The grid for the moving average that tracks the drivers."""


def _between(sample: Sample) -> Array:
    """The autocorrelations between different series, summed over the lags, as z-scores.

    The levels hold much of the last innovations, so a dense drift absorbs much of any autocorrelation. What
    the levels do not explain (Breusch, 1978; Godfrey, 1978) is used in their place if it shows more.
    """
    d, white, levels = sample.size, sample.white, sample.levels
    total = sum(sample.autocorrelation(lag) for lag in range(1, CROSS_LAGS + 1)) / np.sqrt(CROSS_LAGS)
    past = np.zeros_like(white)
    for lag in range(1, CROSS_LAGS + 1):
        past[lag:] += white[:-lag]
    whiten = factor(sample.levels_gram).whiten
    shared = whiten((past.T @ levels).astype(float)) / np.sqrt(CROSS_LAGS * sample.count)
    rest = total - whiten((white.T @ levels).astype(float)) @ shared.T / np.sqrt(sample.clustering)
    values, vectors = np.linalg.eigh(np.eye(d) - shared @ shared.T)
    # Each eigenvalue has an error of about sqrt(d / steps), which is added so as not to divide by too little.
    scales = 1 / np.sqrt(np.minimum(np.maximum(values, 0) + 3 * np.sqrt(d / sample.count), 1))
    both = total * (1 - np.eye(d)), rest @ (vectors * scales) @ vectors.T * (1 - np.eye(d))
    return max(both, key=lambda scores: np.linalg.eigvalsh(scores + scores.T)[-1])


def _edge(ratio: float) -> float:
    """Where the eigenvalues of white noise's summed autocovariances end, for this many series to a step.

    It is the least value of the inverse Stieltjes transform (Silverstein and Choi, 1995).
    """
    window = 2 * np.cos(
        np.outer(np.linspace(0, 2 * np.pi, 64, endpoint=False), np.arange(CROSS_LAGS) + 1)
    ).sum(axis=1)
    points = np.geomspace(1e-4, 0.99, 200) / (ratio * window.max())
    return float(np.min(1 / points + np.mean(window / (1 - ratio * np.outer(points, window)), axis=1)))


def check(sample: Sample) -> Check:
    """The top eigenvalue, against the tail of the Tracy-Widom law."""
    d = sample.size
    if d < SERIES_PER_DRIVER or sample.count < 5 * d or sample.brief:
        return Check()
    total = _between(sample)
    top = np.linalg.eigvalsh(total + total.T)[-1] / np.sqrt(CROSS_LAGS * sample.count) * CROSS_LAGS
    excess = max(2 * (top / _edge(d / sample.count) - 1) * d ** (2 / 3), 0.01)
    # One driver too few ruins the fit and one too many costs little, so a further one needs less evidence.
    size = 0.1 if sample.state.model.drivers.effect.size else 0.01
    return Check(excess, min(np.exp(-2 / 3 * excess**1.5) / (np.sqrt(np.pi) * excess**0.75), 1.0), size)


def propose(sample: Sample) -> State | None:
    """Only for what looks like a driver. The rest is left to the memory."""
    total, present = _between(sample), len(sample.state.model.drivers.effect)
    values, vectors = np.linalg.eigh(total + total.T)
    vector = vectors[:, -1]
    by_lag = np.array([sample.autocorrelation(lag) for lag in range(1, CROSS_LAGS + 1)])
    own = 2 * np.linalg.norm(by_lag.sum(axis=0).diagonal()) / np.sqrt(CROSS_LAGS)
    # A driver's autocorrelation is positive at every lag, symmetric, and shared by three series or more.
    persists, shared = np.all(by_lag @ vector @ vector > 0), np.sum(vector**4) < 1 / 3
    dominant = values[-1] > max(-values[0], np.linalg.norm(total - total.T, 2), own)
    # A missing driver distorts the lesser eigenvalues, so only those near the top one count.
    count = min(
        present + int(np.clip(np.sum(values > 0.7 * values[-1]), 1, max(present, 1))),
        sample.size // SERIES_PER_DRIVER,
    )
    return refined(sample, count) if persists and shared and dominant and count > present else None


def refined(sample: Sample, count: int) -> State:
    """The leading directions of the residuals' covariance with their own recent past (Lam and Yao, 2012)."""
    walk, model, rows = sample.walk.filter, sample.state.model, sample.rows
    pushes = walk.model.drivers.loadings @ walk.model.drivers.effect
    residuals = sample.errors + sample.centred(rows.drivers * sample.ones[:, None]) @ pushes.T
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
    return replace(sample.state, model=replace(model, drivers=drivers), correlated=True)


def describe(state: State, panel: Panel) -> str:
    count = len(state.model.drivers.effect)
    subject = "A hidden driver moves" if count == 1 else f"{count} hidden drivers move"
    return f"{subject} many series at once. No edge was credited with that." if count else ""
