"""The test that trends and shifts share. It works on the means of blocks of time."""

import numpy as np

from cvxou.checks import Array
from cvxou.estimation.sample import Check, Sample

LEAST_BLOCKS = 16


def block_means(sums: Array) -> tuple[Array, Array]:
    """The mean time and the mean row of each block that has rows."""
    means = sums[sums[:, -1] > 0]
    return means[:, -2] / means[:, -1], means[:, :-2] / means[:, -1:]


def wald(sample: Sample, candidates: Array) -> Array:
    """For each series, the Wald statistic of its own column of `candidates`, which has a row for each block.

    The regression has two lags, as in Vogelsang (1997), so that a wandering series does not seem to move its
    level. Blocks in which the candidate jumps are left out, so that a jump that lasts is not taken for it.
    """
    times, means = block_means(sample.moments.blocks)
    baseline = sample.walk.filter.model.baseline
    present = np.c_[baseline.basis(times)[2:, 2 * len(baseline.frequencies) :], np.ones(len(times) - 2)]
    own = np.stack([means[1:-1], means[:-2], candidates[2:], means[2:]], axis=2).swapaxes(0, 1)
    design = np.concatenate([np.broadcast_to(present, (len(own), *present.shape)), own], axis=2)
    jumps = np.abs(np.diff(candidates, axis=0, append=candidates[-1:])) > 0.5
    kept = ~(jumps[:-2] | jumps[1:-1] | jumps[2:]).T
    triangle = np.asarray(np.linalg.qr(design * kept[:, :, None], mode="r"))
    rest = triangle[:, -1, -1] ** 2 + 1e-12 * np.sum(own[:, :, -1] ** 2, axis=1) + 1e-300
    return (kept.sum(axis=1) - design.shape[2] + 1) * np.log1p(triangle[:, -2, -1] ** 2 / rest)


def judged(statistics: Array) -> Check:
    """Against a random walk's tail, which is the longest: 22.6 at 1%, and 18.2 at 5%."""
    largest = float(statistics.max())
    return Check(largest, min(len(statistics) * 0.01 * 5 ** ((22.6 - largest) / 4.4), 1.0))
