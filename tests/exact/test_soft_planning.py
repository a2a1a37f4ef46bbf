"""Soft planning against plain soft value iteration and closed forms."""

import math

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import pe_gym as pe


def soft_sweeps(model, gamma, temperature, count):
    """The values and q after so many sweeps from 0."""
    moves = np.zeros((*model.available.shape, model.n_states))
    for s, rows in model.P.items():
        for a, outcomes in rows.items():
            for p, successor, _, done in outcomes:
                moves[s, a, successor] += p * (not done)
    values = np.zeros(model.n_states)
    for _ in range(count):
        q = np.where(model.available, model.expected_rewards + gamma * moves @ values, -np.inf)
        values = temperature * np.logaddexp.reduce(q / temperature, axis=1) * ~model.terminal
    return values, q


@pytest.mark.parametrize(("temperature", "expected"), [(0.01, 0.5989242013), (0.1, 2.471032478)])
def test_terminal_states_earn_no_entropy(temperature, expected):
    soft = pe.solve("FrozenLake-v1", gamma=0.99, temperature=temperature)
    assert soft.start_value == pytest.approx(expected, abs=1e-9)
    plain = pe.evaluate("FrozenLake-v1", soft.policy, gamma=0.99)
    assert soft.start_return == pytest.approx(plain.start_value)
    assert soft.time_limited_value == pytest.approx(plain.time_limited_value)
    assert "Boltzmann" in str(soft) and soft.to_dict()["temperature"] == temperature


@settings(max_examples=60)
@given(
    table=oracle.tables(),
    gamma=st.sampled_from([0, 0.5, 0.8]),
    temperature=st.sampled_from([1e-3, 0.3, 50]),
    horizon=st.sampled_from([None, None, 1, 4]),
)
def test_values_and_policy_are_those_of_soft_sweeps(table, gamma, temperature, horizon):
    model = pe.Model(table)
    values, q = soft_sweeps(model, gamma, temperature, horizon or 180)
    soft = pe.solve(model, gamma=gamma, temperature=temperature, horizon=horizon)
    assert abs(soft.values - values).max() <= soft.error_bound + 1e-12
    np.testing.assert_allclose(soft.probabilities, softmax(q / temperature, axis=1), atol=1e-9)


def test_every_step_of_a_horizon_is_soft():
    soft = pe.solve("FrozenLake-v1", gamma=1, temperature=0.2, horizon=6)
    values, q = soft_sweeps(soft.model, 1, 0.2, 4)
    np.testing.assert_allclose(soft.values_by_step[2], values)
    np.testing.assert_allclose(soft.policy[2], softmax(q / 0.2, axis=1))


def test_gamma_one_where_steps_cost_more_than_entropy_pays():
    stay_or_leave = [[[(1.0, 0, -1, False)], [(1.0, 0, 0, True)]]]
    soft = pe.solve(stay_or_leave, gamma=1, temperature=2)
    assert abs(soft.values[0] + 2 * math.log(1 - math.exp(-1 / 2))) <= soft.error_bound < 1e-8
    grid = pe.solve("pe_gym/Grid4x4-v0", gamma=1, temperature=0.5)
    np.testing.assert_allclose(grid.values, soft_sweeps(grid.model, 1, 0.5, 500)[0], rtol=1e-10)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "pe_gym/Grid4x4-v0", "pe_gym/RiverSwim-v0"])
def test_entropy_without_end_is_refused(env):
    with pytest.raises(pe.ConvergenceError, match="cannot be bounded"):
        pe.solve(env, gamma=1, temperature=1)


@pytest.mark.parametrize("temperature", [1e-9, 1e-300])
def test_a_low_temperature_gives_the_optimum(temperature):
    soft = pe.solve("FrozenLake8x8-v1", gamma=0.99, temperature=temperature)
    assert soft.start_value == pytest.approx(0.4146403618, abs=1e-7)


def test_a_penalty_that_is_never_paid_changes_nothing():
    rows = [[(1.0, 0, r, False)] for r in (0.9, 1.0, -1e12)]
    soft = pe.solve([rows], gamma=0.9, temperature=0.1)
    assert abs(soft.values[0] - logsumexp([9, 10])) <= soft.error_bound < 1e-9


@pytest.mark.parametrize("horizon", [None, 2])
def test_the_policy_never_peeks(horizon):
    doors = [[[(1.0, s, r, True)] for r in pays] for s, pays in enumerate([(1, 0), (0, 2)])]
    model = pe.Model(doors, start=[0.75, 0.25]).replace(observations=["hall", "hall"])
    soft = pe.solve(model, gamma=1, temperature=1, horizon=horizon)
    np.testing.assert_allclose(soft.probabilities, [softmax([0.75, 0.5])] * 2)
    assert soft.start_value == pytest.approx(logsumexp([0.75, 0.5]))
    seeing = 0.75 * logsumexp([1, 0]) + 0.25 * logsumexp([0, 2])
    assert soft.optimality_gap == pytest.approx(seeing - soft.start_value)


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {"temperature": math.inf}, {"theta": 0.1}, {"method": "value_iteration"}],
)
def test_options_that_do_not_fit(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pe.solve("FrozenLake-v1", gamma=0.9, **{"temperature": 1} | options)
