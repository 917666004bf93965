"""The paper's tuning rules. Its estimators are tested beside the reference's, in test_agreement.py."""

import math
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvxou
from cvxou import NotCertifiedError, Solution, paper
from cvxou.paper import linear_program, observed

DT = 0.05
DRIFT = cvxou.random_drift(6, seed=3)
SIGMA = np.eye(6) + np.diag([0.5, -0.3, 0.2, 0.4, -0.6], 1)


@pytest.fixture(scope="module")
def path():
    return cvxou.simulate(DRIFT, 2000, DT, sigma=SIGMA, method="euler", seed=3)


def test_the_likelihood_by_hand():
    # (0.5 * 1 * 1 / 2 - 0.5 * 2 * 2 / 2) / 1 + (0.25 + 1) * 0.5 / 2, with sigma^-1 A = 0.5 and T = 1
    assert paper.likelihood([[1]], [[1], [2], [0]], 0.5, 2) == pytest.approx(-0.75 + 0.3125)


@pytest.mark.parametrize("penalty", ["lasso", "slope"])
@pytest.mark.parametrize("penalise", ["whitened", "drift"])
def test_selection_follows_section_5(path, penalty, penalise):
    x, lams = path.path, [0.03, 100, 0.3, 0.001]
    estimate = getattr(paper, penalty)
    fits = [estimate(x[:1601], DT, lam, SIGMA, penalise=penalise) for lam in lams]
    losses = np.array([paper.likelihood(fit.coef, x[1600:], DT, SIGMA) for fit in fits])
    terms = np.array([fit.objective - paper.likelihood(fit.coef, x[:1601], DT, SIGMA) for fit in fits])
    ratios = [
        loss * lam / term if term else np.inf for loss, lam, term in zip(losses, lams, terms, strict=True)
    ]

    for options, scores in [({}, losses), ({"rule": "ratio"}, ratios)]:
        chosen = paper.select(x, DT, penalty, SIGMA, penalise=penalise, lams=lams, **options)
        assert_allclose(chosen.scores, scores, rtol=1e-6)
        assert chosen.lam == lams[np.argmin(scores)]
        assert_allclose(chosen.solution.coef, fits[np.argmin(scores)].coef, atol=1e-7)


@pytest.mark.parametrize("penalise", ["whitened", "drift"])
def test_selection_with_dantzig(path, penalise):
    x, lams = path.path, [0.03, 100, 0.3]
    fits = [paper.dantzig(x[:1601], DT, lam, SIGMA, penalise=penalise) for lam in lams]
    losses = [paper.likelihood(fit.coef, x[1600:], DT, SIGMA) for fit in fits]
    chosen = paper.select(x, DT, "dantzig", SIGMA, penalise=penalise, lams=lams)
    assert_allclose(chosen.scores, losses)
    assert_allclose(chosen.solution.coef, fits[np.argmin(losses)].coef)


@pytest.mark.parametrize("sigma", [SIGMA, np.diag([0.5, 1, 2, 3, 0.7, 1])])
def test_dantzig_on_the_drift_against_cvxpy(path, sigma):
    states, drift = path.path[:-1], cp.Variable((6, 6))
    moment = path.continuous.T @ states / (len(states) * DT)
    gradient = np.linalg.inv(sigma @ sigma.T) @ (drift @ (states.T @ states / len(states)) + moment)
    cp.Problem(cp.Minimize(cp.sum(cp.abs(drift))), [cp.abs(gradient) <= 0.1]).solve(cp.CLARABEL)
    found = paper.dantzig(path.path, DT, 0.1, sigma, penalise="drift").coef
    assert 6 < np.count_nonzero(found) < 36
    assert_allclose(found, drift.value, atol=1e-6)


def test_slope_takes_a_sequence(path):
    x, flat = path.path, np.full(36, 2.0)
    assert_allclose(paper.slope(x, DT, 0.05, sequence=flat).coef, paper.lasso(x, DT, 0.1).coef, atol=1e-7)
    slope = paper.select(x, DT, "slope", rule="ratio", lams=[0.05, 0.01], sequence=flat)
    assert_allclose(2 * slope.scores, paper.select(x, DT, rule="ratio", lams=[0.1, 0.02]).scores, rtol=1e-6)


