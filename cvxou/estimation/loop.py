"""The loop: filter and solve until the two agree, add the term that the innovations call for, and repeat."""

from dataclasses import dataclass, replace

import numpy as np

from cvxou.checks import Array
from cvxou.data import Panel
from cvxou.estimation import pilot
from cvxou.estimation.filter import Filter
from cvxou.estimation.moments import Moments, Pass
from cvxou.estimation.newton import Estimate, Newton, Penalty
from cvxou.estimation.regression import levelled, regression
from cvxou.estimation.sample import Check, Sample
from cvxou.estimation.request import Request
from cvxou.estimation.state import State
from cvxou.estimation.terms import MODULES, hidden, levels, measurement, memory, season
import os

DEBUG = os.environ.get("DEBUG")

MOST_PASSES = 12
"""For one set of terms."""

MOST_ADDITIONS = 12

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


class Loop:
    def __init__(self, panel: Panel, request: Request, rows: Array, steps: Array) -> None:
        """`rows` and `steps` are a glimpse of the data."""
        self.panel, self.request, self.passes = panel, request, 0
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

    def search(self) -> tuple[Round, dict[str, Check]]:
        """The adaptive fit with every term that the data call for, and the tests of its innovations."""
        latest = self.agree(self.start, Penalty(), afresh=True)
        for additions in range(MOST_ADDITIONS + 1):
            checks: dict[str, Check] = {}
            for name, term in MODULES.items():
                checks[name] = term.check(latest.sample)
                allowed = name in self.request.terms and additions < MOST_ADDITIONS
                if allowed and checks[name].rejected and (state := term.propose(latest.sample)):
                    if DEBUG:
                        print("add", name, checks[name], term.describe(state, self.panel))
                    break
            else:
                break
            state = (
                replace(state, model=self._with_diffusion(state.model, latest)) if name == "noise" else state
            )
            latest = self.agree(state, Penalty(), afresh=name not in ("volatility", "subjects"))
        if DEBUG:
            print({k: (round(c.statistic, 2), float("%.2g" % c.p_value)) for k, c in checks.items()})
        return latest, checks

    def agree(self, state: State, penalty: Penalty, afresh: bool = False, tol: float = 0.3) -> Round:
        """Alternate passes and solutions until the filter runs on the model that its own sums give."""
        last = None
        for turn in range(MOST_PASSES):
            walk = self.walk(state)
            latest = self.solve(walk, walk.over(self.panel), state, penalty, afresh and not turn, tol)
            self.passes += 1
            state, change = self._carried(state, latest)
            # The changes fall geometrically, so the last two say how much is left.
            rate = 1.0 if last is None else min(change / max(last, 1e-300), 1.0)
            if DEBUG:
                print(
                    "  pass",
                    turn,
                    round(change, 2),
                    "nnz",
                    np.count_nonzero(state.model.coef),
                    "fast",
                    state.model.fast.sum(),
                    "R",
                    np.round(state.model.measurement_var[:4], 3),
                )
            if (turn or not afresh) and change * rate < TOLERANCE:
                break
            last = change
        return latest

    def walk(self, state: State) -> Pass:
        walk = Filter(state.model, self.scale, self.lengths, state.spread)
        return Pass(walk, state.volatility, self.request.continuous, self.span, self.panel.rows)

    def solve(
        self, walk: Pass, moments: Moments, state: State, penalty: Penalty, afresh: bool, tol: float
    ) -> Round:
        """From the sums of a pass, or of several passes with one filter over different rows."""
        constant = bool(self.request.mean)
        data = regression(moments, walk.filter, constant)
        if data.steps < 1:
            raise ValueError(
                "too few steps are left to fit the drift, once the level and the lags are fitted"
            )
        newton = Newton(
            data, self.known_noise, max(len(state.model.path_centres), constant), self.request.threads
        )
        estimate = newton(newton.from_scratch(state) if afresh else state, penalty, tol)
        model = levelled(estimate.state.model, moments, walk.filter, constant)
        return Round(Sample(self.panel, walk, moments, replace(state, model=model)), newton, estimate)

    def _with_diffusion(self, model, latest):
        if not model.measurement_var.any():
            return model
        return replace(model, diffusion=latest.newton.diffusion(model, latest.estimate.point.moves))

    def _carried(self, before: State, latest: Round) -> tuple[State, float]:
        """The state for the next pass, and how far it is from the last, in standard errors."""
        state, sample, walk = latest.state, latest.sample, latest.sample.walk.filter
        model, data, d = state.model, latest.newton.data, state.model.size
        if model.measurement_var.any() and model.lags == 1:
            model = replace(model, measurement_var=measurement.refined(sample).model.measurement_var)
        if len(model.drivers.effect):
            model = replace(model, drivers=hidden.refined(sample, len(model.drivers.effect)).model.drivers)
        model = self._with_diffusion(model, latest)

        precisions, moved = walk.precisions.diagonal(0, 1, 2), latest.estimate.point.moves - walk.moves
        squares = [
            np.vdot(latest.estimate.likelihood.precisions @ moved @ data.gram, moved)
            / max(np.count_nonzero(model.coef), d)
        ]
        shares = (model.measurement_var - before.model.measurement_var) * precisions[walk.typical]
        squares.append(np.mean(shares**2) * sample.count)
        spread = state.spread
        if spread is not None:
            totals, counts = sample.moments.sizes[:2]
            after = Filter(model, self.scale, self.lengths[[walk.typical]]).covariances[0].diagonal()
            level = walk.covariances[walk.typical].diagonal()
            # Five steps at the old level keep a series that hardly moves from losing its scale.
            spread = np.maximum((totals + 5 * spread) / (counts + 5) * level / after, 1.0)
            squares.append(np.mean(np.log(spread * after / (state.spread * level)) ** 2))
        return replace(state, model=model, spread=spread), float(np.sqrt(sum(squares)))
