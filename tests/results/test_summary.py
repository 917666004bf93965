from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from cvxou.estimation.records import Finding
from cvxou.results.inference import q_values


def words(fit):
    return " ".join(fit.summary().split())


def test_intervals_are_students_t_around_the_unpenalised_estimate(fit):
    low, high = fit.confint(0.9)
    assert (low[1, 0], high[1, 0]) == pytest.approx(stats.t.interval(0.9, 50, -0.79, 0.1))
    assert np.isnan(low[1, 2])


def test_edges_spell_out_sign_and_direction(fit):
    edges = fit.edges()
    assert edges[["source", "effect", "target", "weight"]].to_numpy().tolist() == [
        ["rain", "pushes up", "river", -0.8],
        ["river", "pushes down", "price", 0.5],
    ]
    p_values = 2 * stats.t.sf([7.9, 0.51 / 0.25], 50)
    assert edges["p_value"].to_numpy() == pytest.approx(p_values)
    assert edges["q_value"].to_numpy() == pytest.approx(p_values * 6 / [1, 2])
    assert list(fit.edges(fdr=0.05)["source"]) == ["rain"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=20))
def test_q_values_agree_with_scipy(values):
    p_values = np.array(values)
    wanted = stats.false_discovery_control(np.nan_to_num(p_values, nan=1))
    np.testing.assert_allclose(
        q_values(p_values, len(values)), np.where(np.isnan(values), np.nan, wanted), atol=1e-12
    )


def test_without_uncertainty_it_says_why(fit):
    bare = replace(fit, uncertainty=None)
    assert bare.edges()["p_value"].isna().all()
    assert "too few steps" in bare.edges()["note"][0]
    assert "None can be tested" in words(bare)
    for call in (bare.confint, lambda: bare.edges(fdr=0.1)):
        with pytest.raises(ValueError, match="too few steps"):
            call()


def test_tables_carry_names(fit):
    assert fit.drift_table().loc["river", "rain"] == -0.8
    assert fit.noise_correlation().loc["rain", "river"] == pytest.approx(0.3 / 0.45**0.5)
    assert fit.series_table().loc["river", "own_half_life"] == pytest.approx(np.log(2) / 2)
    assert fit.jump_table().loc[1].tolist() == ["2024-01-10", "rain", 3.5]


def test_the_summary_holds_the_findings(fit):
    for phrase in (
        "rain pushes up river",
        "9.00%",
        "7.00%",
        "random walk",
        "Stable",
        "lam = 0.25 (given)",
        "covers the last convex problem",
        "river moves with rain",
        "Time is in days.",
        "2024-01-10",
    ):
        assert phrase in words(fit)
    assert repr(fit) == fit.summary()


def test_the_summary_gives_bad_news_plainly(fit, altered):
    quiet = replace(fit.uncertainty, p_values=np.full((3, 3), 0.5))
    assert "No series is seen to drive" in words(replace(altered(coef=np.eye(3)), uncertainty=quiet))
    assert "Not stable: 1 of 3" in words(altered(coef=np.diag([1.0, -1, 1])))
    assert "too short" in words(replace(fit, validation=None))
    assert "mean reversion in price" in words(replace(fit, reverting=np.array([True, True, False])))
    for skill, diagonal, phrase in [(-0.1, -0.01, "better than a random walk"), (0.1, 0.2, "do not improve")]:
        validation = replace(fit.validation, skill=skill, diagonal_skill=diagonal)
        assert phrase in words(replace(fit, validation=validation))


def test_a_significant_edge_that_was_not_chosen_is_named(altered):
    said = words(altered(coef=np.eye(3)))
    assert "significant at a false discovery rate of 5%: rain to river" in said
    assert "No series is seen" not in said


def test_a_failed_diagnostic_comes_first_and_each_term_has_a_line(fit):
    findings = (
        Finding("periodogram", 1.0, 0.5, "season", "A season of 24 steps.", False),
        Finding("autocorrelation", 9.0, 1e-9, "", "The standard errors allow for it.", True),
    )
    found = replace(fit, findings=findings)
    assert found.terms == ("season",)
    assert words(found).startswith(
        "Caution: the model fails 1 diagnostic autocorrelation: The standard errors"
    )
    assert "season: A season of 24 steps." in words(found)
    assert found.diagnostics()[["test", "result", "term"]].to_numpy().tolist() == [
        ["autocorrelation", "failed", ""],
        ["periodogram", "passed", "season"],
    ]
    assert fit.terms == ()


def test_a_link_has_a_direction_only_with_evidence(fit):
    assert fit.links()[["source", "effect", "target", "directed"]].to_numpy().tolist() == [
        ["river", "moves with", "rain", True],
        ["river", "moves against", "price", False],
    ]
    every = fit.links(fdr=None)
    assert every["q_value"].to_numpy() == pytest.approx(stats.false_discovery_control(every["p_value"]))
    assert not every["directed"][2]
    lagged, same_step = fit.edge_scores(), fit.edge_scores(same_step=True)
    assert lagged[1, 0] > lagged[2, 1] > lagged[0, 2] > lagged[0, 0] == 0
    assert same_step[0, 1] > same_step[2, 1] > same_step[0, 2]


def test_a_delay_is_shown_only_if_there_is_one(fit):
    late = replace(fit, evidence=replace(fit.evidence, delays=np.full((3, 3), 3)))
    assert list(late.edges()["delay"]) == [3, 3]
    assert "delay" in words(late)
    assert "delay" not in words(fit)


def test_inputs_have_effects_and_errors(driven):
    first = driven.input_effects().iloc[0]
    assert list(first[["input", "effect", "target", "push"]]) == ["heat", "pushes up", "price", 3]
    assert (first["low"], first["high"]) == pytest.approx(stats.t.interval(0.95, 50, 3, 0.5))
    assert first["same_step"] == pytest.approx(driven.impulse_response("heat").loc[0, "price"])
    assert "heat pushes up price" in words(driven)


def test_the_interval_of_a_fast_rate_is_open_above(altered):
    _, high = altered(fast_rates=np.array([0, 30.0, 0])).confint()
    assert np.argwhere(np.isinf(high)).tolist() == [[1, 1]]


def test_names_stay_text(fit):
    odd = replace(fit, names=("<b>a</b>", "$x$", "\x1b[2J\n"), notes=("<i>left out</i>",))
    page = odd._repr_html_()
    assert "&lt;b&gt;a" in page
    assert not any(raw in page for raw in ("<b>", "<i>", "$x$"))
    assert "\x1b" not in odd.summary()
