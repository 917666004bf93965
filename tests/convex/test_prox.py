import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import isotonic_regression

from cvxou import Problem
from cvxou.convex.penalties import Norm

seeded = settings(derandomize=True, deadline=None)
matrices = arrays(float, (3, 3), elements=st.integers(-3, 3).map(float) | st.floats(-5, 5))
sequences = arrays(float, 9, elements=st.sampled_from([0.0, 1.0]) | st.floats(0.01, 3)).filter(np.any)


def slope(sequence, weights=None):
    size = round(len(sequence) ** 0.5) if weights is None else len(weights)
    return Problem(np.eye(size), np.ones((size, size)), "slope", None, weights, np.sort(sequence)[::-1])


@seeded
@given(matrices, sequences)
def test_what_the_prox_removes_is_a_subgradient(values, sequence):
    problem = slope(sequence)
    result = problem.norm.prox(values, 0.7)
    assert problem.norm.dual(values - result) <= 0.7 + 1e-9
    assert np.vdot(values - result, result) == pytest.approx(0.7 * problem.norm.value(result), abs=1e-9)


@seeded
@given(matrices)
def test_a_constant_sequence_is_soft_thresholding(values):
    assert slope(np.ones(9)).norm.prox(values, 1.0) == pytest.approx(
        Norm(None, None).prox(values, 1.0), abs=1e-14
    )


def test_sizes_that_differ_in_their_last_bits():
    rng = np.random.default_rng(0)
    values, problem = 5 + 1e-10 * rng.random((4, 4)), slope(1 + 1e-13 * np.arange(16))
    order = np.argsort(-values, axis=None)
    expected = isotonic_regression(values.ravel()[order] - problem.sequence, increasing=False).x
    assert problem.norm.prox(values, 1.0).ravel()[order] == pytest.approx(expected, abs=1e-14, rel=0)


def test_free_entries_pass_and_forbidden_ones_vanish():
    prox = slope([3, 1], np.array([[0, 1], [1, np.inf]])).norm.prox
    assert prox(np.array([[0.1, -5], [4, 9]]), 1.0).tolist() == [[0.1, -2.5], [2.5, 0]]
