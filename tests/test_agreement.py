"""The fast solver against the reference and the plain cvxpy model, and against answers worked by hand."""

from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cvxou
from cvxou import NotCertifiedError, Problem, certify, paper, reference

DT = 0.01
DRIFT = np.array([[1.0, 0.8, 0, 0], [0, 1.5, 0, -0.9], [-0.7, 0, 0.8, 0], [0, 0, 0.3, 2.0]])
SIGMA = np.array([[1.0, 0.4, 0, -0.2], [0, 0.7, 0.3, 0], [0.5, 0, 1.2, 0.1], [0, -0.3, 0, 0.9]])

penalties = pytest.mark.parametrize("penalty", ["lasso", "slope"])


@pytest.fixture(params=["production", "reference"])
def side(request):
    if request.param == "reference":
        return SimpleNamespace(solve=reference.solve, estimators=reference)
    return SimpleNamespace(solve=lambda problem, lam: cvxou.solve(problem, lam, tol=1e-12), estimators=paper)


@pytest.fixture(scope="module")
def path():
    return cvxou.simulate(DRIFT, 2000, DT, sigma=SIGMA, jumps=cvxou.simulation.CompoundPoisson(1), seed=0)


def draw(rng, d, condition, penalty, weighted, coupled, q=None):
    """A q x d problem whose gram has this condition number, or half its rank if that is inf."""
    q = q or d
    root = np.linalg.qr(rng.standard_normal((d, d)))[0]
    root = root[:, : (d + 1) // 2] if condition == np.inf else root * np.geomspace(1, condition**-0.5, d)
    truth = cvxou.random_drift(max(q, d), 0.3, seed=rng)[:q, :d]
    cross = (0.2 * rng.standard_normal((q, root.shape[1])) - truth @ root) @ root.T
    sigma = np.eye(q) + rng.uniform(-0.5, 0.5, (q, q)) / np.sqrt(q)
    weights = np.where(rng.random((q, d)) < 0.15, np.inf, 10 ** rng.uniform(-1, 1, (q, d)))
    np.fill_diagonal(weights, 0)
    precision = np.linalg.inv(sigma @ sigma.T) if coupled else None
    return Problem(root @ root.T, cross, penalty, precision, weights if weighted else None)


def assert_same(coef, expected, rtol=1e-7):
    assert_allclose(coef, expected, rtol=0, atol=rtol * np.abs(expected).max())
    assert_array_equal(np.equal(coef, 0), np.equal(expected, 0))


def assert_agree(problem, lam, unique):
    fast, slow = cvxou.solve(problem, lam, tol=1e-11), reference.solve(problem, lam)
    assert abs(fast.objective - slow.objective) <= 1e-9 * problem.depth
    if unique:
        assert_same(fast.coef, slow.coef, 1e-5)
    return slow


@penalties
@pytest.mark.parametrize("condition", [3, 1e4, 1e8, np.inf])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize(("q", "p"), [(4, 7), (6, 4)])
def test_the_solvers_and_the_plain_model_agree(penalty, condition, weighted, coupled, q, p):
    problem = draw(np.random.default_rng(1), p, condition, penalty, weighted, coupled, q)
    model = reference.model(problem)
    for lam in problem.lam_max * np.array([0.4, 0.03, 1e-4]):
        best = assert_agree(problem, lam, unique=condition < np.inf)
        least = cp.Problem(cp.Minimize(model.likelihood + lam * model.penalty)).solve(cp.CLARABEL)
        assert least == pytest.approx(best.objective, abs=1e-6 * problem.depth)
        assert condition > 3 or np.abs(model.coef.value - best.coef).max() < 1e-3
        model.coef.value = best.coef
        assert (model.likelihood + lam * model.penalty).value == pytest.approx(best.objective, abs=1e-9)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    seed=st.integers(0, 10**6),
    d=st.integers(1, 6),
    q=st.integers(1, 6),
    condition=st.sampled_from([1, 100, 1e5, np.inf]),
    penalty=st.sampled_from(["lasso", "slope"]),
    weighted=st.booleans(),
    coupled=st.booleans(),
    share=st.floats(1e-3, 1.1),
)
def test_solvers_agree_on_any_problem(seed, d, q, condition, penalty, weighted, coupled, share):
    problem = draw(np.random.default_rng(seed), d, condition, penalty, weighted, coupled, q)
    assert_agree(problem, share * problem.lam_max, unique=False)


