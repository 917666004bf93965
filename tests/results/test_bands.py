"""Each part of the bands, on a model that is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm

from cvxou.results import shocks as shock_laws


@pytest.fixture(scope="module")
def gaussian(altered):
    shocks = np.random.default_rng(0).standard_normal((4000, 3))
    return altered(shocks=shocks, shock_cov=np.eye(3), velocity=np.zeros(3))


def path(fit, shocks):
    step, rows = expm(-0.1 * fit.drift), shocks.copy()
    for k in range(1, len(rows)):
        rows[k] += step @ rows[k - 1]
    return rows + fit.model.centre


def widths(fit, **arguments):
    _, low, high = fit.forecast(**arguments)
    return (high - low).to_numpy()


def test_bands_lean_towards_the_jumps_and_repeat(fit):
    mean, low, high = fit.forecast(1, level=0.98)
    assert (high - mean).loc[1, "rain"] > 3 * (mean - low).loc[1, "rain"]
    assert high.equals(fit.forecast(1, level=0.98).high)


@pytest.mark.parametrize("rows", [4000, 40, 2, 0])
def test_the_sample_of_shocks_has_the_fitted_variance(fit, altered, rows):
    sample = shock_laws.long_run_sample(
        altered(shocks=fit.model.shocks[:rows]).model, np.random.default_rng(0)
    )
    assert sample.var(axis=0) == pytest.approx(fit.model.shock_cov.diagonal(), rel=0.08)


def test_bands_cover_in_calm_and_in_crisis(gaussian):
    rng = np.random.default_rng(1)
    scale = np.repeat([1, 4, 1, 0.3], [600, 250, 250, 250])[:, None]
    x = path(gaussian, scale * rng.standard_t(5, (1350, 3)) * 0.6**0.5)
    held = []
    for t in range(600, 1350):
        _, low, high = gaussian.forecast(1, start=x[:t], draws=500, seed=t)
        held.append((low.to_numpy() <= x[t]) & (x[t] <= high.to_numpy()))
    assert np.reshape(held, (3, -1)).mean(axis=1) == pytest.approx(0.895, abs=0.045)


def test_a_crisis_in_the_other_series_widens_a_band():
    calm = np.random.default_rng(7).standard_normal((900, 8))
    scale = np.repeat([3, 1], [300, 600])[:, None] * np.ones(8)
    rough = scale.copy()
    rough[-8:, 1:] = 3
    before, after = (
        shock_laws.current_shocks(calm, calm * sizes, np.random.default_rng(0)).variance[0]
        for sizes in (scale, rough)
    )
    assert after > 1.3 * before


def test_a_simulation_starts_at_the_current_volatility(gaussian):
    scale = np.repeat([1, 5], [500, 100])[:, None]
    x = path(gaussian, scale * np.random.default_rng(2).standard_normal((600, 3)))
    assert gaussian.simulate(30, start=x, seed=0).diff().std().mean() > 3


@pytest.mark.parametrize("volatile", [False, True])
def test_one_bad_value_leaves_the_bands_alone(gaussian, volatile):
    scale = np.repeat([4 if volatile else 1, 1], [300, 700])[:, None]
    x = path(gaussian, scale * np.random.default_rng(3).standard_normal((1000, 3)))
    spoiled = x.copy()
    spoiled[-150, 0] += 200
    clean, found = (widths(gaussian, steps=1, level=0.5, start=rows) for rows in (x, spoiled))
    assert found == pytest.approx(clean, rel=0.1)


@pytest.mark.parametrize("volatile", [False, True])
def test_one_huge_jump_does_not_move_the_band(volatile):
    rng = np.random.default_rng(5)
    shocks = rng.standard_normal((900, 1)) * np.repeat([5 if volatile else 1, 1], [300, 600])[:, None]
    shocks[100] = 1e4
    law = shock_laws.current_shocks(shocks, shocks, rng)
    assert np.median(law.draw(np.arange(900), law.variance)[0]) == pytest.approx(0, abs=0.25)


def test_errors_that_lean_to_one_side_stay_inside_the_band():
    rng = np.random.default_rng(6)
    errors = 1 + 0.2 * rng.standard_normal((500, 1))
    law = shock_laws.current_shocks(20 * rng.standard_normal((500, 1)), errors, rng)
    assert 1.2 < np.quantile(law.draw(np.arange(500), law.variance)[0], 0.95) < 2.5


def test_a_jump_does_not_grow_with_the_volatility():
    rng = np.random.default_rng(4)
    shocks = rng.standard_normal((900, 1)) * np.repeat([1, 5], [700, 200])[:, None]
    shocks[300] = 40
    law = shock_laws.current_shocks(shocks, shocks, rng)
    drawn, _ = law.draw(np.arange(900), law.variance)
    assert drawn.max() == pytest.approx(40, rel=0.05)
    assert np.quantile(drawn, 0.84) == pytest.approx(5, rel=0.25)


def test_bands_include_the_error_in_the_drift(gaussian):
    """For one step of least squares, the variance is 1 + leverage."""
    short, start = replace(gaussian, steps=60), gaussian.model.centre + [20.0, 0, 0]
    leverage = (1 + 20**2 / gaussian.stationary_cov().iloc[0, 0]) / 60
    ours, known = (widths(fit, steps=1, start=start, draws=20_000)[0, 0] for fit in (short, gaussian))
    assert (ours / known) ** 2 == pytest.approx(1 + leverage, rel=0.25)


def test_a_series_that_was_not_seen_lately_has_a_wider_band(gaussian):
    rows = np.tile(gaussian.model.centre, (6, 1))
    rows[-3:, 0] = np.nan
    late, known = widths(gaussian, steps=1, start=rows), widths(gaussian, steps=4, start=rows[:3])
    assert late[0] == pytest.approx([known[3, 0], *known[0, 1:]], rel=0.1)


def test_an_inferred_level_widens_the_band(gaussian, altered):
    centres = gaussian.model.centre + [[-20], [20]]
    each = replace(altered(gaussian, path_centres=centres), path_names=("north", "south"))
    new, known = (widths(each, steps=100, start=centres[0], path=path)[-1] for path in (None, "north"))
    assert new / known == pytest.approx(2**0.5, rel=0.12)


def test_a_long_horizon_has_the_stationary_band(gaussian):
    wanted = 2 * 1.645 * np.sqrt(np.diag(gaussian.stationary_cov()))
    assert widths(gaussian, steps=10**6)[-1] == pytest.approx(wanted, rel=0.08)
