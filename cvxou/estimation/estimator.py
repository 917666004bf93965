"""From one regression to one drift. The validation folds and the final fit both go through here."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.noise import noise_cov
from cvxou.estimation.shrinkage import adaptive_weights, diagonal_target, first_weights
from cvxou.estimation.standard import Standard, standardise
from cvxou.estimation.sums import Regression

ROUNDS = 3
"""Times that the adaptive weights are learned, each from the solution for the last ones."""


@dataclass(frozen=True)
class Recipe:
    """What to fit, whatever the data."""

    penalty: str
    pattern: Array
    """1 where an entry is penalised, 0 where it is free, and inf where it is forbidden."""
    means: int
    """The number of means fitted to each series."""
    unsteadiness: float
    noise_cov: Array | None
    """If the user knows it."""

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
        return self._sketch(lams, self.start) / self.standard.units

    def pull(self, lam: float) -> tuple[Array, Array]:
        """The linear term that takes the free diagonal to its target, and roughly the drift that results."""
        lams, units = np.array([lam]), self.standard.units
        coef = self._sketch(lams, self.start)[0]
        free = np.flatnonzero((self.weights.diagonal() == 0) & (self.standard.loss.gram.diagonal() > 0))
        variances = self.standard.isolate(coef, (coef != 0) | (self.weights == 0))[1][free, free]
        own, scale = coef[free, free], units[free, free]
        move = diagonal_target(own / scale, variances / scale**2, self.recipe.means) * scale - own
        pull = np.zeros_like(coef)
        pull[free, free] = -move / variances * (variances < 1e6)
        return pull, self._sketch(lams, coef, pull)[0] / units

    def _sketch(self, lams: Array, start: Array, pull: Array | float = 0.0) -> Array:
        return self.standard.sketch(self.recipe.norm, self.weights, lams, start, pull)


def prepare(regression: Regression, recipe: Recipe, guess: Array | None = None) -> Estimator:
    """Learn the noise and the weights. A `guess` of the drift at lam = 1 leaves one round of learning to do."""
    noise = noise_cov(regression, recipe.unsteadiness) if recipe.noise_cov is None else recipe.noise_cov
    standard, weights, one = standardise(regression, noise), recipe.pattern, np.ones(1)
    coef = np.zeros_like(weights)
    if recipe.penalty == "adaptive":
        if guess is None:
            coef = standard.sketch("lasso", first_weights(standard, recipe.pattern), FIRST * one, coef)[0]
        else:
            coef = guess * standard.units
        for _ in range(ROUNDS if guess is None else 1):
            weights = adaptive_weights(standard, recipe.pattern, coef)
            coef = standard.sketch("lasso", weights, one, coef)[0]
    return Estimator(recipe, noise, standard, weights, coef)


FIRST = 1.0