@penalties
@pytest.mark.parametrize("share", [0.99, 0.03])
def test_solvers_agree_under_widely_spread_weights(penalty, share):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        plain, weights = draw(rng, 6, 10, penalty, False, True), 10 ** rng.uniform(-1, 6, (6, 6))
        problem = Problem(plain.gram, plain.cross, penalty, plain.precision, weights * (1 - np.eye(6)))
        assert_agree(problem, share * problem.lam_max, unique=False)


@penalties
@pytest.mark.parametrize("penalise", ["whitened", "drift"])
@pytest.mark.parametrize("lam", [0.02, 0.2])
def test_estimators_agree_from_the_raw_path(path, penalty, penalise, lam):
    fast, slow = (
        getattr(module, penalty)(path.path, DT, lam, SIGMA, path.continuous, penalise=penalise)
        for module in (paper, reference)
    )
    assert_same(fast.coef, slow.coef)
    assert fast.objective == pytest.approx(slow.objective, rel=1e-10)


@pytest.mark.parametrize("lam", [0, 0.01, 0.2, 100])
@pytest.mark.parametrize("rows", [2001, 4])
def test_dantzig_selectors_agree(path, lam, rows):
    arguments = (path.path[:rows], DT, lam, SIGMA.diagonal(), path.continuous[: rows - 1])
    fast, slow = paper.dantzig(*arguments), reference.dantzig(*arguments)
    assert_same(fast.coef, slow.coef)
    assert fast.objective == pytest.approx(slow.objective, rel=1e-8)


# Answers worked by hand


def test_soft_thresholding(side):
    solution = side.solve(Problem(np.eye(2), [[9, -7], [5, 3]]), 4)
    assert_same(solution.coef, [[-5, 3], [-1, 0]])
    assert solution.objective == pytest.approx(-(25 + 9 + 1) / 2)


@pytest.mark.parametrize(
    ("cross", "sequence", "expected"),
    [
        ([[9, -7], [5, 3]], [4, 3, 2, 1], [[-5, 4], [-3, -2]]),
        ([[9, -7], [5, 3]], [8, 4, 4, 4], [[-2, 2], [-1, 0]]),  # 1 and 3 are out of order, and pool to 2
        ([[5, -5], [5, 5]], [4, 3, 2, 1], [[-2.5, 2.5], [-2.5, -2.5]]),
    ],
)
def test_one_sorted_l1_proximal_step(side, cross, sequence, expected):
    assert_same(side.solve(Problem(np.eye(2), cross, "slope", sequence=sequence), 1).coef, expected)


def test_the_default_sequence(side):
    expected = np.array([9, 7, 5, 3]) - np.sqrt(np.log([8, 4, 8 / 3, 2]))
    coef = side.solve(Problem(np.eye(2), [[9, -7], [5, 3]], "slope"), 1).coef
    assert_same(coef.ravel(), expected * [-1, 1, -1, -1])


def test_a_correlated_gram_acts_on_the_right(side):
    # Row 0: 2a + b = 7 - 1 and a + 2b = 7 - 1. Row 1: 2a = 2 - 1, and |a - 1| <= 1 keeps b at zero.
    assert_same(side.solve(Problem([[2, 1], [1, 2]], [[-7, -7], [-2, -1]]), 1).coef, [[2, 2], [0.5, 0]])


def test_a_precision_acts_on_the_left(side):
    problem = Problem(np.eye(2), [[-7, -2], [-7, -1]], precision=[[2, 1], [1, 2]])
    assert_same(side.solve(problem, 1).coef, [[2, 0.5], [2, 0]])


@pytest.mark.parametrize(("penalty", "sequence", "last"), [("lasso", None, -2), ("slope", [1, 0.5], -2.5)])
def test_free_weighted_and_forbidden_entries(side, penalty, sequence, last):
    problem = Problem(np.eye(2), [[9, -7], [5, 3]], penalty, weights=[[0, 2], [np.inf, 1]], sequence=sequence)
    assert_same(side.solve(problem, 1).coef, [[-9, 5], [0, last]])


def test_the_estimators_on_three_points(side):
    # gram = (1 + 4) / 2 and cross = (1 * 1 - 2 * 2) / (2 * 0.5) / sigma = -1.5, and A = 2 B.
    x, estimators = [[1.0], [2.0], [0.0]], side.estimators
    assert estimators.mle(x, 0.5, 2).coef.item() == pytest.approx(2 * 1.5 / 2.5)
    assert estimators.lasso(x, 0.5, 0.5, 2).coef.item() == pytest.approx(2 * 1 / 2.5)
    assert estimators.lasso(x, 0.5, 0.5, 2, penalise="drift").coef.item() == pytest.approx(2 * 0.5 / 2.5)
    assert estimators.dantzig(x, 0.5, 0.5, 2).coef.item() == pytest.approx(2 * 1 / 2.5)
    assert estimators.slope(x, 0.5, 1, 2).coef.item() == pytest.approx(2 * (1.5 - np.sqrt(np.log(2))) / 2.5)


