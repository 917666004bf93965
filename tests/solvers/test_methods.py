"""Each method on its own, and the work that it saves."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvxou import Problem, certify, solve, solve_path
from cvxou.convex.certificate import assess
from cvxou.convex.loss import Loss
from cvxou.solvers import follower
from cvxou.solvers.active_set import solve_rows
from cvxou.solvers.coupled import Coupled
from cvxou.solvers.descent import descend
from cvxou.solvers.exact import finish
from cvxou.solvers.path_gaps import assess_path
from cvxou.solvers.splitting import Splitting
from cvxou.solvers.working_set import Iterate, WorkingSet

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
seeds, penalties = st.integers(0, 10**6), st.sampled_from(["lasso", "slope"])


def draw(seed, q, p, penalty="lasso", coupled=False, weighted=False, rows=None, smooth=False):
    rng, rows = np.random.default_rng(seed), rows or 4 * p + 10
    x = rng.normal(size=(rows, p))
    x = x + np.roll(x, 1, axis=1) + np.roll(x, 2, axis=1) if smooth else x
    y = rng.normal(size=(rows, q)) + x @ (rng.normal(size=(p, q)) * (rng.random((p, q)) < 4 / p))
    precision = np.linalg.inv(np.eye(q) + 2) if coupled else np.diag(rng.uniform(0.5, 2, q))
    weights = rng.choice([0, 0.5, 1, np.inf], (q, p), p=[1 / p / 2, 0.5 - 1 / p / 2, 0.4, 0.1])
    return Problem(
        x.T @ x / rows, -precision @ y.T @ x / rows, penalty, precision, weights if weighted else None
    )


@seeded
@given(seeds, st.integers(1, 6), st.integers(2, 9), penalties, st.booleans(), st.booleans())
def test_every_method_reaches_the_same_minimiser(seed, q, p, penalty, coupled, weighted):
    problem = draw(seed, q, p, penalty, coupled, weighted)
    loss, norm, lam = problem.loss, problem.norm, 0.1
    start = Iterate.at(loss, np.zeros((q, p)))
    exact, done = finish(loss, norm, lam, start, 1e9)
    assert done and certify(problem, lam, exact.coef).gap < 1e-12
    part = WorkingSet(loss, norm, lam, start, np.flatnonzero(~problem.forbidden))
    descended = part.expand(next(x for x, residual in descend(part, start.coef) if residual < 1e-10))
    split = next(x for x, residual in Splitting(loss, norm).steps(lam, start) if residual < 1e-10)
    assert descended == pytest.approx(exact.coef, abs=1e-6) and split == pytest.approx(exact.coef, abs=1e-6)


@seeded
@given(seeds, st.integers(1, 70), st.sampled_from([5, 200]))
def test_the_row_solver_at_every_width_from_any_start(seed, p, rows):
    problem, lams = draw(seed, 2, p, weighted=True, rows=rows), np.array([0.3, 1e-3, 0.05])
    problem = Problem(problem.gram, problem.cross, weights=problem.weights)
    start = np.random.default_rng(seed).normal(size=(2, p))
    for lam, coef in zip(
        lams, solve_rows(problem.gram, problem.cross, problem.weights, lams, start), strict=True
    ):
        assert certify(problem, lam, coef).gap <= max(1e-10, problem.floor)


@pytest.mark.parametrize(("penalty", "coupled"), [("slope", False), ("slope", True), ("lasso", True)])
def test_a_sparse_solution_never_needs_the_whole_problem(penalty, coupled, monkeypatch):
    monkeypatch.setattr(follower, "Splitting", None)
    problem = draw(0, 100, 220, penalty, coupled)
    lams = problem.lam_max * np.geomspace(0.8, 0.15, 4)
    for lam, solution in zip(lams, solve_path(problem, lams), strict=True):
        gradient = problem.precision @ solution.coef @ problem.gram + problem.cross
        assert problem.norm.dual(gradient) == pytest.approx(lam, rel=1e-5)
        assert -np.vdot(gradient, solution.coef) == pytest.approx(
            lam * problem.norm.value(solution.coef), rel=1e-5
        )


@pytest.mark.parametrize(("q", "rows"), [(1, 40), (2, 40), (1, 900)])
def test_a_wide_correlated_slope_needs_no_eigenvalues_of_the_whole_gram(q, rows, monkeypatch):
    """Splitting works on the range of a gram of low rank, and otherwise on the working set."""
    sizes, eigh, problem = [], np.linalg.eigh, draw(1, q, 600, "slope", coupled=True, rows=rows, smooth=True)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: sizes.append(len(matrix)) or eigh(matrix))
    monkeypatch.setattr(follower, "PATIENCE", 8)
    assert solve(problem, 0.2 * problem.lam_max).gap <= 1e-8
    assert sizes and max(sizes) < 300


def test_forbidden_entries_cost_no_unpenalised_solve():
    problem = draw(0, 30, 40, coupled=True, weighted=True)
    assert solve(problem, 0.1).gap <= 1e-8 and "unpenalised_step" not in vars(problem)
    assert 0.9 * problem.depth < problem.depth_bound <= problem.depth


@pytest.mark.parametrize(("penalty", "coupled"), [("slope", False), ("lasso", True), ("lasso", False)])
def test_a_start_at_the_solution_needs_no_more_steps(penalty, coupled):
    problem = draw(0, 20, 30, penalty, coupled, weighted=True)
    best = solve(problem, 0.02, 1e-13).coef
    start = np.where(problem.forbidden, 1.0, best)
    assert solve(problem, 0.02, start=start, max_iter=1).coef == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("q", [6, 60])
def test_coupled_steps_converge_for_any_cross(q):
    problem = draw(0, q, q + 5, coupled=True, weighted=True)
    method = Coupled(Loss(problem.gram, np.zeros(problem.shape), problem.precision))
    rounds = list(islice(method.steps(problem.cross, 0.1 * problem.weights, np.ones(problem.shape)), 14))
    assert rounds[-1][1] < 1e-7 and certify(problem, 0.1, rounds[-1][0]).gap < 1e-8


@pytest.mark.parametrize(("q", "p"), [(1, 16), (3, 45), (70, 64), (5, 101)])
def test_the_one_pass_certificate_judges_any_path_as_the_general_one_does(q, p):
    drawn, rng = draw(q, q, p), np.random.default_rng(p)
    problem = Problem(drawn.gram, drawn.cross)
    lams = problem.lam_max * np.geomspace(1, 0.01, 6)
    coefs = np.array([solution.coef for solution in solve_path(problem, lams)])
    coefs[1::2] += 0.1 * rng.normal(size=(3, q, p)) * (rng.random((3, q, p)) < 0.1)
    coefs[4, -1, -1] += 0.1
    for fast, general in zip(assess_path(problem, lams, coefs), assess(problem, lams, coefs), strict=True):
        assert (fast.objective, fast.gap) == pytest.approx((general.objective, general.gap), 1e-10, 1e-13)
    coefs[2, 0, 0] = np.nan
    assert assess_path(problem, lams, coefs)[2].gap == np.inf
