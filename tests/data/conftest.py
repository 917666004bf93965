import numpy as np
import pandas as pd
import pytest

from cvxou.data import sources, text


@pytest.fixture
def x():
    """300 rows of three series with two decimals."""
    return (np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0) * [1, 300, 1] + [0, 5000, 0]).round(
        2
    )


@pytest.fixture
def frame(x):
    """The same on trading days."""
    return pd.DataFrame(x, pd.bdate_range("2021-01-04", periods=len(x), name="Date"), ["a", "b", "c"])


@pytest.fixture
def chunks():
    """A function that lists a panel's chunks."""
    return lambda panel: panel.reduce(lambda chunk: [chunk], "")


@pytest.fixture
def steps(chunks):
    """A function that gives the step into each row of a panel."""
    return lambda panel: np.concatenate([chunk.steps[chunk.lead :] for chunk in chunks(panel)])


@pytest.fixture
def streaming(monkeypatch):
    """Stream every file, in small blocks."""
    monkeypatch.setattr(sources, "MEMORY_BYTES", 0)
    monkeypatch.setattr(sources, "BATCH_CELLS", 2**14)
    monkeypatch.setattr(text, "BLOCK", 2**11)
