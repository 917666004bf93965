"""Systems with a known network, each seen through one of the troubles that real data have."""

import numpy as np
from scipy.linalg import block_diag
from scipy.signal import lfilter

import cvxou

SERIES, ROWS, DT = 20, 5000, 0.1
TIME = np.arange(ROWS)[:, None]


def network(rng):
    """Two edges for each target, of size 0.3 to 1, and rates that differ."""
    drift = np.diag(rng.random(SERIES))
    for target in range(SERIES):
        sources = rng.choice(np.delete(np.arange(SERIES), target), 2, replace=False)
        drift[target, sources] = rng.uniform(0.3, 1, 2) * rng.choice([-1, 1], 2)
    return drift + np.eye(SERIES) * (0.5 - min(np.linalg.eigvals(drift).real))


def clean(drift, rng, rows=ROWS, dt=DT, **options):
    return cvxou.simulate(drift, rows - 1, dt, seed=rng, **options).path


def nights(drift, rng):
    """A row every hour, for eight hours a day."""
    hours = np.flatnonzero(np.arange(3 * ROWS) % 24 < 8)
    return clean(drift, rng, 3 * ROWS, 0.25)[hours], {"time": 0.25 * hours}


def missing(drift, rng):
    return _holed(clean(drift, rng, dt=0.3), 0.4, rng), {"dt": 0.3}


def panel(drift, rng):
    """A thousand subjects with five rows and a level each."""
    rows = clean(drift, rng, 40_000, 0.3).reshape(1000, 40, SERIES)[:, :5]
    return rows + rng.normal(size=(1000, 1, SERIES)), {"dt": 0.3}


def season(drift, rng):
    return _with_season(clean(drift, rng), rng)


def trend(drift, rng):
    return clean(drift, rng) + TIME / ROWS * rng.normal(0, 3, SERIES)


def shift(drift, rng):
    return clean(drift, rng) + (rng.integers(1000, 4000) < TIME) * rng.normal(0, 1.5, SERIES)


def volatility(drift, rng):
    levels = np.exp(lfilter([0.1], [1, -0.99], rng.normal(size=TIME.shape), axis=0))
    x = levels * rng.normal(size=(ROWS, SERIES))
    cvxou.simulation.propagate(np.linalg.matrix_power(np.eye(SERIES) - drift * DT / 1024, 1024), x)
    return x


def noise(drift, rng):
    return _blurred(clean(drift, rng), 0.5, rng)


def memory(drift, rng):
    """Each row is the mean over its step."""
    return clean(drift, rng, 8 * ROWS, DT / 8).reshape(ROWS, 8, SERIES).mean(axis=1)


def hidden(drift, rng, rates=(0.3, 0.7)):
    whole = block_diag(drift, np.diag(rates))
    whole[:SERIES, SERIES:] = rng.normal(size=(SERIES, len(rates)))
    return clean(whole, rng)[:, :SERIES]


def everything(drift, rng):
    """A hidden driver, measurement noise, a season, bad values and gaps."""
    x = _with_season(_blurred(hidden(drift, rng, [0.5]), 0.2, rng), rng)
    return _holed(np.where(rng.random(x.shape) < 0.002, 5 * x, x), 0.02, rng)


def _with_season(x, rng):
    """Twenty-four steps long, with a peak of its own height and time in each series."""
    peak = np.exp(np.cos(2 * np.pi * (TIME / 24 + rng.random(SERIES))))
    return x + peak * x.std(axis=0) * rng.uniform(0.5, 1.5, SERIES)


def _blurred(x, share, rng):
    return rng.normal(x, share * x.std(axis=0))


def _holed(x, share, rng):
    return np.where(rng.random(x.shape) < share, np.nan, x)


_ALL = clean, nights, missing, panel, season, trend, shift, volatility, noise, memory, hidden, everything
KINDS = {kind.__name__: kind for kind in _ALL}


def observe(name, seed):
    """The true drift, the data, and the keywords that give `cvxou.fit` their times."""
    rng = np.random.default_rng(seed)
    drift = network(rng)
    found = KINDS[name](drift, rng)
    return drift, *(found if isinstance(found, tuple) else (found, {"dt": DT}))