def test_the_ratio_rule_keeps_almost_nothing(path):
    plain, ratio = (paper.select(path.path, DT, sigma=SIGMA, rule=rule) for rule in ("loss", "ratio"))
    assert_allclose(plain.lams, np.logspace(1, -3, 40))
    assert np.count_nonzero(ratio.solution.coef) < np.count_nonzero(plain.solution.coef) / 2
    assert np.linalg.norm(plain.solution.coef - DRIFT) < np.linalg.norm(ratio.solution.coef - DRIFT) / 2


def test_the_theoretical_penalties():
    assert paper.slope_lam(horizon=100, kappa_max=4, constant=3) == pytest.approx(2 * 3 * 2 / 10)
    assert paper.lasso_lam(100, d=4, nonzeros=8, kappa_max=4, constant=3) == pytest.approx(
        1.2 * math.sqrt(1 + math.log(4))
    )


def test_lemma_2_1(path):
    states, lam, rng = path.path[:-1], 0.1, np.random.default_rng(0)
    whiten = np.linalg.inv(SIGMA)
    noise = whiten @ (path.continuous + DT * states @ DRIFT.T).T @ states / (len(states) * DT)
    estimate = paper.lasso(path.path, DT, lam, SIGMA).coef

    def square(matrix):
        return np.sum((states @ (whiten @ matrix).T) ** 2) / len(states)

    for other in (DRIFT, 0 * DRIFT, 1.01 * estimate, DRIFT + rng.normal(0, 0.1, (6, 6))):
        penalties = lam * (np.abs(whiten @ other).sum() - np.abs(whiten @ estimate).sum())
        bound = 2 * (np.sum(noise * (whiten @ (other - estimate))) + penalties) - square(estimate - other)
        assert square(estimate - DRIFT) - square(other - DRIFT) <= bound + 1e-9


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("rule", lambda x: paper.select(x, DT, rule="best")),
        ("penalty", lambda x: paper.select(x, DT, "ridge")),
        ("penalise", lambda x: paper.lasso(x, DT, 1, penalise="A")),
        ("lams", lambda x: paper.select(x, DT, lams=[])),
        ("lams", lambda x: paper.select(x, DT, lams=[1, -1])),
        ("x", lambda x: paper.select(x[:2], DT)),
        ("x", lambda x: paper.dantzig(np.ones((3, 301)), DT, 1)),
        ("x", lambda x: paper.dantzig(np.ones((3, 18)), DT, 1, np.eye(18) + 1, penalise="drift")),
        ("x", lambda x: paper.mle(np.ma.masked_greater(x, 2), DT)),
        ("continuous", lambda x: paper.select(x, DT, continuous=np.ma.masked_less(np.diff(x, axis=0), 0))),
        ("lam", lambda x: paper.dantzig(x, DT, -1)),
        ("sequence", lambda x: paper.slope(x, DT, 1, sequence=[3, 2, 1])),
        ("sequence", lambda x: paper.select(x, DT, "dantzig", sequence=np.ones(36))),
        ("drift", lambda x: paper.likelihood(np.eye(2), x, DT)),
        ("nonzeros", lambda x: paper.lasso_lam(10, 2, 5, 1, 1)),
        ("horizon", lambda x: paper.slope_lam(0, 1, 1)),
    ],
)
def test_bad_input_is_named(path, name, call):
    with pytest.raises(ValueError, match=f"^{name} "):
        call(path.path)


def test_an_uncertified_estimate_is_raised_as_a_drift(path, monkeypatch):
    def stall(*_):
        raise NotCertifiedError("a gap of 0.5", Solution(np.eye(6), 0.0, 0.5))

    monkeypatch.setattr(observed, "solve_path", stall)
    with pytest.raises(NotCertifiedError, match="gap") as caught:
        paper.lasso(path.path, DT, 0.1, SIGMA)
    assert_allclose(caught.value.solution.coef, SIGMA)


@pytest.mark.parametrize("row", [None, np.zeros(18)])
def test_a_wrong_linear_program_is_not_returned(path, monkeypatch, row):
    result = SimpleNamespace(x=row, eqlin=SimpleNamespace(marginals=np.zeros(6)))
    monkeypatch.setattr(linear_program, "linprog", lambda *_, **__: result)
    with pytest.raises(NotCertifiedError, match="gap"):
        paper.dantzig(path.path, DT, 0.01)
