"""`cvxou.rolling`: the drift in a window that moves along the data.

A run of windows starts with a whole fit to its first. That fit's filter then gives the sums of each block of
rows once. A later window's sums are those of a tail of the first window plus those of the rows since.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import accumulate, count, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxou import checks
from cvxou.checks import Index
from cvxou.data import Chunk, Panel
from cvxou.estimation.model import Model
from cvxou.estimation.moments import LEAD, Moments, Pass
from cvxou.estimation.regression import regression
from cvxou.estimation.search import fitted
from cvxou.estimation.start import with_fast
from cvxou.fitting import Choices, fit
from cvxou.history.walk import one_path, shown
from cvxou.results.inference import frame
from cvxou.results.new_data import rows_at
from cvxou.results.signatures import forwards
from cvxou.runtime import serial_blas

if TYPE_CHECKING:
    from pandas import DataFrame

LEAST_ROWS = 10
PARTS = 20
"""By default, a window moves by one part in so many. Its noise is estimated no more often than that."""
TOLERANCE = 1.0
"""A window's Newton steps stop once no entry moves by this many standard errors. Each leaves a small share
of its own length still to go."""
CHANGE = 1.5
"""A run ends once the noise variance has changed by more than this factor, beyond chance."""
RUN = 100
"""The most windows that share a filter, which bounds the sums that are held."""
MAX_ENTRIES = 10**8
"""Of all the windows' drifts together."""


@forwards(fit, without=["continuous"])
def rolling(
    data: Any, window: int, step: int | None = None, *, progress: bool = True, **options: Any
) -> DataFrame:
    """Fit the drift in a moving window, to see how the edges change. No window sees a later row.

    The terms, the filter and lam are found afresh whenever the window has moved by half its length, or 100
    times, or the noise has clearly changed in size. Each window is solved to a fraction of a standard error,
    with no certificate.

    Args:
        data: One path, in any form that `cvxou.fit` reads.
        window: The rows in each window.
        step: The rows by which it moves; by default, a twentieth of it.
        progress: Whether to show a bar on a terminal.
        **options: As for `cvxou.fit`.

    Returns:
        For each window, a row for each `source` and `target` that is on the diagonal or an edge in any
        window. `time` is that of the window's last row. `weight` is drift[target, source], and `standardised`
        is the same with each series measured by its noise level. `cvxou.plots.rolling` draws it.

    Example:
        >>> table = cvxou.rolling(data, window=400, step=100)
        >>> table.pivot(index="time", columns=["source", "target"], values="weight")
    """
    window = checks.count("window", window, LEAST_ROWS)
    step = max(window // PARTS, 1) if step is None else checks.count("step", step)
    defaults = inspect.signature(fit).parameters
    choices = Choices(**{f.name: options.get(f.name, defaults[f.name].default) for f in fields(Choices)})
    panel = one_path("rolling", data, options)[0]
    if window > panel.rows:
        raise ValueError(f"window must be at most the {panel.rows:,} rows of the data, not {window:,}")
    starts, d = range(0, panel.rows - window + 1, step), len(panel.names)
    if len(starts) * d * d > MAX_ENTRIES:
        raise ValueError(f"step gives {len(starts):,} windows, whose drifts pass {MAX_ENTRIES:,} entries")

    drifts, models = np.full((2, len(starts), d, d), np.nan), _models(panel, choices, starts, window)
    with serial_blas():
        for k in shown(range(len(starts)), "Rolling", progress):
            try:
                kept, model = next(models)
            except ValueError as error:
                raise ValueError(f"in the window from row {starts[k]:,}: {error}") from None
            noise = np.sqrt(model.noise_cov.diagonal())
            drifts[:, k, kept[:, None], kept] = model.drift, model.drift * noise / noise[:, None]
    targets, sources = np.nonzero((np.abs(drifts[0]) > 0).any(axis=0) | np.eye(d, dtype=bool))
    names = np.array(panel.names, dtype=object)
    times = panel.clock.stamps(rows_at(panel, np.array(starts) + window - 1, [])[0])
    table = {"time": times.repeat(len(targets)), "source": np.tile(names[sources], len(starts))}
    table["target"] = np.tile(names[targets], len(starts))
    table["weight"], table["standardised"] = drifts[:, :, targets, sources].reshape(2, -1)
    return frame(table)


def _models(panel: Panel, choices: Choices, starts: range, window: int) -> Iterator[tuple[Index, Model]]:
    """For each window, the places of the series that are fitted, and their model."""
    longest = min(window // 2 // starts.step + 1, RUN)
    while starts:
        for found in _run(panel, choices, starts[:longest], window):
            starts = starts[1:]
            yield found


def _run(panel: Panel, choices: Choices, starts: range, window: int) -> Iterator[tuple[Index, Model]]:
    """As `_models`, for as many windows as the first one's filter suits."""
    loop = choices.loop(panel.window(starts[0], starts[0] + window), prune=True)
    kept = np.isin(panel.names, loop.panel.names)
    panel = panel if kept.all() else panel.without(np.flatnonzero(~kept))
    latest, penalty, _ = fitted(loop)[1]
    walk, ends = loop.walk(latest.state), [start + window for start in starts]
    blocks = list(_sums(walk, panel, [*starts[1:], ends[0]]))
    tails = list(accumulate(reversed(blocks), lambda later, block: block + later))
    heads = accumulate(_sums(walk, panel, ends))
    known, every = latest.newton.known_noise, max(window // PARTS // starts.step, 1)
    for moves in count(1):
        model, data = latest.estimate.state.model, latest.newton.data
        yield np.flatnonzero(kept), with_fast(model, model.fast, data.steps).rescaled(loop.scale)
        if not tails or _unlike(tail := tails.pop(), head := next(heads), model.size):
            return
        data = regression(tail + head, walk.filter, bool(choices.mean))
        if data.steps < 1:
            raise ValueError("there are too few steps to fit the drift")
        held = model.diffusion if moves % every else known
        newton = replace(latest.newton, data=data, known_noise=held)
        latest = replace(latest, newton=newton, estimate=newton(latest.estimate.state, penalty, TOLERANCE))


def _unlike(old: Moments, new: Moments, d: int) -> bool:
    """Whether the new rows' weighted innovations are clearly of another size than the old ones'."""
    counts = np.array([old.counts.sum(), new.counts.sum()])
    if counts.min() < 1:
        return False
    squares = [np.einsum("bii->i", part.products[:, -d:, -d:]) + 1e-300 for part in (old, new)]
    ratio = np.mean(squares[1] / squares[0]) * counts[0] / counts[1]
    return bool(abs(np.log(ratio)) > np.log(CHANGE) + 3 * np.sqrt(2 / (counts.min() * d)))


def _sums(walk: Pass, panel: Panel, edges: list[int]) -> Iterator[Moments]:
    """Those of the block of rows between each edge and the next. The rows are read once."""
    context = LEAD + walk.filter.model.lags
    first = max(edges[0] - context, 0)
    rows = panel.window(first, edges[-1]).head(edges[-1] - first)
    for start, stop in pairwise(edge - first for edge in edges):
        part = slice(max(start - context, 0), stop)
        steps, lead = np.r_[0, rows.steps[part][1:]], start - part.start
        block = Chunk(rows.values[part], steps, rows.paths[part], 0, lead, rows.times[part])
        yield replace(walk(block), pieces=())
