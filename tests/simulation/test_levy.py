"""Each law against its characteristic function: alone, in a step, and in a stationary start."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad_vec
from scipy.linalg import expm

from cvxou.simulation import (
    CompoundPoisson,
    LevyProcess,
    LevySum,
    NormalInverseGaussian,
    Stable,
    VarianceGamma,
    simulate,
)

DRIFT = np.array([[1.0, -1.5], [0.0, 2.0]])
SCALE = np.array([0.5, 2.0])
POINTS = np.array([[1, 0], [0, 0.3], [1, 0.3], [-0.6, 0.5], [0.2, 0.05], [3, -1]])


class Gamma:
    """A user's own law, which inherits nothing."""

    def increments(self, rng, duration, rows, d):
        return rng.gamma(duration, size=(rows, d))


def laplace(v):
    return 1 / (1 + v**2)


def inverse_gaussian(square, drift, nu=0.7):
    return (1 - np.sqrt(1 + nu * square - 2j * nu * drift)) / nu


def length(u):
    return np.linalg.norm(SCALE * u, axis=-1)


# Each process, and the logarithm of its characteristic function over a unit of time.
LAWS = {
    "poisson": (CompoundPoisson(2, SCALE), lambda u: 2 * (laplace(SCALE * u) - 1).sum(-1)),
    "common poisson": (
        CompoundPoisson(2, SCALE, common=True),
        lambda u: 2 * (laplace(SCALE * u).prod(-1) - 1),
    ),
    "gamma": (VarianceGamma(SCALE, 0.5), lambda u: -2 * np.log1p((SCALE * u) ** 2 / 4).sum(-1)),
    "common gamma": (VarianceGamma(SCALE, 0.5, True), lambda u: -2 * np.log1p(length(u) ** 2 / 4)),
    "inverse": (
        NormalInverseGaussian(SCALE, 0.7, skew=-0.6),
        lambda u: inverse_gaussian((SCALE * u) ** 2, -0.6 * SCALE * u).sum(-1),
    ),
    "common inverse": (
        NormalInverseGaussian(SCALE, 0.7, True, 0.4),
        lambda u: inverse_gaussian(length(u) ** 2, 0.4 * u @ SCALE),
    ),
    **{
        f"stable {a}": (Stable(a, SCALE), lambda u, a=a: -(np.abs(SCALE * u) ** a).sum(-1))
        for a in (0.5, 1, 1.5, 2)
    },
    **{
        f"common stable {a}": (Stable(a, SCALE, True), lambda u, a=a: -(length(u) ** a))
        for a in (0.5, 1, 1.999, 2)
    },
    "own": (Gamma(), lambda u: -np.log(1 - 1j * u).sum(-1)),
    "sum": (
        Gamma() + Stable(1.2, 0.3) + CompoundPoisson(1),
        lambda u: (-(np.abs(0.3 * u) ** 1.2) + laplace(u) - 1 - np.log(1 - 1j * u)).sum(-1),
    ),
}


def assert_characteristic(sample, points, logarithm):
    """The empirical characteristic function has a standard error of at most 1 / sqrt(n)."""
    found = np.exp(1j * sample @ points.T).mean(axis=0)
    assert np.abs(found - np.exp(logarithm)).max() < 3.5 / np.sqrt(len(sample))


def decayed(exponent, time):
    """The logarithm of the characteristic function of the jumps of this long a time, as seen at its end."""
    return quad_vec(lambda age: exponent(POINTS @ expm(-DRIFT * age)), 0, time, epsabs=1e-4)[0]


@pytest.mark.parametrize("duration", [0.05, 1.7])
@pytest.mark.parametrize("name", LAWS)
def test_increments(name, duration):
    process, exponent = LAWS[name]
    sample = process.increments(np.random.default_rng(0), duration, 50_000, 2)
    assert_characteristic(sample, POINTS, duration * exponent(POINTS))


@pytest.mark.parametrize("name", ["stable 0.5", "stable 1.5", "common inverse", "sum"])
def test_jumps_decay_inside_an_exact_step(name):
    process, exponent = LAWS[name]
    x = simulate(DRIFT, 30_000, 0.8, sigma=0, jumps=process, seed=0).path
    assert_characteristic(x[1:] - x[:-1] @ expm(-DRIFT * 0.8).T, POINTS, decayed(exponent, 0.8))


def test_the_start_is_stationary_without_a_variance():
    process, exponent = LAWS["stable 1"]
    rng = np.random.default_rng(0)
    starts = [simulate(DRIFT, 1, 0.01, sigma=0, jumps=process, seed=rng).path[0] for _ in range(300)]
    assert_characteristic(np.array(starts), POINTS, decayed(exponent, 20))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(0.2, 2), st.floats(-8, 3), st.booleans())
def test_a_stable_law_looks_the_same_at_every_duration(alpha, log_duration, common):
    duration = 10**log_duration
    sample = Stable(alpha, common=common).increments(np.random.default_rng(0), duration, 10_000, 1)
    points = np.array([[0.3], [1], [2]])
    assert_characteristic(sample / duration ** (1 / alpha), points, -(points[:, 0] ** alpha))


@pytest.mark.parametrize("duration", [1e-6, 1.0])
def test_the_stated_usual_parameters_of_the_normal_inverse_gaussian(duration):
    scale, nu, skew = 2.0, 0.5, 0.8
    alpha, beta, delta = np.sqrt(1 / nu + skew**2) / scale, skew / scale, duration * scale / np.sqrt(nu)
    sample = NormalInverseGaussian(scale, nu, skew=skew).increments(
        np.random.default_rng(0), duration, 100_000, 1
    )
    law = stats.norminvgauss(alpha * delta, beta * delta, scale=delta)
    for end in (0.3 * delta, delta, 3 * delta):
        inside = quad_vec(law.pdf, -delta, end)[0]
        assert np.mean((-delta < sample) & (sample < end)) == pytest.approx(inside, abs=0.006)


def test_scipys_global_setting_changes_nothing(monkeypatch):
    def sample():
        return (Stable(1.3) + Stable(1.3, common=True)).increments(np.random.default_rng(0), 1, 5, 2)

    before = sample()
    monkeypatch.setattr(stats.levy_stable, "parameterization", "S0")
    assert np.array_equal(sample(), before)


def test_a_process_keeps_its_own_copy_of_the_scales():
    scale = SCALE.copy()
    process = Stable(1.5, scale)
    scale[0] = 9
    assert {process} == {Stable(1.5, [0.5, 2])}


class Flat(LevyProcess):
    def increments(self, rng, duration, rows, d):
        return np.zeros(d)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Stable(0), "alpha must"),
        (lambda: Stable(2.1), "alpha must"),
        (lambda: Stable(0.005), "overflows"),
        (lambda: Stable(1, [1, -1]), "scale must"),
        (lambda: Stable(1, np.eye(2)), "scale must"),
        (lambda: VarianceGamma([1, 2, 3]), "scale has 3 values, but there are 2 series"),
        (lambda: NormalInverseGaussian(nu=0), "nu must"),
        (lambda: NormalInverseGaussian(skew=np.nan), "skew must"),
        (lambda: Stable, "jumps must be a Lévy process"),
        (lambda: Stable(1) + 1, "each term of a sum must"),
        (Flat, r"Flat.increments must have shape"),
        (lambda: LevySum(Gamma(), Flat()), r"Flat.increments must have shape"),
    ],
)
def test_bad_laws_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        simulate(DRIFT, 100, 1.0, jumps=make(), seed=0)
