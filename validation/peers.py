"""The other packages, set up as fairly as we know how, and a gap that owes nothing to cvxou."""

import warnings

import numpy as np
import sortedl1
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from sklearn import linear_model
from sklearn.linear_model import LassoCV, lars_path_gram, lasso_path
from sklearn.model_selection import KFold


def slope_sequence(count):
    return np.sqrt(np.log(2 * count / np.arange(1, count + 1)))


def least_squares(gram, cross):
    """X and Y such that |Y[i] - X B[i]|^2 / 2 is row i's loss, plus a constant."""
    design = cholesky(gram)
    return np.asfortranarray(design), -solve_triangular(design, cross.T, trans="T").T.copy()


def worst_gap(gram, cross, penalty, lams, coefs):
    """The largest duality gap on a path, over the depth, with the scaled residual as the dual point."""
    design, responses = least_squares(gram, cross)
    return largest_gap(design, responses, penalty, lams, coefs) / (np.sum(responses**2) / 2)


def regression_gap(X, y, penalty, lams, coefs):
    """The same for |y - X b|^2 / (2n)."""
    fitted = y if len(X) <= X.shape[1] else X @ np.linalg.solve(X.T @ X, X.T @ y)
    return largest_gap(X, fitted, penalty, len(X) * lams, coefs) / (fitted @ fitted / 2)


def largest_gap(design, responses, penalty, lams, coefs):
    count, gaps = coefs[0].size, []
    sequence = slope_sequence(count) if penalty == "slope" else np.ones(count)
    for lam, coef in zip(lams, coefs, strict=True):
        residual = responses - coef @ design.T
        sizes, pulls = (np.sort(np.abs(matrix), axis=None)[::-1] for matrix in (coef, residual @ design))
        dual = residual / max(1, np.max(pulls.cumsum() / sequence.cumsum()) / lam)
        gaps.append(np.sum(residual**2) / 2 + lam * sizes @ sequence - np.sum(dual * (responses - dual / 2)))
    return max(gaps)


def descent_path(gram, cross, lams, tol):
    """scikit-learn's coordinate descent on the gram. Its tol is relative to twice the depth."""
    design, responses = least_squares(gram, cross)
    options = {"alphas": lams / len(gram), "precompute": gram, "tol": tol / 2, "max_iter": 10**6}
    rows = [
        lasso_path(design, response, Xy=-row, check_input=False, **options)[1]
        for response, row in zip(responses, cross, strict=True)
    ]
    return np.transpose(rows, (2, 0, 1))


def lars_path(gram, cross, lams):
    """scikit-learn's LARS, read off at each lam."""
    coefs = np.zeros((len(lams), *gram.shape))
    for i, row in enumerate(cross):
        knots, _, path = lars_path_gram(
            -row, gram, n_samples=1, alpha_min=lams[-1], method="lasso", max_iter=10**5
        )
        for j in np.flatnonzero(path.any(axis=1)):
            coefs[:, i, j] = np.interp(-lams, -knots, path[j])
    return coefs


def sortedl1_path(gram, cross, lams, tol):
    """sortedl1 on the sparse block-diagonal design, with its early stopping turned off."""
    design, responses = least_squares(gram, cross)
    stacked = sparse.kron(sparse.eye_array(len(gram)), sparse.csc_array(design), format="csc")
    model = sortedl1.Slope(slope_sequence(gram.size), fit_intercept=False, tol=tol, max_iter=10**6)
    stopping = {"tol_dev_change": 0.0, "tol_dev_ratio": 1.0, "max_clusters": gram.size + 1}
    coefs = model.path(stacked, responses.ravel(), alphas=lams / gram.size, **stopping).coefs
    return np.asarray(coefs).reshape(*gram.shape, -1).transpose(2, 0, 1)


def descent_regression(X, y, lams, tol):
    """It forms the gram if n > p. Its input checks stay on, as ours do."""
    return lasso_path(X, y, alphas=lams, tol=tol / 2, max_iter=10**6, copy_X=False)[1].T


def lars_regression(X, y, lams, _):
    gram = "auto" if len(X) > X.shape[1] else None
    knots, _, path = linear_model.lars_path(
        X, y, Gram=gram, alpha_min=lams[-1], method="lasso", max_iter=10**5
    )
    coefs = np.zeros((len(lams), X.shape[1]))
    for j in np.flatnonzero(path.any(axis=1)):
        coefs[:, j] = np.interp(-lams, -knots, path[j])
    return coefs


def sortedl1_regression(X, y, lams, tol):
    model = sortedl1.Slope(slope_sequence(X.shape[1]), fit_intercept=False, tol=tol, max_iter=10**6)
    stopping = {"tol_dev_change": 0.0, "tol_dev_ratio": 1.0, "max_clusters": X.shape[1] + 1}
    return np.asarray(model.path(X, y, alphas=lams, **stopping).coefs).reshape(X.shape[1], -1).T


REGRESSIONS = {
    "lasso": {"coordinate descent": descent_regression, "LARS": lars_regression},
    "slope": {"sortedl1": sortedl1_regression},
}


def lasso_cv(path, dt):
    """A plain loop of LassoCV over the series: the drift, and the intercept per step."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        models = [
            LassoCV(cv=KFold(5), alphas=30, eps=1e-2).fit(path[:-1], y) for y in np.diff(path, axis=0).T
        ]
    return -np.array([model.coef_ for model in models]) / dt, np.array([model.intercept_ for model in models])
