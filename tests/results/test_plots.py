from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.patches import FancyArrowPatch

import cvxou
from cvxou import plots
from cvxou.estimation.model import Model
from cvxou.results.figures.canvas import UP
from cvxou.results.figures.structure import MAX_NAMES
from cvxou.simulation import CompoundPoisson

matplotlib.use("agg")

TRUTH = np.array([[1.0, 0, 0], [-1.5, 1, 0], [0, 0, 1]])
NAMES = [r"$\oops{$", "_hidden", "a" * 60]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def data():
    path, _ = cvxou.simulate(TRUTH, 25_000, 0.02, jumps=CompoundPoisson(0.05, 3), seed=0)
    return pd.DataFrame(path, columns=NAMES)


@pytest.fixture(scope="module")
def fitted(data):
    return cvxou.fit(data, dt=0.02)


def with_drift(fitted, drift):
    d = len(drift)
    model = Model.plain(drift, np.eye(d), np.zeros(d), 0.02)
    recent = replace(fitted.recent, values=np.zeros((len(fitted.recent.steps), d)))
    bare = {"uncertainty": None, "evidence": None, "recent": recent}
    return replace(fitted, names=tuple(f"s{k}" for k in range(d)), model=model, **bare)


def arrows(axis):
    return [patch for patch in axis.get_children() if isinstance(patch, FancyArrowPatch)]


@pytest.mark.parametrize(
    ("name", "count"), [("heatmap", 1), ("network", 1), ("penalty_path", 2), ("series", 1), ("forecast", 3)]
)
def test_each_plot_draws_on_given_axes_and_keeps_names_as_text(fitted, data, name, count):
    figure, given = pyplot.subplots(count)
    returned = getattr(plots, name)(fitted, *([data] if name in ("series", "forecast") else []), ax=given)
    figure.canvas.draw()  # would raise if the first name were taken for mathematics
    assert list(np.ravel(returned)) == list(np.ravel(given))
    assert any(r"\$\oops{\$" in text.get_text() for text in figure.findobj(matplotlib.text.Text))


def test_the_heat_map_shows_the_truth_on_the_same_scale(fitted):
    estimate, truth = (axis.images[0] for axis in plots.heatmap(fitted, TRUTH))
    assert np.array_equal(estimate.get_array().filled(0), fitted.drift)
    assert np.array_equal(truth.get_array().filled(0), TRUTH)
    assert estimate.get_clim() == truth.get_clim()


def test_an_arrow_runs_from_source_to_target(fitted):
    axis = plots.network(with_drift(fitted, TRUTH))
    (arrow,) = arrows(axis)
    axis.figure.canvas.draw()
    source, target = axis.collections[0].get_offsets()[:2]
    tail = arrow.get_path().vertices[0]
    assert np.linalg.norm(tail - source) < 0.1 < np.linalg.norm(tail - target)
    assert to_hex(arrow.get_edgecolor()) == UP


def test_many_series_stay_legible(fitted):
    large = with_drift(fitted, cvxou.random_drift(401, edges_per_row=2, seed=0))
    network, heatmap = plots.network(large), plots.heatmap(large)
    assert len(arrows(network)) == 80
    assert "of 802 edges" in network.get_title()
    assert len(heatmap.get_xticks()) <= MAX_NAMES
    assert heatmap.images[0].get_array().min() == large.drift.min()


def test_no_edges(fitted):
    assert plots.network(with_drift(fitted, np.eye(50))).get_title() == "No edges"


def test_jumps_are_marked_where_they_land(fitted, data):
    line, marks = plots.series(fitted, data, [NAMES[1]], dt=0.02).lines
    assert marks.get_xdata() == pytest.approx(0.02 * fitted.jumps.rows[fitted.jumps.series == 1])
    assert 0 < len(marks.get_xdata()) < len(line.get_xdata()) < 11_000


def test_the_fan_starts_where_the_data_end(hourly):
    longer = hourly.simulate(100, seed=0)
    future, past = plots.forecast(hourly, longer, ["river"], steps=4).lines
    assert np.array_equal(past.get_ydata(), longer["river"][-12:])
    assert past.get_xdata()[-1] == future.get_xdata()[0] == longer.index[-1]
    wanted = hourly.forecast(4, start=longer).mean["river"]
    assert future.get_ydata() == pytest.approx([longer["river"].iloc[-1], *wanted])
    assert list(future.get_xdata()[1:]) == list(wanted.index)


def test_a_plot_that_leaves_series_out_says_so(fitted):
    assert len(plots.forecast(with_drift(fitted, np.eye(12)), steps=2)) == 12
    assert "The first 12 of 13 series" in [
        a.get_title("right") for a in plots.forecast(with_drift(fitted, np.eye(13)))
    ]


def test_links_are_drawn_and_weak_edges_are_dashed(hourly):
    assert len(arrows(plots.network(hourly))) == 4
    assert [arrow.get_linestyle() for arrow in arrows(plots.network(hourly, links=False))] == ["--", "-"]


def test_the_diagnostics_show_memory_that_the_model_lacks(hourly, altered):
    remembering = altered(hourly, coef=np.c_[hourly.drift, -5 * np.eye(3)])
    data = remembering.simulate(2000, seed=0)
    wrong, right = (plots.diagnostics(fit, data)[0].lines[-2].get_ydata()[0] for fit in (hourly, remembering))
    assert abs(right) < 0.05 < 0.4 < wrong


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fitted: plots.heatmap(fitted, np.eye(2)), "truth must have shape"),
        (lambda fitted: plots.heatmap(fitted, TRUTH, ax=pyplot.gca()), "ax must hold 2"),
        (lambda fitted: plots.penalty_path(replace(fitted, validation=None)), "no penalty path"),
        (lambda fitted: plots.forecast(fitted, names=["other"]), "names must"),
        (lambda fitted: plots.series(fitted, fitted.simulate(50, seed=0).to_numpy()), "too few rows"),
    ],
)
def test_bad_input_is_named(fitted, call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted)
