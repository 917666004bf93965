"""Intervals and tests. They rest on the unpenalised estimate, so choosing edges does not invalidate them."""

from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from cvxou import checks
from cvxou.checks import Array, Index
from cvxou.estimation.records import Model, Uncertainty
from cvxou.results.dynamics import standardised

UNSUPPORTED = "no standard errors: the data have too few steps, or collinear series"


def probability(name: str, value: Any) -> float:
    """A number strictly between 0 and 1."""
    if checks.number(name, value) >= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return float(value)


def interval(uncertainty: Uncertainty, level: float) -> tuple[Array, Array]:
    half_width = stdtrit(uncertainty.dof, (1 + level) / 2) * uncertainty.stderr
    return uncertainty.estimate - half_width, uncertainty.estimate + half_width


def q_values(p_values: Array, candidates: int) -> Array:
    """Benjamini and Hochberg's adjustment among `candidates` tests. NaN and absent p-values count as 1."""
    order = np.argsort(p_values)
    scaled = p_values[order] * candidates / np.arange(1, len(order) + 1)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum(np.fmin.accumulate(scaled[::-1])[::-1], 1)
    return adjusted


def chosen_edges(model: Model) -> tuple[Index, Index]:
    """Targets and sources of the non-zero entries off the diagonal, largest first in standard units."""
    strength = np.abs(standardised(model, model.drift))
    np.fill_diagonal(strength, 0)
    targets, sources = np.nonzero(strength)
    order = np.argsort(-strength[targets, sources], kind="stable")
    return targets[order], sources[order]


def edge_columns(
    names: tuple[str, ...], model: Model, uncertainty: Uncertainty | None, level: float
) -> dict[str, np.ndarray]:
    """The edge table, most significant first."""
    d, labels = len(names), np.array(names, dtype=object)
    if uncertainty is None:
        uncertainty = Uncertainty(np.full((d, d), np.nan), np.full((d, d), np.nan), 1.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        p_values = 2 * stdtr(uncertainty.dof, -np.abs(uncertainty.estimate / uncertainty.stderr))
    np.fill_diagonal(p_values, np.nan)
    adjusted = q_values(p_values.ravel(), d * (d - 1)).reshape(d, d)
    low, high = interval(uncertainty, level)
    targets, sources = chosen_edges(model)
    order = np.argsort(p_values[targets, sources], kind="stable")
    edges = targets[order], sources[order]
    return {
        "source": labels[edges[1]],
        "target": labels[edges[0]],
        "effect": np.where(model.drift[edges] < 0, "pushes up", "pushes down"),
        "weight": model.drift[edges],
        "unpenalised": uncertainty.estimate[edges],
        "stderr": uncertainty.stderr[edges],
        "low": low[edges],
        "high": high[edges],
        "p_value": p_values[edges],
        "q_value": adjusted[edges],
    }
