"""`cvxou.fit`: from raw data to a tuned, certified, labelled model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.data import Panel, read
from cvxou.data.names import listing
from cvxou.estimation import pilot, request
from cvxou.estimation.conclusion import conclude
from cvxou.estimation.loop import Loop
from cvxou.estimation.request import Entries, Request
from cvxou.estimation.terms import TERMS, memory
from cvxou.results import Fit
from cvxou.runtime import serial_blas, thread_count

PENALTIES = ("adaptive", "lasso", "slope", "none")

RECENT_ROWS = 512
"""A fit keeps this many of the last rows, from which forecasts start."""


def fit(
    data: Any,
    dt: float | None = None,
    *,
    penalty: str = "adaptive",
    lam: float | None = None,
    terms: str | Sequence[str] = "auto",
    season: float | Sequence[float] | None = None,
    lags: int | None = None,
    transition: str = "exact",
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

    With x the rows less their level, h each step's length, and the jumps left out, the drift A minimises

        1/2 sum over steps of r' Q(h)^-1 r + lam P(weights * A),    where r = x(t + h) - exp(-A h) x(t).

    Q(h) is the covariance of a step under the fitted drift and `noise_cov`, held fixed. For "lasso" and
    "slope", P is the l1 or the sorted-l1 norm of the entries off the diagonal, and weights[i, j] is
    sqrt(sum of x_j^2 h / noise_cov[i, i]), so that lam is in standard errors. "adaptive" learns Lasso weights
    that take each entry to its posterior mean under a spike-and-slab prior. docs/method.md has the rest.

    Args:
        data: An array with time down the rows, a frame, a list of paths, a file or a Dask collection.
        dt: The length of one step, if the data's own times do not give it.
        penalty: "adaptive" (a Lasso whose weights are learned), "lasso", "slope" or "none".
        lam: The size of the penalty. None is 1 for "adaptive", and otherwise the best by Akaike's criterion.
        terms: Those that may enter if a test calls for them: "auto" for all, () for the plain model, or
            some of "season", "trend", "shift", "volatility", "noise", "hidden", "memory" and "subjects".
        season: A period in steps, or several, to impose.
        lags: The number of past rows that a step depends on, to impose. 1 is no memory.
        transition: "exact" for exp(-A h), or "euler" for I - A h.
        sigma: The noise's Sigma, if known: a matrix, its diagonal, or one number.
        continuous: For arrays, the increments without their jumps, if known.
        jumps: Whether to filter out jumps.
        mean: True fits a mean, and one for each path if they differ. "shared" and "each" decide that in
            advance, and False fixes the mean at zero.
        forbid: Entries to fix at zero: a boolean d x d mask of the drift, or (source, target) pairs.
        free: Entries to leave unpenalised, given in the same way.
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

    Returns:
        A `Fit`. Print it for a summary.

    Example:
        >>> x = cvxou.simulate(cvxou.random_drift(4, seed=0), 5_000, 0.05, seed=0).path
        >>> cvxou.fit(x, dt=0.05).edges(fdr=0.05)
    """
    asked = Choices(penalty, lam, terms, season, lags, transition, sigma, jumps, mean, forbid, free, threads)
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
        whole = read(data, dt=dt, threads=thread_count(threads), progress=progress, **reading)
        loop = asked.loop(
            whole, columns is None, lambda panel: request.increments(continuous, data, panel, reading)
        )
        panel, found, notes = loop.panel, vars(conclude(loop)), list(whole.notes)
        if aside := tuple(name for name in whole.names if name not in panel.names):
            notes.append(f"Set aside (a combination of other series): {listing(aside)}.")
        found["notes"] = (*notes, *found["notes"])
        return Fit(
            **found,
            names=panel.names,
            columns=whole.names,
            input_names=panel.input_names,
            path_names=panel.path_names,
            penalty=penalty,
            jump_times=tuple(panel.labels(found["jumps"].rows)),
            unit=panel.unit,
            clock=panel.clock,
            recent=panel.tail(RECENT_ROWS),
            codes=panel.codes,
            last=panel.last,
            last_time=panel.last_time,
        )


@dataclass(frozen=True)
class Choices:
    """The options of `fit` that are about the model. Those that need no data are checked at once."""

    penalty: str
    lam: float | None
    terms: str | Sequence[str]
    season: Any
    lags: int | None
    transition: str
    sigma: ArrayLike | None
    jumps: bool
    mean: bool | str
    forbid: Entries | None
    free: Entries | None
    threads: int | None

    def __post_init__(self) -> None:
        checks.choice("penalty", self.penalty, PENALTIES)
        if self.lam is not None and checks.number("lam", self.lam, zero=True) and self.penalty == "none":
            raise ValueError(f"lam must be 0 or None with penalty='none', not {self.lam}")
        named = isinstance(self.mean, str) and self.mean in ("each", "shared")
        if not (named or isinstance(self.mean, bool | np.bool_)):
            raise ValueError(f"mean must be True, False, 'shared' or 'each', not {self.mean!r}")
        if not isinstance(self.jumps, bool | np.bool_):
            raise ValueError(f"jumps must be True or False, not {self.jumps!r}")
        checks.choice("transition", self.transition, ("exact", "euler"))
        request.allowed_terms(self.terms, TERMS)

    def loop(self, panel: Panel, prune: bool, increments: Callable[[Panel], Any] | None = None) -> Loop:
        """The loop that fits these data. With `prune`, its panel lacks any series that others add up to."""
        allowed = set(request.allowed_terms(self.terms, TERMS))
        allowed |= {"levels"} if self.mean not in (False, "shared") else set()
        allowed -= {"memory"} if self.lags is not None else set()
        allowed -= set() if self.mean else {"trend", "shift"}
        rows, steps = pilot.glimpse(panel)
        if prune and len(repeats := pilot.dependent(rows[:, : len(panel.names)])):
            panel = panel.without(repeats)
            rows, steps = pilot.glimpse(panel)
        asked = Request(
            penalty=self.penalty,
            lam=None if self.lam is None else float(self.lam),
            pattern=request.pattern(panel.names, self.forbid, self.free),
            mean=self.mean,
            jumps=bool(self.jumps),
            exact=self.transition == "exact",
            terms=tuple(allowed),
            seasons=request.seasons(self.season),
            lags=None if self.lags is None else memory.checked_lags(self.lags, panel),
            noise_cov=request.known_noise(self.sigma, len(panel.names)),
            continuous=increments(panel) if increments else None,
            threads=thread_count(self.threads),
        )
        return Loop(panel, asked, rows, steps)
