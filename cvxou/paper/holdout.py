"""Section 5's choice of lam, on the last fifth of the path."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.convex.certificate import Solution
from cvxou.paper.observed import ObservedPath

SPARSE_ESTIMATORS = ("lasso", "slope", "dantzig")


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen `lam`, its estimate from the training part, and the score of each of `lams`."""

    lam: float
    solution: Solution
    lams: Array
    scores: Array


def select(
    x: ArrayLike,
    dt: float,
    penalty: str = "lasso",
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
    rule: str = "loss",
    lams: ArrayLike | None = None,
    sequence: ArrayLike | None = None,
) -> Selection:
    """Section 5: fit on the first 80% of the steps, and choose the lam with the least score on the rest.

    Args:
        x: The path, (n + 1, d), with no missing or masked values. Its first n rows are X_k, and T = n dt.
        dt: The length of a step.
        penalty: "lasso", "slope" or "dantzig".
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments dX_k without their jumps, (n, d). None takes the increments of `x`.
        penalise: "whitened" penalises sigma^-1 A, as the theory does; "drift" penalises A, as section 5 does.
        rule: "loss" scores by the held-out L. "ratio", as section 5 prints it, divides that by the
            estimate's penalty norm, which favours an estimate that is nearly zero.
        lams: The candidates. None is 40 log-spaced values from 10 to 1e-3.
        sequence: For Slope, d^2 non-increasing weights. None is (1.7).

    Returns:
        A `Selection`: the chosen `lam`, its `solution` on the first 80% with no refit, `lams` and `scores`.

    Example:
        >>> from cvxou import paper, simulate
        >>> x = simulate([[1, -1], [0, 1]], 10_000, 0.01, seed=0).path
        >>> round(paper.select(x, 0.01, "slope").lam, 3)
        0.013
    """
    checks.choice("penalty", penalty, SPARSE_ESTIMATORS)
    checks.choice("rule", rule, ("loss", "ratio"))
    lams = np.geomspace(10, 1e-3, 40) if lams is None else checks.array("lams", lams, (None,)).copy()
    if not lams.size or lams.min() < 0:
        raise ValueError("lams must hold one value at least, and none below zero")
    path = ObservedPath.checked(x, dt, sigma, continuous)
    if not (cut := 4 * len(path.states) // 5):
        raise ValueError("x needs three rows at least, to be split in two")

    solutions = path.part(slice(cut)).estimates(penalty, penalise, lams.tolist(), sequence)
    held_out = path.part(slice(cut, None)).problem(penalty, penalise, sequence)
    coefs = np.array([solution.coef for solution in solutions])
    if penalise == "whitened":
        coefs = np.linalg.solve(path.sigma, coefs)
    scores = held_out.loss.value(coefs)
    if rule == "ratio":
        norms = held_out.norm.value(coefs)
        scores = np.divide(scores, norms, out=np.full(len(lams), np.inf), where=norms > 0)
    best = np.argmin(scores)
    return Selection(float(lams[best]), solutions[best], lams, scores)
