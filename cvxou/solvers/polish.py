"""Once an iterate has the right zeros, signs and ties, one linear solve gives the solution itself."""

import numpy as np

from cvxou.checks import Array
from cvxou.linalg import factor
from cvxou.problem import Problem


def polish(problem: Problem, lam: float, coef: Array) -> Array:
    """The minimiser of F if the pattern of `coef` held everywhere: the penalty is then linear."""
    from scipy.sparse import csr_array

    places = np.flatnonzero((coef != 0) | problem.free)
    if len(places) == 0:
        return coef
    values, penalised = coef.ravel()[places], problem.penalised.ravel()[places]
    weights = np.ones(len(places)) if problem.weights is None else problem.weights.ravel()[places]
    slopes, clusters = lam * weights * np.sign(values), np.arange(len(places))
    if problem.sequence is not None:
        order = np.argsort(-weights * np.abs(values))
        sizes, count = (weights * np.abs(values))[order], np.count_nonzero(penalised)
        slopes[order[:count]] *= problem.sequence[:count]
        clusters[order] = np.cumsum(np.r_[False, (sizes[1:] < sizes[:-1] * (1 - 1e-14)) | (sizes[1:] == 0)])
    # One unknown for each cluster; `fold` holds how its entries move with it.
    fold = csr_array(
        (np.copysign(1 / np.where(penalised, weights, 1), values), (clusters, np.arange(len(places))))
    )
    system = factor(fold @ (fold @ problem.loss.hessian(places)).T)
    result = coef.copy()
    for _ in range(2):  # the second step removes the first one's rounding
        result.flat[places] -= (
            system.solve(fold @ (problem.loss.gradient(result).ravel()[places] + slopes)) @ fold
        )
    return result
