"""Paths as subjects: a random-effects model of their drifts, built on each path's own sums.

Row i of subject k's drift is the group's plus a departure, whose entries are independent and normal. The
subject's sums give a score s and an information J for that departure. Everything is in standard units.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cvxou.checks import EPS, Array, Mask
from cvxou.data.names import listing
from cvxou.estimation.records import PathSums
from cvxou.results.fitted import Fitted
from cvxou.results.inference import UNSUPPORTED, frame, passing, q_values, two_sided

if TYPE_CHECKING:
    from pandas import DataFrame

ROUNDS = 4
"""Of Fisher scoring. The first is already a consistent moment estimate."""
TARGETS = 16
"""The scatter is only three numbers, so it is estimated from about this many rows of a large drift."""


def subjects(fit: Fitted) -> DataFrame:
    """Each path's own drift, shrunk towards the group's by as much as its data are weak and the paths alike.

    Returns:
        A row for each `subject`, `source` and `target`, the diagonal included. `weight` is the posterior mean
        of that subject's drift[target, source], and `group_weight` is the fit's. `q_value` tests that the
        weight is zero, and allows for all of the subject's entries.

    Example:
        >>> table = cvxou.fit([data[:300], data[300:600], data[600:]]).subjects()
        >>> table[table["subject"] == "0"].pivot(index="target", columns="source", values="weight")
    """
    scatter, d, count = _scatter(fit, "this fit"), len(fit.names), len(fit.path_names)
    departures, variances = np.empty((2, count, d, d))
    for i, (scores, information) in enumerate(_marginal(fit, scatter)):
        departures[:, i] = scatter[i] * scores
        variances[:, i] = scatter[i] - scatter[i] ** 2 * information.diagonal(0, 1, 2)
    departures -= departures.mean(axis=0) * _averaged(fit)
    unit = _units(fit)
    weights, variances = fit.drift + departures * unit, np.maximum(variances, 0) * unit**2
    stderr = np.sqrt(variances + (fit.uncertainty.stderr**2 if fit.uncertainty else np.nan))
    p_values = two_sided(weights, stderr, fit.uncertainty.dof if fit.uncertainty else 1.0)
    table = {"subject": np.repeat(np.array(fit.path_names, dtype=object), d * d)} | _pairs(fit.names, count)
    figures = {
        "weight": weights,
        "group_weight": np.broadcast_to(fit.drift, weights.shape),
        "stderr": stderr,
        "p_value": p_values,
        "q_value": np.array([q_values(own, d * d) for own in p_values]),
    }
    return frame(table | {name: cells.ravel() for name, cells in figures.items()})


def compare(fit_a: Fitted, fit_b: Fitted, fdr: float | None = None) -> DataFrame:
    """Test where the drifts of two groups differ, with the subject as the unit.

    Each group's mean drift is its unpenalised random-effects estimate. Its variance is the jackknife's over
    subjects, so it holds however they scatter, and the test is Welch's.

    Args:
        fit_a, fit_b: Fits of the same series to two groups, each with a path for each of its subjects.
        fdr: Keep only the differences that pass this false discovery rate.

    Returns:
        A row for each `source` and `target`, the diagonal included, most significant first. `weight` is
        `weight_a` - `weight_b`, and `q_value` allows for all the entries. If the fits differ in their
        memory, a `note` column says so.

    Example:
        >>> paths = [data[k : k + 150] for k in range(0, 900, 150)]
        >>> cvxou.compare(cvxou.fit(paths[:3]), cvxou.fit(paths[3:]), fdr=0.05)
    """
    if not (isinstance(fit_a, Fitted) and isinstance(fit_b, Fitted)):
        raise ValueError("compare takes two results of cvxou.fit")
    if lone := sorted({*fit_a.names} ^ {*fit_b.names}):
        raise ValueError(f"the groups must have the same series, but only one has {listing(lone)}")
    if fit_a.unit != fit_b.unit:
        raise ValueError(f"the groups must share a unit of time, not {fit_a.unit} and {fit_b.unit}")
    order = [fit_b.names.index(name) for name in fit_a.names]
    a, variance_a, count_a = _group_mean(fit_a, "fit_a")
    b, variance_b, count_b = _group_mean(fit_b, "fit_b")
    b, variance_b = b[np.ix_(order, order)], variance_b[np.ix_(order, order)]
    variance = variance_a + variance_b
    with np.errstate(invalid="ignore"):
        dof = variance**2 / (variance_a**2 / (count_a - 1) + variance_b**2 / (count_b - 1))
    p_values = two_sided(a - b, np.sqrt(variance), dof)
    figures = {"weight": a - b, "weight_a": a, "weight_b": b, "stderr": np.sqrt(variance)}
    figures |= {"p_value": p_values, "q_value": q_values(p_values, p_values.size)}
    table = frame(_pairs(fit_a.names, 1) | {name: cells.ravel() for name, cells in figures.items()})
    if fit_a.model.lags != fit_b.model.lags:
        table["note"] = "the fits differ in memory, which moves their drifts; give both the same lags="
    return passing(table.sort_values("p_value", kind="stable", ignore_index=True), fdr)


def _pairs(names: tuple[str, ...], repeats: int) -> dict[str, np.ndarray]:
    labels = np.array(names, dtype=object)
    targets = np.repeat(labels, len(names))
    return {"source": np.tile(labels, len(names) * repeats), "target": np.tile(targets, repeats)}


def _sums(fit: Fitted, argument: str) -> PathSums:
    if len(fit.path_names) < 2:
        raise ValueError(f"{argument} must have a path for each subject: fit a list of paths, or use group=")
    if fit.path_sums is None:
        cause = "it was saved in format 1" if fit._format_1 else "it has too many paths and series"
        raise ValueError(f"{argument} does not hold each path's own sums, because {cause}")
    return fit.path_sums


def _marginal(fit: Fitted, scatter: Array, stride: int = 1) -> Iterator[tuple[Array, Array]]:
    """For each target, the subjects' scores and information for the group's row, given the `scatter`.

    These are (I + J T)^-1 s and (I + J T)^-1 J, for T = diag(scatter), so J need not be invertible.
    """
    sums, scale = _sums(fit, "this fit"), fit._scale
    grams = sums.gram / np.outer(scale, scale)
    for i in range(0, len(scale), stride):
        unit = scale[i]
        variances = sums.variances[:, i, None] / unit**2
        weights = np.divide(1, variances, out=np.zeros_like(variances), where=variances > EPS / fit.model.dt)
        information, scores = grams * weights[:, None], sums.cross[:, i] / (unit * scale) * weights
        both = np.concatenate([scores[:, :, None], information], axis=2)
        both = np.linalg.solve(np.eye(len(scale)) + information * scatter[i], both)
        yield both[:, :, 0], both[:, :, 1:]


def _scatter(fit: Fitted, argument: str) -> Array:
    """d x d: the variance between subjects, by maximum likelihood.

    The diagonal, the chosen edges and the other entries each have one variance.
    """
    _sums(fit, argument)
    kinds = np.where(np.eye(len(fit.names)), 0, np.where(fit.drift != 0, 1, 2))
    variances, stride = np.zeros(3), max(len(kinds) // TARGETS, 1)
    for _ in range(ROUNDS):
        gradient, curvature = np.zeros(3), np.zeros((3, 3))
        for k, (scores, information) in enumerate(_marginal(fit, variances[kinds], stride)):
            row = np.eye(3)[kinds[k * stride]]
            gradient += (scores**2 - information.diagonal(0, 1, 2)).sum(axis=0) @ row
            curvature += row.T @ (information**2).sum(axis=0) @ row
        variances = np.maximum(variances + np.linalg.lstsq(curvature, gradient)[0], 0)
    return variances[kinds]


def _group_mean(fit: Fitted, argument: str) -> tuple[Array, Array, int]:
    """The mean drift of a group, its variance, and the number of subjects that have any steps."""
    scatter, present = _scatter(fit, argument), _sums(fit, argument).steps > 0
    if fit.uncertainty is None:
        raise ValueError(f"{argument} has {UNSUPPORTED}")
    count, d = int(present.sum()), len(fit.names)
    means, variances = np.empty((2, d, d))
    for i, (scores, information) in enumerate(_marginal(fit, scatter)):
        # The first row is the whole group, and each of the others leaves one subject out.
        scores, information = (np.r_[[p.sum(0)], p.sum(0) - p[present]] for p in (scores, information))
        if i == 0 and np.linalg.eigvalsh(information).min() <= d * EPS * information[0].trace():
            raise ValueError(f"{argument} has too few subjects and steps for its {d:,} series")
        estimates = np.linalg.solve(information, scores[:, :, None])[:, :, 0]
        means[i], variances[i] = estimates[0], (count - 1) * estimates[1:].var(axis=0)
    # The sums hold departures from what all the paths share, which is the pooled, unpenalised estimate.
    unit = _units(fit)
    return fit.uncertainty.estimate + means * unit * ~_averaged(fit), variances * unit**2, count


def _averaged(fit: Fitted) -> Mask:
    """The entries in which the fit is already the subjects' average, and not a pooled estimate.

    Slow subjects stray further, so pooling understates the rates. The "subjects" term corrects that.
    """
    return np.eye(len(fit.names), dtype=bool) & ("subjects" in fit.terms)


def _units(fit: Fitted) -> Array:
    """The change in each entry of the drift, in the data's units, for a departure of 1."""
    model = fit.model
    slopes = np.where(np.diag(model.fast), np.exp(model.fast_rates * model.dt), model.stretch)
    return slopes * fit._scale[:, None] / fit._scale
