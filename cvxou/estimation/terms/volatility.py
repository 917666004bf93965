"""Changing volatility: each step is weighted by a moving average of the squared innovations before it."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import ndtr

from cvxou.checks import Array
from cvxou.data import Panel
from cvxou.estimation.filter import moving_average
from cvxou.estimation.kalman import CUT
from cvxou.estimation.sample import Check, Sample
from cvxou.estimation.short_paths import SHORT
from cvxou.estimation.state import State, Volatility

TEST = "changing volatility"

DECAYS = (0.5, 0.8, 0.94, 0.99)
WEIGHTS = (0.25, 0.5, 0.75, 0.9, 0.95)
"""The grid that is searched. The weight stops short of 1, so that a still spell cannot outweigh the rest."""


def _energies(sample: Sample) -> Array:
    # The cap keeps one wild step from passing for a volatile spell.
    used = sample.rows.used
    energy = np.minimum(np.vecdot(sample.innovations, sample.innovations) / sample.size, CUT**2).astype(float)
    return np.where(used, energy / max(energy[used].mean(), 1e-300), 1.0)


def check(sample: Sample) -> Check:
    """Engle's test, against a moving average. It is skipped once the term is in."""
    # Taking out a short path's own mean ties the sizes of its innovations together.
    if sample.state.volatility or sample.count < max(30, SHORT * len(sample.state.model.path_centres)):
        return Check()
    excess = _energies(sample) - 1
    products = np.array([excess * moving_average(excess, decay) for decay in DECAYS])
    score = float(np.max(products.sum(axis=1) / np.sqrt(np.sum(products**2, axis=1) + 1e-300)))
    return Check(score, min(len(DECAYS) * ndtr(-score), 1.0))


def propose(sample: Sample) -> State:
    energies = _energies(sample)
    averages = {decay: moving_average(energies - 1, decay) for decay in DECAYS}

    def deviance(option: Volatility) -> float:
        variances = 1 + option.weight * averages[option.decay]
        return float(np.mean(np.log(variances)) + np.log(np.mean(energies / variances)))

    best = min((Volatility(*pair) for pair in product(DECAYS, WEIGHTS)), key=deviance)
    return replace(sample.state, volatility=best)


def describe(state: State, panel: Panel) -> str:
    if not state.volatility:
        return ""
    span = 1 / (1 - state.volatility.decay)
    return f"The volatility changes over about {span:.0f} steps, so calm steps count for more."
