"""From one regression to one drift. The validation folds and the final fit both go through here."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array
from cvxou.convex.penalties import Norm
from cvxou.estimation.noise import is_correlated, noise_cov
from cvxou.estimation.shrinkage import adaptive_weights, diagonal_target, first_weights
from cvxou.estimation.standard import MAX_VARIANCE, ONE, Standard, standardise
from cvxou.estimation.sums import Regression

STATIONARY = 0.7
"""The share of the series that must revert for the fit to trust the model."""

COARSE = 0.05
"""Steps are coarse if the series lose more than this share of themselves in each."""

ROUNDS = 3
"""Times that the adaptive weights are learned, each from the last solution. Coupled rows take one more."""


@dataclass(frozen=True)
class Recipe:
    """What to fit, whatever the data."""

    penalty: str
    pattern: Array
    """1 where an entry is penalised, 0 where it is free, and inf where it is forbidden."""
    means: int
    """The number of means fitted to each series."""
    unsteadiness: float
    reverting: float
    """The share of the series with evidence of mean reversion. Standard errors mislead on the others."""
    correlated: bool
    """Whether the likelihood uses the noise's correlations. That is efficient if the sparse model holds.
    If not, it trades each series' own forecast for those of tiny spreads between series."""
    coarse: bool
    """Whether the steps are so long that an Euler step's bias would show in validation."""
    noise_cov: Array | None
    """If the user knows it."""

    @property
    def stationary(self) -> bool:
        return self.reverting >= STATIONARY

    @property
    def norm(self) -> str:
        return "slope" if self.penalty == "slope" else "lasso"


@dataclass(frozen=True)
class Estimator:
    """A regression with its noise and weights learned, ready to be solved at any lam."""

    recipe: Recipe
    noise_cov: Array
    standard: Standard
    weights: Array
    start: Array
    """The solution at lam = 1, if the weights were learned from it."""

    def path(self, lams: Array) -> Array:
        """Drifts at falling lams, before the diagonal is adjusted."""
        return self.standard.sketch(self.recipe.norm, self.weights, lams, self.start) / self.standard.units

    def ceiling(self) -> float:
        """A power of two well above the least lam that leaves no edges."""
        loss = self.standard.loss
        gradient = loss.gradient(self.standard.minimise(loss.cross, self.weights == 0))
        return float(2 ** np.ceil(np.log2(2 * Norm(self.weights, None).dual(gradient) + 1)))

    def settle(self, lam: float) -> tuple[Array, Array]:
        """Nearly the drift at `lam`, and the part of it that takes the free diagonal to its target.

        The other non-zero entries adjust to the diagonal's move.
        """
        recipe, units, loss = self.recipe, self.standard.units, self.standard.loss
        if lam == 0:
            return loss.newton_on(self.weights < np.inf)(loss.cross) / units, np.zeros_like(units)
        drift = self.path(np.array([lam]))[0]
        support, rates = (drift != 0) | (self.weights == 0), drift.diagonal()
        variances = self.standard.isolate(drift * units, support)[1].diagonal()
        known = (self.weights.diagonal() == 0) & (variances < MAX_VARIANCE)
        moves = np.zeros_like(rates)
        errors = variances[known] / units.diagonal()[known] ** 2
        moves[known] = diagonal_target(rates[known], errors, recipe.means, recipe.stationary) - rates[known]
        move = np.diag(moves) * units
        shift = (move + self.standard.minimise(loss.curvature(move), support & ~np.diag(known))) / units
        return drift + shift, shift


def prepare(
    regression: Regression, recipe: Recipe, near: Estimator | None = None, rounds: int = 1
) -> Estimator:
    """Learn the noise and the weights. Those of a `near` regression are only refined, for so many rounds."""
    noise = noise_cov(regression, recipe.unsteadiness) if recipe.noise_cov is None else recipe.noise_cov
    coupled = recipe.correlated and is_correlated(noise)
    standard = standardise(regression, noise if coupled else np.diag(noise.diagonal()))
    if recipe.penalty != "adaptive":
        return Estimator(recipe, noise, standard, recipe.pattern, np.zeros_like(noise))
    weights = first_weights(standard, recipe.pattern) if near is None else near.weights
    coef = standard.sketch("lasso", weights, ONE, np.zeros_like(noise) if near is None else near.start)[0]
    for _ in range(ROUNDS + coupled if near is None else rounds):
        weights = adaptive_weights(standard, recipe.pattern, coef)
        coef = standard.sketch("lasso", weights, ONE, coef)[0]
    return Estimator(recipe, noise, standard, weights, coef)
