"""How near each series is to a random walk, and what that does to least squares."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array, Mask
from cvxou.estimation.regression import Regression

MEAN, SPREAD, FIVE_PERCENT, ONE_PERCENT = 1.53, 0.85, 2.86, 3.43
"""Of Dickey and Fuller's t-statistic for a random walk with a fitted mean. Reversion is positive."""

NO_MEAN = 0.42
"""Its mean if no mean is fitted."""


@dataclass(frozen=True)
class Persistence:
    statistics: Array
    """For each series on its own, on the scale of that t-statistic."""
    shared_mean: bool
    """Whether one mean is fitted. The likelihood itself allows for the bias that several would cause."""

    steps: float

    @property
    def reverting(self) -> Mask:
        return self.statistics > FIVE_PERCENT

    @property
    def walks(self) -> Mask:
        """The series that inference must treat as possible random walks."""
        return self.statistics < ONE_PERCENT

    def bias(self, statistics: Array) -> Array:
        """The bias of these t-statistics of rates: a random walk's whole mean, fading as they grow."""
        centre = MEAN if self.shared_mean else NO_MEAN
        return centre**2 / np.maximum(statistics, centre)

    @property
    def spurious(self) -> Array:
        """d x d: the factor by which chance relations between two series exceed the nominal variance.

        Among random walks, a likelihood ratio is about twice its degrees of freedom (Johansen, 1988). The
        excess fades with the square of each series' statistic, once that passes its 5% point.
        """
        nearness = (FIVE_PERCENT / np.maximum(self.statistics, FIVE_PERCENT)) ** 2
        return 1 + np.outer(nearness, nearness)


def unit_root_tests(data: Regression, means: int) -> Persistence:
    """Dickey and Fuller's test or, if many means were fitted, Harris and Tzavalis's (1999)."""
    d = data.square.shape[1]
    short = data.lengths <= 3 * np.average(data.lengths, weights=data.counts)
    gram, lengths = data.gram[short], data.lengths[short, None]
    own = np.maximum(np.sum(gram.diagonal(0, 1, 2)[:, :d] * lengths, axis=0), 1e-300)
    falls = -np.sum(data.cross[short].diagonal(0, 1, 2) + np.vecdot(data.moves[short], gram[:, :d]), axis=0)
    if means > 1:
        n = max(data.counts.sum() / means, 2)
        spread = np.sqrt(3 * (17 * n * n - 20 * n + 17) / (5 * (n - 1) * (n + 1) ** 3 * means))
        excess = falls / own * np.average(data.lengths, weights=data.counts) - 3 / (n + 1)
        return Persistence(MEAN + SPREAD * excess / spread, False, data.steps)
    square = np.sum(data.residual_square(0 * data.moves)[short].diagonal(0, 1, 2) / lengths, axis=0)
    noise = np.maximum(square - falls**2 / own, 1e-12 * square) / max(data.dof @ short - 1, 1)
    statistics = falls / np.sqrt(np.maximum(own * noise, 1e-300))
    return Persistence(
        statistics if means else MEAN + SPREAD * (statistics - NO_MEAN), bool(means), data.steps
    )
