from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.linalg import expm

import cvxou
from cvxou.data import Clock

MEAN = np.array([11.0, 19, 32])
ROWS = np.array([[12.0, 18, 33], [9, 21, 30]])


def from_the_start(fit, rows):
    return fit.simulate(rows, seed=0).iloc[1:]


def test_predict_returns_what_it_was_given(fit):
    wanted = fit.predict(ROWS)
    frame = pd.DataFrame(ROWS, index=["a", "b"], columns=fit.names).iloc[:, ::-1].assign(note="text")
    labelled = pd.DataFrame(wanted, index=["a", "b"], columns=fit.names)
    pd.testing.assert_frame_equal(fit.predict(frame), labelled)
    pd.testing.assert_series_equal(fit.predict(frame.loc["b"]), labelled.loc["b"], check_names=False)
    assert fit.predict(list(ROWS[0])) == pytest.approx(wanted[0])
    assert fit.predict(ROWS[:0]).shape == fit.predict(frame[:0]).shape == (0, 3)
    polars = fit.predict(pl.DataFrame(ROWS[:, ::-1], fit.names[::-1], orient="row"))
    assert polars.columns == list(fit.names)
    assert polars.to_numpy() == pytest.approx(wanted)


def test_a_missing_value_spoils_only_what_it_drives(fit):
    frame = pd.DataFrame([[12, None, 33]], columns=fit.names, dtype="Int64")
    assert fit.predict(frame).isna().to_numpy().tolist() == [[False, True, True]]
    masked = np.ma.masked_equal([[12, -999, 33]], -999)
    for rows in (masked, list(masked)):
        assert np.isnan(fit.predict(rows)).tolist() == [[False, True, True]]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(8),
        pd.RangeIndex(100, 180, 10),
        pd.Index(np.arange(8) + 3),
        pd.Index(np.arange(8) / 4, name="time"),
        pd.Index(1990 + 5 * np.arange(8), name="year"),
        pd.date_range("2024-01-31", periods=8, freq="ME"),
        pd.bdate_range("2024-01-01", periods=8),
        pd.date_range("2024-03-30 22:00", periods=8, freq="h", tz="Europe/Paris"),
        pd.period_range("2024Q1", periods=8, freq="Q"),
        pd.timedelta_range(0, periods=8, freq="2s"),
    ],
)
def test_a_forecast_carries_the_label_that_it_is_for(fit, index):
    frame = pd.DataFrame(np.tile(ROWS, (4, 1)), index, fit.names)
    assert list(fit.predict(frame[:6], steps=2).index) == list(index[2:])


def test_times_set_the_length_of_each_step(hourly):
    times = pd.to_datetime(["2024-02-01 00:00", "2024-02-01 00:03", "2024-02-01 05:03"])
    frame = pd.DataFrame([*ROWS, ROWS[0]], times, hourly.names)
    wanted = [
        MEAN + expm(-h * hourly.drift) @ (x - MEAN)
        for h, x in zip([0.005, 0.5, 0.1], frame.values, strict=True)
    ]
    found = hourly.predict(frame)
    assert found.to_numpy() == pytest.approx(np.array(wanted))
    assert list(found.index) == [*times[1:], pd.Timestamp("2024-02-01 06:03")]
    pd.testing.assert_frame_equal(hourly.predict(frame[::-1])[::-1], found)
    assert hourly.predict(frame.iloc[2]).name == found.index[2]


def test_an_hourly_fit_is_scored_on_the_real_minutes(hourly, altered):
    fine = altered(dt=0.005, shock_cov=hourly.model.shock_cov / 20, shocks=hourly.model.shocks / 20**0.5)
    fine = replace(fine, clock=Clock(0.005))
    x = fine.simulate(3000, seed=0).to_numpy()
    frame = pd.DataFrame(x, pd.date_range("2024-03-01", periods=len(x), freq="3min"), hourly.names)
    assert hourly.score(frame) == pytest.approx(fine.score(x), abs=1e-6)
    format_1 = replace(hourly, clock=Clock(0.1, "hour"), unit="hour", evidence=None)
    minutes = frame.set_axis(pd.date_range("2024-03-01", periods=len(x), freq="18s"))
    assert format_1.score(minutes) == pytest.approx(fine.score(x), abs=1e-6)
    assert hourly.score(x) < fine.score(x) - 0.02