def test_maximum_likelihood_is_least_squares(side, path):
    expected = -np.linalg.lstsq(path.path[:-1], path.continuous / DT)[0].T
    assert_same(side.estimators.mle(path.path, DT, SIGMA, path.continuous).coef, expected)


@penalties
@pytest.mark.parametrize("penalise", ["whitened", "drift"])
def test_the_objective_is_the_likelihood_summed_step_by_step(side, path, penalty, penalise):
    x, moves = path.path[:301], path.continuous[:300]
    found = getattr(side.estimators, penalty)(x, DT, 0.1, SIGMA, moves, penalise=penalise)
    drift, whitened = found.coef, np.linalg.solve(SIGMA, found.coef)
    total = sum(
        np.linalg.solve(SIGMA @ SIGMA.T, drift @ state) @ move + DT * np.sum((whitened @ state) ** 2) / 2
        for state, move in zip(x, moves, strict=False)
    )
    sizes = np.sort(np.abs(whitened if penalise == "whitened" else drift).ravel())[::-1]
    norm = sizes.sum() if penalty == "lasso" else sizes @ np.sqrt(np.log(32 / np.arange(1, 17)))
    assert norm > 0
    assert found.objective == pytest.approx(total / (300 * DT) + 0.1 * norm, rel=1e-10)


def test_dantzig_is_feasible_and_no_larger_than_the_lasso(side, path):
    arguments = (path.path, DT, 0.1, SIGMA, path.continuous)
    selector, lasso = side.estimators.dantzig(*arguments), side.estimators.lasso(*arguments)
    residuals = np.linalg.solve(SIGMA, selector.coef @ path.path[:-1].T + path.continuous.T / DT)
    assert np.abs(residuals @ path.path[:-1] / 2000).max() == pytest.approx(0.1, rel=1e-9)
    assert selector.objective == pytest.approx(np.abs(np.linalg.solve(SIGMA, selector.coef)).sum())
    assert selector.objective <= np.abs(np.linalg.solve(SIGMA, lasso.coef)).sum() + 1e-9


# Inputs that break tools of this kind


def test_slope_with_a_constant_sequence_is_the_lasso(side):
    gram, cross = np.eye(3) + 0.2, [[3, -3, 0], [1, 3, 0], [0, -1, 3]]
    slope = side.solve(Problem(gram, cross, "slope", sequence=np.full(9, 2)), 0.5)
    assert_same(slope.coef, side.solve(Problem(gram, cross), 1).coef)


@pytest.mark.parametrize("name", ["lasso", "slope", "dantzig"])
@pytest.mark.parametrize("unit", [1e-7, 1e-6, 1e6, 1e7])
def test_the_units_of_the_path_do_not_matter(side, path, name, unit):
    # B = sigma^-1 A goes as 1 / unit, so lam goes as unit.
    estimate, sigma = getattr(side.estimators, name), SIGMA.diagonal()
    expected = estimate(path.path, DT, 0.2, sigma, path.continuous).coef
    assert 0 < np.count_nonzero(expected) < 16
    assert_same(
        estimate(path.path * unit, DT, 0.2 * unit, sigma * unit, path.continuous * unit).coef, expected
    )


@pytest.mark.parametrize("name", ["lasso", "slope", "dantzig"])
def test_tiny_entries_survive_a_change_of_time_unit(side, path, name):
    estimate = getattr(side.estimators, name)
    assert_same(estimate(path.path, DT * 1e7, 0.2e-7).coef, 1e-7 * estimate(path.path, DT, 0.2).coef)


@penalties
def test_few_steps_and_almost_no_penalty(side, penalty):
    x = cvxou.simulate(cvxou.random_drift(12, seed=0), 10, DT, seed=0).path
    problem = reference.from_path(x, DT, penalty)
    assert side.solve(problem, 1e-8 * problem.lam_max).gap <= max(1e-9, problem.floor)


@penalties
def test_the_grid_does_not_change_the_answer(path, penalty):
    problem = reference.from_path(path.path, DT, penalty, SIGMA)
    lams = problem.lam_max * np.geomspace(1, 0.01, 7)
    expected = reference.solve(problem, lams[3]).coef
    for order in ([3], [0, 1, 2, 3, 4, 5, 6], [5, 0, 6, 3, 1]):
        assert_same(cvxou.solve_path(problem, lams[order], tol=1e-12)[order.index(3)].coef, expected)


