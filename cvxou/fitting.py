"""`cvxou.fit`: from raw data to a tuned, certified, labelled model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.data import Panel, read
from cvxou.data.rows import listing
from cvxou.estimation.estimator import STATIONARY, Recipe
from cvxou.estimation.final import Final, finish
from cvxou.estimation.noise import noise_cov, unsteadiness
from cvxou.estimation.passes import Evidence, gather
from cvxou.estimation.records import Model, Uncertainty
from cvxou.estimation.sums import total
from cvxou.estimation.tuning import tune
from cvxou.estimation.uncertainty import reverting, uncertainty, unsupported
from cvxou.linalg import factor
from cvxou.results import Fit
from cvxou.results.new_data import position
from cvxou.runtime import serial_blas, thread_count

PENALTIES = ("adaptive", "lasso", "slope", "none")
THREADED_SIZE = 60
"""Below this many series, the folds are too quick to gain from threads."""

Entries = ArrayLike | Sequence[tuple[str | int, str | int]]


def fit(
    data: Any,
    dt: float | None = None,
    *,
    penalty: str = "adaptive",
    lam: float | None = None,
    sigma: ArrayLike | None = None,
    continuous: Any = None,
    jumps: bool = True,
    mean: bool | str = True,
    forbid: Entries | None = None,
    free: Entries | None = None,
    threads: int | None = None,
    progress: bool = False,
    **reading: Any,
) -> Fit:
    """Fit dX = -drift (X - mean) dt + noise + jumps, with a sparse drift.

    The drift minimises the likelihood (1.9) of the increments without their jumps, plus lam times a weighted
    norm of its off-diagonal entries. lam is in standard errors, so it has no units.

    Args:
        data: An array with time down the rows, a frame, a list of paths, a file or a Dask collection.
        dt: The length of one step, if the data's own times do not give it.
        penalty: "adaptive" (a Lasso whose weights are learned), "lasso", "slope" or "none".
        lam: The size of the penalty. None tunes it on held-out blocks of time.
        sigma: The noise's Sigma, if known: a matrix, its diagonal, or one number.
        continuous: For arrays, the increments without their jumps, if known.
        jumps: Whether to filter out jumps.
        mean: True fits a mean, False fixes it at zero, and "each" fits one for each path.
        forbid: Entries to fix at zero: a boolean d x d mask of the drift, or (source, target) pairs.
        free: Entries to leave unpenalised, given in the same way. The diagonal is always free.
        threads: The most cores to use; all by default.
        progress: Whether long work shows a bar on a terminal.
        **reading: `time`, `columns`, `group` and the other keywords of `cvxou.data.read`.
    """
    checks.choice("penalty", penalty, PENALTIES)
    lam = None if lam is None else checks.number("lam", lam, zero=True)
    if penalty == "none" and lam:
        raise ValueError(f"lam must be 0 or None with penalty='none', not {lam}")
    if not isinstance(mean, bool | np.bool_) and not (isinstance(mean, str) and mean == "each"):
        raise ValueError(f"mean must be True, False or 'each', not {mean!r}")
    if not isinstance(jumps, bool | np.bool_):
        raise ValueError(f"jumps must be True or False, not {jumps!r}")
    threads = thread_count(threads)

    with serial_blas():
        panel = read(data, dt=dt, threads=threads, progress=progress, **reading)
        pattern, known_noise = _pattern(panel.names, forbid, free), _known_noise(sigma, len(panel.names))
        evidence = gather(panel, mean, jumps, _increments(continuous, data, panel, reading))
        scale, means = evidence.scale, len(evidence.origins) if mean else 0
        if known_noise is not None:
            known_noise = known_noise / np.outer(scale, scale)
        euler = total(evidence.clean).regression(means > 0)
        reverts, coarse = reverting(euler, means), euler.own_rates.mean() * panel.dt > 0.05
        correlated = reverts.mean() >= STATIONARY or sigma is not None
        recipe = Recipe(
            penalty,
            pattern,
            means,
            unsteadiness(evidence.clean),
            reverts.mean(),
            correlated,
            coarse,
            known_noise,
        )
        lam = 0.0 if penalty == "none" else lam
        estimator, lam, validation = tune(
            evidence, euler, recipe, lam, threads if len(scale) >= THREADED_SIZE else 1
        )
        final = finish(euler, estimator, lam, evidence.steps, threads)

        reason, errors = unsupported(final.regression, means), None
        if reason is None:
            found, units = (
                uncertainty(final.regression, final.drift, evidence.inflation, means),
                scale[:, None] / scale,
            )
            errors = Uncertainty(found.estimate * units, found.stderr * units, found.dof)
        return Fit(
            names=panel.names,
            model=_model(evidence, final, panel.dt, mean),
            penalty=penalty,
            lam=lam,
            gap=final.solution.gap,
            problem=final.problem,
            uncertainty=errors,
            validation=validation,
            jumps=evidence.jumps,
            jump_times=tuple(panel.labels(evidence.jumps.rows)),
            reverting=reverts,
            steps=sum(block.steps for block in evidence.raw),
            unit=panel.unit,
            last=panel.last,
            last_time=panel.last_time,
            path_names=panel.path_names,
            notes=(*panel.notes, *_notes(panel, evidence, final, reason)),
        )


def _model(evidence: Evidence, final: Final, dt: float, mean: bool | str) -> Model:
    """Back in the data's units. The centre, velocity and shocks come from the raw steps, jumps and all."""
    raw, scale, transition = total(evidence.raw).regression(bool(mean)), evidence.scale, final.transition
    rate = final.drift if transition is None else transition.rate
    velocity = raw.velocity if transition is None else np.linalg.solve(transition.average, raw.velocity)
    starts, roots, moves = np.split(evidence.sample, [len(scale), len(scale) + 1], axis=1)
    shocks = moves - roots * raw.velocity + (starts - roots * raw.centre) @ rate.T
    shock_cov = raw.residual_square(rate) / raw.steps
    # A drift with nearly as many entries as there are steps leaves residuals that understate the errors ahead.
    shock_cov += np.diag(np.maximum(noise_cov(raw, 1.0).diagonal() - shock_cov.diagonal(), 0))
    centres, covariance = evidence.origins + raw.centre * scale, np.outer(scale, scale)
    return Model(
        drift=final.drift * scale[:, None] / scale + 0.0,
        centre=centres.mean(axis=0),
        velocity=velocity * scale,
        noise_cov=final.noise_cov * covariance,
        dt=dt,
        exact=transition is not None,
        shock_cov=shock_cov * covariance * dt,
        shocks=shocks * scale * np.sqrt(dt),
        path_centres=centres if mean == "each" else centres[:0],
    )


