"""A straight line in time, around which the series revert."""

from dataclasses import replace

import numpy as np

from cvxou.data import Panel
from cvxou.estimation.sample import Check, Sample
from cvxou.estimation.state import State
from cvxou.estimation.terms import shift
from cvxou.estimation.terms.blocks import LEAST_BLOCKS, block_means, judged, wald

TEST = "trend"


def check(sample: Sample) -> Check:
    times, means = block_means(sample.moments.blocks)
    if len(times) < LEAST_BLOCKS or sample.state.model.baseline.trend.size:
        return Check()
    return judged(wald(sample, np.broadcast_to((times[:, None] - times[0]) / np.ptp(times), means.shape)))


def propose(sample: Sample) -> State | None:
    if shift.check(sample).statistic > check(sample).statistic:
        return None
    old = sample.state.model.baseline
    coef = np.insert(old.coef, 2 * len(old.frequencies), 0.0, axis=1)
    baseline = replace(old, coef=coef, trend=np.array(sample.walk.span))
    return replace(sample.state, model=replace(sample.state.model, baseline=baseline))


def describe(state: State, panel: Panel) -> str:
    return "The series revert to straight lines that rise or fall." if state.model.baseline.trend.size else ""