@penalties
@pytest.mark.parametrize("weights", [None, 1 - np.eye(4)])
def test_lam_max_is_where_the_first_entry_enters(side, path, penalty, weights):
    sums = reference.from_path(path.path, DT)
    problem = Problem(sums.gram, sums.cross, penalty, weights=weights)
    for share, any_entry in [(1.001, False), (1, False), (0.99, True)]:
        assert side.solve(problem, share * problem.lam_max).coef[problem.penalised].any() == any_entry


@pytest.mark.parametrize(
    ("penalty", "sequence", "lam", "expected"),
    [("lasso", None, 5, [[-4, 2], [0, 0]]), ("slope", [3, 2.5, 2.5, 2], 2, [[-3, 2], [0, 0]])],
)
def test_an_entry_about_to_enter_is_exactly_zero(side, penalty, sequence, lam, expected):
    assert_same(
        side.solve(Problem(np.eye(2), [[9, -7], [5, 3]], penalty, sequence=sequence), lam).coef, expected
    )


@penalties
@pytest.mark.parametrize("factor", [1, -3])
def test_a_repeated_column_in_any_order(side, penalty, factor):
    x = cvxou.simulate(cvxou.random_drift(8, seed=2), 5, DT, seed=2).path
    x[:, 5] = factor * x[:, 1]
    problem, rng = reference.from_path(x, DT, penalty), np.random.default_rng(0)
    lam = 0.05 * problem.lam_max
    least = reference.solve(problem, lam).objective
    for _ in range(2):
        found = side.solve(reference.from_path(x[:, rng.permutation(8)], DT, penalty), lam)
        assert abs(found.objective - least) <= 1e-9 * problem.depth


@penalties
@pytest.mark.parametrize("share", [0.1, 1e-6])
def test_extreme_problems_are_certified_or_clearly_refused(side, path, penalty, share):
    mixed = reference.from_path(path.path * [1e5, 1, 1e-5, 1], DT, penalty)
    for problem in (mixed, draw(np.random.default_rng(0), 5, 1e12, penalty, False, False)):
        lam = share * problem.lam_max
        try:
            coef = side.solve(problem, lam).coef
        except NotCertifiedError as error:
            assert "gap" in str(error)
        else:
            assert certify(problem, lam, coef).gap <= max(1e-9, problem.floor)


@penalties
def test_the_gap_bounds_the_true_excess(path, penalty):
    problem = reference.from_path(path.path, DT, penalty, SIGMA, penalise="drift")
    lam = 0.05 * problem.lam_max
    best = reference.solve(problem, lam)
    for tol in (0.3, 1e-2, 1e-4):
        early = cvxou.solve(problem, lam, tol=tol)
        assert early.objective - best.objective <= (early.gap + problem.floor) * problem.depth
        for coef in (early.coef, best.coef + tol):
            certificate = certify(problem, lam, coef)
            assert certificate.objective - best.objective <= (certificate.gap + problem.floor) * problem.depth
            assert np.linalg.norm(coef - best.coef) <= certificate.distance


def test_a_free_diagonal_on_a_singular_gram(side):
    problem = Problem(np.ones((2, 2)), np.full((2, 2), -2), weights=1 - np.eye(2))
    best, candidate = side.solve(problem, 1), certify(problem, 1, [[0, 1], [1, 0]])
    assert_same(best.coef, 2 * np.eye(2))
    assert candidate.objective - best.objective == pytest.approx(3)
    assert candidate.gap * problem.depth >= 3 - 1e-12


@pytest.mark.parametrize("name", ["lasso", "slope", "dantzig"])
@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("x", np.ones(5)),
        ("x", np.ones((1, 2))),
        ("x", [[1, 2], [np.nan, 1], [0, 1]]),
        ("x", np.ma.masked_equal([[1, 2], [-999, 1], [0, 1]], -999)),
        ("x", np.zeros((3, 5000))),
        ("dt", 0),
        ("lam", -1),
        ("lam", np.nan),
        ("sigma", np.ones((2, 2))),
        ("sigma", [1, 0]),
        ("sigma", np.eye(3)),
        ("continuous", np.ones((3, 2))),
    ],
)
def test_bad_input_is_named(side, name, argument, value):
    arguments = {"x": [[1, 2], [2, 1], [0, 1]], "dt": 0.1, "lam": 0.1, argument: value}
    with pytest.raises(ValueError, match=f"^{argument} "):
        getattr(side.estimators, name)(**arguments)


def test_a_path_at_rest_has_no_drift(side):
    for name in ("lasso", "slope", "dantzig"):
        found = getattr(side.estimators, name)(np.zeros((5, 2)), DT, 0.1)
        assert not found.coef.any() and found.gap == 0
