"""The passes over the data: raw sums first, then sums without the jumps, repeated until they settle."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxou.checks import Array, Index
from cvxou.data import Panel
from cvxou.estimation.noise import is_correlated, noise_cov, rough_rate, unsteadiness
from cvxou.estimation.records import Jumps
from cvxou.estimation.steps import CUT, Pilot
from cvxou.estimation.sums import Regression, Sums, total
from cvxou.estimation.tally import Blocks, Plan, clean_tally, path_totals, raw_tally
from cvxou.estimation.transition import StepLengths, step_lengths
from cvxou.linalg import factor

BLOCKS = 5
MAX_FILTER_PASSES = 5


@dataclass(frozen=True)
class Evidence:
    """All that estimation uses of the data. The sums and the sample are of the series divided by `scale`."""

    origins: Array
    scale: Array
    raw: list[Sums]
    """One for each block, in time order."""
    clean: list[Sums]
    """The same blocks, without their jumps."""
    whole: Regression
    """Of all the clean blocks together."""
    separate: bool
    """Whether each block is made of whole paths."""
    sample: Array
    steps: StepLengths
    jumps: Jumps
    inflation: Array
    """For each entry of the drift, its variance over what steady noise would give."""


def gather(panel: Panel, mean: bool | str, jumps: bool, continuous: Array | None) -> Evidence:
    """Pass over the data until the sums are free of jumps."""
    origins = panel.first[None] if mean else np.zeros((1, len(panel.names)))
    if mean == "each":
        origins = origins + panel.reduce(partial(path_totals, panel.first), "Means").centres()
    plan = Plan(origins, _block_edges(panel), panel.dt, continuous)
    raw = panel.reduce(partial(raw_tally, plan), "Summing")
    scale = _spreads(list(raw.blocks.values()), panel.names)

    def scaled(blocks: Blocks) -> list[Sums]:
        return [blocks[number].rescale(scale) for number in sorted(blocks)]

    def rough_model(blocks: list[Sums]) -> tuple[Regression, Array]:
        regression = total(blocks).regression(bool(mean))
        return regression, noise_cov(regression, unsteadiness(blocks))

    raw_blocks, cut = scaled(raw.blocks), CUT if jumps and continuous is None else np.inf
    model = rough_model(raw_blocks)
    stride = max(min(model[0].steps // 4000, 8), 1)
    for _ in range(MAX_FILTER_PASSES):
        clean = panel.reduce(partial(clean_tally, plan, *_pilot(*model, scale, cut), stride), "Filtering")
        blocks = scaled(clean.blocks)
        last, model = model, rough_model(blocks)
        if _settled(*last, *model):
            break
    return Evidence(
        origins=origins,
        scale=scale,
        raw=[
            block
            for number, block in zip(sorted(raw.blocks), raw_blocks, strict=True)
            if number in clean.blocks
        ],
        clean=blocks,
        whole=model[0],
        separate=bool(np.isin(plan.edges[:-1], panel.path_starts).all()),
        sample=raw.sample / np.concatenate([scale, [1.0], scale]),
        steps=step_lengths(raw.lengths),
        jumps=clean.jumps(),
        inflation=clean.inflation(),
    )


def _spreads(blocks: list[Sums], names: tuple[str, ...]) -> Array:
    """Each series' standard deviation."""
    if sum(block.steps for block in blocks) < 3:
        raise ValueError("the data have fewer than 3 steps at which all the series are present")
    if not all(np.isfinite(block.moments).all() for block in blocks):
        raise ValueError("the data are too large to square in double precision: rescale them")
    regression = total(blocks).regression(True)
    variances = regression.gram.diagonal() / regression.time
    if not variances.all():
        raise ValueError(
            f"series {names[variances.argmin()]!r} is constant over the steps that can be fitted"
        )
    return np.sqrt(variances)


def _block_edges(panel: Panel) -> Index:
    """Equal blocks of rows, moved to the nearest starts of paths if there are enough paths."""
    edges = np.linspace(0, panel.rows, BLOCKS + 1).round().astype(np.intp)
    if len(panel.path_starts) >= BLOCKS:
        whole = edges.copy()
        whole[:-1] = panel.path_starts[np.abs(panel.path_starts - edges[:-1, None]).argmin(axis=1)]
        if (np.diff(whole) > 0).all():
            return whole
    return edges


def _pilot(regression: Regression, noise: Array, scale: Array, cut: float) -> tuple[Pilot, Array]:
    """The pilot, and the map from [x, 1] to gram^-1 (x - centre), both in the data's units."""

    def on_design(matrix: Array, offset: Array | float) -> Array:
        return np.vstack([matrix / scale[:, None], offset - regression.centre @ matrix])

    slope = on_design(-rough_rate(regression).T, regression.velocity) * scale
    precision = factor(noise).inverse() / scale / scale[:, None] if is_correlated(noise) else None
    return Pilot(slope, precision, cut), on_design(regression.gram_factor.inverse(), 0.0)


def _settled(old: Regression, old_noise: Array, new: Regression, noise: Array) -> bool:
    """Whether the last pilot was so near the new estimate that another pass would flag the same jumps."""
    change = rough_rate(new) - rough_rate(old)
    shift = new.velocity - old.velocity + rough_rate(old) @ (new.centre - old.centre)
    error = (np.sum(change @ new.gram * change, axis=1) + new.time * shift**2) / new.steps
    stale_precision = is_correlated(noise) and (old_noise.diagonal() > 1.1 * noise.diagonal()).any()
    return bool((error < 0.03 * noise.diagonal()).all()) and not stale_precision
