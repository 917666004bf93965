"""Held-out blocks. Each fold learns its centre, scales, noise and weights without its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.estimator import Estimator, Recipe, prepare
from cvxou.estimation.passes import Evidence
from cvxou.estimation.shrinkage import diagonal_target
from cvxou.estimation.standard import ONE
from cvxou.estimation.sums import Regression, Sums, total
from cvxou.estimation.transition import Transition, transition_at
from cvxou.linalg import times
from cvxou.runtime import ordered_map, together

FIRST_HELD_OUT = 2
"""Along one path, the blocks before this one are only trained on."""


@dataclass(frozen=True)
class Fold:
    estimator: Estimator
    transition: Transition | None
    """Where the estimator's regression was linearised, if it was."""
    diagonal: Array
    """The rates of a model with no edges."""
    clean: Regression
    """The held-out block, about the training blocks' averages."""
    raw: Regression
    walk: Array
    """A random walk's squared errors on the raw steps."""

    def rates(self, drifts: Array) -> Array:
        return drifts if self.transition is None else self.transition.expected_rate(drifts)


@dataclass(frozen=True)
class Trial:
    """Each fold's Euler rate, and half its squared held-out errors in units of the noise."""

    rates: tuple[Array, ...]
    losses: Array


@dataclass(frozen=True)
class Judge:
    whole: Estimator
    """On all the data. Its noise is the unit of every fold's loss."""
    folds: list[Fold]
    threads: int

    def trials(self, lams: Array) -> list[Trial]:
        def run(fold: Fold) -> tuple[Array, Array]:
            rates = fold.rates(fold.estimator.path(lams))
            return rates, fold.clean.squared_errors(rates) @ (0.5 / self.whole.noise_cov.diagonal())

        rates, losses = zip(*ordered_map(run, self.folds, self.threads), strict=True)
        return list(map(Trial, zip(*rates, strict=True), np.transpose(losses)))

    def lead(self, winner: Trial, loser: Trial) -> float:
        """By how many standard errors one trial beats another, if the noise is as the model says."""
        variance = 1e-300
        for fold, one, other in zip(self.folds, winner.rates, loser.rates, strict=True):
            change = (one - other) / self.whole.noise_cov.diagonal()[:, None]
            variance += abs(np.vdot(times(change.T, self.whole.noise_cov).T, times(change, fold.clean.gram)))
        return float(np.sum(loser.losses - winner.losses) / np.sqrt(variance))

    def skill(self, rate: Callable[[Fold], Array]) -> float:
        errors = sum(fold.raw.squared_errors(rate(fold)) for fold in self.folds)
        walk = np.sum([fold.walk for fold in self.folds], axis=0)
        return float(np.mean(1 - np.divide(errors, walk, out=np.ones_like(walk), where=walk > 0)))


def cross_validate(evidence: Evidence, recipe: Recipe, threads: int) -> Judge:
    numbers = range(0 if evidence.separate else FIRST_HELD_OUT, len(evidence.clean))
    jobs = [partial(_fold, evidence, recipe, number) for number in numbers]
    whole, *folds = together(threads, partial(prepare, evidence.whole, recipe), *jobs)
    return Judge(whole, folds, threads)


def _fold(evidence: Evidence, recipe: Recipe, number: int) -> Fold:
    """Train on the earlier blocks, as later ones give away where this one went; or on all other paths."""

    def split(blocks: list[Sums]) -> tuple[Regression, Regression]:
        later = blocks[number + 1 :] if evidence.separate else []
        training = total(blocks[:number] + later).regression(recipe.means > 0)
        return training, blocks[number].about(training.centre, training.trend)

    (training, clean), raw = split(evidence.clean), split(evidence.raw)[1]
    estimator, transition = prepare(training, recipe), None
    spread = np.maximum(training.gram.diagonal(), 1e-300)
    diagonal = diagonal_target(
        training.own_rates, estimator.noise_cov.diagonal() / spread, recipe.means, recipe.stationary
    )
    if recipe.coarse and (transition := transition_at(estimator.path(ONE)[0], evidence.steps)) is not None:
        estimator = prepare(transition.linearise(training), recipe, estimator)
    walk = evidence.raw[number].moves.diagonal()
    return Fold(estimator, transition, np.diag(diagonal), clean, raw, walk)
