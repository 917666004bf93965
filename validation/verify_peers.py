"""Run `cvxou.verify` on other packages' regression solvers, for the table in docs/verify.md."""

import warnings
from functools import partial
from importlib.metadata import version

import numpy as np
import skglm
import sortedl1
from publish import command_line, publish, table
from sklearn.linear_model import Lasso, LassoLars

import cvxou


def sklearn_descent(X, y, lam, tight):
    options = {"tol": 1e-10, "max_iter": 10**7} if tight else {}
    return Lasso(lam, fit_intercept=False, **options).fit(X, y).coef_


def sklearn_lars(X, y, lam, tight):
    # It compares alpha with an absolute tolerance, so the tight run first scales X and lam to 1.
    across = np.abs(X).max() if tight else 1
    up = lam / across if tight else 1
    model = LassoLars(lam / (across * up), fit_intercept=False, **({"max_iter": 10**5} if tight else {}))
    return model.fit(X / across, y / up).coef_ * up / across


def skglm_lasso(X, y, lam, tight):
    # Its tolerance is absolute, on the gradient.
    options = {"tol": 1e-8 * lam, "max_iter": 200} if tight else {}
    return skglm.Lasso(lam, fit_intercept=False, **options).fit(X, y).coef_


def skglm_slope(X, y, lam, sequence, tight):
    # Its tolerance is absolute, on the coefficients.
    options = {"tol": 1e-11 * np.abs(y).max() / np.abs(X).max(), "max_iter": 10**5} if tight else {}
    model = skglm.GeneralizedLinearEstimator(
        skglm.datafits.Quadratic(),
        skglm.penalties.SLOPE(lam * sequence),
        skglm.solvers.FISTA(opt_strategy="fixpoint", **options),
    )
    return model.fit(X, y).coef_


def sortedl1_slope(X, y, lam, sequence, tight):
    # The tight run scales the design and the response to 1, as the package's own standardising would.
    across, up = (np.abs(X).max(), np.abs(y).max()) if tight else (1, 1)
    options = {"tol": 1e-10, "max_iter": 10**6} if tight else {}
    model = sortedl1.Slope(sequence, lam / (across * up), fit_intercept=False, **options)
    return model.fit(X / across, y / up).coef_ * up / across


def ours(X, y, lam, sequence=None, *, tight):
    problem = cvxou.Problem.regression(X, y, "lasso" if sequence is None else "slope", sequence=sequence)
    return cvxou.solve(problem, lam, tol=1e-12) if tight else cvxou.solve(problem, lam)


PEERS = [
    ("cvxou", "`solve`", "lasso", ours),
    ("cvxou", "`solve`", "slope", ours),
    ("scikit-learn", "`Lasso`", "lasso", sklearn_descent),
    ("scikit-learn", "`LassoLars`", "lasso", sklearn_lars),
    ("skglm", "`Lasso`", "lasso", skglm_lasso),
    ("skglm", "`SLOPE` by `FISTA`", "slope", skglm_slope),
    ("sortedl1", "`Slope`", "slope", sortedl1_slope),
]


def failures(report):
    names = [
        f"{it.case.name} ({it.excess:.0e})" if np.isfinite(it.excess) else f"{it.case.name} (no answer)"
        for it in report.failures
    ]
    return ", ".join(names) or "none"


def row(package, name, penalty, solver):
    reports = [cvxou.verify(partial(solver, tight=it), penalty, form="regression") for it in (False, True)]
    counts = [f"{len(it.outcomes) - len(it.failures)} of {len(it.outcomes)}" for it in reports]
    print(package, name, *reports, sep="\n", flush=True)
    default = ", ".join(it.case.name for it in reports[0].failures) or "none"
    return [
        f"{package} {version(package)}",
        name,
        penalty,
        counts[0],
        default,
        counts[1],
        failures(reports[1]),
    ]


if __name__ == "__main__":
    command_line(__doc__).parse_args()
    warnings.simplefilter("ignore")
    header = ["Package", "Solver", "Penalty", "Default", "Fails", "Tight", "Fails (excess)"]
    publish("verify.md", "verify_peers", table(header, [row(*peer) for peer in PEERS]))
