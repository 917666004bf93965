"""Section 5's experiment as a function."""

import doctest

import numpy as np
import pandas as pd
import pytest

from cvxou import paper, simulation
from cvxou.simulation import Stable


def test_the_papers_finding_holds():
    table = paper.study(10, repeats=2, horizon=50)
    assert list(table.estimator) == ["mle", "lasso", "slope", "dantzig"] * 2
    assert list(table.lam.isna()) == list(table.estimator == "mle")
    errors = table.groupby("estimator")[["l1_error", "l2_error"]].mean()
    assert (errors.drop("mle") < errors.loc["mle"]).all(axis=None)


def test_a_name_stands_for_section_5s_selection():
    def by_hand(x, dt, sigma, continuous):
        return paper.select(x, dt, "slope", sigma, continuous, penalise="drift")

    table = paper.study(4, estimators={"name": "slope", "hand": by_hand}, repeats=1, horizon=20)
    named, mine = table.drop(columns="estimator").to_dict("records")
    assert named == mine


def test_the_columns_by_hand():
    """With no jumps and a long path, maximum likelihood is nearly the truth."""
    found = {}

    def keep(x, dt, sigma, continuous):
        found["drift"] = paper.mle(x, dt, sigma, continuous).coef
        return found["drift"]

    methods = {"full": keep, "zero": lambda *_: np.zeros((3, 3))}
    full, zero = paper.study(3, None, methods, repeats=1, horizon=20_000, dt=0.1, density=1 / 3).itertuples()
    assert (full.nonzeros, full.false_edges, full.missed_edges) == (9, 4, 0)
    assert (zero.nonzeros, zero.false_edges, zero.missed_edges) == (0, 0, 2)
    assert abs(zero.l2_error - np.linalg.norm(found["drift"])) <= full.l2_error < 0.2 * zero.l2_error
    assert abs(zero.l1_error - np.abs(found["drift"]).sum()) <= full.l1_error + 1e-12


def test_a_row_depends_on_its_own_settings_alone():
    def vandal(x, dt, sigma, continuous):
        x[:], sigma[:], continuous[:] = 0, 0, 0
        return np.eye(len(sigma))

    noises = {"none": None, "Stable": Stable(1.5)}
    whole = paper.study([2, 3], noises, {"vandal": vandal, "mle": "mle"}, repeats=2, horizon=5)
    alone = paper.study(3, Stable(1.5), "mle", repeats=2, horizon=5)
    rows = whole.query("d == 3 and noise == 'Stable' and estimator == 'mle'").reset_index(drop=True)
    pd.testing.assert_frame_equal(rows, alone)
    assert whole.query("estimator == 'mle'").l2_error.nunique() == 8
    assert not alone.equals(paper.study(3, Stable(1.5), "mle", repeats=2, horizon=5, seed=1))


def test_heavy_tails_help_only_if_the_jumps_are_known():
    known, unknown = (
        paper.study(3, Stable(1.0, 5), "mle", repeats=5, jumps_known=flag).l2_error.median()
        for flag in (True, False)
    )
    assert 3 * known < min(unknown, paper.study(3, None, "mle", repeats=5).l2_error.median())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dimensions": []}, "dimensions must not be empty"),
        ({"dimensions": [2, 2.5]}, "dimensions must"),
        ({"dimensions": [2, 10**6]}, "past the limit"),
        ({"noise": "stable"}, "noise, or each value"),
        ({"estimators": ["ridge"]}, "estimators must be one of"),
        ({"estimators": [paper.mle]}, "estimators must be a dictionary"),
        ({"estimators": {"mine": lambda *_: np.eye(3)}}, "result must have shape(.|\n)*'mine'"),
        ({"horizon": 0.001}, "horizon must"),
        ({"repeats": 0}, "repeats must"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        paper.study(**{"dimensions": 2, "horizon": 1} | arguments)


@pytest.mark.parametrize("item", [vars(m)[name] for m in (paper, simulation) for name in m.__all__])
def test_the_examples_in_help(item):
    for example in doctest.DocTestFinder(recurse=False).find(item):
        assert example.examples or isinstance(item, type)
        assert not doctest.DocTestRunner().run(example).failed
