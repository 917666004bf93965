"""How near each series is to a random walk, and what that does to least squares."""

from dataclasses import dataclass

import numpy as np

from cvxou.checks import Array
from cvxou.estimation_new.regression import Regression


@dataclass(frozen=True)
class Persistence:
    statistics: Array
    """Dickey and Fuller's t-statistic for each series on its own, positive if it reverts."""
    means: int
    """The number of means that were fitted to each series."""

    @property
    def walk_mean(self) -> float:
        """The statistic's mean for a random walk. It grows with the root of the means (Levin, Lin and Chu, 2002)."""
        return float(np.sqrt(1.53**2 + 1.5 * (self.means - 1))) if self.means else 0.42

    @property
    def scores(self) -> Array:
        """The statistics as z-scores, if the series are random walks."""
        return (self.statistics - self.walk_mean) / (0.85 if self.means == 1 else 1.0)

    @property
    def spurious(self) -> Array:
        """d x d: the factor by which chance relations between two series exceed the nominal variance.

        Among random walks, a likelihood ratio is about twice its degrees of freedom (Johansen, 1988). The
        excess fades with the square of each series' statistic, once that passes its 5% point.
        """
        nearness = (2.86 / np.maximum(1.53 + 0.85 * self.scores, 2.86)) ** 2
        return 1 + np.outer(nearness, nearness)


def dickey_fuller(data: Regression, means: int) -> Persistence:
    d = data.square.shape[1]
    short = data.lengths <= 3 * np.average(data.lengths, weights=data.counts)
    gram, lengths = data.gram[short], data.lengths[short, None]
    own = np.sum(gram.diagonal(0, 1, 2)[:, :d] * lengths, axis=0)
    moves = np.sum((data.cross[short] + data.moves[short] @ gram).diagonal(0, 1, 2), axis=0)
    square = np.sum(data.residual_square(0 * data.moves)[short].diagonal(0, 1, 2) / lengths, axis=0)
    noise = np.maximum(square - moves**2 / np.maximum(own, 1e-300), 1e-12 * square) / max(data.dof @ short - 1, 1)
    return Persistence(-moves / np.sqrt(np.maximum(own * noise, 1e-300)), means)
