"""Ablations. Each measure is under its limit, and goes over it when its mechanism is switched off."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import cvxou
from cvxou.estimation import (
    debiasing,
    filter,
    likelihood,
    noise,
    prior,
    ranking,
    uncertainty,
)
from cvxou.estimation.persistence import Persistence
from cvxou.estimation.sample import Check, Sample
from cvxou.estimation.short_paths import StationaryStart
from cvxou.estimation.terms import correlation


def paths(drift, rows, dt, seeds, **options):
    return [cvxou.simulate(drift, rows, dt, seed=seed, **options).path for seed in range(seeds)]


def error(data, drift, dt):
    return np.mean([np.linalg.norm(cvxou.fit(x, dt).drift - drift) for x in data]) / np.linalg.norm(drift)


def walks(seeds=10, shape=(300, 15)):
    return [np.random.default_rng(seed).normal(size=shape).cumsum(axis=0) for seed in range(seeds)]


def under_correlated_noise(systems):
    drift = systems.drift(0)
    return error(paths(drift, 2000, 0.05, 3, sigma=np.linalg.cholesky(0.95 + 0.05 * np.eye(10))), drift, 0.05)


def with_few_rows_for_the_noise(systems):
    drift = systems.drift(0, 40)
    return np.mean(
        [np.abs(cvxou.fit(x, 0.5).noise_cov - np.eye(40)).mean() for x in paths(drift, 120, 0.5, 3)]
    )


def of_sparse_drifts(systems):
    drift = systems.drift(0, 20)
    return error(paths(drift, 3000, 0.1, 2), drift, 0.1)


def of_equal_rates(systems):
    return error(paths(np.eye(30), 600, 0.1, 3), np.eye(30), 0.1)


def short_panels(systems):
    x = paths(systems.drift(0, 5), 19_999, 0.3, 4)
    return [part.reshape(500, 40, 5)[:, :4] + np.random.default_rng(0).normal(size=(500, 1, 5)) for part in x]


def in_short_panels(systems):
    return error(short_panels(systems), systems.drift(0, 5), 0.3)


def in_panels_that_start_far_out(systems):
    rng, drift = np.random.default_rng(0), systems.drift(0, 4)
    x = [cvxou.simulate(drift, 7, 0.2, start=rng.normal(0, 1.5, 4), seed=rng).path for _ in range(400)]
    return error([np.array(x) + rng.normal(size=(400, 1, 4))], drift, 0.2)


def of_the_unpenalised_rates(systems):
    fits = (cvxou.fit(x, 0.5) for x in paths(np.eye(15), 150, 0.5, 10))
    return abs(np.mean([fit.uncertainty.estimate.diagonal() for fit in fits]) - 1)


def of_a_walks_rate_of_zero(systems):
    limits = np.array([cvxou.fit(x).confint(0.95) for x in walks()])
    return np.mean(limits[:, 0].diagonal(0, 1, 2) > 0)


def chosen_among_walks(systems):
    return np.mean([len(cvxou.fit(x).edges()) for x in walks()])


def when_the_noise_follows_a_source(systems):
    """Series 1 is noisy when series 0 is far out."""
    rng, missed = np.random.default_rng(0), []
    for _ in range(40):
        source = lfilter([1], [1, -0.5], rng.normal(size=1500))
        target = lfilter([1], [1, -0.5], rng.normal(size=1500) * np.abs(np.roll(source, 1)))
        low, high = cvxou.fit(np.c_[source, target], jumps=False, lags=1).confint(0.8)
        missed.append(not low[1, 0] < 0 < high[1, 0])
    return np.mean(missed)


def factor_model(seed):
    """A common factor that each series feels at two lags, and five strong edges."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(4000, 1))
    x = (
        rng.normal(size=(4000, 20))
        + common * rng.uniform(0.5, 1.5, 20)
        + np.roll(common, 1) * rng.normal(size=20)
    )
    x[1:, 5:10] += 0.9 * x[:-1, :5]
    return cvxou.fit(x, terms=())


def sure_despite_a_missing_factor(systems):
    return len(factor_model(0).edges(fdr=0.05))


def chosen_despite_a_missing_factor(systems):
    return len(factor_model(0).edges())


def forecasting_a_common_level(systems):
    """Twelve noisy views of one series."""
    rng, ratios = np.random.default_rng(0), []
    for _ in range(6):
        common = lfilter([1], [1, -0.6], rng.normal(size=(2400, 1)), axis=0)
        x = common + 0.4 * lfilter([1], [1, -0.1], rng.normal(size=(2400, 12)), axis=0)
        ratios.append(np.mean((cvxou.fit(x[:400], terms=()).predict(x)[400:-1] - x[401:]) ** 2))
    return np.mean(ratios)


