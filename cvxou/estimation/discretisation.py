"""What dX = -A X dt + Sigma dW comes to over steps of given lengths."""

from dataclasses import dataclass
from math import ceil, log2

import numpy as np
from scipy.special import exprel

from cvxou.checks import Array, Index
from cvxou.estimation.sparsity import assembled, linked, product
from cvxou.linalg import times

BINS = 41
"""Step lengths are sorted into this many bins of half an octave, with the typical step in the middle."""


@dataclass(frozen=True)
class Flow:
    """Each field has one d x d matrix for each length h."""

    transition: Array
    """exp(-A h)."""
    integral: Array
    """The integral of exp(-A s) up to h: the effect of a push that is held over the step."""
    noise: Array
    """The integral of exp(-A s) Sigma Sigma' exp(-A' s). It is empty if no diffusion was given."""


def flow(drift: Array, lengths: Array, diffusion: Array | None = None, tol: float = 1e-13) -> Flow:
    """The series should be on one scale, since the norm of `drift` decides the amount of work."""
    if (series := linked(drift) if diffusion is None else linked(drift, diffusion)) is None:
        return _taylor(drift, lengths, diffusion, tol)
    block, spans = np.ix_(series, series), lengths[:, None]
    part = _taylor(drift[block], lengths, None if diffusion is None else diffusion[block], tol)
    decays, noise = -spans * drift.diagonal(), part.noise
    if diffusion is not None:
        noise = assembled(spans * exprel(2 * decays) * diffusion.diagonal(), series, noise)
    integral = assembled(spans * exprel(decays), series, part.integral)
    return Flow(assembled(np.exp(decays), series, part.transition), integral, noise)


def _taylor(drift: Array, lengths: Array, diffusion: Array | None, tol: float) -> Flow:
    """Scaling and squaring, with one Taylor series shared by all the lengths."""
    longest = lengths.max()
    size = np.abs(drift).sum(axis=1).max() * longest
    doublings = ceil(log2(2 * size)) if size > 0.5 else 0
    step, size = -drift * (longest / 2.0**doublings), size / 2.0**doublings
    powers, term = [np.eye(len(drift)), step], size
    while (term := term * size / len(powers)) > tol:
        powers.append(times(step, powers[-1]) / len(powers))
    orders = np.arange(len(powers))
    plain = (lengths / longest)[:, None] ** orders
    integrated = plain * lengths[:, None] / (2.0**doublings * (orders + 1))
    shape = (len(lengths), *drift.shape)
    both = np.concatenate([plain, integrated]) @ np.reshape(powers, (len(powers), -1))
    transition, integral = both.reshape(2, *shape)
    noise = np.empty(0)
    if diffusion is not None:
        powers = [diffusion]
        for order in orders[1:]:
            half = times(step, powers[-1]) / order
            powers.append(half + half.T)
        noise = (integrated @ np.reshape(powers, (len(powers), -1))).reshape(shape)
    for _ in range(doublings):
        if diffusion is not None:
            noise = noise + product(transition, noise, transition.mT)
        integral, transition = integral + product(transition, integral), product(transition, transition)
    return Flow(transition, integral, noise)


def typical_bin(lengths: Array, typical: float) -> int:
    """The place of the length that is nearest to the typical step, as a ratio."""
    return int(np.abs(np.log(lengths / typical)).argmin())


def step_bins(steps: Array, typical: float) -> Index:
    """The bin of each step. Steps of length zero go into the first."""
    ratios = np.maximum(steps / typical, 2.0**-BINS)
    return np.clip(np.rint(2 * np.log2(ratios)).astype(np.intp) + BINS // 2, 0, BINS - 1)


def step_histogram(steps: Array, typical: float) -> Array:
    """The number of steps in each bin, and their total length. Histograms add."""
    steps = steps[steps > 0]
    bins = step_bins(steps, typical)
    return np.stack([np.bincount(bins, minlength=BINS), np.bincount(bins, steps, BINS)])


def step_lengths(histogram: Array, typical: float) -> Array:
    """The mean length of the steps in each bin that has any, rising."""
    counts, totals = histogram
    return totals[counts > 0] / counts[counts > 0] if counts.any() else np.array([typical])