def test_forecasts_are_dated_and_go_on_from_a_history(hourly, tmp_path):
    assert list(hourly.forecast(2).low.index) == list(pd.date_range("2024-01-02 13:00", periods=2, freq="h"))
    history = from_the_start(hourly, 30)
    history.to_csv(tmp_path / "history.csv")
    for start in (
        history,
        history.reset_index(),
        pl.from_pandas(history.reset_index()),
        tmp_path / "history.csv",
    ):
        found = hourly.forecast(4, start=start).mean
        assert found.index[-1] == history.index[-1] + pd.Timedelta(hours=4)
        assert found.iloc[-1].to_numpy() == pytest.approx(hourly.predict(history, 4).iloc[-1].to_numpy())
    assert list(hourly.forecast(2, start=ROWS).mean.index) == [1, 2]


def test_every_term_is_used_and_no_later_row(rich):
    data = from_the_start(rich, 3000)
    errors = (data - rich.predict(data)).dropna()[20:]
    assert (errors.var() < 1.2 * rich.model.shock_cov.diagonal()).all()
    for x in (data, data.to_numpy()):
        whole, part = (np.asarray(rich.predict(rows, steps=5)) for rows in (x, x[:700]))
        assert part == pytest.approx(whole[:700])
        assert rich.forecast(5, start=x[:700]).mean.iloc[-1].to_numpy() == pytest.approx(whole[699])


@pytest.mark.parametrize("offset", [24, 31, 36])
def test_rows_with_no_times_find_their_own_phase(seasonal, hourly, offset):
    data = from_the_start(seasonal, 400)[offset:]
    x, timed = data.to_numpy(), seasonal.predict(data, steps=6).to_numpy()

    def error(forecasts):
        return np.mean((forecasts[12:-6] - x[18:]) ** 2)

    assert error(seasonal.predict(x, steps=6)) < 1.1 * error(timed) < 0.2 * error(hourly.predict(x, steps=6))
    alone = np.array([seasonal.predict(row, steps=6) for row in x])
    assert error(alone) < 0.6 * error(hourly.predict(x, steps=6))


def test_rows_with_no_times_find_the_trend_and_the_shift(rich):
    data = from_the_start(rich, 3000)
    x = data.to_numpy()
    timed, bare = (np.mean((np.asarray(rich.predict(rows, 10))[:-10] - x[10:]) ** 2) for rows in (data, x))
    assert bare < 1.2 * timed


@pytest.fixture(scope="module")
def each(fit, altered):
    found = altered(path_centres=fit.model.centre + [[-50], [50]])
    return replace(found, path_names=("north", "south"), recent=replace(fit.recent, paths=np.array([1])))


def test_each_path_keeps_its_own_level(fit, each):
    assert each.predict(ROWS - 50, path="north") == pytest.approx(fit.predict(ROWS) - 50)
    assert each.forecast(300, draws=1).mean.loc[300].to_numpy() == pytest.approx(MEAN + 50)
    frame = pd.DataFrame(np.r_[ROWS + 50, ROWS - 50], columns=fit.names).assign(
        site=["south"] * 2 + ["north"] * 2
    )
    assert each.predict(frame).to_numpy() == pytest.approx(
        np.r_[fit.predict(ROWS) + 50, fit.predict(ROWS) - 50]
    )


def test_a_new_path_has_its_level_inferred(each, altered):
    fit, each = altered(velocity=np.zeros(3)), altered(each, velocity=np.zeros(3))
    x = fit.simulate(2000, seed=0).to_numpy()
    assert each.score(x + 30) == pytest.approx(fit.score(x), abs=0.02)
    assert np.abs(each.predict(x + 30) - 30 - fit.predict(x))[200:].mean() < 0.25


def test_a_path_far_from_the_fitted_ones_is_believed(fit, altered):
    fit = altered(velocity=np.zeros(3))
    alike = replace(altered(fit, path_centres=fit.model.centre + [[-0.1], [0.1]]), path_names=("a", "b"))
    x = fit.simulate(300, seed=0).to_numpy()
    assert alike.score(x + 100) == pytest.approx(fit.score(x), abs=0.05)


def test_bands_allow_for_an_unknown_phase(seasonal):
    x = from_the_start(seasonal, 150).to_numpy()
    bands = [seasonal.forecast(3, start=row, draws=300) for row in x[:-3]]
    low, high = (np.array([band[end].loc[3] for band in bands]) for end in (1, 2))
    assert np.mean((low <= x[3:]) & (x[3:] <= high)) == pytest.approx(0.9, abs=0.07)


