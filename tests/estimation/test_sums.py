import numpy as np
import pytest

import cvxou
from cvxou.data import read
from cvxou.estimation import folds as folding
from cvxou.estimation.passes import gather
from cvxou.estimation.sums import total
from cvxou.estimation.transition import StepLengths, Transition


def raw_regression(data):
    evidence = gather(read(data, dt=0.02), True, True, None)
    return total(evidence.raw).regression(True), evidence.scale


def test_sums_match_their_definition(path):
    found, scale = raw_regression(path)
    x, moves = path[:-1] / scale, np.diff(path / scale, axis=0)
    x, moves = x - x.mean(axis=0), moves - moves.mean(axis=0)
    assert (found.steps, found.time) == (20_000, pytest.approx(400))
    assert found.gram == pytest.approx(0.02 * x.T @ x)
    assert found.cross == pytest.approx(moves.T @ x)
    assert found.square == pytest.approx(moves.T @ moves / 0.02)


def test_pieces_that_share_end_points_give_the_same_sums(path):
    whole, pieces = raw_regression(path)[0], raw_regression([path[:700], path[699:9000], path[8999:]])[0]
    assert pieces.steps == whole.steps and pieces.cross == pytest.approx(whole.cross)


def test_no_step_crosses_a_missing_row(path):
    x = path[:2001].copy()
    x[[0, 1000, 2000]] = np.nan
    holed, pieces = raw_regression(x)[0], raw_regression([x[1:1000], x[1001:2000]])[0]
    assert holed.steps == pieces.steps == 1996 and holed.cross == pytest.approx(pieces.cross)


def test_linearised_regression_keeps_the_residuals(path, drift):
    euler, transition = raw_regression(path)[0], Transition(drift, StepLengths(np.array([0.3]), np.ones(1)))
    middle = transition.linearise(euler)
    assert transition.expected_rate(middle.least_squares) == pytest.approx(euler.least_squares)
    carried = transition.half @ middle.residual_square(drift) @ transition.half.T
    assert carried == pytest.approx(euler.residual_square(transition.rate))


def test_the_held_out_block_does_not_reach_its_fold(path, monkeypatch):
    folds, make = [], folding._fold
    monkeypatch.setattr(folding, "_fold", lambda *arguments: folds.append(make(*arguments)) or folds[-1])
    changed = path.copy()
    changed[16_002:] = path[16_002:][::-1, ::-1]
    last = []
    for x in (path, changed):
        cvxou.fit(x, 0.02, jumps=False, sigma=1)
        last.append(folds[-1].estimator.start)
    assert last[0] == pytest.approx(last[1], abs=1e-8)
