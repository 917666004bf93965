"""How far the loop has got. Everything here is in standard units."""

from dataclasses import dataclass

from cvxou.checks import Array
from cvxou.estimation.model import Model


@dataclass(frozen=True)
class Volatility:
    """A step's variance is 1 - weight + weight * (a moving average of earlier squared innovations)."""

    decay: float
    weight: float


@dataclass(frozen=True)
class State:
    model: Model
    pattern: Array
    """As in `Request`, for each entry of `model.coef`."""
    spread: Array | None
    """As in `Filter`."""
    cross_lags: int = 1
    """The lags through which one series may act on another. An edge is chosen once for all of them."""
    volatility: Volatility | None = None
    design_effect: float = 1.0
    """The factor by which differences between the subjects' drifts raise the variance of the common one."""
    scatter: float = 0.0
    """The variance of those differences, over that of the pooled least-squares estimate."""
    correlated: bool = True
    """Whether the likelihood uses the noise's correlations."""
    empirical_null: bool = False
    """Whether the model fails a test, so that an edge must stand out from the typical pair."""
