"""Choose lam, and whether to use the noise's correlations, on held-out blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.estimator import Estimator, Recipe, prepare
from cvxou.estimation.folds import Judge, Trial, cross_validate
from cvxou.estimation.passes import Evidence
from cvxou.estimation.records import Validation
from cvxou.estimation.standard import ONE

GRID = 2 ** np.concatenate([[8, 6, 4, 3, 2], np.arange(1.5, -3, -0.5), np.arange(-3, -11, -1)])
"""lam is in standard errors, so one grid serves all data."""

BATCH = 3
MIN_BLOCK_STEPS = 2
PLOTTED_ENTRIES = 200


@dataclass(frozen=True)
class Tuning:
    estimator: Estimator
    """On all the data."""
    lam: float
    lams: Array
    losses: Array
    """(lams, folds), less those at the first lam."""
    skills: Callable[[], tuple[float, float] | None]
    """Scores the choice and the diagonal-only model. It is left to the caller, who can fit meanwhile."""


def tune(evidence: Evidence, recipe: Recipe, lam: float | None, threads: int) -> Tuning:
    """Settle whether to use the noise's correlations, and choose lam if it is None."""
    blocks, euler = evidence.clean, evidence.whole
    if len(blocks) < 4 or min(block.steps for block in blocks) < MIN_BLOCK_STEPS:
        lam = _untuned(recipe) if lam is None else lam
        return Tuning(prepare(euler, recipe), lam, np.empty(0), np.empty((0, 0)), lambda: None)

    judge = cross_validate(evidence, recipe, threads)
    if judge.whole.standard.loss.coupled and recipe.noise_cov is None and recipe.penalty != "none":
        # The correlations must prove their worth on short data, and on long data must do no clear harm.
        adaptive, apart = replace(recipe, penalty="adaptive"), replace(recipe, correlated=False)
        with_them = judge if recipe.penalty == "adaptive" else cross_validate(evidence, adaptive, threads)
        without = cross_validate(evidence, replace(adaptive, correlated=False), threads)
        needed = 1 if euler.steps < 100 * len(euler.gram) else -1
        if judge.lead(with_them.trials(ONE)[0], without.trials(ONE)[0]) < needed:
            judge = without if recipe.penalty == "adaptive" else cross_validate(evidence, apart, threads)
        del with_them, without

    lams, trials = _search(judge) if lam is None else (np.empty(0), [])
    chosen = float(lams[_choose(judge, lams, trials, recipe)]) if lam is None else lam
    losses = np.reshape([trial.losses - trials[0].losses for trial in trials], (len(lams), len(judge.folds)))
    return Tuning(judge.whole, chosen, lams, losses, partial(_skills, judge, chosen))


def _skills(judge: Judge, lam: float) -> tuple[float, float]:
    ours = judge.skill(lambda fold: fold.rates(fold.estimator.settle(lam)[0]))
    return ours, judge.skill(lambda fold: fold.diagonal)


def validation(
    tuning: Tuning, skills: tuple[float, float] | None, estimator: Estimator, scale: Array
) -> Validation | None:
    """The record of the tuning, with the entries that grow largest along the final `estimator`'s path."""
    if skills is None:
        return None
    path = estimator.path(tuning.lams) if len(tuning.lams) else np.empty((0, *estimator.weights.shape))
    strength = (
        np.abs(path).max(axis=0, initial=0) * (estimator.recipe.pattern == 1) * estimator.standard.units
    )
    entries = np.flatnonzero(strength)
    rows, columns = np.divmod(entries[np.argsort(-strength.flat[entries])[:PLOTTED_ENTRIES]], len(scale))
    values = path[:, rows, columns] * scale[rows] / scale[columns]
    return Validation(
        tuning.lams,
        tuning.losses.sum(axis=1),
        _stderr(tuning.losses),
        np.column_stack([rows, columns]),
        values,
        *skills,
    )


def _search(judge: Judge) -> tuple[Array, list[Trial]]:
    """From a lam that leaves no edges, go down the grid until the loss has clearly turned."""
    top = max(2.0, judge.whole.ceiling(), *(fold.estimator.ceiling() for fold in judge.folds))
    lams = np.append(top, GRID[top > GRID])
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


def _stderr(losses: Array) -> Array:
    """Of the sum over the folds, from their scatter."""
    return losses.std(axis=-1, ddof=1) * np.sqrt(losses.shape[-1])
