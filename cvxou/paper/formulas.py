"""The paper's likelihood, its estimators and its theoretical values of lam."""

from __future__ import annotations

import math

from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.convex.certificate import Solution
from cvxou.paper.observed import ObservedPath


def likelihood(
    drift: ArrayLike,
    x: ArrayLike,
    dt: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
) -> float:
    """(1.9): L_T(A) = 1/T sum_k (sigma^-1 A X_k)' sigma^-1 dX_k + 1/(2T) sum_k |sigma^-1 A X_k|^2 dt.

    Args:
        drift: The d x d matrix A.
        x: The path, (n + 1, d), with no missing or masked values. Its first n rows are X_k, and T = n dt.
        dt: The length of a step.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments dX_k without their jumps, (n, d). None takes the increments of `x`.

    Returns:
        The negative log-likelihood for each unit of time, less that of A = 0. Lower is better.

    Example:
        >>> from cvxou import paper
        >>> paper.likelihood([[1]], [[1], [2], [0]], dt=0.5, sigma=2)
        -0.4375
    """
    path = ObservedPath.checked(x, dt, sigma, continuous)
    return path.problem("lasso", "drift").objective(checks.square("drift", drift, len(path.sigma)), 0)


def lasso(
    x: ArrayLike,
    dt: float,
    lam: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
) -> Solution:
    """(1.10): the A that minimises L_T(A) + lam |sigma^-1 A|_1.

    Args:
        x: The path, (n + 1, d), with no missing or masked values. Its first n rows are X_k, and T = n dt.
        dt: The length of a step.
        lam: The strength of the penalty, 0 or more.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments dX_k without their jumps, (n, d). None takes the increments of `x`.
        penalise: "whitened" penalises sigma^-1 A, as the theory does; "drift" penalises A, as section 5 does.

    Returns:
        A certified `Solution`: the drift `coef`, the `objective` and the `gap`.

    Example:
        >>> from cvxou import paper, simulate
        >>> x = simulate([[1, -1], [0, 1]], 10_000, 0.01, seed=0).path
        >>> paper.lasso(x, 0.01, lam=0.1).coef.round(1).tolist()
        [[0.7, -0.5], [0.0, 0.9]]
    """
    return ObservedPath.checked(x, dt, sigma, continuous).estimates("lasso", penalise, [lam])[0]


def slope(
    x: ArrayLike,
    dt: float,
    lam: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
    sequence: ArrayLike | None = None,
) -> Solution:
    """(1.11): the A that minimises L_T(A) + lam |sigma^-1 A|_*, with the sorted-l1 norm of (1.7).

    Args:
        x: The path, (n + 1, d), with no missing or masked values. Its first n rows are X_k, and T = n dt.
        dt: The length of a step.
        lam: The strength of the penalty, 0 or more.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments dX_k without their jumps, (n, d). None takes the increments of `x`.
        penalise: "whitened" penalises sigma^-1 A, as the theory does; "drift" penalises A, as section 5 does.
        sequence: d^2 non-increasing weights for the sorted entries. None is (1.7): sqrt(log(2 d^2 / j)).

    Returns:
        A certified `Solution`: the drift `coef`, the `objective` and the `gap`.

    Example:
        >>> from cvxou import paper, simulate
        >>> x = simulate([[1, -1], [0, 1]], 10_000, 0.01, seed=0).path
        >>> paper.slope(x, 0.01, lam=0.1).coef.round(1).tolist()
        [[0.7, -0.5], [0.0, 0.8]]
    """
    return ObservedPath.checked(x, dt, sigma, continuous).estimates("slope", penalise, [lam], sequence)[0]


def mle(
    x: ArrayLike, dt: float, sigma: ArrayLike | None = None, continuous: ArrayLike | None = None
) -> Solution:
    """An A that minimises L_T(A). It is unique if the path spans all d directions.

    Args:
        x: The path, (n + 1, d), with no missing or masked values. Its first n rows are X_k, and T = n dt.
        dt: The length of a step.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments dX_k without their jumps, (n, d). None takes the increments of `x`.

    Returns:
        A certified `Solution`: the drift `coef`, the `objective` and the `gap`.

    Example:
        >>> from cvxou import paper, simulate
        >>> x = simulate([[1, -1], [0, 1]], 10_000, 0.01, seed=0).path
        >>> paper.mle(x, 0.01).coef.round(1).tolist()
        [[0.9, -0.8], [0.0, 1.1]]
    """
    return lasso(x, dt, 0.0, sigma, continuous)


def dantzig(
    x: ArrayLike,
    dt: float,
    lam: float,
    sigma: ArrayLike | None = None,
    continuous: ArrayLike | None = None,
    *,
    penalise: str = "whitened",
) -> Solution:
    """The A whose B = sigma^-1 A minimises |B|_1, while no entry of L_T's gradient in B exceeds lam.

    It takes up to 300 series; with `penalise="drift"` and correlated noise, up to 17.

    Args:
        x: The path, (n + 1, d), with no missing or masked values. Its first n rows are X_k, and T = n dt.
        dt: The length of a step.
        lam: The bound on the gradient, 0 or more.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        continuous: The increments dX_k without their jumps, (n, d). None takes the increments of `x`.
        penalise: "whitened" is as above, and "drift" takes B = A.

    Returns:
        A certified `Solution`: the drift `coef`, |B|_1 as the `objective`, and as the `gap` the worst linear
        program's duality gap or broken constraint, each as a share.

    Example:
        >>> from cvxou import paper, simulate
        >>> x = simulate([[1, -1], [0, 1]], 10_000, 0.01, seed=0).path
        >>> paper.dantzig(x, 0.01, lam=0.1).coef.round(1).tolist()
        [[0.7, -0.5], [0.0, 0.9]]
    """
    return ObservedPath.checked(x, dt, sigma, continuous).estimates("dantzig", penalise, [lam])[0]


def lasso_lam(horizon: float, d: int, nonzeros: int, kappa_max: float, constant: float) -> float:
    """(2.4): the Lasso's theoretical lam.

    Args:
        horizon: T, the length of the path in time.
        d: The number of series.
        nonzeros: s, the number of non-zero entries in sigma^-1 A.
        kappa_max: The largest eigenvalue of the stationary second moment.
        constant: The paper's c_*.

    Returns:
        2 c_* sqrt(kappa_max / T log(2 e d^2 / s)).

    Example:
        >>> from cvxou import paper
        >>> round(paper.lasso_lam(100, d=4, nonzeros=8, kappa_max=1, constant=1), 2)
        0.31
    """
    if checks.count("nonzeros", nonzeros) > checks.count("d", d) ** 2:
        raise ValueError(f"nonzeros must be at most d^2 = {d**2}, not {nonzeros}")
    return slope_lam(horizon, kappa_max, constant) * math.sqrt(math.log(2 * math.e * d**2 / nonzeros))


def slope_lam(horizon: float, kappa_max: float, constant: float) -> float:
    """(2.9): Slope's theoretical lam. Unlike (2.4), it needs no sparsity.

    Args:
        horizon: T, the length of the path in time.
        kappa_max: The largest eigenvalue of the stationary second moment.
        constant: The paper's c_*.

    Returns:
        2 c_* sqrt(kappa_max / T).

    Example:
        >>> from cvxou import paper
        >>> paper.slope_lam(100, kappa_max=1, constant=1)
        0.2
    """
    ratio = checks.number("kappa_max", kappa_max) / checks.number("horizon", horizon)
    return 2 * checks.number("constant", constant) * math.sqrt(ratio)
