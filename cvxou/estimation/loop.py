"""The loop: filter and solve until the two agree."""

from dataclasses import dataclass, replace

import numpy as np

from cvxou.checks import Array
from cvxou.data import Panel
from cvxou.estimation import pilot
from cvxou.estimation.filter import Filter
from cvxou.estimation.kalman import CUT
from cvxou.estimation.model import Model, innovation_cov
from cvxou.estimation.moments import Pass
from cvxou.estimation.newton import ROUGH, Estimate, Newton, Penalty
from cvxou.estimation.regression import Regression, levelled, regression
from cvxou.estimation.request import Request
from cvxou.estimation.sample import Sample
from cvxou.estimation.sparsity import product
from cvxou.estimation.state import State
from cvxou.estimation.terms import hidden, levels, measurement, memory, season

TOO_FEW = "too few steps are left to fit the drift, once the level and the lags are fitted"

MOST_PASSES = 10
"""For one set of terms."""

TOLERANCE = 0.3
"""The passes stop when what remains of the change is under this many standard errors."""

NEAR_CUT = 2 * CUT * np.exp(-(CUT**2) / 2) / np.sqrt(2 * np.pi)
"""The share of an error in the expected increment that is lost by cutting normal noise off at CUT."""


@dataclass(frozen=True)
class Round:
    """One pass, and what was made of it."""

    sample: Sample
    newton: Newton
    estimate: Estimate

    @property
    def state(self) -> State:
        return self.sample.state

    @property
    def raw_errors(self) -> Array:
        """Each series' sum of squared one-step errors under the fitted state, jumps and all."""
        data, raw = self.newton.data, self.sample.moments.sizes[2]
        if _has_state(self.state.model):  # its own parameters follow the drift, and only a pass shows how
            return raw
        gain = (data.square - data.residual_square(self.estimate.point.moves)).sum(axis=0).diagonal()
        return np.maximum(raw - gain, 1e-6 * raw)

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

    def agree(
        self,
        state: State,
        penalty: Penalty,
        afresh: bool = False,
        tol: float = ROUGH,
        seen: Sample | None = None,
    ) -> Round:
        """Alternate passes and solutions until the filter runs on the model that its own sums give.

        Args:
            afresh: Whether to ignore the state's coefficients, other than for the first pass.
            seen: That pass, if it has been made.
        """
        last = np.inf
        for turn in range(MOST_PASSES):
            # While more passes are sure to follow, the Newton steps need be no finer than the last change.
            loose = tol == ROUGH and _has_state(state.model)
            fine = np.clip(last, tol, 3) if loose else tol
            seen = self.look(state) if turn or not seen else seen
            latest = self.solve(seen, state, penalty, afresh and not turn, fine)
            following = self._following(latest)
            change, felt = _distance(state, following, latest)
            # The changes fall geometrically, so the last two say how much is left. Once they stop falling,
            # they are borderline jumps and edges that come and go.
            left = change * min(change / last, 1.0) if turn else np.inf if afresh or loose else change
            if min(left, felt) < TOLERANCE or (turn > 1 and 0.8 * last < change and (turn > 2 or change < 1)):
                break
            state, last = following, max(change, 1e-300)
        return latest

    def walk(self, state: State) -> Pass:
        walk = Filter(state.model, self.scale, self.lengths, state.spread)
        return Pass(walk, state.volatility, self.request.continuous, self.span, self.panel.rows)

    def look(self, state: State) -> Sample:
        """One pass, with nothing fitted to it."""
        walk = self.walk(state)
        moments = walk.over(self.panel)
        if not moments.counts.any():
            raise ValueError(TOO_FEW)
        return Sample(self.panel, walk, moments, state, np.broadcast_to(0.0, walk.filter.moves.shape))

    def solve(
        self, seen: Sample, state: State, penalty: Penalty, afresh: bool = False, tol: float = ROUGH
    ) -> Round:
        """Fit the state to the sums of a pass."""
        if (data := regression(seen.moments, seen.walk.filter, bool(self.request.mean))).steps < 1:
            raise ValueError(TOO_FEW)
        latest = self._round(seen, data, state, penalty, afresh, tol)
        # Jumps that the fit begins to forecast were filled in just where they say most, which holds it back.
        shown, nominal = latest.sample.shown(), data.seen.diagonal()
        if np.all(shown > nominal / 2):
            return latest
        data = replace(
            data,
            seen=data.seen * np.where(shown > nominal / 2, 1, np.maximum(shown / nominal, 0.05))[:, None],
        )
        return self._round(seen, data, state, penalty, afresh, tol)

    def _round(
        self, seen: Sample, data: Regression, state: State, penalty: Penalty, afresh: bool, tol: float
    ) -> Round:
        constant, walk, moments = bool(self.request.mean), seen.walk, seen.moments
        means = max(len(state.model.path_centres), constant)
        newton = Newton(data, self.known_noise, means, self.request.threads)
        estimate = newton(newton.from_scratch(state) if afresh else state, penalty, tol)
        state = replace(state, model=levelled(estimate.state.model, moments, walk.filter, constant))
        sample = Sample(self.panel, walk, moments, state, data.change(estimate.point.moves))
        return Round(sample, newton, estimate)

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


def _has_state(model: Model) -> bool:
    """Whether the filter infers something in every row."""
    return bool(model.measurement_var.any() or model.drivers.effect.size)


def _variances(model: Model, walk: Filter) -> Array:
    """Of the innovations over the typical step."""
    step = model.steps(walk.lengths[[walk.typical]], noise=True, tol=1e-6)
    return innovation_cov(step.transition, step.noise, model.measurement_var, 0)[0].diagonal()


def _distance(before: State, after: State, latest: Round) -> tuple[float, float]:
    """In standard errors: how far a pass moved the filter, and how much of that the sums can feel."""
    sample, model, data = latest.sample, after.model, latest.newton.data
    walk, precisions = sample.walk.filter, latest.estimate.likelihood.precisions
    moved, covariance = latest.estimate.point.moves - walk.moves, walk.covariances[walk.typical]
    entries, variances = max(int(np.count_nonzero(model.coef)), model.size), covariance.diagonal()
    drift = np.vdot(product(precisions, moved, data.gram), moved) / entries
    rest = np.mean(((model.measurement_var - before.model.measurement_var) / variances) ** 2) * sample.count
    if before.spread is not None and after.spread is not None:
        rest += np.mean(np.log(after.spread * _variances(model, walk) / (before.spread * variances)) ** 2)
    whole = float(np.sqrt(max(drift + rest, 0)))
    if _has_state(model) or model.baseline.coef.size or len(data.lengths) > 1 or latest.newton.short_paths:
        return whole, np.inf
    # Any other filter touches the sums only through the cells that it fills in, or nearly calls jumps.
    # Filling them in under the wrong correlations adds noise, and a bias if they are the next regressors.
    filled, mismatch = 1 - data.seen.diagonal().min(), np.vdot(precisions[0], covariance) / model.size - 1
    regressors = np.mean(sample.moments.unseen[0, 1].diagonal() / variances) / data.steps
    rest += filled * max(float(mismatch), 0) + (regressors * mismatch) ** 2 * data.steps
    return whole, float(np.sqrt(max(drift * (NEAR_CUT + filled) ** 2 + rest, 0)))
