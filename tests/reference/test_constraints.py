import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls

import cvxou
from cvxou import NotCertifiedError, Problem, reference
from cvxou.reference import program
from cvxou.reference.constraints import Cone

HAND = Problem(np.eye(2), [[-9, -7], [1, 3]])
OFF = ~np.eye(4, dtype=bool)
KINDS = {
    "signs": lambda B, unit: [B[OFF] <= 0],
    "box": lambda B, unit: [cp.NonNeg(unit * 0.4 - B), np.where(OFF, -0.1 * unit, -np.inf) <= B],
    "symmetry": lambda B, unit: [B == B.T],
    "sums": lambda B, unit: [cp.sum(B, axis=1) == unit * np.arange(4)],
    "stability": lambda B, unit: [B + B.T >> 3 * unit * np.eye(4)],
    "all": lambda B, unit: [B[OFF] <= 0, B[0, 1] == B[1, 0], B >> unit * np.eye(4)],
}


def drawn(seed, penalty, rows=30, scale=1.0, unit=1.0, extras=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4)) @ (np.eye(4) + 0.5)
    moves = rng.normal(size=x.shape) - x @ cvxou.random_drift(4, 0.5, seed=rng).T
    weights = np.where(OFF, rng.choice([0.5, 2, np.inf], (4, 4)), 0) if extras else None
    precision = np.eye(4) + 0.3 if extras else None
    return Problem(scale * x.T @ x / rows, scale * unit * moves.T @ x / rows, penalty, precision, weights)


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        (lambda B: [], [[8, 6], [0, -2]]),
        (lambda B: B >= 0, [[8, 6], [0, 0]]),
        (lambda B: [B == B.T], [[8, 2], [2, -2]]),  # the 7 and the -1 are averaged, then thresholded
        (lambda B: [B[0, 1] <= 1, B[1, 0] == 5], [[8, 1], [5, -2]]),
        (lambda B: [B[0, 1] == 0, B[1, 0] == 0, B >> np.eye(2)], [[8, 0], [0, 1]]),
        (lambda B: [B >= 1e9], np.full((2, 2), 1e9)),
    ],
)
def test_answers_worked_by_hand(constraints, expected):
    found = reference.solve(HAND, 1, constraints=constraints)
    assert_allclose(found.coef, expected, rtol=1e-8)
    assert found.gap < 1e-7


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.integers(0, 10**6), st.sampled_from(["lasso", "slope"]), st.sampled_from(list(KINDS)), st.booleans()
)
def test_it_agrees_with_the_plain_model_in_any_units(seed, penalty, kind, extras):
    problem = drawn(seed, penalty, extras=extras)
    model, found = reference.model(problem), reference.solve(problem, 0.1, lambda B: KINDS[kind](B, 1))
    plain = cp.Problem(cp.Minimize(model.likelihood + 0.1 * model.penalty), KINDS[kind](model.coef, 1))
    assert found.objective == pytest.approx(plain.solve(cp.CLARABEL), rel=1e-6, abs=1e-6)
    scale, unit = 10.0 ** np.random.default_rng(seed).integers(-9, 9, 2)
    scaled = drawn(seed, penalty, 30, scale, unit, extras)
    again = reference.solve(scaled, 0.1 * scale * unit, lambda B: KINDS[kind](B, unit))
    assert_allclose(again.coef / unit, found.coef, atol=1e-5)
    assert_array_equal(again.coef == 0, found.coef == 0)
    assert max(found.gap, again.gap) < 1e-7


@pytest.mark.parametrize("rows", [5, 40])
def test_non_negative_least_squares_on_any_shape(rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, 7)), rng.normal(size=rows)
    problem, theirs = Problem.regression(X, y), nnls(X, y)[0]
    found = reference.solve(problem, 0, lambda b: [b >= 0])
    assert found.coef.min() >= 0 and found.objective == pytest.approx(problem.objective(theirs, 0))
    assert reference.check(problem, 0, theirs, lambda b: [b >= 0])


def test_a_users_answer_is_checked_for_both_faults():
    def signs(B):
        return [B >= 0]

    high, outside = (reference.check(HAND, 1, B, signs) for B in ([[7, 6], [0, 0]], [[8, 6], [0, -2]]))
    assert not high and high.violation == 0 and high.gap * HAND.depth == pytest.approx(0.5)
    assert not outside and outside.violation == pytest.approx(2 / 9)


@pytest.mark.parametrize("kind", list(KINDS)[1:])
@pytest.mark.parametrize("extras", [False, True])
def test_the_gap_is_a_bound_whatever_the_multipliers(kind, extras, monkeypatch):
    problem, honest = drawn(1, "lasso", extras=extras), Cone.multiplier
    best = reference.solve(problem, 0.1, lambda B: KINDS[kind](B, 1))
    monkeypatch.setattr(Cone, "multiplier", lambda cone, constraint: 0.5 * honest(cone, constraint))
    with pytest.raises(NotCertifiedError, match="gap") as caught:
        reference.solve(problem, 0.1, lambda B: KINDS[kind](B, 1))
    found = caught.value.solution
    assert found.objective - found.gap * problem.depth <= best.objective


def test_an_unfinished_run_is_not_an_answer(monkeypatch):
    monkeypatch.setitem(program._CLARABEL, "max_iter", 1)
    with pytest.raises(NotCertifiedError, match="gap"):
        reference.solve(drawn(0, "slope"), 0.1, lambda B: KINDS["stability"](B, 1))


@pytest.mark.parametrize(
    ("constraints", "words"),
    [
        (lambda B: [B >= 1, B[0, 1] <= 0], "infeasible"),
        (lambda B: [B >= 1e-9, B <= 1e12, cp.sum(B) <= 0], "infeasible"),
        (lambda B: [B >> np.eye(2), cp.trace(B) <= 1], "infeasible"),
        (lambda B: [B[1, 0] >= 1], "infeasible.*forbidden"),
        (lambda B: [cp.norm(B, "fro") <= 1], r"constraints\[0\] is not real and affine"),
        (lambda B: [B >= 0, cp.SOC(B[0, 0], B[1])], r"constraints\[1\] is of the kind SOC"),
        (lambda B: [cp.Variable() >= B], "a variable other than coef"),
        (lambda B: [cp.Parameter() >= B], "a parameter without a value"),
        (lambda B: [np.inf <= B], "finite"),
        (lambda B: [True], "must be a cvxpy constraint, not bool"),
        (lambda B: None, "must be a cvxpy constraint"),
        (lambda B: [np.ones((20_000, 2)) @ B >= 0], "limit"),
        ([], "must be a function"),
    ],
)
def test_bad_constraints_are_named(constraints, words):
    with pytest.raises(ValueError, match=words):
        reference.solve(Problem(HAND.gram, HAND.cross, weights=[[1, 1], [np.inf, 1]]), 1, constraints)


def test_a_singular_gram_that_clarabel_calls_unbounded(monkeypatch):
    calls, solve = [], cp.Problem.solve

    def fails_twice(*arguments, **settings):
        calls.append(1)
        if len(calls) < 3:
            raise cp.SolverError
        return solve(*arguments, **settings)

    monkeypatch.setattr(cp.Problem, "solve", fails_twice)
    found = reference.solve(Problem(np.ones((2, 2)), -np.ones((2, 2))), 0, lambda B: [B == B.T])
    assert found.objective == pytest.approx(-1) and found.gap < 1e-7
