from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm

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
    assert fit.predict(ROWS, steps=3) == pytest.approx(MEAN + (ROWS - MEAN) @ cube.T)
    assert fit.forecast(3).mean.loc[3].to_numpy() == pytest.approx(MEAN + cube @ (fit.last - MEAN))
    assert fit.impulse_response("rain", 3).loc[3].to_numpy() == pytest.approx(cube[:, 0])
    cov = fit.stationary_cov().to_numpy()
    assert cov == pytest.approx(step @ cov @ step.T + fit.model.shock_cov)


def test_memory_makes_a_vector_autoregression(fit, altered):
    memory = np.array([[-3.0, 0, 0], [2, -1, 0], [0, 0, 4]])
    fit = altered(coef=np.c_[fit.drift, memory], exact=False)
    first, second = np.eye(3) - 0.1 * (fit.drift + memory), 0.1 * memory
    wanted = MEAN + first @ (ROWS[1] - MEAN) + second @ (ROWS[0] - MEAN)
    assert fit.predict(ROWS)[1] == pytest.approx(wanted)
    assert fit.forecast(1, start=ROWS).mean.loc[1].to_numpy() == pytest.approx(wanted)

    responses = [np.eye(3), first]
    for _ in range(400):
        responses.append(first @ responses[-1] + second @ responses[-2])
    assert fit.impulse_response("rain", 4).to_numpy() == pytest.approx(np.array(responses)[:5, :, 0])
    cov = fit.model.shock_cov
    assert fit.stationary_cov().to_numpy() == pytest.approx(sum(r @ cov @ r.T for r in responses))
    shares = sum((r @ cov) ** 2 for r in responses[:10]) / cov.diagonal()
    assert fit.connectedness(10).to_numpy() == pytest.approx(shares / shares.sum(axis=1, keepdims=True))
    assert fit.stable
    assert not altered(coef=np.c_[fit.drift, -15 * np.eye(3)]).stable


def test_connectedness_has_totals(fit):
    shares, table = fit.connectedness().to_numpy(), fit.connectedness(totals=True)
    assert table.loc["river", "from others"] == pytest.approx(1 - shares[1, 1])
    assert table.loc["to others", "rain"] == pytest.approx(shares[1:, 0].sum())
    assert table.loc["net"].sum() == pytest.approx(0)
    assert table.loc["to others", "from others"] == pytest.approx(1 - shares.trace() / 3)


def test_a_singular_drift_trends(altered):
    fit = altered(coef=np.diag([0.0, 1, 1]), velocity=np.array([2.0, 1, 0]))
    assert not fit.stable
    assert fit.mean == pytest.approx([10, 21, 30])
    assert fit.forecast(10).mean.loc[10, "rain"] == pytest.approx(12 + 2)
    with pytest.raises(ValueError, match="not stable"):
        fit.stationary_cov()
    with pytest.raises(ValueError, match="settles so slowly"):
        fit.forecast(10**6)


def test_growth_is_not_stable(altered):
    assert not altered(exact=False, dt=1.5).stable
    with pytest.raises(ValueError, match="overflows"):
        altered(coef=-500 * np.eye(3)).forecast(50)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.lists(st.integers(-6, 6), min_size=3, max_size=3))
def test_units_do_not_matter(rich, powers):
    unit = 10.0 ** np.array(powers)
    scaled = replace(rich, model=rich.model.rescaled(unit))
    assert scaled.mean / unit == pytest.approx(MEAN, rel=1e-10)
    assert scaled.half_lives == pytest.approx(rich.half_lives)
    assert np.allclose(scaled.stationary_cov() / np.outer(unit, unit), rich.stationary_cov())
    assert np.allclose(scaled.forecast(3, start=ROWS * unit).high / unit, rich.forecast(3, start=ROWS).high)


def test_irregular_steps_each_take_their_own_time(fit):
    lengths = np.array([0.0371, 2.9])
    wanted = [MEAN + expm(-t * fit.drift) @ (row - MEAN) for t, row in zip(lengths, ROWS, strict=True)]
    states = np.c_[(ROWS - fit.model.centre) / fit._scale, np.ones(2)]
    moved = fit.model.centre + fit._scale * fit._recursion.advance(states, lengths)
    assert moved == pytest.approx(np.array(wanted), abs=1e-7)
