import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm, logm

import cvxou
from cvxou.estimation.newton import Newton

OFF = ~np.eye(4, dtype=bool)


@pytest.mark.parametrize("penalty", ["adaptive", "lasso", "slope", "none"])
def test_recovers_the_model_and_repeats_at_its_own_lam(path, drift, sigma, penalty):
    fit = cvxou.fit(path, 0.02, penalty=penalty)
    assert fit.drift == pytest.approx(drift, abs=0.15)
    assert fit.mean == pytest.approx([5, -3, 0, 1], abs=0.5)
    assert fit.noise_cov == pytest.approx(sigma @ sigma.T, rel=0.08, abs=0.05)
    assert fit.gap <= 1e-8 and fit.stable and fit.validation.skill > fit.validation.diagonal_skill > 0
    assert np.array_equal(cvxou.fit(path, 0.02, penalty=penalty, lam=fit.lam).drift, fit.drift)


def test_the_reference_agrees_on_the_final_problem(path, drift):
    fit = cvxou.fit(path, 0.02)
    assert np.array_equal(fit.drift != 0, drift != 0)
    assert np.array_equal(cvxou.reference.solve(fit.problem, fit.lam).coef != 0, drift != 0)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.permutations(range(4)), st.lists(st.integers(-8, 8), min_size=5, max_size=5), st.booleans())
def test_units_offsets_time_and_order_do_not_matter(path, order, powers, gaps):
    rows, units, clock = path[:6000].copy(), 10.0 ** np.array(powers[:4]), 10.0 ** powers[4]
    rows[np.random.default_rng(0).random(rows.shape) < 0.02 * gaps] = np.nan
    plain, changed = cvxou.fit(rows, 0.02), cvxou.fit(((rows + 1000) * units)[:, order], 0.02 * clock)
    back = np.argsort(order)
    assert changed.lam == plain.lam
    assert changed.drift[back][:, back] * clock * units / units[:, None] == pytest.approx(
        plain.drift, abs=1e-6
    )
    assert changed.mean[back] / units - 1000 == pytest.approx(plain.mean, abs=1e-6)


def test_without_a_penalty_it_is_the_logarithm_of_least_squares(drift):
    x = cvxou.simulate(drift, 3000, 0.4, seed=1).path
    fit = cvxou.fit(x, 0.4, penalty="none", jumps=False, mean=False)
    transition = np.linalg.lstsq(x[:-1], x[1:])[0].T
    assert fit.drift == pytest.approx(-logm(transition).real / 0.4, abs=0.01)
    assert not fit.mean.any()


def test_coarse_steps_are_corrected(drift, sigma):
    x = cvxou.simulate(drift, 20_000, 0.5, sigma=sigma, seed=2).path
    fit = cvxou.fit(x, 0.5)
    assert fit.drift == pytest.approx(drift, abs=0.1)
    assert fit.noise_cov == pytest.approx(sigma @ sigma.T, rel=0.06, abs=0.06)
    assert fit.predict(x[:3]) == pytest.approx(
        fit.mean + (x[:3] - fit.mean) @ expm(-0.5 * fit.drift).T, abs=1e-5
    )


def test_irregular_steps_are_corrected(drift):
    fine = cvxou.simulate(drift, 200_000, 0.025, seed=3).path
    rows = np.flatnonzero(np.random.default_rng(3).random(len(fine)) < 0.1)
    fit = cvxou.fit(fine[rows], time=0.025 * rows)
    assert fit.drift == pytest.approx(drift, abs=0.12)
    assert fit.noise_cov == pytest.approx(np.eye(4), abs=0.08)


def test_a_series_that_alternates_is_too_fast_and_still_forecast():
    x = cvxou.simulate(np.diag([1.5, 0.5]), 3000, 1, method="euler", seed=4).path
    fit = cvxou.fit(x)
    assert "Too fast for the step" in fit.summary()
    assert fit.predict(fit.mean + 1) - fit.mean == pytest.approx([-0.5, 0.5], abs=0.05)


def test_the_drift_is_in_continuous_time_unless_euler_is_asked_for():
    x = cvxou.simulate([[1.0]], 20_000, 0.5, method="euler", seed=5).path
    assert cvxou.fit(x, 0.5).drift[0, 0] == pytest.approx(2 * np.log(2), abs=0.05)
    assert cvxou.fit(x, 0.5, transition="euler").drift[0, 0] == pytest.approx(1, abs=0.03)


def test_euler_is_the_last_resort_and_is_named(path, monkeypatch):
    steps = Newton.__call__

    def diverging(self, state, *rest):
        if state.model.exact:
            raise FloatingPointError
        return steps(self, state, *rest)

    monkeypatch.setattr(Newton, "__call__", diverging)
    fit = cvxou.fit(path, 0.02)
    assert "Euler's" in fit.summary()
    assert fit.drift == pytest.approx(cvxou.fit(path, 0.02, transition="euler").drift, abs=0.01)


def test_a_combination_of_other_series_is_named_and_set_aside(path):
    fit = cvxou.fit(np.c_[path, path[:, 0] - path[:, 1]], 0.02)
    assert "Set aside (a combination of other series): x4" in " ".join(fit.notes)
    assert fit.drift == pytest.approx(cvxou.fit(path, 0.02).drift) and fit.uncertainty


