import pickle

import numpy as np
import pytest

from cvxou import Problem

EYE, ONES = np.eye(2), np.ones((2, 2))
CROSS = np.array([[9.0, -7.0], [5.0, 3.0]])


def test_objective_by_hand():
    coef = np.array([[1.0, -2.0], [0.0, 3.0]])
    problem = Problem([[2, 1], [1, 3]], CROSS, precision=[[1, -1], [-1, 4]], weights=[[0, 2], [np.inf, 1]])
    # B gram B' = [[10, -15], [-15, 27]], so the quadratic is (10 + 30 + 108) / 2.
    assert problem.objective(coef, 0.5) == pytest.approx(74 + 32 + 0.5 * 7)
    assert problem.objective(ONES, 0.5) == np.inf


def test_slope_sequence_counts_only_penalised_entries():
    problem = Problem(EYE, CROSS, "slope", weights=[[0, 1], [np.inf, 2]])
    assert problem.sequence == pytest.approx(np.sqrt(np.log([4, 2])))
    assert Problem(EYE, CROSS).sequence is None


def test_lam_max_and_depth_by_hand():
    assert Problem(EYE, CROSS).lam_max == 9
    assert Problem(EYE, CROSS, "slope", sequence=[4, 1, 1, 0]).lam_max == pytest.approx(24 / 6)
    assert Problem(2 * EYE, CROSS).depth == pytest.approx((81 + 49 + 25 + 9) / 4)
    assert Problem(2 * EYE, CROSS, weights=[[np.inf, 1], [1, 0]]).depth == pytest.approx((49 + 25 + 9) / 4)
    # The free entries go to -9 and -3, which moves the other gradients to -11.5 and 3.5.
    assert Problem([[1, 0.5], [0.5, 1]], CROSS, weights=1 - EYE).lam_max == pytest.approx(11.5)


@pytest.mark.parametrize("coupled", [False, True])
def test_depth_with_many_forbidden_entries_matches_a_direct_solve(coupled, monkeypatch):
    rng = np.random.default_rng(0)
    gram, precision = (np.cov(rng.normal(size=(6, 20))) for _ in range(2))
    weights = np.where(rng.random((6, 6)) < 0.3, np.inf, 1)
    cross, allowed = rng.normal(size=(6, 6)), np.isfinite(weights).ravel()
    hessian = np.kron(precision if coupled else np.eye(6), gram)[allowed][:, allowed]
    depth = cross.ravel()[allowed] @ np.linalg.solve(hessian, cross.ravel()[allowed]) / 2
    for work in (1e9, 2000, 0):  # one factor, a factor for each row, none
        monkeypatch.setattr("cvxou.convex.loss.DIRECT_WORK", work)
        assert Problem(gram, cross, "lasso", precision if coupled else None, weights).depth == pytest.approx(
            depth
        )


def test_problem_keeps_its_own_copy_and_pickles():
    cross = CROSS.copy()
    problem = Problem(EYE, cross, weights=1 - EYE)
    cross[:] = 0
    assert problem.lam_max == pickle.loads(pickle.dumps(problem)).lam_max == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gram": np.ones((2, 3))}, "gram must be square"),
        ({"gram": [[1, 2], [2, 1]]}, "gram must be positive semidefinite"),
        ({"gram": [[1e-20, 0], [0, -1e-20]]}, "gram must be positive semidefinite"),
        ({"gram": [[1, 0.5], [0, 1]]}, "gram must be symmetric"),
        ({"gram": np.broadcast_to(0.0, (30_000, 30_000))}, "gram has 30,000 columns"),
        ({"gram": ONES}, "cross has a row outside the range"),
        ({"gram": [[1, 0], [0, 0]]}, "cross has a row outside the range"),
        ({"cross": np.ones((3, 3))}, "cross must have shape"),
        ({"cross": [[1, np.nan], [0, 0]]}, r"cross\[0, 1\]"),
        ({"cross": 1j * ONES}, "cross must be an array of real numbers"),
        ({"cross": 1e200 * ONES}, "cross is too large"),
        ({"penalty": "ridge"}, "penalty must be one of"),
        ({"precision": ONES}, "precision must be positive definite"),
        ({"precision": -EYE}, "precision must be positive definite"),
        ({"weights": -ONES}, "weights must be"),
        ({"weights": np.nan * ONES}, "weights must be"),
        ({"sequence": [4, 3, 2, 1]}, "sequence belongs to"),
        ({"penalty": "slope", "sequence": [1, 2, 1, 1]}, "sequence must .* never rise"),
        ({"penalty": "slope", "sequence": [2, 1]}, "sequence must have shape"),
    ],
)
def test_bad_input_names_the_argument(change, message):
    with pytest.raises(ValueError, match=message):
        Problem(**{"gram": EYE, "cross": CROSS} | change)
