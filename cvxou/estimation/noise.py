"""Sigma Sigma' from the residuals, with its correlations shrunk as far as the data ask."""

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.model import Model, filtered_cov
from cvxou.estimation.regression import Regression
from cvxou.estimation.sparsity import inverse, linked, product
from cvxou.estimation.spike_and_slab import posterior
from cvxou.linalg import unit_diagonal

FLOOR = 1e-12
"""The least variance of a step, as a share of the increments' own. Below it lies only rounding."""


def innovation_square(model: Model, data: Regression, moves: Array) -> Array:
    """Each bin's sum of innovation innovation', as if every cell were seen and nothing fitted."""
    square, whole = data.residual_square(moves), np.tensordot(data.dof, data.covariances, 1).diagonal()
    fitted = np.minimum(np.count_nonzero(model.coef, axis=1), 0.9 * data.steps)
    roots = np.sqrt(data.steps / (data.steps - fitted))
    square = square * roots * roots[:, None]
    if not data.unseen.any():
        return square
    # The filter's variance for the unseen part is rescaled by what the seen part shows.
    unseen = data.unseen * (data.steps / data.counts.sum())
    expected = np.maximum(whole - unseen.sum(axis=0).diagonal(), 0.01 * whole)
    roots = np.sqrt(np.maximum(square.sum(axis=0).diagonal(), 0) / expected)
    return square + unseen * roots * roots[:, None]


def diffusion(model: Model, data: Regression, moves: Array) -> tuple[Array, Array]:
    """One Newton step towards the Sigma Sigma' that explains the short steps' residuals.

    Also return, for each series, a number whose product with another's is the variance of their correlation.
    """
    near = (data.lengths < 3 * model.dt) & (data.dof > 0)
    near = near if near.any() else data.dof >= 0
    lengths, dof, variances = data.lengths[near], np.maximum(data.dof[near], 1e-9), model.measurement_var
    step, count = float(dof @ lengths / dof.sum()), dof.sum()
    steps = model.steps(np.r_[lengths, step / 2], noise=True, tol=1e-9)
    total = innovation_square(model, data, moves)[near].sum(axis=0) / count
    seen = total
    if variances.any():
        carried = steps.transition[:-1] @ filtered_cov(total, variances) @ steps.transition[:-1].mT
        seen = total - np.diag(variances) - np.tensordot(dof / count, carried, 1)
    error = seen - np.tensordot(dof / count, steps.noise[:-1], 1)
    if (
        model.exact
    ):  # undo the decay within a step: exactly for each series' own, and to mid-step for the rest
        back, halves = inverse(steps.transition[-1]), model.generator.diagonal() * step / 2
        rates = np.maximum(np.abs(halves + halves[:, None]), 1e-6)
        error = product(back, error, back.T) * (rates / np.sinh(rates))
    estimate = model.diffusion + (error + error.T) / (2 * step)
    least = FLOOR * model.shock_cov.diagonal() / model.dt + 0.02 * np.abs(total.diagonal()) / step
    np.fill_diagonal(estimate, np.maximum(estimate.diagonal(), least))
    hidden = total.diagonal() / np.maximum(seen.diagonal(), 0.02 * total.diagonal() + 1e-300)
    return estimate, np.maximum(hidden, 1) / np.maximum(data.seen.diagonal(), 0.05) / np.sqrt(
        max(count - 4, 1)
    )


def shrunk(covariance: Array, errors: Array) -> Array:
    """Spike-and-slab shrinkage of Fisher's z for each correlation. If all are large, it leaves them alone."""
    size, deviations = len(covariance), np.sqrt(covariance.diagonal())
    if size == 1:
        return covariance
    upper = np.triu(np.ones((size, size), bool), 1)
    correlations = np.clip(unit_diagonal(covariance)[upper], -1 + 1e-12, 1 - 1e-12)
    power, estimates = 1 / np.outer(errors, errors)[upper], np.arctanh(correlations)
    # The likelihood ratio keeps a normal tail further out than Fisher's z does.
    probability, slab = posterior((-np.log1p(-(correlations**2)) * power)[:, None], power[:, None])
    result = np.zeros((size, size))
    result[upper] = np.tanh(estimates * np.maximum(2 * probability - 1, 0) / (1 + 1 / (slab * power)))
    return positive((result + result.T + np.eye(size)) * deviations * deviations[:, None], errors)


def positive(covariance: Array, errors: Array) -> Array:
    """With no eigenvalue within the error of the estimate, since the precision would magnify that."""
    least = min(len(errors) * np.median(errors) ** 2, 0.5)
    if np.abs(unit_diagonal(covariance)).sum(axis=1).max() < 2 - least:
        return covariance
    return with_least_eigenvalue(covariance, least)


def with_least_eigenvalue(covariance: Array, least: float) -> Array:
    """Blended with its diagonal, as little as will give its correlations this eigenvalue."""
    series = linked(covariance)
    block = covariance if series is None else covariance[np.ix_(series, series)]
    lowest = min(np.linalg.eigvalsh(unit_diagonal(block))[0], least)
    blend = (least - lowest) / (1 - lowest)
    return (1 - blend) * covariance + blend * np.diag(covariance.diagonal())


def is_correlated(covariance: Array) -> bool:
    """Whether the others' noise explains enough to be worth the cost of using it.

    That is 30% of some series' noise, or else 3% of some series' and 0.5% of the average one's.
    """
    variances = np.maximum(covariance.diagonal(), 1e-300)
    explained = covariance**2 @ (1 / variances) / variances - 1
    return bool(explained.max() > 0.3 or (explained.max() > 0.03 and explained.mean() > 0.005))
