"""Measurement noise, which rounding and counting also make. It leaves innovations that undo the last one."""

from dataclasses import replace

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.data import Panel
from cvxou.estimation.sample import Check, Sample, any_or_all
from cvxou.estimation.state import State

TEST = "measurement noise"

MOST_SHARE = 0.95
"""The largest share of an innovation that may be put down to measurement."""


def _able(sample: Sample) -> Mask:
    """A series that keeps nothing of itself cannot be told from its measurement noise."""
    return ~sample.state.model.fast


def check(sample: Sample) -> Check:
    echo, able = sample.echo, _able(sample)
    if not able.any() or sample.count < 20:
        return Check()
    # The pooled score is divided by its own spread, which allows for correlated noise.
    scores, rows = -(echo.slopes / echo.errors)[able], sample.innovations[:, able]
    overlap = np.sum(np.einsum("tj,tj->t", rows[1:], rows[:-1]).astype(float) ** 2) / sample.pairs(1)[0]
    return any_or_all(scores, scores.sum() / np.sqrt(max(overlap, len(scores))))


def propose(sample: Sample) -> State | None:
    model = sample.state.model
    if model.measurement_var.any() or model.lags > 1:
        return None
    state = refined(sample)
    return state if state.model.measurement_var.any() else None


def refined(sample: Sample) -> State:
    """One Newton step towards the variances that leave no series' innovations correlated at lag 1."""
    walk, model, echo = sample.walk.filter, sample.state.model, sample.echo
    precisions, able = walk.precisions[walk.typical].diagonal(), _able(sample)
    keeps = np.clip(walk.transitions[walk.typical].diagonal() + echo.levels, 0.05, 1.0)
    # The share is at most 1, which a normal prior of variance 1/4 stands for where the data say little.
    information = (keeps / echo.errors) ** 2
    shares: Array = walk.model.measurement_var * precisions - echo.slopes / keeps
    shares = np.clip(shares * information / (information + 4), 0, MOST_SHARE) * able
    coef = model.coef.copy()
    if not walk.model.measurement_var.any():  # the rates so far took the noise for reversion
        step, kept = walk.lengths[walk.typical], np.maximum(walk.transitions[walk.typical].diagonal(), 0.05)
        gains = np.log(keeps / kept) if model.exact else keeps - kept
        coef[np.diag_indices(model.size)] -= gains / step * (shares > 0)
    return replace(sample.state, model=replace(model, coef=coef, measurement_var=shares / precisions))


def describe(state: State, panel: Panel) -> str:
    model = state.model
    if not model.measurement_var.any():
        return ""
    shares = model.measurement_var / (model.measurement_var + model.diffusion.diagonal() * model.dt)
    return (
        f"Measurement noise was filtered out. Beside a step's own noise its share is {np.median(shares):.0%} in "
        f"the median, and {shares.max():.0%} in {panel.names[shares.argmax()]}."
    )
