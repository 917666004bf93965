"""The fit minimises the objective that its docstring states. Nothing here uses the estimator's own parts."""

import numpy as np
import pytest
from scipy.linalg import expm, expm_frechet, solve_continuous_lyapunov

import cvxou

PLAIN = {"terms": (), "jumps": False, "mean": False}


def linearised(x, steps, fit):
    """The stated objective's exact gradient at the fitted drift, in the units that its weights give."""
    drift, gradient = fit.drift, np.zeros_like(fit.drift)
    stationary = solve_continuous_lyapunov(drift, fit.noise_cov)
    for h in np.unique(steps):
        before, after, move = x[:-1][steps == h], x[1:][steps == h], expm(-drift * h)
        pull = np.linalg.solve(stationary - move @ stationary @ move.T, (after - before @ move.T).T @ before)
        gradient += h * expm_frechet(-drift.T * h, pull, compute_expm=False)
    weights = np.sqrt(steps @ x[:-1] ** 2 / fit.noise_cov.diagonal()[:, None])
    return drift * weights, gradient / weights


@pytest.mark.parametrize("lengths", [[0.3], [0.125, 0.25, 1.0]], ids=["even", "uneven"])
@pytest.mark.parametrize(("penalty", "lam"), [("lasso", 2.0), ("slope", 1.5), ("none", 0.0)])
def test_the_reference_finds_the_fit_stationary(drift, sigma, penalty, lam, lengths):
    """A point is stationary exactly if a proximal gradient step from it stays there."""
    rng, fine = np.random.default_rng(0), min(lengths)
    steps = rng.choice(lengths, 1500)
    rows = np.r_[0, np.rint(steps.cumsum() / fine).astype(int)]
    x = cvxou.simulate(drift, rows[-1], fine, sigma=sigma, seed=0).path[rows]
    times = {"dt": fine} if len(lengths) == 1 else {"time": rows * fine}
    fit = cvxou.fit(x, **times, penalty=penalty, lam=lam, **PLAIN)
    coef, gradient = linearised(x, steps, fit)
    step = cvxou.Problem(np.eye(4), gradient - coef, "lasso" if lam == 0 else penalty, weights=1 - np.eye(4))
    assert cvxou.reference.solve(step, lam).coef == pytest.approx(coef, abs=1e-4)
    assert np.count_nonzero(fit.noise_cov) > 4 and (np.count_nonzero(fit.drift) < 16) == (lam > 0)
    other = cvxou.Problem(
        step.gram, step.cross, "slope" if penalty == "lasso" else "lasso", None, step.weights
    )
    assert np.abs(cvxou.reference.solve(other, lam or 1).coef - coef).max() > 0.1


def test_a_tiny_penalty_is_none(path):
    none, tiny = (cvxou.fit(path, 0.02, penalty="lasso", lam=lam).drift for lam in (0, 1e-9))
    assert tiny == pytest.approx(none, abs=1e-6)


def test_the_certified_problem_maps_back_to_the_drift(path):
    fit = cvxou.fit(path, 0.02, penalty="slope")
    assert cvxou.reference.solve(fit.problem, fit.lam).coef / fit.units == pytest.approx(fit.drift, abs=1e-6)
    assert "Akaike" in fit.summary()
