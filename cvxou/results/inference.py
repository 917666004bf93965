"""Intervals and tests. They rest on the unpenalised estimate, so choosing edges does not invalidate them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, stdtr, stdtrit

from cvxou import checks
from cvxou.checks import Array, Index
from cvxou.estimation.model import Model
from cvxou.estimation.ranking import lagged_scores, same_step_scores
from cvxou.estimation.records import Evidence, Uncertainty
from cvxou.results.dynamics import standardised
from cvxou.results.fitted import Fitted

if TYPE_CHECKING:
    from pandas import DataFrame

UNSUPPORTED = "no standard errors: the data have too few steps, or collinear series"
FDR = 0.05
"""The false discovery rate at which summaries and plots call a finding significant."""

Columns = dict[str, np.ndarray]
"""A table before pandas, which a plain summary does not need to load."""


def confint(fit: Fitted, level: float = 0.95) -> tuple[Array, Array]:
    """Confidence limits for each entry of the drift, around the unpenalised estimate.

    Args:
        level: The share of intervals that should hold the truth.

    Returns:
        Two d x d arrays. The rate of a series that is too fast for the step has no upper limit.

    Example:
        >>> low, high = fit.confint(0.9)
    """
    found = _supported(fit)
    low, high = _interval(found.estimate, found.stderr, found.dof, probability("level", level))
    return low, np.where(np.diag(fit.model.fast), np.inf, high)


def edges(fit: Fitted, fdr: float | None = None, *, level: float = 0.95) -> DataFrame:
    """The chosen edges, most significant first.

    Args:
        fdr: Keep only those that pass this false discovery rate.
        level: Of the confidence limits.

    Returns:
        A row for each edge. `weight` is drift[target, source]: a negative one means that a high source pushes
        the target up. `delay` is the lag in steps at which it acts most. `stderr`, `low` and `high` describe
        the `unpenalised` estimate, and `q_value` allows for all d (d - 1) candidate edges.

    Example:
        >>> fit.edges(fdr=0.05)[["source", "effect", "target"]]
    """
    table = frame(edge_columns(fit, probability("level", level)))
    if fdr is not None:
        _supported(fit)
        return passing(table, fdr)
    return table if fit.uncertainty else table.assign(note=UNSUPPORTED)


def links(fit: Fitted, fdr: float | None = FDR) -> DataFrame:
    """The same-step network: pairs whose innovations move together, given those of all the other series.

    An influence that is faster than one step shows here, and not among the edges. So does a common cause.

    Args:
        fdr: Keep those that pass this false discovery rate; None for every pair.

    Returns:
        A row for each pair, most significant first. `weight` is their partial correlation. Only where
        `directed` is true do the data say that the link runs from `source` to `target`.

    Example:
        >>> fit.links()[["source", "target", "weight", "directed"]]
    """
    return passing(frame(link_columns(fit)), fdr)


def edge_scores(fit: Fitted, same_step: bool = False) -> Array:
    """Evidence for every pair, chosen or not, by which to rank them. It needs no standard errors.

    Args:
        same_step: Rank influences that act within one step, in place of those in the drift.

    Returns:
        A d x d array, as [target, source], with a zero diagonal. Larger is stronger evidence.

    Example:
        >>> target, source = np.unravel_index(fit.edge_scores().argmax(), fit.drift.shape)
    """
    evidence = _evidence(fit)
    return same_step_scores(evidence) if same_step else lagged_scores(evidence)


def input_effects(fit: Fitted, level: float = 0.95) -> DataFrame:
    """The effect of each input on each series, most significant first.

    Args:
        level: Of the confidence limits.

    Returns:
        A row for each `input` and `target`. `push` is the change in the target, per unit of time, that one
        more unit of the input causes: a positive one pushes it up. `same_step` is the move in the target
        within the very step in which the input rises by one.

    Example:
        >>> cvxou.fit(data, inputs=[data.columns[0]]).input_effects()
    """
    return frame(input_columns(fit, probability("level", level)))


def frame(data: Any, index: Any = None, columns: Any = None) -> DataFrame:
    import pandas as pd

    return pd.DataFrame(data, index, columns, copy=True)


def passing(table: DataFrame, fdr: float | None) -> DataFrame:
    return table if fdr is None else table[table["q_value"] <= probability("fdr", fdr)]


def probability(name: str, value: Any) -> float:
    """A number strictly between 0 and 1."""
    if checks.number(name, value) >= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return float(value)


def two_sided(estimate: Array, stderr: Array, dof: Any) -> Array:
    """The p-value of Student's t."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 2 * stdtr(dof, -np.abs(estimate / stderr))


def q_values(p_values: Array, candidates: int) -> Array:
    """Benjamini and Hochberg's adjustment among `candidates` tests. NaN and absent p-values count as 1."""
    flat = p_values.ravel()
    order = np.argsort(flat)
    scaled = flat[order] * candidates / np.arange(1, len(order) + 1)
    adjusted = np.empty_like(flat)
    adjusted[order] = np.minimum(np.fmin.accumulate(scaled[::-1])[::-1], 1)
    return adjusted.reshape(p_values.shape)


