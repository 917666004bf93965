import copy
import itertools
import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvxou.reference import sorted_l1
from cvxou.reference.norms import sorting_network


@pytest.mark.parametrize("count", range(1, 13))
def test_the_network_sorts_every_input(count):
    """A network that sorts all inputs of zeros and ones sorts everything."""
    inputs, outputs = sorting_network(count)
    wires = list(np.array(list(itertools.product([0, 1], repeat=count))).T)
    for a, b in inputs:
        wires += [np.maximum(wires[a], wires[b]), np.minimum(wires[a], wires[b])]
    assert (np.array(wires)[outputs] == np.sort(wires[:count], axis=0)[::-1]).all()


def test_the_network_is_small():
    assert len(sorting_network(1024)[0]) == (10**2 - 10 + 4) * 2**8 - 1


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(0, 4)), min_size=1, max_size=40))
def test_the_linear_program_has_the_value_of_the_norm(pairs):
    values, sequence = np.array(pairs, dtype=float).T
    sequence = np.sort(sequence)[::-1]
    x, bound = cp.Variable(len(values)), cp.Variable()
    cp.Problem(cp.Minimize(bound), [x == values, sorted_l1(x, sequence) <= bound]).solve(cp.CLARABEL)
    assert bound.value == pytest.approx(np.sort(np.abs(values))[::-1] @ sequence, abs=1e-5)


def test_it_gives_the_same_minimiser_as_dotsort():
    target, x = np.random.default_rng(0).normal(0, 2, (3, 4)), cp.Variable((3, 4))
    lam, answers = cp.Parameter(nonneg=True, value=1.5), []
    for norm in (sorted_l1(x), cp.dotsort(cp.abs(x), np.sqrt(np.log(24 / np.arange(1, 13))))):
        cp.Problem(cp.Minimize(cp.sum_squares(x - target) + lam * norm)).solve(cp.CLARABEL)
        answers.append(x.value)
    np.testing.assert_allclose(*answers, atol=1e-4)


def test_its_value_is_exact_without_a_solve():
    x = cp.Variable(3)
    norm = sorted_l1(2 * x, [3, 2, 1])
    assert norm.is_convex() and not norm.is_concave() and norm.value is None
    x.value = np.array([1.0, -4.0, 2.0])
    assert (1 + 2 * norm).value == 1 + 2 * (24 + 8 + 2)


@pytest.mark.parametrize("sequence", [[1, 2, 3], [1, 0, -1], [2, 1], [np.nan, 1, 0]])
def test_a_bad_sequence_is_refused(sequence):
    with pytest.raises(ValueError, match="^sequence"):
        sorted_l1(cp.Variable(3), sequence)


def test_it_is_a_full_cvxpy_atom():
    x, sequence = cp.Variable((2, 2), value=[[1.0, -4.0], [2.0, 0.5]]), [4, 3, 2, 1]
    ours, theirs = sorted_l1(x, sequence), cp.dotsort(cp.abs(x), sequence)
    assert ours.is_nonneg() and ours.is_pwl()
    assert cp.square(ours).value == pytest.approx(24.5**2)
    np.testing.assert_array_equal(ours.grad[x].toarray(), theirs.grad[x].toarray())
    for twin in (
        ours.copy(),
        ours.tree_copy(),
        copy.copy(ours),
        copy.deepcopy(ours),
        pickle.loads(pickle.dumps(ours)),
    ):
        assert twin.value == 24.5
    least = [
        cp.Problem(cp.Minimize(cp.square(norm) - 99 * x[0, 1])).solve(cp.CLARABEL) for norm in (ours, theirs)
    ]
    assert least == pytest.approx([-(99**2) / 64] * 2)
    assert cp.Problem(cp.Maximize(x[0, 0]), [ours <= 8]).solve(cp.SCIPY) == pytest.approx(2)


def test_it_compiles_to_the_network():
    x = cp.Variable(256)
    data = cp.Problem(cp.Minimize(sorted_l1(x)), [cp.sum(x) == 1]).get_problem_data(cp.CLARABEL)[0]
    assert data["A"].shape[0] < 256**2 / 4