def _notes(panel: Panel, evidence: Evidence, final: Final, reason: str | None) -> list[str]:
    notes = [final.note] if final.note else []
    moves = np.array([block.moments.diagonal()[len(panel.names) + 1 :] for block in evidence.raw])
    still = [name for name, flat in zip(panel.names, (moves == 0).any(axis=0), strict=True) if flat]
    if still and evidence.raw[0].steps > 5:
        notes.append(
            f"Little can be learned of series that are constant for a fifth of the data: {listing(still)}."
        )
    if reason is not None:
        notes.append(f"There are no standard errors, because {reason}.")
    return notes


def _pattern(names: tuple[str, ...], forbid: Entries | None, free: Entries | None) -> Array:
    forbidden, freed = _mask("forbid", forbid, names), _mask("free", free, names)
    if (forbidden & freed).any():
        target, source = np.argwhere(forbidden & freed)[0]
        raise ValueError(f"forbid and free both hold the edge from {names[source]!r} to {names[target]!r}")
    return np.where(forbidden, np.inf, np.where(freed | np.eye(len(names), dtype=bool), 0.0, 1.0))


def _mask(name: str, entries: Any, names: tuple[str, ...]) -> Array:
    mask = np.zeros((len(names), len(names)), bool)
    if entries is None or len(entries) == 0:
        return mask
    cells = np.asarray(entries, dtype=object)
    if cells.shape == mask.shape and all(isinstance(cell, bool | np.bool_) for cell in cells[0]):
        if hasattr(entries, "reindex") and set(map(str, entries.columns)) == set(names):
            entries = entries.rename(index=str, columns=str).reindex(index=names, columns=names)
        return np.asarray(entries, dtype=bool)
    if cells.ndim != 2 or cells.shape[1] != 2 or isinstance(cells[0, 0], bool | np.bool_ | float):
        raise ValueError(f"{name} must be a boolean mask of shape {mask.shape}, or (source, target) pairs")
    for source, target in cells:
        mask[position(name, target, names), position(name, source, names)] = True
    return mask


def _known_noise(sigma: ArrayLike | None, size: int) -> Array | None:
    if sigma is None:
        return None
    matrix = checks.sigma_matrix(sigma, size)
    if factor(matrix @ matrix.T).singular:
        raise ValueError("sigma must not be singular")
    return matrix @ matrix.T


def _increments(continuous: Any, data: Any, panel: Panel, reading: dict[str, Any]) -> Array | None:
    """The user's continuous increments, each in the row where it ends."""
    if continuous is None:
        return None
    several = len(panel.path_starts) > 1
    paths, parts = (data, continuous) if several or np.ndim(continuous) == 3 else ([data], [continuous])
    lengths = np.diff(panel.path_starts, append=panel.rows)
    aligned = not any(value is not None for value in reading.values()) and len(paths) == len(parts) == len(
        lengths
    )
    if not aligned or not all(
        np.shape(path) == (rows, len(panel.names)) and np.array_equal(np.asarray(paths[0])[0], panel.first)
        for path, rows in zip(paths, lengths, strict=True)
    ):
        raise ValueError(
            "continuous needs data that are fitted as they stand: in time order, with nothing left out"
        )
    size = len(panel.names)
    blocks = [
        checks.array("continuous", part, (rows - 1, size)) for part, rows in zip(parts, lengths, strict=True)
    ]
    return np.concatenate([piece for block in blocks for piece in (np.zeros((1, size)), block)])