def test_the_season_moves_on_over_a_holiday():
    days = pd.bdate_range("2020-01-06", periods=600)
    weekly = 5 * np.cos(2 * np.pi * days.day_of_week.to_numpy()[:, None] / 5)
    data = pd.DataFrame(cvxou.simulate(np.eye(2), 599, 0.2, seed=0).path + weekly, days, ["a", "b"])
    found, open_days = cvxou.fit(data, season=5), data.drop(days[7::23])
    errors = (open_days - found.predict(open_days)).loc[days[8::23]]
    assert np.sqrt(np.mean(errors**2)) < 0.8


def test_dated_rows_doubt_a_spike_as_a_forecast_does(hourly, altered):
    doubting, data = altered(hourly, outlier_shares=np.full(3, 0.9)), from_the_start(hourly, 30)
    data.iloc[-1, 1] += 50
    found = doubting.predict(data).iloc[-1]
    assert found.to_numpy() == pytest.approx(doubting.forecast(1, start=data).mean.iloc[0].to_numpy())
    assert found["river"] < hourly.predict(data).iloc[-1]["river"] - 25
    assert doubting.predict(data.to_numpy()) == pytest.approx(hourly.predict(data.to_numpy()))


def test_inputs_push_forecasts(driven):
    plain, hot = (driven.forecast(200, inputs=np.full(200, heat)) for heat in (5.0, 6.0))
    assert (hot.mean - plain.mean).loc[200].to_numpy() == pytest.approx([0, 0, 3 / 1.5], abs=1e-6)
    unknown = driven.forecast(200)
    assert unknown.mean.loc[200].to_numpy() == pytest.approx(MEAN, abs=1e-6)
    assert (unknown.high - unknown.low).loc[200, "price"] > 1.5 * (hot.high - hot.low).loc[200, "price"]

    course = np.full(6, 5.0)
    pulse = driven.forecast(6, inputs=course + np.eye(6)[0]).mean - driven.forecast(6, inputs=course).mean
    assert driven.impulse_response("heat", 5).to_numpy() == pytest.approx(pulse.to_numpy())
    rows = driven.recent.values
    assert driven.predict(rows, 3)[-1] == pytest.approx(unknown.mean.loc[3].to_numpy())
    assert driven.predict(rows[:, :3], inputs=rows[:, 3]) == pytest.approx(driven.predict(rows))
    for call in (lambda: driven.predict(ROWS), lambda: driven.forecast(5, inputs=[1.0, 2])):
        with pytest.raises(ValueError, match="inputs"):
            call()


def test_dated_inputs_are_matched_by_date(driven, hourly):
    dated = replace(driven, clock=hourly.clock)
    heat = pd.Series(np.arange(30.0), pd.date_range("2024-01-01", periods=30, freq="h"))
    assert dated.forecast(3, inputs=heat[::-1]).mean.equals(dated.forecast(3, inputs=[15.0, 16, 17]).mean)
    with pytest.raises(ValueError, match="from 2024-01-01 15:00"):
        dated.forecast(3, inputs=heat[16:])


def test_a_history_must_have_an_order(rich):
    rows = from_the_start(rich, 5)
    with pytest.raises(ValueError, match="x cannot be put in time order, because the time .* is repeated$"):
        rich.predict(pd.concat([rows, rows]).sort_index())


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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.predict(np.ones((2, 4))), "x must have shape"),
        (lambda fit: fit.predict([1, np.inf, 1]), "infinity"),
        (lambda fit: fit.predict(pd.DataFrame({"rain": [1]})), "river, price"),
        (lambda fit: fit.predict(ROWS, path="east"), "path must"),
        (lambda fit: fit.predict(ROWS, steps=0), "steps must"),
        (lambda fit: fit.forecast(0), "steps must"),
        (lambda fit: fit.forecast(10**9), "steps times"),
        (lambda fit: fit.forecast(level=95), "level must"),
        (lambda fit: fit.forecast(start=[1, np.nan, 1]), "start must have a value of river"),
        (lambda fit: fit.forecast(inputs=np.ones(10)), "this fit has none"),
        (lambda fit: fit.impulse_response("snow"), "source must be one of rain"),
        (lambda fit: fit.score(np.arange(20.0).reshape(10, 2) ** 2), "data must"),
    ],
)
def test_bad_input_is_named(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)
