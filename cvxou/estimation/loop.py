"""The loop: filter and solve until the two agree."""

import os
from dataclasses import dataclass, replace

import numpy as np

from cvxou.checks import Array
from cvxou.data import Panel
from cvxou.estimation import pilot
from cvxou.estimation.filter import Filter
from cvxou.estimation.model import Model, innovation_cov
from cvxou.estimation.moments import Moments, Pass
from cvxou.estimation.newton import Estimate, Newton, Penalty, Unfit
from cvxou.estimation.regression import levelled, regression
from cvxou.estimation.request import Request
from cvxou.estimation.sample import Sample
from cvxou.estimation.state import State
from cvxou.estimation.terms import hidden, levels, measurement, memory, season

DEBUG = os.environ.get("DEBUG")

MOST_PASSES = 10
"""For one set of terms."""

ROUGH = 0.3
"""The Newton steps stop once no entry moves by this many standard errors."""

TOLERANCE = 0.2
"""The passes stop when what remains of the change is under this many standard errors."""


@dataclass(frozen=True)
class Round:
    """One pass, and what was made of it."""

    sample: Sample
    newton: Newton
    estimate: Estimate

    @property
    def state(self) -> State:
        return self.sample.state

    def noise_refitted(self, model: Model) -> Model:
        """The innovations' variance is known, so the process has what the measurements do not."""
        if not model.measurement_var.any():
            return model
        return replace(model, diffusion=self.newton.diffusion(model, self.estimate.point.moves))


class Loop:
    def __init__(self, panel: Panel, request: Request, rows: Array, steps: Array) -> None:
        """`rows` and `steps` are a glimpse of the data."""
        self.panel, self.request = panel, request
        model, self.scale = pilot.pilot(panel, rows, steps, bool(request.mean), request.exact)
        self.lengths, self.span, d = pilot.bin_lengths(panel), panel.span, model.size
        self.known_noise = None
        if request.noise_cov is not None:
            self.known_noise = request.noise_cov / np.outer(self.scale[:d], self.scale[:d])
        pattern = np.hstack([request.pattern, np.zeros((d, model.coef.shape[1] - d))])
        state = State(model, pattern, np.ones(d) if request.jumps and request.continuous is None else None)
        if request.mean == "each":
            state = levels.own_levels(state, panel, Filter(model, self.scale, self.lengths))
        if request.lags:
            state = memory.with_lags(state, np.full(d, request.lags), request.lags)
        self.start = season.imposed(state, request.seasons)

    def agree(self, state: State, penalty: Penalty, afresh: bool = False, tol: float = ROUGH) -> Round:
        """Alternate passes and solutions until the filter runs on the model that its own sums give."""
        last = np.inf
        for turn in range(MOST_PASSES):
            walk = self.walk(state)
            latest = self.solve(walk, walk.over(self.panel), state, penalty, afresh and not turn, tol)
            following = self._following(latest)
            change = _distance(state, following, latest)
            if DEBUG: print("  pass", turn, round(change, 2), "nnz", np.count_nonzero(following.model.coef), "fast", following.model.fast.sum(), "R", np.round(following.model.measurement_var[:4], 3))
            # The changes fall geometrically, so the last two say how much is left. Once they stop falling,
            # they are borderline jumps and edges that come and go.
            left = change * min(change / last, 1.0) if turn else np.inf if afresh else change
            if left < TOLERANCE or (turn > 2 and change > 0.9 * last):
                break
            state, last = following, max(change, 1e-300)
        return latest

    def walk(self, state: State) -> Pass:
        walk = Filter(state.model, self.scale, self.lengths, state.spread)
        return Pass(walk, state.volatility, self.request.continuous, self.span, self.panel.rows)

    def solve(
        self, walk: Pass, moments: Moments, state: State, penalty: Penalty, afresh: bool = False, tol: float = ROUGH
    ) -> Round:
        """From the sums of a pass, or of several passes with one filter over different rows."""
        constant = bool(self.request.mean)
        if not moments.counts.any() or (data := regression(moments, walk.filter, constant)).steps < 1:
            raise Unfit("too few steps are left to fit the drift, once the level and the lags are fitted")
        newton = Newton(data, self.known_noise, max(len(state.model.path_centres), constant), self.request.threads)
        estimate = newton(newton.from_scratch(state) if afresh else state, penalty, tol)
        model = levelled(estimate.state.model, moments, walk.filter, constant)
        return Round(Sample(self.panel, walk, moments, replace(state, model=model)), newton, estimate)

    def _following(self, latest: Round) -> State:
        """The state for the next pass, with the terms' own parameters and the limit for jumps renewed."""
        state, sample, walk = latest.state, latest.sample, latest.sample.walk.filter
        model = state.model
        if model.measurement_var.any():
            model = replace(model, measurement_var=measurement.refined(sample))
        if len(model.drivers.effect):
            model = replace(model, drivers=hidden.refined(sample, len(model.drivers.effect)).model.drivers)
        model = latest.noise_refitted(model)
        if state.spread is None:
            return replace(state, model=model)
        # Five steps at the old level keep a series that hardly moves from losing its scale.
        totals, counts = sample.moments.sizes[:2]
        level = (totals + 5 * state.spread) / (counts + 5) * walk.covariances[walk.typical].diagonal()
        return replace(state, model=model, spread=np.maximum(level / _variances(model, walk), 1.0))


def _variances(model: Model, walk: Filter) -> Array:
    """Of the innovations over the typical step."""
    step = model.steps(walk.lengths[[walk.typical]], noise=True, tol=1e-6)
    return innovation_cov(step.transition, step.noise, model.measurement_var, 0)[0].diagonal()


def _distance(before: State, after: State, latest: Round) -> float:
    """How far a pass moved what the filter depends on, in standard errors."""
    walk, model = latest.sample.walk.filter, after.model
    moved, variances = latest.estimate.point.moves - walk.moves, walk.covariances[walk.typical].diagonal()
    total = np.vdot(latest.estimate.likelihood.precisions @ moved @ latest.newton.data.gram, moved)
    total /= max(np.count_nonzero(model.coef), model.size)
    total += np.mean(((model.measurement_var - before.model.measurement_var) / variances) ** 2) * latest.sample.count
    if before.spread is not None:
        total += np.mean(np.log(after.spread * _variances(model, walk) / (before.spread * variances)) ** 2)
    return float(np.sqrt(total))
