import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvxou import Problem, certify, solve
from cvxou.convex.certificate import assess
from cvxou.convex.penalties import Norm, slope_sequence
from cvxou.linalg import sparse_places

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def test_gap_by_hand():
    # F(b) = b^2 / 2 - 3 b + |b| is least at 2, and the depth is 4.5. At b = 1 the bound is exact.
    found = certify(Problem([[1]], [[-3]]), 1, [[1]])
    assert (found.objective, found.gap, found.distance) == pytest.approx((-1.5, 0.5 / 4.5, 1))


def test_free_entries_of_a_singular_gram():
    problem = Problem(np.ones((2, 2)), np.full((2, 2), -2), weights=1 - np.eye(2))
    found = certify(problem, 1, [[0, 1], [1, 0]])
    assert found.gap * problem.depth == pytest.approx(3)
    assert found.distance == np.inf


def test_zero_cross_and_hopeless_candidates():
    problem = Problem(np.eye(2), np.zeros((2, 2)), weights=[[1, np.inf], [1, 1]])
    assert solve(problem, 1).gap == 0 and not solve(problem, 0).coef.any()
    assert certify(problem, 1, np.eye(2)).gap == certify(problem, 1, np.ones((2, 2))).gap == np.inf
    assert certify(Problem(np.eye(2), np.eye(2)), 1, np.full((2, 2), 1e300)).gap == np.inf
    with pytest.raises(ValueError, match="coef"):
        certify(problem, 1, np.full((2, 2), np.nan))


@seeded
@given(
    st.integers(0, 10**6),
    st.sampled_from(["lasso", "slope"]),
    st.sampled_from([3, 30]),
    st.booleans(),
    st.sampled_from([0, 1e-3, 0.3, 2]),
    st.sampled_from([1e-5, 1e-2, 10]),
)
def test_gap_and_distance_bound_the_truth(seed, penalty, steps, coupled, share, size):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(steps, 4))
    precision = np.cov(rng.normal(size=(4, 12))) if coupled else None
    weights = rng.choice([0, 0.5, 1, 2, np.inf], (4, 4))
    problem = Problem(x.T @ x, rng.normal(size=(4, steps)) @ x, penalty, precision, weights)
    lam = share * problem.lam_max if problem.lam_max > 1e-9 else share
    best = solve(problem, lam, 1e-11)
    candidate = best.coef + size * rng.normal(size=(4, 4)) * (rng.random((4, 4)) < 0.5) * np.isfinite(weights)
    found = certify(problem, lam, candidate)
    assert found.objective - best.objective <= (found.gap + 1e-12) * problem.depth
    assert np.linalg.norm(candidate - best.coef) <= found.distance


@seeded
@given(st.integers(0, 10**6), st.booleans())
def test_dual_norm_is_the_best_constant_in_holders_inequality(seed, sort):
    rng = np.random.default_rng(seed)
    weights, gradient = rng.uniform(0.5, 2, (3, 3)), rng.normal(size=(3, 3))
    norm = Norm(weights, slope_sequence(9) if sort else None)
    sizes = np.abs(gradient) / weights
    corners = np.stack([np.sign(gradient) * (sizes >= size) / weights for size in sizes.ravel()])
    points = np.concatenate([corners, rng.normal(size=(50, 3, 3))])
    ratios = np.sum(points * gradient, axis=(1, 2)) / norm.value(points)
    assert ratios.max() == pytest.approx(norm.dual(gradient))


@seeded
@given(st.integers(-9, 9), st.integers(-9, 9))
def test_gap_has_no_units(gram_power, cross_power):
    gram, cross, coef = (
        np.array([[2.0, 1], [1, 3]]),
        np.array([[1.0, -4], [2, 5]]),
        np.array([[0, 1.0], [0, -1]]),
    )
    a, b = 10.0**gram_power, 10.0**cross_power
    scaled = certify(Problem(a * gram, b * cross, "slope"), b, coef * b / a)
    assert scaled.gap == pytest.approx(certify(Problem(gram, cross, "slope"), 1, coef).gap)


@pytest.mark.parametrize("penalty", ["lasso", "slope"])
def test_the_shortcuts_for_large_sparse_matrices_change_nothing(penalty):
    rng = np.random.default_rng(0)
    x, y, weights = (
        rng.normal(size=(400, 230)),
        rng.normal(size=(400, 90)),
        rng.choice([1, 2, np.inf], (90, 230)),
    )
    problem = Problem.regression(x, y, penalty, weights=np.where(np.eye(90, 230), 0, weights))
    lam = 0.9 * problem.lam_max
    coef = 0.9 * solve(problem, lam).coef
    assert sparse_places(coef) is not None
    gradient = coef @ problem.gram + problem.cross
    plain = assess(problem, np.array([lam, lam]), np.stack([coef, coef]), np.stack([gradient, gradient]))[0]
    found = certify(problem, lam, coef)
    assert (found.objective, found.gap) == pytest.approx((plain.objective, plain.gap), rel=1e-9)