def forecasting_after_bad_values(systems):
    x = paths(np.eye(3), 6000, 0.05, 1)[0]
    spoilt = x + 15 * (np.random.default_rng(0).random(x.shape) < 0.005)
    spoilt = pd.DataFrame(spoilt, pd.date_range("2000", periods=len(x)))
    return np.mean((cvxou.fit(spoilt[:3000]).predict(spoilt).to_numpy()[3000:-1] - x[3001:]) ** 2)


def when_jumps_are_passed_on(systems):
    x = paths([[1.0]], 10_000, 0.02, 1, jumps=cvxou.simulation.CompoundPoisson(1, 2))[0]
    both = np.c_[x[1:], x[:-1] + np.random.default_rng(0).normal(0, 0.01, (10_000, 1))]
    return np.abs(cvxou.fit(both, terms=()).predict(both)[:, 1] - both[:, 0]).mean()


def ranking_a_hubs_edges(systems):
    drift = np.eye(40)
    drift[2:22, 0] = drift[20:, 1] = 0.4
    off, missed = ~np.eye(40, dtype=bool), []
    for x in paths(drift, 400, 0.25, 3):
        missed.append(np.mean(drift[off][np.argsort(-cvxou.fit(x).edge_scores()[off])[:40]] == 0))
    return np.mean(missed)


def _unfiltered(self, model, scale, lengths, spread=None, build=filter.Filter.__init__):
    build(self, replace(model, outlier_shares=0 * model.outlier_shares), scale, lengths, spread)


def _unpooled(scores, errors, bias):
    return np.minimum(bias / scores, scores)


def _diagonal(covariance, errors):
    return np.diag(covariance.diagonal())


def _ones(matrix, *rest):
    return np.ones_like(matrix)


ABLATIONS = {
    "noise correlations": (under_correlated_noise, 0.3, noise, "shrunk", _diagonal),
    "their shrinkage": (with_few_rows_for_the_noise, 0.01, noise, "shrunk", lambda cov, errors: cov),
    "spike and slab": (of_sparse_drifts, 0.13, prior, "adaptive_weights", lambda *given: given[3].pattern),
    "pooled rates": (of_equal_rates, 0.13, prior, "_rate_weights", _unpooled),
    "stationary start": (in_short_panels, 0.35, StationaryStart, "holds", lambda *_: False),
    "Nickell's bias": (in_panels_that_start_far_out, 0.15, likelihood, "adjustment", lambda *_: 0.0),
    "Pope's bias": (of_the_unpenalised_rates, 0.15, debiasing, "pope_bias", lambda m, *_: 0 * m.diffusion),
    "Dickey-Fuller bias": (of_a_walks_rate_of_zero, 0.06, Persistence, "bias", lambda self, t: 0.0),
    "spurious relations": (
        chosen_among_walks,
        1,
        Persistence,
        "spurious",
        property(lambda _: np.ones((15, 15))),
    ),
    "sandwich variance": (when_the_noise_follows_a_source, 0.28, uncertainty, "_sandwich", lambda *_: 1.0),
    "empirical null, tests": (sure_despite_a_missing_factor, 10, uncertainty, "null_variance", _ones),
    "empirical null, prior": (chosen_despite_a_missing_factor, 120, prior, "null_variance", _ones),
    "common moves": (forecasting_a_common_level, 1.25, correlation, "check", lambda _: Check()),
    "doubted spikes": (forecasting_after_bad_values, 0.2, filter.Filter, "__init__", _unfiltered),
    "filled-in leverage": (when_jumps_are_passed_on, 0.01, Sample, "shown", lambda self: np.ones(self.size)),
    "learned ranking": (ranking_a_hubs_edges, 0.35, ranking, "expit", lambda odds: 0 * odds),
}


@pytest.mark.parametrize("name", ABLATIONS)
def test_a_mechanism_is_needed(systems, monkeypatch, name):
    measure, limit, owner, attribute, off = ABLATIONS[name]
    assert measure(systems) < limit
    monkeypatch.setattr(owner, attribute, off)
    assert measure(systems) > limit


def test_a_same_step_link_is_directed_only_if_the_noise_shows_how():
    rng = np.random.default_rng(0)
    for draw, directed in ((rng.exponential, True), (rng.laplace, True), (rng.normal, False)):
        shocks = draw(size=(4000, 3))
        shocks[:, 0] -= 0.7 * shocks[:, 2]
        fit = cvxou.fit(lfilter([1], [1, -0.5], shocks, axis=0))
        link = fit.links().iloc[0]
        assert {link.source, link.target} == {"x0", "x2"} and link.directed == directed
        if directed:
            assert link.source == "x2" and fit.edge_scores(same_step=True).argmax() == 2
