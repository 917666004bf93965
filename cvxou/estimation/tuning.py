"""Choose lam on blocks of time. Each fold learns its centre, scales, noise and weights without its block."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.estimator import Estimator, Recipe, prepare
from cvxou.estimation.passes import Evidence
from cvxou.estimation.records import Validation
from cvxou.estimation.sums import Regression, Sums, total
from cvxou.linalg import factor, is_diagonal
from cvxou.loss import Loss
from cvxou.runtime import ordered_map

NO_EDGES = 1e12
"""A lam, in standard errors, that no edge survives."""

GRID = 2.0 ** np.concatenate([[8, 6, 4, 3, 2], np.arange(1.5, -3, -0.5), np.arange(-3, -11, -1)])
BATCH = 3
MIN_BLOCK_STEPS = 2
PLOTTED_ENTRIES = 200
FORWARD = False


@dataclass(frozen=True)
class Fold:
    estimator: Estimator
    held_out: Loss
    """Minus the log-likelihood of the block's cleaned steps."""
    raw: Regression
    """The block's raw steps, about the other blocks' averages."""
    walk: Array
    """A random walk's squared errors on them."""

    def losses(self, lams: Array) -> Array:
        return self.held_out.value(self.estimator.path(lams))

    def squared_errors(self, lam: float) -> Array:
        rate = self.estimator.pull(lam)[1]
        return self.raw.square.diagonal() + np.sum(rate * (2 * self.raw.cross + rate @ self.raw.gram), axis=1)


def tune(
    evidence: Evidence, whole: Estimator, lam: float | None, threads: int
) -> tuple[float, Validation | None]:
    """`lam`, or the best one if it is None, and what the held-out blocks say of it."""
    recipe, blocks = whole.recipe, evidence.clean
    if len(blocks) < 3 or min(block.steps for block in blocks) < MIN_BLOCK_STEPS:
        return _untuned(recipe) if lam is None else lam, None
    precision = factor(whole.noise_cov).inverse()
    numbers = range(2 if FORWARD else 0, len(blocks))
    folds = list(ordered_map(lambda n: _fold(evidence, recipe, precision, n), numbers, threads))

    lams, losses = np.empty(0), np.empty((len(folds), 0))
    if lam is None:
        lams, losses = _search(folds, threads)
        lam = float(lams[_choose(lams, losses, recipe)])
    path = whole.path(lams) if len(lams) else np.empty((0, *recipe.pattern.shape))
    strength = np.abs(path).max(axis=0, initial=0) * (recipe.pattern == 1) * whole.standard.units
    entries = np.argsort(-strength, axis=None)[: min(np.count_nonzero(strength), PLOTTED_ENTRIES)]
    rows, columns = np.unravel_index(entries, strength.shape)

    walk = sum(fold.walk for fold in folds)
    skills = {
        level: float(
            np.mean(1 - sum(ordered_map(lambda fold: fold.squared_errors(level), folds, threads)) / walk)
        )  # noqa: B023
        for level in {max(lam, GRID[-1]), NO_EDGES}
    }
    losses = losses - losses[:, :1]
    return lam, Validation(
        lams,
        losses.sum(axis=0),
        _stderr(losses),
        np.stack([rows, columns], axis=1),
        path[:, rows, columns] * evidence.scale[rows] / evidence.scale[columns],
        skills[max(lam, GRID[-1])],
        skills[NO_EDGES],
    )


def _untuned(recipe: Recipe) -> float:
    """With nothing to hold out: the learned weights as they are, or a level that noise rarely passes."""
    return float(np.sqrt(2 * np.log(2 * recipe.pattern.size))) if recipe.penalty == "lasso" else 1.0


def _fold(evidence: Evidence, recipe: Recipe, precision: Array, number: int) -> Fold:
    def split(blocks: list[Sums]) -> tuple[Regression, Regression]:
        training = total(blocks[:number] + ([] if FORWARD else blocks[number + 1 :])).regression(
            recipe.means > 0
        )
        return training, blocks[number].about(training.centre, training.velocity)

    (training, test), raw = split(evidence.clean), split(evidence.raw)[1]
    cross = precision.diagonal()[:, None] * test.cross if is_diagonal(precision) else precision @ test.cross
    walk = evidence.raw[number].moments.diagonal()[len(precision) + 1 :]
    return Fold(prepare(training, recipe), Loss(test.gram, cross, precision), raw, walk)


def _search(folds: list[Fold], threads: int) -> tuple[Array, Array]:
    """Go down the grid until the held-out loss has clearly turned."""
    lams, losses = np.empty(0), np.empty((len(folds), 0))
    batch = np.concatenate([[NO_EDGES], GRID[GRID > 0.45]])
    while len(batch):
        lams = np.concatenate([lams, batch])
        losses = np.hstack([losses, list(ordered_map(lambda fold: fold.losses(batch), folds, threads))])  # noqa: B023
        best = losses.sum(axis=0).argmin()
        rise = losses[:, -1] - losses[:, best]
        if best < len(lams) - 2 and rise.sum() > _stderr(rise):
            break
        batch = GRID[GRID < lams[-1]][:BATCH]
    return lams, losses


def _choose(lams: Array, losses: Array, recipe: Recipe) -> int:
    totals = losses.sum(axis=0)
    best = int(totals.argmin())
    if totals[0] - totals[best] <= EARN * _stderr(losses[:, 0] - losses[:, best]):
        return 0
    if recipe.penalty != "adaptive":
        return best
    near = totals - totals[best] <= NEAR * _stderr(losses - losses[:, [best]])
    return int(np.where(near, np.abs(np.log(lams)), np.inf).argmin())


EARN, NEAR = 1.0, 1.0


def _stderr(losses: Array) -> Array:
    """Of the sum over the folds."""
    return losses.std(axis=0, ddof=1) * np.sqrt(len(losses))
