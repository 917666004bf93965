import pickle

import numpy as np
import pytest

from cvxou import NotCertifiedError, Problem, certify, solve, solve_path

PENALTIES = ["lasso", "slope"]


def conditioned(rng, d, condition):
    basis = np.linalg.qr(rng.normal(size=(d, d)))[0]
    return basis * np.geomspace(1, condition**-0.5, d) @ basis.T


def regression(d, penalty, kind=10, coupled=False, weighted=False, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(d // 2 if kind == "short" else 5 * d, d))
    if kind == "copies":
        x[:, 1], x[:, -1] = x[:, 0], -3 * x[:, 0]
    elif kind == "units":
        x *= np.geomspace(1e-2, 1e2, d)
    elif kind != "short":
        x = x @ conditioned(rng, d, kind)
    moves = rng.normal(size=x.shape) - x @ (rng.normal(size=(d, d)) * (rng.random((d, d)) < 3 / d)).T
    precision = conditioned(rng, d, 1e3) if coupled else np.eye(d)
    weights = rng.choice([0, 0.3, 1, 1, 1, 3, np.inf], (d, d)) if weighted else None
    return Problem(x.T @ x, precision @ moves.T @ x, penalty, precision if coupled else None, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("kind", [10, 1e8, "short", "copies", "units"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_every_kind_of_problem_is_certified(penalty, kind, coupled, weighted):
    problem = regression(10, penalty, kind, coupled, weighted)
    lams = problem.lam_max * np.array([1.001, 0.99, 0.1, 1e-3, 1e-5, 1e-8, 0])
    path = solve_path(problem, lams)
    for lam, solution in zip(lams, path, strict=True):
        assert certify(problem, lam, solution.coef).gap <= max(1e-8, problem.floor)
        assert solution.objective == pytest.approx(problem.objective(solution.coef, lam), rel=1e-6)
    assert not path[0].coef[problem.penalised].any() and path[1].coef[problem.penalised].any()


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_large_sparse_paths_agree_on_any_number_of_threads(penalty, coupled):
    problem = regression(200, penalty, coupled=coupled)
    lams = problem.lam_max * np.geomspace(0.9, 0.5, 6)
    for lam, one, two in zip(lams, *(solve_path(problem, lams, threads=n) for n in (1, 2)), strict=True):
        curvature = one.coef @ problem.gram if not coupled else problem.precision @ one.coef @ problem.gram
        assert problem.norm.dual(curvature + problem.cross) == pytest.approx(lam, rel=1e-4)
        assert two.coef == pytest.approx(one.coef, abs=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_more_free_entries_than_the_rank(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(8, 40)).cumsum(axis=0)
    problem = Problem(x.T @ x, rng.normal(size=(40, 8)) @ x, weights=1.0 * (rng.random((40, 40)) < 0.8))
    for solution in solve_path(problem, np.geomspace(10, 1e-4, 8)):
        assert solution.gap <= 1e-8 and np.abs(solution.coef).max() < 1e5


def test_a_diagonal_precision_rescales_the_rows():
    base, scale = regression(6, "lasso"), np.arange(1.0, 7)[:, None]
    scaled = Problem(base.gram, scale * base.cross, "lasso", np.diag(scale[:, 0]), scale * np.ones((6, 6)))
    assert solve(scaled, 5).coef == pytest.approx(solve(base, 5).coef)


@pytest.mark.parametrize(("penalty", "coupled"), [("lasso", False), ("lasso", True), ("slope", False)])
def test_an_early_stop_raises_with_an_honest_gap(penalty, coupled):
    problem = regression(12, penalty, 1e6, coupled)
    lam = 1e-3 * problem.lam_max
    with pytest.raises(NotCertifiedError, match="the gap reached is") as caught:
        solve(problem, lam, max_iter=1)
    best = pickle.loads(pickle.dumps(caught.value)).solution
    assert 0 < best.objective - solve(problem, lam).objective <= best.gap * problem.depth


def test_repeated_and_missing_lams():
    problem = regression(4, "slope")
    first, _, again = solve_path(problem, [2, 5, 2])
    assert np.array_equal(first.coef, again.coef) and solve_path(problem, []) == []


@pytest.mark.parametrize(
    "change",
    [
        {"lam": -1},
        {"lam": np.nan},
        {"lam": "1"},
        {"tol": -1},
        {"max_iter": 0},
        {"threads": 0},
        {"problem": 1},
    ],
)
def test_bad_input_names_the_argument(change):
    with pytest.raises(ValueError, match=f"^{next(iter(change))} must"):
        solve(**{"problem": regression(2, "lasso"), "lam": 1} | change)
