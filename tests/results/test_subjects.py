"""The random-effects model, on sums that are drawn from their known law."""

from dataclasses import replace

import numpy as np
import pytest

import cvxou
from cvxou.estimation.records import Finding, PathSums

GRAM = np.array([[1.0, 0.5, 0], [0.5, 1, 0.3], [0, 0.3, 1]])


def group(fit, rng, scatter, time, shift=0.0, count=25):
    """A fit to subjects who were each seen for about so long, and their true drifts."""
    drifts = fit.drift + shift + scatter * rng.standard_normal((count, 3, 3))
    grams = GRAM * time * rng.uniform(0.5, 1.5, (count, 1, 1))
    cross = (drifts - fit.drift) @ grams + rng.standard_normal((count, 3, 3)) @ np.linalg.cholesky(grams).mT
    pooled = fit.drift + cross.sum(axis=0) @ np.linalg.inv(grams.sum(axis=0))
    fit = replace(fit, uncertainty=replace(fit.uncertainty, estimate=pooled))
    sums = PathSums(grams, cross - cross.mean(axis=0), np.ones((count, 3)), np.full(count, 100))
    return replace(fit, path_sums=sums, path_names=tuple(map(str, range(count)))), drifts


@pytest.mark.parametrize(("scatter", "time"), [(0.2, 30), (0.2, 200), (0.5, 5)])
def test_shrinking_beats_separate_and_pooled_fits(fit, scatter, time):
    found, drifts = group(fit, np.random.default_rng(0), scatter, time, count=100)
    table = found.subjects()
    assert table.iloc[12][["subject", "source", "target"]].tolist() == ["1", "rain", "river"]
    separate = fit.drift + found.path_sums.cross @ np.linalg.inv(found.path_sums.gram)
    ours = table["weight"].to_numpy().reshape(drifts.shape)
    errors = [np.mean((guess - drifts) ** 2) for guess in (ours, separate, fit.drift)]
    assert errors[0] < 0.95 * min(errors[1:])


def test_compare_keeps_its_error_rate_and_finds_a_real_difference(fit):
    rng, shift, false, true = np.random.default_rng(1), np.zeros((3, 3)), [], []
    shift[2, 0] = 0.5
    for _ in range(100):
        a, b, moved = (group(fit, rng, 0.2, 50, change)[0] for change in (0, 0, shift))
        false.append(len(cvxou.compare(a, b, fdr=0.05)) > 0)
        first = cvxou.compare(moved, b).iloc[0]
        true.append((first["source"], first["target"], first["q_value"] <= 0.05) == ("rain", "price", True))
    assert np.mean(false) <= 0.1
    assert np.mean(true) >= 0.9
    assert first["weight"] == pytest.approx(0.5, abs=0.2)


def test_rates_that_are_already_averaged_are_not_corrected_twice(fit):
    pooled, _ = group(fit, np.random.default_rng(4), 0.2, 50)
    averaged = replace(pooled, findings=(Finding("paths", 2.0, 0.5, "subjects", "", False),))
    rates = cvxou.compare(averaged, pooled).query("source == target").set_index("source").loc[list(fit.names)]
    assert rates["weight_a"].to_numpy() == pytest.approx(pooled.uncertainty.estimate.diagonal())
    assert (rates["weight"] != 0).all()


def test_a_difference_in_memory_is_noted(fit, altered):
    a, _ = group(fit, np.random.default_rng(5), 0.2, 50)
    assert "note" not in cvxou.compare(a, a)
    assert "same lags" in cvxou.compare(a, altered(a, coef=np.c_[a.drift, -np.eye(3)]))["note"][0]


def test_groups_are_matched_by_name(fit):
    a, _ = group(fit, np.random.default_rng(2), 0.2, 50)
    table = cvxou.compare(a, replace(a, names=a.names[::-1])).set_index(["source", "target"])
    assert table.loc[("rain", "river"), "weight_a"] == table.loc[("price", "river"), "weight_b"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, one: one.subjects(), "a path for each subject"),
        (lambda a, one: cvxou.compare(a, one), "fit_b must have a path for each subject"),
        (
            lambda a, one: cvxou.compare(a, replace(a, names=("rain", "river", "cost"))),
            "only one has cost, price",
        ),
        (lambda a, one: cvxou.compare(a, replace(a, unit="hour")), "unit of time"),
        (lambda a, one: cvxou.compare(a, a.drift), "two results"),
    ],
)
def test_bad_input_is_named(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(group(fit, np.random.default_rng(3), 0.2, 50)[0], fit)