def chosen_edges(model: Model) -> tuple[Index, Index]:
    """Targets and sources of the non-zero entries off the diagonal, largest first in standard units."""
    strength = np.abs(standardised(model, model.drift))
    np.fill_diagonal(strength, 0)
    targets, sources = np.nonzero(strength)
    order = np.argsort(-strength[targets, sources], kind="stable")
    return targets[order], sources[order]


def pair_q_values(fit: Fitted) -> Array:
    """d x d: for every pair, chosen or not."""
    d = len(fit.names)
    return q_values(fit.uncertainty.p_values, d * (d - 1)) if fit.uncertainty else np.full((d, d), np.nan)


def edge_columns(fit: Fitted, level: float = 0.95) -> Columns:
    names, unknown = np.array(fit.names, dtype=object), np.full(fit.drift.shape, np.nan)
    found = fit.uncertainty or Uncertainty(unknown, unknown, 1.0, unknown, unknown)
    targets, sources = chosen_edges(fit.model)
    order = np.argsort(found.p_values[targets, sources], kind="stable")
    pairs = targets[order], sources[order]
    low, high = _interval(found.estimate[pairs], found.stderr[pairs], found.dof, level)
    return {
        "source": names[pairs[1]],
        "target": names[pairs[0]],
        "effect": np.where(fit.drift[pairs] < 0, "pushes up", "pushes down"),
        "weight": fit.drift[pairs],
        "unpenalised": found.estimate[pairs],
        "stderr": found.stderr[pairs],
        "low": low,
        "high": high,
        "p_value": found.p_values[pairs],
        "q_value": pair_q_values(fit)[pairs],
        "delay": (fit.evidence.delays[pairs] if fit.evidence else np.ones(len(order))).astype(int),
    }


def link_columns(fit: Fitted) -> Columns:
    evidence, names = _evidence(fit), np.array(fit.names, dtype=object)
    first, second = np.triu_indices(len(names), 1)
    order = np.argsort(-np.abs(evidence.link_z[second, first]), kind="stable")
    first, second = first[order], second[order]
    p_values = 2 * ndtr(-np.abs(evidence.link_z[second, first]))
    adjusted, direction = q_values(p_values, len(order)), evidence.direction_z[second, first]
    # Directions are tested among the significant links, at the same false discovery rate.
    real, directed = adjusted <= FDR, np.zeros(len(order), bool)
    directed[real] = q_values(2 * ndtr(-np.abs(direction[real])), real.sum()) <= FDR
    turned, weights = directed & (direction < 0), evidence.partial_correlations[second, first]
    return {
        "source": names[np.where(turned, second, first)],
        "target": names[np.where(turned, first, second)],
        "effect": np.where(weights > 0, "moves with", "moves against"),
        "weight": weights,
        "directed": directed,
        "p_value": p_values,
        "q_value": adjusted,
    }


def significant_links(fit: Fitted) -> Columns:
    """As `link_columns`, but with no columns for a fit that has no evidence of links."""
    table = link_columns(fit) if fit.evidence else {}
    return {name: column[table["q_value"] <= FDR] for name, column in table.items()}


def input_columns(fit: Fitted, level: float = 0.95) -> Columns:
    pushes, found = fit.model.effects.ravel(), fit.uncertainty
    stderr, dof = (found.effect_stderr.ravel(), found.dof) if found else (np.full(len(pushes), np.nan), 1.0)
    low, high = _interval(pushes, stderr, dof, level)
    p_values = two_sided(pushes, stderr, dof)
    table = {
        "input": np.tile(np.array(fit.input_names, dtype=object), len(fit.names)),
        "target": np.repeat(np.array(fit.names, dtype=object), len(fit.input_names)),
        "effect": np.where(pushes > 0, "pushes up", "pushes down"),
        "push": pushes,
        "stderr": stderr,
        "low": low,
        "high": high,
        "p_value": p_values,
        "q_value": q_values(p_values, len(pushes)),
        "same_step": (fit._recursion.impact[:, len(fit.names) :] * fit._scale[:, None]).ravel(),
    }
    return {name: column[np.argsort(p_values, kind="stable")] for name, column in table.items()}


def _interval(estimate: Array, stderr: Array, dof: float, level: float) -> tuple[Array, Array]:
    half_width = stdtrit(dof, (1 + level) / 2) * stderr
    return estimate - half_width, estimate + half_width


def _supported(fit: Fitted) -> Uncertainty:
    if fit.uncertainty is None:
        raise ValueError(f"this fit has {UNSUPPORTED}")
    return fit.uncertainty


def _evidence(fit: Fitted) -> Evidence:
    if fit.evidence is None:
        raise ValueError("this fit was saved in format 1, which holds no scores or links; fit the data again")
    return fit.evidence
