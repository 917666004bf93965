"""Choose lam on held-out blocks. Each fold learns its centre, scales, noise and weights without its block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxou.checks import Array, Index
from cvxou.estimation.estimator import Estimator, Recipe, prepare
from cvxou.estimation.passes import Evidence
from cvxou.estimation.records import Validation
from cvxou.estimation.shrinkage import diagonal_target
from cvxou.estimation.standard import ONE
from cvxou.estimation.sums import Regression, Sums, total
from cvxou.estimation.transition import Transition, transition_at
from cvxou.linalg import times
from cvxou.runtime import ordered_map

GRID = 2 ** np.concatenate([[8, 6, 4, 3, 2], np.arange(1.5, -3, -0.5), np.arange(-3, -11, -1)])
"""lam is in standard errors, so one grid serves all data."""

THREADED_SIZE = 60
"""Below this many series, the folds are too quick to gain from threads."""
BATCH = 3
MIN_BLOCK_STEPS = 2
PLOTTED_ENTRIES = 200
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
        errors = sum(ordered_map(lambda fold: fold.raw.squared_errors(rate(fold)), self.folds, self.threads))
        walk = np.sum([fold.walk for fold in self.folds], axis=0)
        return float(np.mean(1 - np.divide(errors, walk, out=np.ones_like(walk), where=walk > 0)))


def tune(
    evidence: Evidence, recipe: Recipe, lam: float | None, threads: int
) -> tuple[Estimator, float, Validation | None]:
    """The estimator on all the data; `lam`, or the best one if it is None; and what held-out blocks say."""
    blocks, euler = evidence.clean, evidence.whole
    threads = threads if len(euler.gram) >= THREADED_SIZE else 1
    if len(blocks) < 4 or min(block.steps for block in blocks) < MIN_BLOCK_STEPS:
        return prepare(euler, recipe), _untuned(recipe) if lam is None else lam, None

    judge = _judge(evidence, recipe, threads)
    if judge.whole.standard.loss.coupled and recipe.noise_cov is None and recipe.penalty != "none":
        # The correlations must prove their worth on short data, and on long data must do no clear harm.
        adaptive, apart = replace(recipe, penalty="adaptive"), replace(recipe, correlated=False)
        with_them = judge if recipe.penalty == "adaptive" else _judge(evidence, adaptive, threads)
        without = _judge(evidence, replace(adaptive, correlated=False), threads)
        needed = 1 if euler.steps < 100 * len(euler.gram) else -1
        if judge.lead(with_them.trials(ONE)[0], without.trials(ONE)[0]) < needed:
            judge = without if recipe.penalty == "adaptive" else _judge(evidence, apart, threads)
        del with_them, without

    lams, trials = _search(judge) if lam is None else (np.empty(0), [])
    chosen = float(lams[_choose(judge, lams, trials, recipe)]) if lam is None else lam
    losses = np.reshape([trial.losses - trials[0].losses for trial in trials], (len(lams), len(judge.folds)))
    validation = Validation(
        lams,
        losses.sum(axis=1),
        _stderr(losses),
        *_strongest_path(judge.whole, lams, evidence.scale),
        judge.skill(lambda fold: fold.rates(fold.estimator.settle(chosen)[0])),
        judge.skill(lambda fold: fold.diagonal),
    )
    return judge.whole, chosen, validation


def _judge(evidence: Evidence, recipe: Recipe, threads: int) -> Judge:
    numbers = range(0 if evidence.separate else FIRST_HELD_OUT, len(evidence.clean))
    jobs: list[Callable[[], Any]] = [partial(_fold, evidence, recipe, number) for number in numbers]
    whole, *folds = ordered_map(lambda job: job(), [partial(prepare, evidence.whole, recipe), *jobs], threads)
    return Judge(whole, folds, threads)


def _search(judge: Judge) -> tuple[Array, list[Trial]]:
    """From a lam that leaves no edges, go down the grid until the loss has clearly turned."""
    top = max(estimator.ceiling() for estimator in [judge.whole, *(fold.estimator for fold in judge.folds)])
    lams = np.append(max(top, 2.0), GRID[max(top, 2.0) > GRID])
    trials = judge.trials(lams[lams > 0.6])
    while len(trials) < len(lams):
        best = _best(trials)
        if best < len(trials) - 1 and judge.lead(trials[best], trials[-1]) > 1:
            break
        trials += judge.trials(lams[len(trials) : len(trials) + BATCH])
    return lams[: len(trials)], trials


def _best(trials: list[Trial]) -> int:
    return int(np.argmin([trial.losses.sum() for trial in trials]))


def _untuned(recipe: Recipe) -> float:
    """With nothing to hold out: the learned weights as they are, or a level that noise rarely passes."""
    return float(np.sqrt(2 * np.log(2 * recipe.pattern.size))) if recipe.penalty == "lasso" else 1.0


def _fold(evidence: Evidence, recipe: Recipe, number: int) -> Fold:
    """Train on the earlier blocks, as later ones give away where this one went; or on all other paths."""

    def split(blocks: list[Sums]) -> tuple[Regression, Regression]:
        training = total(blocks[:number] + blocks[number + 1 :] * evidence.separate).regression(
            recipe.means > 0
        )
        return training, blocks[number].about(training.centre, training.velocity)

    (training, clean), raw = split(evidence.clean), split(evidence.raw)[1]
    estimator, transition = prepare(training, recipe), None
    spread = np.maximum(training.gram.diagonal(), 1e-300)
    diagonal = diagonal_target(
        training.own_rates, estimator.noise_cov.diagonal() / spread, recipe.means, recipe.stationary
    )
    if recipe.coarse and (transition := transition_at(estimator.path(ONE)[0], evidence.steps)) is not None:
        estimator = prepare(transition.linearise(training), recipe, estimator)
    walk = evidence.raw[number].moments.diagonal()[len(raw.gram) + 1 :]
    return Fold(estimator, transition, np.diag(diagonal), clean, raw, walk)


def _choose(judge: Judge, lams: Array, trials: list[Trial], recipe: Recipe) -> int:
    """The best lam, with two brakes on the noise of validation.

    The adaptive weights stand as learned, at lam = 1, unless clearly beaten. And edges must beat having none.
    Series that do not revert cast doubt on the weights: they loosen the first brake and tighten the second.
    """
    chosen, doubt = _best(trials), 1 - recipe.reverting
    if recipe.penalty == "adaptive":
        one = lams.tolist().index(1)
        chosen = chosen if judge.lead(trials[chosen], trials[one]) > 2 * (1 - doubt) ** 2 else one
    gains = trials[0].losses - trials[chosen].losses
    earned = judge.lead(trials[chosen], trials[0]) > 2.5 * doubt - 0.5 + 2 / len(recipe.pattern)
    return chosen if earned and (recipe.stationary or gains.sum() > doubt * _stderr(gains)) else 0


def _strongest_path(whole: Estimator, lams: Array, scale: Array) -> tuple[Index, Array]:
    """The entries that grow largest along the path on all the data, and their values in the data's units."""
    path = whole.path(lams) if len(lams) else np.empty((0, *whole.weights.shape))
    strength = np.abs(path).max(axis=0, initial=0) * (whole.recipe.pattern == 1) * whole.standard.units
    entries = np.argsort(-strength, axis=None)[: min(np.count_nonzero(strength), PLOTTED_ENTRIES)]
    rows, columns = np.unravel_index(entries, strength.shape)
    return np.stack([rows, columns], axis=1), path[:, rows, columns] * scale[rows] / scale[columns]


def _stderr(losses: Array) -> Array:
    """Of the sum over the folds, from their scatter."""
    return losses.std(axis=-1, ddof=1) * np.sqrt(losses.shape[-1])
