"""What estimation finds beside the model, in the data's own units."""

from dataclasses import dataclass

from cvxou.checks import Array, Index


@dataclass(frozen=True)
class Uncertainty:
    """The unpenalised estimate and its standard errors.

    (estimate - truth) / stderr follows Student's t. Entries that the data say nothing about are NaN. The
    interval for the rate of a series in `Model.fast` is open above.
    """

    estimate: Array
    stderr: Array
    dof: float
    p_values: Array
    """d x d, NaN on the diagonal: of the test that a source has no effect, at any delay, on a target."""
    effect_stderr: Array
    """Of `Model.effects`."""


@dataclass(frozen=True)
class Evidence:
    """Evidence for every pair, as [target, source]. It exists even if there are no standard errors."""

    scores: Array
    """The size of a z-score for the source's effect, beside the chosen edges. The diagonal is zero."""
    delays: Array
    """The lag, in steps from 1, at which the source's effect is strongest."""
    partial_correlations: Array
    """Symmetric: of the innovations, each pair given the rest."""
    link_z: Array
    """Symmetric: their z-scores."""
    direction_z: Array
    """Antisymmetric: a z-score, positive if the same-step link seems to run from the source to the target."""


@dataclass(frozen=True)
class Jumps:
    """Counts for each series, and the largest jumps in time order."""

    counts: Index
    rows: Index
    """The row in which each listed jump lands."""
    series: Index
    sizes: Array


@dataclass(frozen=True)
class Finding:
    """One test of the innovations: a row of `fit.diagnostics()`."""

    test: str
    """Such as "autocorrelation"."""
    statistic: float
    p_value: float
    """On the final model's innovations, so a small one means that something is left. It may be NaN."""
    term: str
    """The term that was added in answer to it, or "" if none was."""
    action: str
    """A sentence on what was found and done, for the summary; "" if there was nothing to do."""
    failed: bool
    """Whether the final model still fails the test."""


@dataclass(frozen=True)
class PathSums:
    """Each path's own least-squares problem, as a departure from the fitted drift.

    Path k's drift is about `drift + cross[k] @ inv(gram[k])`, and the covariance of row i of that is about
    `variances[k, i] * inv(gram[k])`. Each path's level and the small-sample bias are already removed.
    """

    gram: Array
    """(paths, d, d): the sum of x x' dt."""
    cross: Array
    variances: Array
    """(paths, d): noise per unit of time."""
    steps: Index


@dataclass(frozen=True)
class Validation:
    """How well the fit should forecast new data, by Akaike's criterion. Format 1 held blocks out instead."""

    lams: Array
    """Falling. Empty if there was no penalty."""
    loss: Array
    """The estimated loss on new data at each lam, less that at the first; lower is better."""
    loss_stderr: Array
    entries: Index
    """(k, 2): row and column of the strongest entries of the drift along the path."""
    path: Array
    """(len(lams), k): their values."""
    skill: float
    """1 - (squared one-step error expected on new data) / (a random walk's), averaged over the series."""
    diagonal_skill: float
    """The same for a model with no edges."""
