"""Run `cvxou.verify` on other packages' solvers. Rewrites the table in docs/verify.md."""

import warnings
from functools import partial
from importlib.metadata import version

import numpy as np
import skglm
import sortedl1
from publish import publish, table
from sklearn.linear_model import Lasso, lars_path_gram

import cvxou


def least_squares(problem):
    """A d x d design X and responses Y, with |Y[i] - X B[i]|^2 / 2 equal to row i's loss plus a constant."""
    values, vectors = np.linalg.eigh(problem.gram)
    kept = values > 1e-13 * values.max()
    roots = np.sqrt(np.where(kept, values, 1))
    return (kept * roots * vectors).T, -problem.cross @ (kept / roots * vectors)


def stacked(problem):
    """All rows as one regression, since Slope sorts them together."""
    design, responses = least_squares(problem)
    return np.kron(np.eye(problem.size), design), responses.ravel()


def sklearn_descent(problem, lam, tight):
    options = {"tol": 1e-12, "max_iter": 10**6} if tight else {}
    design, responses = least_squares(problem)
    model = Lasso(lam / problem.size, fit_intercept=False, **options)
    return [model.fit(design, response).coef_.copy() for response in responses]


def sklearn_lars(problem, lam, tight):
    # LARS compares alpha with an absolute tolerance, so the tight run first scales lam and the gram to 1.
    curvature, unit = (problem.gram.max(), lam) if tight else (1, 1)
    path = partial(
        lars_path_gram, Gram=problem.gram / curvature, n_samples=1, alpha_min=lam / unit, method="lasso"
    )
    return [path(-row / unit)[2][:, -1] * unit / curvature for row in problem.cross]


def skglm_lasso(problem, lam, tight):
    # Its tolerance is absolute, on the gradient.
    options = {"tol": 1e-10 * problem.lam_max / problem.size, "max_iter": 200} if tight else {}
    design, responses = least_squares(problem)
    model = skglm.Lasso(lam / problem.size, fit_intercept=False, **options)
    return [model.fit(design, response).coef_.copy() for response in responses]


def skglm_slope(problem, lam, tight):
    # Its tolerance is absolute, on the coefficients.
    options = {"tol": 1e-12 * problem.lam_max / problem.gram.max(), "max_iter": 10**5} if tight else {}
    model = skglm.GeneralizedLinearEstimator(
        skglm.datafits.Quadratic(),
        skglm.penalties.SLOPE(problem.sequence * lam / problem.size**2),
        skglm.solvers.FISTA(opt_strategy="fixpoint", **options),
    )
    return model.fit(*stacked(problem)).coef_.reshape(problem.gram.shape)


def sortedl1_slope(problem, lam, tight):
    # The tight run scales the design and the response to 1, as the package's own standardising would.
    design, response = stacked(problem)
    if problem.size == 1:  # it needs two distinct rows, and a mirrored one keeps the mean loss
        design, response = np.r_[design, -design], np.r_[response, -response]
    across, up = (np.abs(design).max(), np.abs(response).max()) if tight else (1, 1)
    options = {"tol": 1e-12, "max_iter": 10**6} if tight else {}
    alpha = lam / problem.size**2 / (across * up)
    model = sortedl1.Slope(problem.sequence, alpha, fit_intercept=False, **options)
    return np.reshape(model.fit(design / across, response / up).coef_, problem.gram.shape) * up / across


def ours(problem, lam, tight):
    return cvxou.solve(problem, lam, tol=1e-12) if tight else cvxou.solve(problem, lam)


PEERS = [
    ("cvxou", "`solve`", "lasso", ours, "lam"),
    ("cvxou", "`solve`", "slope", ours, "lam"),
    ("scikit-learn", "`Lasso`", "lasso", sklearn_descent, "`alpha` = lam / d"),
    ("scikit-learn", "`lars_path_gram`", "lasso", sklearn_lars, "`alpha_min` = lam, `n_samples` = 1"),
    ("skglm", "`Lasso`", "lasso", skglm_lasso, "`alpha` = lam / d"),
    ("skglm", "`SLOPE` by `FISTA`", "slope", skglm_slope, "`alphas` = sequence × lam / d²"),
    ("sortedl1", "`Slope`", "slope", sortedl1_slope, "`lam` = sequence, `alpha` = lam / d²"),
]


def row(package, name, penalty, solver, conversion):
    default, tight = (cvxou.verify(partial(solver, tight=tight), penalty) for tight in (False, True))
    counts = [f"{len(it.outcomes) - len(it.failures)} of {len(it.outcomes)}" for it in (default, tight)]
    failures = ", ".join(
        f"{it.case.name} ({it.excess:.0e})" if np.isfinite(it.excess) else f"{it.case.name} (no answer)"
        for it in tight.failures
    )
    print(package, name, tight, sep="\n", flush=True)
    return [f"{package} {version(package)}", name, penalty, conversion, *counts, failures or "none"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["Package", "Solver", "Penalty", "Conversion", "Default", "Tight", "Tight failures (excess)"]
    publish("verify.md", "verify_peers", table(header, [row(*peer) for peer in PEERS]))
