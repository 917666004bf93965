"""Which model to fit: add the terms that the innovations call for, and then apply the user's penalty."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cvxou.convex.problem import Problem
from cvxou.estimation import tuning
from cvxou.estimation.loop import Loop, Round
from cvxou.estimation.newton import Estimate, Penalty
from cvxou.estimation.regression import levelled
from cvxou.estimation.sample import Check, Sample
from cvxou.estimation.state import State
from cvxou.estimation.terms import MODULES, memory

MOST_ADDITIONS = 12

EXACT = 1e-7
"""With a penalty stated in advance, the Newton steps go on until they are this many standard errors."""


@dataclass(frozen=True)
class Search:
    """The adaptive fit with the terms that were found, and the tests of its innovations."""

    latest: Round
    checks: dict[str, Check]

    @property
    def failed(self) -> bool:
        return any(check.failed for check in self.checks.values())


@np.errstate(over="raise", invalid="raise", divide="raise")
def fitted(loop: Loop) -> tuple[Search, tuple[Round, Penalty, str]]:
    """`search`, and then `penalised`. Some transitions have no logarithm, so Euler's is the last resort."""
    for exact in dict.fromkeys([loop.request.exact, False]):
        with suppress(FloatingPointError, np.linalg.LinAlgError):
            found = search(loop, replace(loop.start, model=replace(loop.start.model, exact=exact)))
            return found, penalised(loop, found)
    raise ValueError("the fit diverged: these data have too few complete rows for this many free entries")


def search(loop: Loop, start: State) -> Search:
    """Forward selection, by each term's own test."""
    allowed = {*loop.request.terms, "correlation"}
    seen, known = _baseline(loop, start, allowed)
    latest = loop.agree(seen.state, Penalty(), afresh=True, seen=seen)
    found, before_noise = _grown(
        loop, latest, allowed, known if latest.sample.moments is seen.moments else {}
    )
    # Memory can stand for measurement noise, and the two together are hardly identified, so they compete.
    if before_noise and "memory" in allowed and (state := memory.propose(before_noise.sample)):
        rival = _tried(loop, before_noise, "memory", state)
        if rival and _akaike(rival) < _akaike(found.latest):
            found = _grown(loop, rival, allowed, {})[0]
    return found


def _baseline(loop: Loop, state: State, allowed: set[str]) -> tuple[Sample, dict[str, Check]]:
    """A trend, shifts and seasons, whose tests need no drift. One that was fitted first would chase them.

    Among several paths, a trend or a shift must wait until the paths' own levels have been tested.
    """
    names = ["trend", "shift", "season"] if len(loop.panel.path_starts) == 1 else ["season"]
    seen = loop.look(state)
    for additions in range(MOST_ADDITIONS + 1):
        if state.model.baseline.coef.size:
            model = levelled(state.model, seen.moments, seen.walk.filter, bool(loop.request.mean))
            seen = loop.look(replace(state, model=model))
        checks = {name: MODULES[name].check(seen) for name in names}
        wanted = (
            name for name in names if checks[name].rejected and name in allowed and additions < MOST_ADDITIONS
        )
        if not (larger := next(filter(None, (MODULES[name].propose(seen) for name in wanted)), None)):
            break
        seen, state = loop.look(larger), larger
    return seen, checks


def _grown(
    loop: Loop, latest: Round, allowed: set[str], checks: dict[str, Check]
) -> tuple[Search, Round | None]:
    """Add terms one at a time. Also return the round before measurement noise entered, if it did."""
    before_noise = None
    for additions in range(MOST_ADDITIONS + 1):
        checks = {} if additions else checks
        for name, term in MODULES.items():
            checks[name] = checks.get(name) or term.check(latest.sample)
            wanted = checks[name].rejected and name in allowed and additions < MOST_ADDITIONS
            if wanted and (state := term.propose(latest.sample)):
                break
        else:
            break
        if larger := _tried(loop, latest, name, state):
            latest, before_noise = larger, latest if name == "noise" else before_noise
        else:
            allowed = allowed - {name}
    return Search(latest, checks), before_noise


def _tried(loop: Loop, latest: Round, name: str, state: State) -> Round | None:
    """The fit with a new term, or None if the data cannot bear it."""
    # A term that only reweights the steps leaves a good start. A noisy filter's sums hold only near its own.
    afresh = name != "volatility" and not state.model.measurement_var.any()
    try:
        if name == "subjects":  # it changes nothing in the filter
            return loop.solve(latest.sample, state, Penalty())
        larger = loop.agree(replace(state, model=latest.noise_refitted(state.model)), Penalty(), afresh)
    except (ValueError, FloatingPointError):
        return None
    if name != "hidden":
        return larger
    # A driver blinds the likelihood to one direction. If nothing else pins it down, forecasts suffer.
    worse = np.mean(np.log((larger.raw_errors + 1e-300) / (latest.raw_errors + 1e-300))) > 0.05
    return None if worse else larger


def _akaike(latest: Round) -> float:
    """Akaike's criterion, from each series' raw one-step errors."""
    model, sizes = latest.state.model, latest.sample.moments.sizes
    fitted = (model.coef, model.measurement_var, model.baseline.coef, model.drivers.loadings)
    return float(
        sizes[4] @ np.log(latest.raw_errors / sizes[4].clip(1) + 1e-300)
        + 2 * sum(map(np.count_nonzero, fitted))
    )


def penalised(loop: Loop, found: Search) -> tuple[Round, Penalty, str]:
    """The fit with the user's penalty, that penalty, and how its lam was chosen."""
    request, latest = loop.request, found.latest
    lam, rule, pattern = request.lam, "as given", latest.state.pattern
    if request.penalty == "none" or lam == 0:
        penalty = Penalty("lasso", 0.0, pattern)
    elif request.penalty == "adaptive":
        latest = _against_empirical_null(loop, latest) if found.failed else latest
        if lam is None:
            return latest, Penalty(), "at which the learned weights give the posterior means"
        if lam == 1:
            return latest, Penalty(), rule
        penalty = Penalty("lasso", lam, latest.estimate.weights / np.where(pattern == 0, lam, 1.0))
    else:
        if lam is None:
            loss = latest.estimate.loss
            problem = Problem(loss.gram, loss.cross, request.penalty, loss.precision, pattern)
            lam = tuning.best_lam(problem, latest.newton.data.steps)
            rule = "the best of a grid by Akaike's criterion"
        penalty = Penalty(request.penalty, lam, pattern)
    return loop.agree(latest.state, penalty, tol=EXACT), penalty, rule


def _against_empirical_null(loop: Loop, latest: Round) -> Round:
    """Only the edges that stand out from the typical pair, provided that they do a third of the forecasting.

    Otherwise the typical pair does have an edge, and only the standard errors use that null.
    """
    state = replace(latest.state, empirical_null=True)
    sparser = loop.solve(latest.sample, state, Penalty())
    return sparser if _edges_gain(sparser.estimate) >= _edges_gain(latest.estimate) / 3 else latest


def _edges_gain(estimate: Estimate) -> float:
    """What the edges take off Akaike's criterion."""
    coef = estimate.state.model.coef * estimate.units
    alone, lost = tuning.without_edges(estimate.loss.gram, coef, estimate.state.pattern == 0)
    return float(lost.sum() - 2 * (np.count_nonzero(coef) - np.count_nonzero(alone)))
