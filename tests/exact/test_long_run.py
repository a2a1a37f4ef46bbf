"""The best reward per step, against known values, brute force and linear programming."""

import math

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

import pe_gym as pe


def certain(*rows):
    """A table from each state's `(successor, reward)` pairs. A successor of None ends."""
    return {
        s: {a: [(1.0, s if t is None else t, r, t is None)] for a, (t, r) in enumerate(row)}
        for s, row in enumerate(rows)
    }


@pytest.mark.parametrize(
    ("name", "gain"),
    [
        ("RiverSwim", 668.8073394),
        ("Inventory", 12.28158083),
        ("Queue", -2.083328416),
        ("Forest", 3.24),
        ("Grid5x5", 2),
        ("TwoState", 2),
    ],
)
def test_known_best_gains(name, gain):
    result = pe.solve(f"pe_gym/{name}-v0", gamma=1)
    assert result.start_gain == pytest.approx(gain, rel=1e-9)
    assert result.gain_error_bound <= 1e-8 * abs(gain)
    assert result.stationary @ result.rewards == pytest.approx(gain, rel=1e-9)
    assert "reward per step" in str(result)


@settings(max_examples=120)
@given(
    table=st.sampled_from([(-2, -1, 0, 0, 1, 2.5), (-1, 0, 1), (0, 1)]).flatmap(
        lambda rewards: oracle.tables(max_states=4, rewards=rewards)
    ),
    deterministic=st.booleans(),
)
def test_gain_and_then_bias_are_the_best_of_all_policies(table, deterministic):
    if deterministic:  # which makes for periods, several loops and ties
        table = {s: {a: [(1, *o[0][1:])] for a, o in row.items()} for s, row in table.items()}
    result = pe.solve(table, gamma=1)
    _, gain, bias = oracle.best(table)
    policy = {s: {int(a): 1} for s, a in enumerate(result.policy)}
    assert oracle.gain_and_bias(table, policy) == (gain, bias)
    oracle.assert_within(result.values, oracle.values(table, policy, 1), result.error_bound)
    oracle.assert_within(result.gain, gain, result.gain_error_bound)
    oracle.assert_within(result.bias, bias, result.bias_error_bound)


def gain_by_linear_programming(transitions, rewards):
    """The least g for which g ≥ Pg and g + h ≥ r + Ph."""
    n, actions = rewards.shape
    own = sparse.kron(sparse.eye_array(n), np.ones((actions, 1)))
    matrix = sparse.block_array([[transitions - own, None], [-own, transitions - own]])
    limits = np.append(np.zeros(rewards.size), -rewards.ravel())
    costs = np.repeat([1.0, 0.0], n)
    return optimize.linprog(costs, matrix, limits, bounds=(None, None)).x[:n]


@pytest.mark.parametrize("seed", range(4))
def test_many_components_agree_with_linear_programming(seed):
    """Rooms of five states, with doors that lead only onwards."""
    rng, n = np.random.default_rng(seed), 150
    rooms = np.arange(n)[:, None, None] // 5 + (rng.random((n, 3, 2)) < 0.1) * rng.integers(1, 9)
    successors = np.minimum(rooms, n // 5 - 1) * 5 + rng.integers(5, size=rooms.shape)
    parts = np.tile([0.25, 0.75], 3 * n), (np.repeat(np.arange(3 * n), 2), successors.ravel())
    transitions = sparse.csr_array(parts, shape=(3 * n, n))
    rewards = rng.normal(size=(n, 3)) - np.arange(n)[:, None] / n
    result = pe.solve(pe.Model.from_arrays(transitions, rewards), gamma=1)
    assert len(np.unique(result.gain.round(6))) > 3
    np.testing.assert_allclose(
        result.gain, gain_by_linear_programming(transitions, rewards), atol=1e-7
    )


def test_among_equal_gains_the_greater_bias_wins():
    """Both actions of state 0 satisfy the optimality equations, but only the second earns more."""
    result = pe.solve(certain([(0, 1), (1, 2)], [(0, 0)]), gamma=1)
    assert result.policy.tolist() == [1, 0]
    np.testing.assert_allclose(result.bias, [0.5, -0.5])


def test_a_goal_that_pays_for_ever_is_reached_by_a_shortest_path():
    n = 3000
    rows = [[(max(s - 1, 0), 0), (s, 0), (s + 1, 0)] for s in range(n - 1)]
    result = pe.solve(certain(*rows, [(n - 1, 1)]), gamma=1)
    assert (result.gain == 1).all()
    np.testing.assert_allclose(result.bias, np.arange(n) - (n - 1), atol=1e-6)
    assert result.optimal_actions[:-1].tolist() == [[False, False, True]] * (n - 1)


def test_a_long_river_is_swum_to_its_end():
    n = 5000
    successors = np.clip(np.arange(n)[:, None, None] + [[-1, -1, -1], [-1, 0, 1]], 0, n - 1)
    rewards = np.zeros((n, 2, 1))
    rewards[0, 0], rewards[-1, 1] = 0.8, 1
    model = pe.Model.from_outcomes(
        (n, 2),
        states=np.arange(n)[:, None, None],
        actions=np.arange(2)[:, None],
        successors=successors,
        probabilities=np.array([0.05, 0.6, 0.35]),
        rewards=rewards,
        done=False,
    )
    result = pe.solve(model, gamma=1)
    assert (result.policy == 1).all()
    np.testing.assert_allclose(result.gain, 6 / 7, rtol=1e-9)


@pytest.mark.parametrize("loss", [1e-13, 1e-30])
@pytest.mark.parametrize("first", [1, -1])
def test_a_balanced_loop_beats_a_tiny_loss(loss, first):
    result = pe.solve(certain([(0, -loss), (1, first)], [(0, -first)]), gamma=1)
    assert np.isnan(result.values).all() and not result.gain.any()


def test_a_tiny_gain_beats_any_finite_total():
    result = pe.solve(certain([(None, 1e9), (0, 1e-30)]), gamma=1)
    assert result.values[0] == math.inf and result.gain[0] == 1e-30


def test_a_finite_total_beats_one_with_no_limit():
    result = pe.solve(certain([(1, 5), (None, 1)], [(0, -5)], [(2, 1)]), gamma=1)
    assert result.values.tolist() == [1, -4, math.inf]


@pytest.mark.parametrize("toll", [1.0, 1e9, 1e12])
def test_a_toll_paid_once_does_not_hide_a_better_gain(toll):
    def go(state, reward):
        return [(1.0, state, reward, False)]

    table = [[go(0, 0.3), go(1, 0.0)], [go(1, 0.12), go(0, -toll)], [go(0, 0.0), go(1, 0.0)]]
    best = pe.solve(table, gamma=1)
    assert best.policy.tolist() == [0, 1, 0] and best.gain == pytest.approx(0.3)
    assert best.optimal_actions[1].tolist() == [False, True]
