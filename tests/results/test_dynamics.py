from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

from cvxou.results import dynamics

MEAN = np.array([11.0, 19, 32])
ROWS = np.array([[12.0, 18, 33], [9, 21, 30]])


def test_mean_and_half_lives(fit):
    assert fit.mean == pytest.approx(MEAN)
    assert fit.half_lives == pytest.approx(np.log(2) / [2, 1.5, 1])
    assert fit.stable


@pytest.mark.parametrize("exact", [True, False])
def test_every_look_ahead_uses_the_fitted_transition(altered, exact):
    fit = altered(exact=exact)
    step = expm(-0.1 * fit.drift) if exact else np.eye(3) - 0.1 * fit.drift
    cube = np.linalg.matrix_power(step, 3)
    assert fit.predict(ROWS) == pytest.approx(MEAN + (ROWS - MEAN) @ step.T)
    assert fit.forecast(3).mean.loc[3].to_numpy() == pytest.approx(MEAN + cube @ (fit.last - MEAN))
    assert fit.impulse_response("rain", 3).loc[3].to_numpy() == pytest.approx(cube[:, 0])
    cov = fit.stationary_cov().to_numpy()
    assert cov == pytest.approx(step @ cov @ step.T + fit.model.shock_cov)


def test_a_singular_drift_trends(altered):
    fit = altered(drift=np.diag([0.0, 1, 1]), velocity=np.array([2.0, 1, 0]))
    assert not fit.stable
    assert fit.mean == pytest.approx([10, 21, 30])
    assert fit.forecast(10).mean.loc[10, "rain"] == pytest.approx(12 + 2)
    with pytest.raises(ValueError, match="not stable"):
        fit.stationary_cov()


def test_growth_is_not_stable(altered):
    assert not altered(exact=False, dt=1.5).stable
    with pytest.raises(ValueError, match="overflows"):
        altered(drift=-500 * np.eye(3)).forecast(50)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.integers(-6, 6), min_size=3, max_size=3))
def test_units_do_not_matter(fit, altered, powers):
    unit, model = 10.0 ** np.array(powers), fit.model
    scaled = altered(
        drift=model.drift * unit[:, None] / unit,
        centre=model.centre * unit,
        velocity=model.velocity * unit,
        shock_cov=model.shock_cov * np.outer(unit, unit),
        shocks=model.shocks * unit,
    )
    assert scaled.mean / unit == pytest.approx(MEAN, rel=1e-10)
    assert scaled.half_lives == pytest.approx(fit.half_lives)
    assert np.allclose(scaled.stationary_cov() / np.outer(unit, unit), fit.stationary_cov())
    assert np.allclose(scaled.forecast(3, start=fit.last * unit).high / unit, fit.forecast(3).high)


def test_predict_returns_what_it_was_given(fit):
    wanted = fit.predict(ROWS)
    frame = pd.DataFrame(ROWS, index=["a", "b"], columns=fit.names).iloc[:, ::-1].assign(note="text")
    labelled = pd.DataFrame(wanted, index=["a", "b"], columns=fit.names)
    pd.testing.assert_frame_equal(fit.predict(frame), labelled)
    pd.testing.assert_series_equal(fit.predict(frame.loc["b"]), labelled.loc["b"], check_names=False)
    assert fit.predict(list(ROWS[0])) == pytest.approx(wanted[0])
    polars = fit.predict(pl.DataFrame(ROWS[:, ::-1], fit.names[::-1], orient="row"))
    assert polars.columns == list(fit.names)
    assert polars.to_numpy() == pytest.approx(wanted)


def test_a_missing_value_spoils_only_what_it_drives(fit):
    frame = pd.DataFrame([[12, None, 33]], columns=fit.names, dtype="Int64")
    assert fit.predict(frame).isna().to_numpy().tolist() == [[False, True, True]]


def test_each_path_keeps_its_own_mean(fit, altered):
    each = replace(altered(path_centres=fit.model.centre + [[-5], [5]]), path_names=("north", "south"))
    assert each.predict(ROWS - 5, path="north") == pytest.approx(fit.predict(ROWS) - 5)
    assert each.forecast(200, draws=1).mean.loc[200].to_numpy() == pytest.approx(MEAN + 5)


@pytest.mark.parametrize("rows", [4000, 40, 2, 0])
def test_resampled_shocks_have_the_fitted_covariance(fit, altered, rows):
    drawn = dynamics.shocks(altered(shocks=fit.model.shocks[:rows]).model).draw(
        np.random.default_rng(0), 10**5
    )
    assert drawn.mean(axis=0) == pytest.approx(0, abs=0.01)
    assert np.cov(drawn.T) == pytest.approx(fit.model.shock_cov, abs=0.01)


def test_bands_lean_towards_the_jumps_and_repeat(fit):
    mean, low, high = fit.forecast(1, level=0.98)
    assert (high - mean).loc[1, "rain"] > 3 * (mean - low).loc[1, "rain"]
    assert high.equals(fit.forecast(1, level=0.98).high)


def test_a_simulation_has_the_stationary_law(fit):
    path = fit.simulate(100_000, seed=0)
    assert path.loc[0].to_numpy() == pytest.approx(fit.last)
    assert path.mean().to_numpy() == pytest.approx(MEAN, abs=0.06)
    assert path.cov().to_numpy() == pytest.approx(fit.stationary_cov().to_numpy(), abs=0.08)


def test_score_is_skill_over_a_random_walk(fit):
    x = fit.simulate(500, seed=1).to_numpy()
    ratios = np.sum((x[1:] - fit.predict(x[:-1])) ** 2, axis=0) / np.sum(np.diff(x, axis=0) ** 2, axis=0)
    assert fit.score(x) == pytest.approx(1 - ratios.mean())
    assert fit.score([x[:200], x[199:]]) == pytest.approx(1 - ratios.mean())


def test_irregular_steps_each_take_their_own_time(fit):
    times = np.array([0.0371, 2.9])
    wanted = [MEAN + expm(-t * fit.drift) @ (row - MEAN) for t, row in zip(times, ROWS, strict=True)]
    moved = fit.model.centre + dynamics.advance(fit.model, ROWS - fit.model.centre, times)
    assert moved == pytest.approx(np.array(wanted), abs=1e-7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(np.ones((2, 4))), "x must have shape"),
        (lambda fit: fit.predict([1, np.inf, 1]), "infinity"),
        (lambda fit: fit.predict(pd.DataFrame({"rain": [1]})), "river, price"),
        (lambda fit: fit.predict(ROWS, path="east"), "path must"),
        (lambda fit: fit.forecast(0), "steps must"),
        (lambda fit: fit.forecast(10**9), "steps times"),
        (lambda fit: fit.forecast(level=95), "level must"),
        (lambda fit: fit.forecast(start=[1, np.nan, 1]), "start must be finite"),
        (lambda fit: fit.impulse_response("snow"), "source must be one of rain"),
        (lambda fit: fit.score(np.arange(20.0).reshape(10, 2) ** 2), "data must"),
    ],
)
def test_bad_input_is_named(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)
