"""Standard errors that no selection has touched, and the evidence for mean reversion."""

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.estimation.passes import Evidence
from cvxou.estimation.records import Uncertainty
from cvxou.estimation.sums import Regression

MIN_DOF = 5


def unsupported(regression: Regression, means: int) -> str | None:
    """Why the data cannot give standard errors, if they cannot."""
    if regression.steps - len(regression.gram) - means < MIN_DOF:
        return f"{regression.steps} steps are too few for {len(regression.gram)} series"
    if regression.gram_factor.singular:
        return "some series are exact combinations of others"
    return None


def uncertainty(regression: Regression, evidence: Evidence, means: int) -> Uncertainty:
    """Least squares without its small-sample bias, with variances raised where the noise is unsteady."""
    size, estimate = len(regression.gram), regression.least_squares
    dof, inverse = regression.steps - size - means, regression.gram_factor.inverse()
    noise = regression.least_residual_square() / dof
    variances = np.maximum(noise.diagonal(), 1e-14 * regression.square.diagonal() / dof)
    stderr = np.sqrt(np.outer(variances, inverse.diagonal()) * np.maximum(evidence.inflation, 1))
    bias = noise @ _memory(estimate, means, regression.time) @ inverse
    limit = np.sqrt(size + means + 1) * stderr
    units = evidence.scale[:, None] / evidence.scale
    return Uncertainty((estimate - np.clip(bias, -limit, limit)) * units, stderr * units, float(dof))


def _memory(drift: Array, means: int, time: float) -> Array:
    """K such that least squares overstates the drift by noise_cov K gram^-1, to first order in 1 / time.

    K = (means + 1/2) A'^-1 + the sum of (a + A')^-1 over the eigenvalues a of A, for which a few quantiles of
    the diagonal stand in. The inverses are damped at 2 / time, past which the expansion fails.
    """
    identity = np.eye(len(drift))
    groups = np.array_split(np.sort(drift.diagonal()), min(len(drift), 3))
    result = np.zeros_like(drift)
    for count, rate in [(means + 0.5, 0.0), *((len(group), group.mean()) for group in groups)]:
        shifted = drift + rate * identity
        result += count * np.linalg.solve(shifted @ shifted.T + (2 / time) ** 2 * identity, shifted)
    return result


def reverting(euler: Regression, means: int) -> Mask:
    """Whether each series on its own rejects a random walk, by a Dickey-Fuller test at about the 5% level."""
    explained = euler.own_rates**2 * euler.gram.diagonal()
    noise = (euler.square.diagonal() - explained) / max(euler.steps - 1 - means, 1)
    critical = 1.22 * np.sqrt(means) + 1.64 if means else 1.95
    return (euler.own_rates > 0) & (explained > critical**2 * noise)
