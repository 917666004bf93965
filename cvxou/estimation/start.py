"""Where the Newton steps start, and which series are too fast for the step."""

from dataclasses import replace

import numpy as np
from scipy.linalg import logm
from scipy.special import exprel

from cvxou.checks import Array, Mask
from cvxou.estimation.model import Model
from cvxou.estimation.regression import Regression

MAX_DECAY = 2.0
"""A series is too fast if its rate times the step is beyond this. It then keeps under 14% of itself."""


def logarithm(euler: Model, step: float, count: float) -> Model:
    """From coefficients of Euler steps, to those whose exact transition is about the same."""
    if not euler.exact:
        return euler
    d = euler.size
    transition = np.eye(d) - step * euler.coef[:, :d]
    keeps, turning = transition.diagonal(), _turning(transition)
    fast = (keeps < _least_kept(euler, count)) & ~turning
    decays = -np.log(np.where(fast | turning, 1.0, keeps))
    held = np.r_[decays, np.zeros(euler.coef.shape[1] - d)]
    coef = euler.coef / np.where(fast[:, None], 1.0, np.exp(-held) * exprel(held - decays[:, None]))
    coef[np.diag_indices(d)] = np.where(fast, euler.coef.diagonal(), decays / step)
    if turning.any():
        block = np.ix_(turning, turning)
        coef[block] = -logm(transition[block]).real / step * (euler.coef[block] != 0)
    coef[fast] *= step / euler.dt
    return with_fast(replace(euler, coef=coef), fast, count)


def held_if_fast(model: Model, data: Regression) -> Model:
    """The same model, unless a rate has grown past what the steps can show."""
    short = data.lengths < 1.2 * model.dt
    step = np.average(data.lengths, weights=data.counts * short + 1e-9)
    decays = model.generator.diagonal() * step
    # The margin of 1 keeps a series that is near the limit from being handed to and fro.
    lost = decays > 1 - np.log(_least_kept(model, data.steps))
    if not lost.any():
        return model
    shares = np.where(lost, exprel(-decays), 1.0)
    coef = model.coef * shares[:, None]
    coef[:, : model.size] *= np.where(np.eye(model.size, dtype=bool), 1.0, shares)
    return with_fast(replace(model, coef=coef), model.fast | lost, data.steps)


def with_fast(model: Model, fast: Mask, count: float) -> Model:
    """A fast series' rate is the logarithm of what it keeps, taken to be one standard error or more."""
    keeps = np.clip(1 - model.dt * model.coef.diagonal(), min(count**-0.5, 0.5), 0.9)
    return replace(model, fast_rates=np.where(fast, -np.log(keeps) / model.dt, 0.0))


def _least_kept(model: Model, count: float) -> float:
    """Under two standard errors, what a series keeps of itself cannot be told from nothing.

    With memory, a series' course within a step is known only if its half-life is a step or more.
    """
    return 0.5 if model.lags > 1 else min(max(np.exp(-MAX_DECAY), 2 / np.sqrt(count)), 0.5)


def _turning(transition: Array) -> Mask:
    """Series that keep little of themselves only because they rotate into each other."""
    turning = transition.diagonal() < 0.5
    block = transition[np.ix_(turning, turning)]
    paired = np.abs(block - np.diag(block.diagonal()))
    turning[turning] = np.minimum(paired.max(axis=0, initial=0), paired.max(axis=1, initial=0)) > 0.2
    if turning.any():
        values, vectors = np.linalg.eig(transition[np.ix_(turning, turning)])
        shares = np.abs(vectors * np.linalg.pinv(vectors).T)  # each series' participation in each mode
        lasting = (np.abs(values) > 0.5) & (values.imag != 0)
        turning[turning] = shares @ lasting > shares.sum(axis=1) / 2
    return turning
