"""Each term enters where it is needed and only there, and the fit is wrong without it."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag
from scipy.signal import lfilter

import cvxou
from cvxou.estimation.terms import TERMS

ROWS, DT = 4000, 0.1
STEP = np.arange(ROWS + 1)[:, None]


def clean(drift, rng):
    return cvxou.simulate(drift, ROWS, DT, seed=rng).path


def season(drift, rng):
    x = clean(drift, rng)
    return x + 3 * x.std(axis=0) * np.sin(2 * np.pi * (STEP / 17.3 + rng.random(10)))


def trend(drift, rng):
    return clean(drift, rng) + 5 * rng.normal(size=10) * STEP / ROWS


def shift(drift, rng):
    return clean(drift, rng) + 2 * rng.normal(size=10) * (STEP > 1700)


def volatility(drift, rng):
    x = np.exp(lfilter([0.15], [1, -0.98], rng.normal(size=STEP.shape), axis=0)) * rng.normal(
        size=(ROWS + 1, 10)
    )
    cvxou.simulation.propagate(np.eye(10) - DT * drift + (DT * drift) @ (DT * drift) / 2, x)
    return x


def noise(drift, rng):
    x = clean(drift, rng)
    return x + 0.4 * x.std(axis=0) * rng.normal(size=x.shape)


def hidden(drift, rng):
    whole = block_diag(drift, 0.4)
    whole[:-1, -1] = rng.normal(0, 1.5, 10)
    return clean(whole, rng)[:, :-1]


def memory(drift, rng):
    """Each row is the mean over its step."""
    return cvxou.simulate(drift, 4 * ROWS - 1, DT / 4, seed=rng).path.reshape(-1, 4, 10).mean(axis=1)


def timed(observe):
    return lambda drift, rng: (observe(drift, rng), {"dt": DT})


@pytest.mark.parametrize("observe", [season, trend, shift, volatility, noise, hidden, memory])
def test_a_term_repairs_the_fit(systems, observe):
    name = observe.__name__
    found, plain = systems.scores(timed(observe)), systems.scores(timed(observe), terms=())
    assert found.fit.terms == (name,) and plain.fit.terms == ()
    assert name in found.fit.summary() and plain.fit.summary().startswith("Caution")
    assert found.false <= 0.1 and found.recall >= 0.85
    assert found.error < 0.8 * plain.error


def test_subjects_that_differ_widen_the_intervals(systems):
    def observe(drift, rng):
        stable = drift + np.eye(10)
        return [
            cvxou.simulate(stable + own, 1500, DT, seed=rng).path for own in rng.normal(0, 0.2, (30, 10, 10))
        ]

    paths = observe(systems.drift(0), np.random.default_rng(0))
    fits = cvxou.fit(paths, DT), cvxou.fit(paths, DT, terms=())
    spreads = [
        np.std((f.uncertainty.estimate - systems.drift(0) - np.eye(10)) / f.uncertainty.stderr) for f in fits
    ]
    assert "subjects" in fits[0].terms and spreads[0] < 1.15 and spreads[0] < spreads[1]


def test_all_at_once(systems):
    def observe(drift, rng):
        x = hidden(drift, rng)
        x += x.std(axis=0) * (0.2 * rng.normal(size=x.shape) + np.sin(STEP * np.pi / 6 + 6 * rng.random(10)))
        x[rng.random(x.shape) < 0.002] += 20
        x[rng.random(x.shape) < 0.02] = np.nan
        return x

    found = systems.scores(timed(observe))
    assert set(found.fit.terms) == {"season", "noise", "hidden"}
    assert found.false <= 0.1 and found.recall >= 0.8 and found.error < 0.3


@pytest.mark.parametrize(("d", "rows"), [(3, 150), (10, 2000), (80, 2000)])
def test_clean_data_gain_no_term(systems, d, rows):
    fits = [cvxou.fit(cvxou.simulate(systems.drift(seed, d), rows, DT, seed=seed).path) for seed in range(10)]
    assert sum(bool(fit.terms) for fit in fits) <= 1


def test_a_season_on_a_rising_walk_has_its_true_shape():
    rng, shape = np.random.default_rng(0), 3 * np.sin(np.arange(12) ** 2)
    x = np.cumsum(rng.normal(5, 1, (360, 2)), axis=0) + np.tile(shape, 30)[:, None]
    frame = pd.DataFrame(x, pd.date_range("1990-01-01", periods=360, freq="MS"))
    fit = cvxou.fit(frame[:300])
    assert "a year" in fit.summary()
    assert np.mean((fit.predict(frame).to_numpy()[299:-1] - x[300:]) ** 2) < 1.4


def test_a_shift_is_dated_to_the_step(systems):
    fit = cvxou.fit(shift(systems.drift(0), np.random.default_rng(0)))
    assert fit.model.baseline.shifts == pytest.approx([1700.5], abs=1)


def test_an_edge_has_its_delay():
    x = np.random.default_rng(0).normal(size=(3000, 4))
    x[3:, 1] += 0.5 * x[:-3, 0]
    edges = cvxou.fit(x).edges(fdr=0.05)
    assert edges[["source", "target", "delay"]].to_numpy().tolist() == [["x0", "x1", 3]]


def test_imposed_terms_enter_whatever_is_allowed(path):
    fit = cvxou.fit(path, terms=(), season=24, lags=3)
    assert set(fit.terms) == {"season", "memory"} <= set(TERMS) and fit.model.lags == 3


def test_an_input_has_its_effect_and_fakes_no_edge():
    rng = np.random.default_rng(0)
    x = cvxou.simulate([[1, 0, -2], [0, 2, 1], [0, 0, 0.3]], 8000, DT, seed=rng).path
    fit = cvxou.fit(x[:, :2], DT, inputs=x[:, 2:])
    assert fit.model.effects[:, 0] == pytest.approx([2, -1], abs=3 * fit.uncertainty.effect_stderr.max())
    assert fit.edges(fdr=0.05).empty and not cvxou.fit(x[:, :2], DT, terms=()).edges(fdr=0.05).empty


def test_gaps_in_smooth_series_fake_no_edges(systems):
    def observe(drift, rng):
        whole = np.block([[drift, -np.eye(10)], [np.zeros((10, 10)), 4 * np.eye(10)]])
        x = cvxou.simulate(whole, ROWS, DT, sigma=np.repeat([1e-6, 1], 10), seed=rng).path[:, :10]
        return np.where(rng.random(x.shape) < 0.2, np.nan, x)

    assert systems.scores(timed(observe)).false <= 0.1
