"""Measurement noise, which rounding and counting also make. It leaves innovations that undo the last one."""

from dataclasses import replace

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.data import Panel
from cvxou.estimation.filter import moving_average
from cvxou.estimation.sample import Check, Sample, any_or_all
from cvxou.estimation.state import State

TEST = "measurement noise"

MOST_SHARE = 0.9
"""The largest share of an innovation that may be put down to measurement."""

DECAYS = np.linspace(0, 0.9, 10)


def _able(sample: Sample) -> Mask:
    """A series that keeps nothing of itself cannot be told from its measurement noise."""
    return ~sample.state.model.fast


def check(sample: Sample) -> Check:
    echo, able = sample.echo, _able(sample)
    if not able.any() or sample.count < 20 or sample.brief:
        return Check()
    # The pooled score is divided by its own spread, which allows for correlated noise.
    scores, rows = -(echo.slopes / echo.errors)[able], sample.innovations[:, able]
    overlap = np.sum(np.einsum("tj,tj->t", rows[1:], rows[:-1]).astype(float) ** 2) / sample.pairs(1)[0]
    return any_or_all(
        scores / np.sqrt(sample.clustering.diagonal()[able]),
        scores.sum() / np.sqrt(max(overlap, len(scores))),
    )


def propose(sample: Sample) -> State | None:
    """Start from each series alone. With noise it is an ARMA(1, 1), forecast by a moving average."""
    model, walk, rows = sample.state.model, sample.walk.filter, sample.rows
    if model.measurement_var.any() or model.lags > 1:
        return None
    later, fits = rows.states * rows.used[:, None].astype(float), []
    for decay in DECAYS:
        past = moving_average(rows.states, decay) * rows.used[:, None]
        products, squares = np.einsum("tj,tj->j", later, past), np.einsum("tj,tj->j", past, past) + 1e-300
        fits.append([products**2 / squares, decay + (1 - decay) * products / squares])
    best, series = np.argmax([fit[0] for fit in fits], axis=0), np.arange(model.size)
    keeps = np.clip(np.array(fits)[best, 1, series], 0.05, 1.0)
    shares = np.minimum(DECAYS[best] / keeps, MOST_SHARE) * _able(sample) * (sample.echo.slopes < 0)
    if not shares.any():
        return None
    rates = (-np.log(keeps) if model.exact else 1 - keeps) / walk.lengths[walk.typical]
    # The edges were inflated along with the rates.
    coef = model.coef * np.where(shares > 0, 1 - shares, 1.0)[:, None]
    coef[series, series] = np.where(shares > 0, rates, model.coef.diagonal())
    variances = _bounded(shares / walk.precisions[walk.typical].diagonal(), sample)
    return replace(sample.state, model=replace(model, coef=coef, measurement_var=variances))


def refined(sample: Sample) -> Array:
    """One Newton step towards the variances that leave no series' innovations correlated at lag 1."""
    walk, echo = sample.walk.filter, sample.echo
    precisions = walk.precisions[walk.typical].diagonal()
    keeps = np.clip(walk.transitions[walk.typical].diagonal(), 0.05, 1.0)
    # The share is at most 1, which a normal prior of variance 1/4 stands for where the data say little.
    information = (keeps / echo.errors) ** 2
    shares = (walk.model.measurement_var * precisions - echo.slopes / keeps) * information / (information + 4)
    return _bounded(np.clip(shares, 0, MOST_SHARE) * _able(sample) / precisions, sample)


def _bounded(variances: Array, sample: Sample) -> Array:
    """An increment holds the measurement noise twice."""
    return np.minimum(variances, sample.moments.sizes[3] / np.maximum(2 * sample.moments.sizes[4], 1))


def describe(state: State, panel: Panel) -> str:
    model = state.model
    if not model.measurement_var.any():
        return ""
    shares = model.measurement_var / (model.measurement_var + model.diffusion.diagonal() * model.dt)
    return (
        f"Measurement noise was filtered out. Beside a step's own noise its share is "
        f"{np.median(shares):.0%} in the median, and {shares.max():.0%} in {panel.names[shares.argmax()]}."
    )
