"""Whether the likelihood should use the noise's correlations.

They sharpen a sparse drift. But they make the likelihood nearly blind to the direction in which the series
move together. If that direction follows many series a little, a fit that uses them trades each series' own
forecast for those of small spreads, so each series is then fitted by its own errors.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from cvxou.data import Panel
from cvxou.estimation.sample import LEVEL, Check, Sample
from cvxou.estimation.state import State
from cvxou.linalg import factor, unit_diagonal

TEST = "predictable common moves"


def check(sample: Sample) -> Check:
    """The score test of the innovations' first principal component on the levels and last increments."""
    model, d = sample.state.model, sample.size
    if (
        not (sample.state.correlated and sample.correlated)
        or model.drivers.effect.size
        or sample.count < 3 * d
    ):
        return Check()
    common = sample.innovations @ np.linalg.eigh(unit_diagonal(model.diffusion))[1][:, -1].astype(np.float32)
    levels = sample.centred(sample.rows.design[:, : min(model.lags, 2) * d]).astype(float)
    gram = levels.T @ levels
    statistic = float(
        np.sum(factor(gram).whiten(common[None] @ levels) ** 2) / np.mean(common[sample.rows.used] ** 2)
    )
    # Below twice its degrees of freedom, following the common moves gains nothing by Akaike's criterion.
    # On a short path the correlations gain little, so the size of the test is d / steps if that is larger.
    size = 0.0 if statistic < 2 * len(gram) else max(LEVEL, d / sample.count)
    return Check(statistic / len(gram), chdtrc(len(gram), statistic), size)


def propose(sample: Sample) -> State:
    return replace(sample.state, correlated=False)


def describe(state: State, panel: Panel) -> str:
    if state.correlated:
        return ""
    return (
        "The series' common moves follow many of them a little, so each series was fitted by its own errors."
    )
