"""The covariance of the continuous noise, with correlations shrunk as far as the data ask."""

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.sums import Regression, Sums
from cvxou.linalg import factor, is_diagonal, unit_diagonal

ROWS_PER_SERIES = 3
"""With fewer steps than this for each series, least squares is too noisy to stand in for the truth."""


def rough_rate(regression: Regression) -> Array:
    """Least squares where the steps can afford it, and otherwise each series on its own."""
    return regression.least_squares if _ample(regression) else np.diag(regression.own_rates)


def noise_cov(regression: Regression, unsteadiness: float) -> Array:
    """The covariance of the residuals per unit of time. It is diagonal unless correlations are evident."""
    size = len(regression.gram)
    if _ample(regression):
        square, used = regression.least_residual_square(), size + 1
    else:
        square, used = regression.residual_square(rough_rate(regression)), 2
    kept = 1 - np.minimum(regression.replaced, 0.5)  # undo the boost that the kept increments were given
    floor = 1e-10 * regression.square.diagonal() + 1e-12 / regression.time
    variances = np.maximum(square.diagonal(), floor) * kept**2 / max(regression.steps - used, 1)
    scale = 1 / np.sqrt(np.maximum(square.diagonal(), floor))
    correlation = _shrink((square + square.T) / 2 * scale * scale[:, None], unsteadiness / regression.steps)

    # A replaced residual lacks the part that the other series do not explain.
    unexplained = 1.0 if is_diagonal(correlation) else 1 / factor(correlation).inverse().diagonal()
    deviations = np.sqrt(variances)
    covariance = correlation * deviations * deviations[:, None]
    covariance[np.diag_indices(size)] += variances * unexplained * (1 / kept - 1)
    return covariance


def is_correlated(noise_cov: Array) -> bool:
    """Whether the others' noise explains enough of some series' for a fit to gain by it: about 3%."""
    return bool(np.sum(unit_diagonal(noise_cov) ** 2, axis=1).max() > 1.03)


def unsteadiness(blocks: list[Sums]) -> float:
    """How much more the increments' correlations vary between blocks than Gaussian sampling explains."""
    if len(blocks) < 2 or len(blocks[0].moves) < 2:
        return 1.0
    correlations = np.stack([unit_diagonal(block.moves) for block in blocks])
    per_step = np.sum((1 - correlations.mean(axis=0) ** 2) ** 2)
    expected = per_step * np.mean([1 / block.steps for block in blocks])
    return max(float(correlations.var(axis=0, ddof=1).sum() / (expected + 1e-12)), 1.0)


def _ample(regression: Regression) -> bool:
    return regression.steps > ROWS_PER_SERIES * (len(regression.gram) + 1)


def _shrink(correlation: Array, variance: float) -> Array:
    """Shrink by the share of the correlations' energy that is sampling noise; `variance` is a null one's.

    Evident correlations and the rest are shrunk apart, so that a few strong ones survive among many nulls.
    """
    size = len(correlation)
    energy = correlation**2
    np.fill_diagonal(energy, 0)
    noise = variance * (1 - energy) ** 2
    np.fill_diagonal(noise, 0)
    evident = energy > min(variance * (4 * np.log(size) + 6), 0.99)
    shrunk = np.zeros_like(correlation)
    for group in (evident, ~evident):
        share = noise[group].sum() / max(energy[group].sum(), 1e-300)
        if share < 0.5 and (evident.any() or size > 8):  # among a few, chance alone can lower the share
            shrunk += correlation * group * (1 - share)
    np.fill_diagonal(shrunk, 1)
    if is_diagonal(shrunk):
        return shrunk
    # An eigenvalue below this is within the error of the estimate, and the precision would magnify that.
    least, lowest = min(size * variance, 0.5), np.linalg.eigvalsh(shrunk)[0]
    blend = max(least - lowest, 0) / (1 - lowest)
    return (1 - blend) * shrunk + blend * np.eye(size)
