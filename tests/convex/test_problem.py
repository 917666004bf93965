import pickle

import numpy as np
import pytest

from cvxou import Problem, solve
from cvxou.linalg import thin_eigh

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


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
def test_a_regression_is_its_stated_objective_less_a_constant(shape):
    rng, (n, p) = np.random.default_rng(0), shape
    X, y, b, weights = rng.normal(size=shape), rng.normal(size=n), rng.normal(size=p), rng.uniform(0, 2, p)
    problem = Problem.regression(X, y, ridge=0.3, weights=weights)
    expected = np.sum((y - X @ b) ** 2) / (2 * n) + 0.3 * b @ b / 2 + 0.1 * np.abs(weights * b).sum()
    assert problem.shape == (1, p) and problem.objective(b, 0.1) + y @ y / (2 * n) == pytest.approx(expected)
    both = Problem.regression(X, np.c_[y, -y], ridge=0.3, weights=weights)
    assert both.objective([b, -b], 0.1) == pytest.approx(2 * problem.objective(b, 0.1))


def test_an_elastic_net_matches_scikit_learn():
    from sklearn.linear_model import ElasticNet

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 50)), rng.normal(size=20)
    theirs = ElasticNet(alpha=0.2, l1_ratio=0.25, fit_intercept=False, tol=1e-13).fit(X, y).coef_
    assert solve(Problem.regression(X, y, ridge=0.15), 0.05).coef[0] == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [1, 2]}, "X must have shape"),
        ({"X": np.zeros((0, 2)), "y": []}, "X needs a row"),
        ({"X": np.broadcast_to(0.0, (2, 10**6))}, "X has 1,000,000 columns"),
        ({"X": 1e200 * EYE}, "too large or too small"),
        ({"X": 1e-200 * EYE}, "too large or too small"),
        ({"X": np.ma.masked_equal(EYE, 0)}, r"X\[0, 1\] is masked"),
        ({"X": list(np.ma.masked_equal(EYE, 0))}, r"X\[0, 1\] is masked"),
        ({"y": [1, 2, 3]}, "y must have shape"),
        ({"y": [1, [2, 3]]}, "y must be an array"),
        ({"ridge": -1}, "ridge must be"),
        ({"ridge": np.ma.masked}, "ridge must be"),
        ({"weights": [1]}, "weights must have shape"),
    ],
)
def test_a_bad_regression_names_the_argument(change, message):
    with pytest.raises(ValueError, match=message):
        Problem.regression(**{"X": EYE, "y": [1, 2]} | change)


def test_a_gram_of_low_rank_needs_no_full_eigendecomposition(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 300)) * np.geomspace(1e-3, 1e3, 300), rng.normal(size=20)
    dent = np.zeros((300, 300))
    dent[0, 1] = dent[1, 0] = 1e-9
    with pytest.raises(ValueError, match="positive semidefinite"):
        Problem(X.T @ X + dent, [y @ X])
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: eigh(matrix) if len(matrix) <= 20 else None)
    assert Problem.regression(X, y).depth == pytest.approx(y @ y / 40)
    assert Problem(X.T @ X, [y @ X]).depth == pytest.approx(y @ y / 2)
    with pytest.raises(ValueError, match="outside the range"):
        Problem(X.T @ X, [y @ X + 1e-3])


@pytest.mark.parametrize("least", [0, 1e-1, 1e-6])
def test_the_eigenvectors_of_a_thin_root_are_orthogonal_at_any_conditioning(least):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 8)))[0] for rows in (50, 8))
    sizes = np.array([1, 1, 0.9, 0.5, 0.5, 0.3, 2 * least, least])
    values, vectors = thin_eigh(left * sizes @ right)
    assert np.sqrt(np.sort(values)) == pytest.approx(np.sort(sizes), rel=1e-8, abs=1e-14)
    kept = vectors[:, values > 1e-14]
    assert kept.T @ kept == pytest.approx(np.eye(np.count_nonzero(sizes)), abs=1e-12)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("density", [0.1, 0.5, 0.9])
def test_a_newton_step_zeroes_the_gradient_on_its_mask(coupled, density):
    rng = np.random.default_rng(0)
    precision = np.eye(5) + 0.5 if coupled else np.diag(rng.uniform(1, 3, 5))
    loss = Problem(np.cov(rng.normal(size=(30, 90))), rng.normal(size=(5, 30)), precision=precision).loss
    mask = rng.random((5, 30)) < density
    step = loss.newton_on(mask)(loss.cross)
    assert not step[~mask].any() and np.abs(loss.gradient(step)[mask]).max() < 1e-12