def test_masks_are_read_as_masks(path):
    frame, mask = pd.DataFrame(path, columns=list("abcd")), np.zeros((4, 4), bool)
    mask[1, 0] = True
    expected = cvxou.fit(frame, 0.02, forbid=mask).drift
    assert expected[1, 0] == 0 and expected[0, 3] != 0
    for form in (pd.DataFrame(mask, columns=list("abcd")), mask.astype(int)):
        assert np.array_equal(cvxou.fit(frame, 0.02, forbid=form).drift, expected)
    with pytest.raises(ValueError, match="a mask or two pairs"):
        cvxou.fit(path[:, :2], forbid=np.array([[0, 1], [0, 0]]))


@pytest.mark.parametrize("penalty", ["adaptive", "lasso", "slope", "none"])
@pytest.mark.parametrize(("d", "steps"), [(1, 50), (3, 4), (12, 9), (40, 25)])
def test_few_steps(d, steps, penalty):
    fit = cvxou.fit(
        cvxou.simulate(cvxou.random_drift(d, seed=0), steps, 0.1, seed=d).path, 0.1, penalty=penalty
    )
    assert np.isfinite(fit.drift).all() and fit.gap <= max(1e-8, fit.problem.floor)
    assert ("no standard errors" in fit.summary()) == (d > 1)


@pytest.mark.parametrize("difference", [0, 1e-9, 1e-7, 1e-5])
@pytest.mark.parametrize("steps", [15, 3000])
def test_nearly_equal_columns(path, difference, steps):
    rng = np.random.default_rng(0)
    x = path[: steps + 1]
    fit = cvxou.fit(np.c_[x, x[:, :2] + difference * rng.normal(size=(len(x), 2))], 0.02)
    assert np.mean((fit.predict(np.c_[x, x[:, :2]])[:-1, :4] - x[1:]) ** 2) < 1.1 * np.mean(
        np.diff(x, axis=0) ** 2
    )


def test_a_series_that_is_another_one_step_late(path):
    x = np.c_[path[1:], path[:-1, 0]]
    fit = cvxou.fit(x, 0.02)
    assert fit.predict(x)[:, 4] == pytest.approx(x[:, 0], abs=1e-3)
    assert fit.terms == () and fit.drift[4, 0] < 0
    assert np.isfinite(fit.forecast(2).high.to_numpy()).all()


def test_series_that_hardly_move(path):
    x = pd.DataFrame(path[:2000], columns=list("abcd"))
    x["late"] = np.r_[np.zeros(1300), path[5000:5700, 0] - path[5000, 0]]
    x["stairs"] = np.repeat([1.0, 3.0, 2.0], [500, 900, 600])
    fit = cvxou.fit(x, 0.02)
    assert np.isfinite(fit.drift).all() and np.isfinite(fit.validation.skill)
    notes = " ".join(fit.notes)
    assert "stairs" in notes and "late" in notes


def test_each_path_may_have_its_own_mean(drift):
    paths = [cvxou.simulate(drift, 4000, 0.05, mean=np.full(4, 10.0 * k), seed=k).path for k in range(8)]
    fit = cvxou.fit(paths, 0.05, mean="each")
    assert fit.drift == pytest.approx(drift, abs=0.25)
    assert fit.model.path_centres.mean(axis=1) == pytest.approx(10 * np.arange(8), abs=0.3)


def test_known_noise_and_continuous_part(drift, sigma):
    x, continuous = cvxou.simulate(
        drift, 20_000, 0.01, sigma=sigma, jumps=cvxou.simulation.VarianceGamma(5), seed=6
    )
    fit = cvxou.fit(x, 0.01, sigma=sigma, continuous=continuous)
    assert fit.noise_cov == pytest.approx(sigma @ sigma.T)
    assert fit.drift == pytest.approx(drift, abs=0.1)
    halves = cvxou.fit([x[:10_001], x[10_000:]], 0.01, sigma=sigma, continuous=np.split(continuous, 2))
    assert halves.drift == pytest.approx(fit.drift, abs=1e-3)


def test_forbidden_and_free_entries(path, drift):
    frame = pd.DataFrame(path, columns=list("abcd"))
    fit = cvxou.fit(frame, 0.02, forbid=[("a", "b")], free=[("b", "a")], lam=1e6)
    assert np.argwhere(fit.drift * OFF).tolist() == [[0, 1]]
    assert np.array_equal(cvxou.fit(path, 0.02, penalty="none", forbid=drift == 0).drift != 0, drift != 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "ridge"}, "penalty must"),
        ({"lam": -1}, "lam must"),
        ({"penalty": "none", "lam": 1}, "lam must be 0"),
        ({"mean": "all"}, "mean must"),
        ({"terms": ["tides"]}, "terms must"),
        ({"season": 1}, "season must"),
        ({"lags": 10**6}, "lags must"),
        ({"transition": "log"}, "transition must"),
        ({"jumps": 3.5}, "jumps must"),
        ({"sigma": np.ones((4, 4))}, "sigma must be invertible"),
        ({"sigma": [1, 2]}, "sigma must have shape"),
        ({"continuous": np.zeros((5, 4))}, "continuous must have shape"),
        ({"continuous": np.zeros((99, 4)), "time": np.arange(100.0)[::-1] ** 2}, "continuous needs"),
        ({"forbid": np.zeros((3, 3), bool)}, "forbid must be a boolean mask"),
        ({"free": [("x", 0)]}, "free must be one of"),
        ({"free": [(1, 0)], "forbid": [(1, 0)]}, "forbid and free both"),
    ],
)
def test_bad_options_are_named(path, options, message):
    with pytest.raises(ValueError, match=message):
        cvxou.fit(path[:100], **options)
