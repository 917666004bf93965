"""Whole paths, drawn a block of steps at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cvxou import checks
from cvxou.checks import Array
from cvxou.simulation.levy import BLOCK, LevyProcess, check_process
from cvxou.simulation.schemes import MAX_VALUES, euler_scheme, exact_scheme, propagate, stationary_draw
from cvxou.simulation.seeds import Seed, generator


class Simulation(NamedTuple):
    """What `simulate` returns: the `path`, (steps + 1, d), and its jump-free increments, (steps, d)."""

    path: Array
    continuous: Array


def simulate(
    drift: ArrayLike,
    steps: int,
    dt: float,
    *,
    sigma: ArrayLike | None = None,
    jumps: LevyProcess | None = None,
    mean: ArrayLike | None = None,
    start: ArrayLike | None = None,
    method: str = "exact",
    seed: Seed = None,
) -> Simulation:
    """Draw a path of dX = -drift (X - mean) dt + sigma dW + jumps.

    Args:
        drift: A d x d matrix, indexed [target, source].
        steps: The number of steps.
        dt: The length of each.
        sigma: The diffusion matrix, its diagonal, or one number. None is the identity.
        jumps: A `LevyProcess` of `cvxou.simulation`, a sum of them, or your own. Jumps are not centred, so
            one-sided ones move the long-run average away from `mean`.
        mean: The d levels that the drift pulls towards. None is zero.
        start: The first row. None draws it from the stationary law, jumps included, which needs a stable
            drift but no finite variance.
        method: An "exact" step has the transition exp(-drift dt), and lets the noise and the jumps decay
            from where in the step they arrive. An "euler" step has I - drift dt.
        seed: A whole number or a NumPy generator. None draws afresh.

    Returns:
        The pair `(path, continuous)`: steps + 1 rows of d series, and their increments without the jumps.

    Example:
        >>> from cvxou.simulation import Stable, random_drift, simulate
        >>> path, continuous = simulate(random_drift(3, seed=0), 1000, 0.01, jumps=Stable(1.5), seed=0)
        >>> path.shape, continuous.shape
        ((1001, 3), (1000, 3))
    """
    checks.series_limit("drift", np.shape(drift) or (1,))
    drift = checks.square("drift", drift)
    d = len(drift)
    path = empty_path(checks.count("steps", steps) + 1, d)
    dt, sigma = checks.number("dt", dt), checks.sigma_matrix(sigma, d)
    mean = np.zeros(d) if mean is None else checks.array("mean", mean, (d,))
    if jumps is not None:
        check_process("jumps", jumps)
    if start is None and (least := np.linalg.eigvals(drift).real.min()) <= 0:
        raise ValueError(f"drift is not stable (an eigenvalue has real part {least:.3g}), so pass start")
    exact = checks.choice("method", method, ("exact", "euler")) == "exact"
    rng, continuous = generator(seed), np.empty((steps, d))

    with np.errstate(over="ignore", invalid="ignore"):
        scheme = (exact_scheme if exact else euler_scheme)(drift, dt, sigma, jumps)
        first = mean + stationary_draw(scheme, rng) if start is None else checks.array("start", start, (d,))
        path[0] = first - mean
        for top in range(0, steps, rows := max(BLOCK // d, 256)):
            block = path[top : top + rows + 1]
            block[1:], jumped = scheme.noise(rng, len(block) - 1)
            propagate(scheme.transition, block)
            continuous[top : top + rows] = block[1:] - block[:-1] - jumped
            if not np.isfinite(block[-1]).all():
                raise ValueError("the path overflows, because drift is not stable at steps of dt")
    path += mean
    path[0] = first
    return Simulation(path, continuous)


def empty_path(rows: int, d: int) -> Array:
    """Room for a path, unless it is too long."""
    if rows * d > MAX_VALUES:
        raise ValueError(f"steps asks for {rows * d:,} values, past the limit of {MAX_VALUES:,}")
    return np.empty((rows, d))
