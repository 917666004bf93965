"""What estimation finds, in the data's own units."""

from dataclasses import dataclass

from cvxou.checks import Array, Index


@dataclass(frozen=True)
class Model:
    """dX = (velocity - drift (X - centre)) dt + centred noise.

    This form stays well defined when the drift is singular and the series have no long-run mean.
    """

    drift: Array
    centre: Array
    """The average of the data; zero if no mean was fitted."""
    velocity: Array
    """Expected change per unit of time at the centre, one-sided jumps included."""
    noise_cov: Array
    """Sigma Sigma': covariance per unit of time of the continuous noise."""
    dt: float
    """The length of one step; the typical step if times are irregular."""
    exact: bool
    """Whether a step's transition is exp(-drift dt). Otherwise it is I - drift dt."""
    shock_cov: Array
    """Covariance of the one-step forecast error, jumps included."""
    shocks: Array
    """(m, d): an evenly spread sample of one-step forecast errors, jumps included."""
    path_centres: Array
    """(paths, d): each path's own centre if each has its own mean; otherwise no rows."""


@dataclass(frozen=True)
class Uncertainty:
    """The unpenalised estimate, which no selection has touched, and its standard errors.

    (estimate - truth) / stderr follows Student's t. Entries that the data say nothing about are NaN.
    """

    estimate: Array
    stderr: Array
    dof: float


@dataclass(frozen=True)
class Jumps:
    """Counts for each series, and the largest jumps in time order."""

    counts: Index
    rows: Index
    """The row in which each listed jump lands."""
    series: Index
    sizes: Array


@dataclass(frozen=True)
class Validation:
    """What the held-out blocks said."""

    lams: Array
    """Falling. Empty if there was no penalty to tune."""
    loss: Array
    """Held-out loss at each lam, less that at the first; lower is better."""
    loss_stderr: Array
    entries: Index
    """(k, 2): row and column of the strongest entries of the drift along the path."""
    path: Array
    """(len(lams), k): their values."""
    skill: float
    """1 - (held-out squared one-step error) / (a random walk's), averaged over the series."""
    diagonal_skill: float
    """The same for a model with no edges."""
