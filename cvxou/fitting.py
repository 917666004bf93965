"""`cvxou.fit`: from raw data to a tuned, certified, labelled model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.data import Panel, read
from cvxou.data.names import listing
from cvxou.estimation import knowledge
from cvxou.estimation.estimator import COARSE, STATIONARY, Recipe
from cvxou.estimation.final import Final, finish
from cvxou.estimation.knowledge import Entries
from cvxou.estimation.model import model
from cvxou.estimation.noise import unsteadiness
from cvxou.estimation.passes import Evidence, gather
from cvxou.estimation.tuning import tune, validation
from cvxou.estimation.uncertainty import reverting, uncertainty, unsupported
from cvxou.results import Fit
from cvxou.runtime import serial_blas, thread_count, together

PENALTIES = ("adaptive", "lasso", "slope", "none")
THREADED_SIZE = 60
"""Below this many series, only the passes over the data gain from threads."""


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
    time: Any = None,
    columns: Sequence[str | int] | None = None,
    inputs: Any = None,
    group: Any = None,
    long: Any = None,
    missing: Any = None,
    skip: Any = None,
    header: Any = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    dayfirst: bool | None = None,
    zone: str | None = None,
    scheduler: str | None = None,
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
        time: The time column; several, as in ["year", "month"] or ["day", "beep"]; an array of times; or
            False to take the rows as they stand.
        columns: The series to fit, by name or by position from 0.
        inputs: Columns that drive the series and are not modelled, or a table with a row for each row.
        group: The column or columns that say which path a row belongs to, or False for none.
        long: For a table with a row for each series and time, the column that names the series, and if need
            be the one that holds the values, as in ["ticker", "close"]; or False.
        missing: The numbers and words that stand for a missing value; [] for no number.
        skip: Lines of the file to ignore, counted from 1, as in [2, "10-20", "500-"].
        header: The line or lines that name the columns, or False if none does.
        sheet: The sheet of an xlsx file, by name or by position from 0.
        separator: The mark between the cells of a text file.
        decimal: The decimal mark, "." or ",".
        encoding: That of a text file, such as "cp1252" or "utf-16", if it is not UTF-8.
        dayfirst: Whether 01/02/2024 is 1 February or 2 January.
        zone: The time zone of local times that cross a clock change, such as "Europe/Paris".
        scheduler: The address of a Dask scheduler whose workers read the files.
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
    reading: dict[str, Any] = {
        "time": time,
        "columns": columns,
        "inputs": inputs,
        "group": group,
        "long": long,
        "missing": missing,
        "skip": skip,
        "header": header,
        "sheet": sheet,
        "separator": separator,
        "decimal": decimal,
        "encoding": encoding,
        "dayfirst": dayfirst,
        "zone": zone,
        "scheduler": scheduler,
    }

    with serial_blas():
        panel = read(data, dt=dt, threads=threads, progress=progress, **reading)
        pattern = knowledge.pattern(panel.names, forbid, free)
        known_noise = knowledge.known_noise(sigma, len(panel.names))
        evidence = gather(panel, mean, jumps, knowledge.increments(continuous, data, panel, reading))

        scale, means = evidence.scale, len(evidence.origins) if mean else 0
        reverts = reverting(evidence.whole, means)
        recipe = Recipe(
            penalty=penalty,
            pattern=pattern,
            means=means,
            unsteadiness=unsteadiness(evidence.clean),
            reverting=reverts.mean(),
            correlated=reverts.mean() >= STATIONARY or known_noise is not None,
            coarse=evidence.whole.own_rates.mean() * panel.dt > COARSE,
            noise_cov=None if known_noise is None else known_noise / np.outer(scale, scale),
        )
        threads = threads if len(scale) >= THREADED_SIZE else 1
        tuning = tune(evidence, recipe, 0.0 if penalty == "none" else lam, threads)
        final, skills = together(
            threads,
            lambda: finish(evidence.whole, tuning.estimator, tuning.lam, evidence.steps, threads),
            tuning.skills,
        )
        reason = unsupported(final.regression, means)
        fitted, errors, record = together(
            threads,
            lambda: model(evidence, final, panel.dt, mean, shrink=tuning.lam > 0),
            lambda: None if reason else uncertainty(final.regression, evidence, means),
            lambda: validation(tuning, skills, final.estimator, scale),
        )
        return _adapted(
            panel,
            evidence,
            names=panel.names,
            model=fitted,
            penalty=penalty,
            lam=tuning.lam,
            gap=final.solution.gap,
            problem=final.problem,
            uncertainty=errors,
            validation=record,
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


def _notes(panel: Panel, evidence: Evidence, final: Final, reason: str | None) -> list[str]:
    notes = [final.note] if final.note else []
    moves = np.array([block.moves.diagonal() for block in evidence.raw])
    still = [name for name, flat in zip(panel.names, (moves == 0).any(axis=0), strict=True) if flat]
    if still and evidence.raw[0].steps > 5:
        notes.append(
            f"Little can be learned of series with no moves in a fifth of the data: {listing(still)}."
        )
    if reason is not None:
        notes.append(f"There are no standard errors, because {reason}.")
    return notes


def _adapted(panel: Panel, evidence: Evidence, **fields: Any) -> Fit:
    """A Fit from the records of this estimator."""
    from dataclasses import replace

    from cvxou.estimation_new import model, records
    from cvxou.results.inference import two_sided

    old, errors, d = fields["model"], fields["uncertainty"], len(panel.names)
    plain = model.Model.plain(old.drift, old.noise_cov, old.centre, old.dt, old.exact)
    same = ("velocity", "shock_cov", "shocks", "path_centres")
    fields["model"] = replace(plain, **{name: getattr(old, name) for name in same})
    scores = np.zeros((d, d))
    if errors:
        p_values = two_sided(errors.estimate, errors.stderr, errors.dof) + np.diag(np.full(d, np.nan))
        fields["uncertainty"] = records.Uncertainty(
            errors.estimate, errors.stderr, errors.dof, p_values, np.zeros((d, 0))
        )
        scores = np.nan_to_num(np.abs(errors.estimate / errors.stderr)) * (1 - np.eye(d))
    precision = np.linalg.pinv(old.shock_cov)
    partial = np.eye(d) - precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()) + 1e-300)
    z = partial * fields["steps"] ** 0.5
    return Fit(
        **fields,
        input_names=(),
        clock=panel.clock,
        lam_rule="tuned on held-out data",
        evidence=records.Evidence(scores, np.ones((d, d)), partial, z, 0 * z, np.abs(z)),
        findings=(),
        path_sums=None,
        recent=panel.tail(512),
    )
