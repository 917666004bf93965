"""Fits built by hand from known models, so that every answer can be worked out without the estimator."""

from dataclasses import replace

import numpy as np
import pytest

from cvxou.data import Chunk, Clock
from cvxou.estimation.model import Baseline, Drivers, Model
from cvxou.estimation.records import Evidence, Finding, Jumps, Uncertainty, Validation
from cvxou.results import Fit
from cvxou.results.inference import two_sided


def last_row(values, time=0.0, path=0):
    return Chunk(np.array([values], float), np.zeros(1), np.array([path]), 0, 0, np.array([time]))


@pytest.fixture(scope="session")
def fit():
    """Rain pushes the river up, and the river pushes the price down. Shocks are skewed and correlated."""
    drift = np.array([[1.0, 0, 0], [-0.8, 2.0, 0], [0, 0.5, 1.5]])
    rng = np.random.default_rng(0)
    shocks = rng.standard_normal((4000, 3)) @ [[0.3, 0.1, 0], [0, 0.2, 0.1], [0, 0, 0.4]]
    shocks[:, 0] += 3 * (rng.random(4000) < 0.03)
    shocks -= shocks.mean(axis=0)
    diffusion = np.array([[0.9, 0.3, 0], [0.3, 0.5, 0.2], [0, 0.2, 1.7]])
    model = replace(
        Model.plain(drift, diffusion, np.array([10.0, 20, 30]), 0.1),
        velocity=drift @ [1.0, -1, 2],
        shock_cov=shocks.T @ shocks / 4000,
        shocks=shocks,
    )
    stderr = np.array([[0.1, 0.1, 0.1], [0.1, 0.1, np.nan], [0.1, 0.25, 0.1]])
    p_values = two_sided(drift + 0.01, stderr, 50) + np.diag([np.nan] * 3)
    link_z = np.array([[0, 9.0, 0.5], [9, 0, -4], [0.5, -4, 0]])
    direction_z = np.array([[0, 5.0, 3], [-5, 0, 1], [-3, -1, 0]])
    scores = np.array([[0, 0.1, 0.1], [7.9, 0, 0], [0.1, 2, 0]])
    return Fit(
        names=("rain", "river", "price"),
        columns=("rain", "river", "price"),
        input_names=(),
        path_names=("0",),
        model=model,
        penalty="adaptive",
        lam=0.25,
        lam_rule="given",
        gap=1e-12,
        uncertainty=Uncertainty(drift + 0.01, stderr, 50.0, p_values, np.empty((3, 0))),
        evidence=Evidence(scores, np.ones((3, 3)), link_z / 20, link_z, direction_z),
        findings=(Finding("autocorrelation", 1.5, 0.4, "", "", False),),
        path_sums=None,
        validation=Validation(
            np.array([1.0, 0.25]),
            np.array([0, -1.0]),
            np.array([0, 0.1]),
            np.array([[1, 0]]),
            np.array([[0], [-0.8]]),
            0.09,
            0.07,
        ),
        jumps=Jumps(np.array([2, 0, 0]), np.array([5, 9]), np.array([0, 0]), np.array([3.0, 3.5])),
        jump_times=("2024-01-06", "2024-01-10"),
        reverting=np.array([True, True, True]),
        steps=4000,
        unit="day",
        clock=Clock(0.1, "day"),
        recent=last_row([12, 18, 33]),
        last=np.array([12.0, 18, 33]),
        last_time="2024-12-31",
        notes=("Time is in days.",),
    )


@pytest.fixture(scope="session")
def altered(fit):
    """A fit, by default the same one, with some fields of its model changed."""
    return lambda base=fit, **changes: replace(base, model=replace(base.model, **changes))


@pytest.fixture(scope="session")
def hourly(fit):
    """The same fit with a step of an hour, which ends at noon on 2 January 2024."""
    clock = Clock(0.1, "time unit", "stamps", typical=3600.0, slack=1.0, longest=36e3, origin="2024-01-01")
    return replace(fit, clock=clock, recent=last_row(fit.last, 3.6))


@pytest.fixture(scope="session")
def seasonal(hourly, altered):
    """With a daily season of two harmonics, several times the size of the noise."""
    coef = np.array([[4.0, 1, 0, -1], [0, 0, 3, 1], [-2, 0.5, 2, 0]])
    return altered(hourly, baseline=Baseline(coef, np.array([1, 2]) / 2.4))


@pytest.fixture(scope="session")
def driven(fit, altered):
    """With one input, heat, which pushes the price up."""
    coef = np.c_[fit.drift, [0, 0, -3.0], [0, 0, -1.0]]
    found = altered(coef=coef, input_centre=np.array([5.0]), input_persistence=np.array([0.9]))
    heat = 5 + np.random.default_rng(0).standard_normal(50)
    rows = np.c_[np.tile(fit.last, (50, 1)), heat]
    recent = Chunk(rows[-15:], np.r_[0, np.full(14, 0.1)], np.zeros(15, int), 0, 0, np.arange(15) / 10)
    uncertainty = replace(fit.uncertainty, effect_stderr=np.full((3, 1), 0.5))
    return replace(found, input_names=("heat",), recent=recent, uncertainty=uncertainty)


@pytest.fixture(scope="session")
def rich(seasonal, altered):
    """With a season, a trend, a shift, memory, measurement noise and a hidden driver."""
    model = seasonal.model
    coef = np.c_[model.baseline.coef, [5.0, -3, 0], [0, 6, 4]]
    return altered(
        seasonal,
        coef=np.c_[model.coef, -3 * np.eye(3), np.eye(3, k=-1)],
        baseline=Baseline(coef, model.baseline.frequencies, np.array([0, 400.0]), np.array([150.0])),
        measurement_var=np.array([0.02, 0, 0.05]),
        drivers=Drivers(np.ones((3, 1)), np.array([[0.1]]), np.array([[0.8]]), np.full((1, 3), 0.2)),
    )
