"""From the standardised fit back to a model in the data's units."""

import numpy as np

from cvxou.estimation.final import Final
from cvxou.estimation.noise import noise_cov
from cvxou.estimation.passes import Evidence
from cvxou.estimation.records import Model
from cvxou.estimation.sums import total


def model(evidence: Evidence, final: Final, dt: float, mean: bool | str, shrink: bool) -> Model:
    """The centre, velocity and shocks come from the raw steps, jumps and all."""
    raw, scale, transition = total(evidence.raw).regression(bool(mean)), evidence.scale, final.transition
    rate = final.drift if transition is None else transition.rate
    velocity = raw.trend if shrink else raw.velocity
    if transition is not None:
        velocity = np.linalg.solve(transition.average, velocity)
    starts, roots, moves = np.split(evidence.sample, [len(scale), len(scale) + 1], axis=1)
    shocks = moves - roots * raw.velocity + (starts - roots * raw.centre) @ rate.T
    shock_cov = raw.residual_square(rate) / raw.steps
    floor = 1e-12 * raw.square.diagonal() / raw.steps  # under this, an exact forecast leaves only rounding
    if raw.steps < 20 * len(scale):  # with so few steps, residuals understate the errors ahead
        floor = noise_cov(raw, 1.0).diagonal()
    np.fill_diagonal(shock_cov, np.maximum(shock_cov.diagonal(), floor))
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
