"""Planning where loops, ties and hidden state make the usual methods fail."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

import pe_gym as pe

METHODS = ["auto", "policy_iteration", "value_iteration", "modified_policy_iteration"]


def go(state, reward, done=False):
    return [(1.0, state, reward, done)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("table", "values", "policy"),
    [
        ([[go(0, -1, True), go(0, 0)]], [0], [1]),
        ([[go(0, 0), go(0, 0, True)]], [0], [1]),
        ([[go(0, -1e-9), go(0, -1, True)]], [-1], [1]),
        ([[go(0, 5, True), go(0, 1e-30)]], [math.inf], [1]),
        ([[go(1, 3), go(0, 9, True)], [go(0, -2)]], [math.inf] * 2, [0, 0]),
        ([[go(1, 1), go(0, -4, True)], [go(0, -1)]], [-4, -5], [1, 0]),
        ([[go(1, 1)], [go(0, -1)]], [math.nan] * 2, [0, 0]),
        ([[go(1, 9), go(0, 1, True)], [go(1, -1)]], [1, -math.inf], [1, 0]),
    ],
    ids=[
        "staying is best",
        "ending wins a tie",
        "a tiny endless cost",
        "a tiny endless gain",
        "a loop that gains on balance",
        "a balanced loop with a way out",
        "a balanced loop with none",
        "a trap",
    ],
)
def test_loops_at_gamma_one(method, table, values, policy):
    best = pe.solve(table, gamma=1, method=method)
    np.testing.assert_allclose(best.values, values)
    assert best.policy.tolist() == policy
    np.testing.assert_allclose(pe.evaluate(table, best.policy, gamma=1).values, values)


@pytest.mark.parametrize("method", METHODS)
def test_shaping_rewards_change_no_choice(method):
    lake = pe.from_env("FrozenLake-v1")
    potential = np.random.default_rng(0).normal(size=16) * ~lake.terminal
    shaped = {
        s: {
            a: [(p, t, r + potential[t] - potential[s], d) for p, t, r, d in row]
            for a, row in rows.items()
        }
        for s, rows in lake.P.items()
    }
    best = pe.solve(shaped, gamma=1, method=method)
    assert best.values[0] + potential[0] == pytest.approx(14 / 17, abs=1e-9)


def test_a_first_policy_that_never_ends():
    best = pe.solve("FrozenLake-v1", gamma=1, method="policy_iteration", initial_policy=[3] * 16)
    assert best.start_value == pytest.approx(14 / 17)


def test_one_sweep_of_evaluation_is_value_iteration():
    runs = [
        pe.iterations("FrozenLake-v1", gamma=0.9, **options)
        for options in (
            {"method": "value_iteration"},
            {"method": "modified_policy_iteration", "k": 1},
        )
    ]
    assert all(np.array_equal(a.values, b.values) for a, b in zip(*runs, strict=True))


def test_each_step_of_policy_iteration_is_greedy_for_the_last():
    first, second, *_ = pe.iterations("FrozenLake-v1", gamma=0.9, initial_policy=[1] * 16)
    result = pe.evaluate("FrozenLake-v1", [1] * 16, gamma=0.9)
    np.testing.assert_allclose(first.values, result.values)
    improved = pe.evaluate("FrozenLake-v1", pe.greedy(result.q), gamma=0.9)
    np.testing.assert_allclose(second.values, improved.values)


def two_doors():
    """A prize lies behind door 0 three times in four, and the player cannot see which."""
    table = [[go(0, 1, True), go(0, 0, True)], [go(1, 0, True), go(1, 2, True)]]
    return pe.Model(table, start=[0.75, 0.25]).replace(observations=["hall", "hall"])


@pytest.mark.parametrize("horizon", [None, 3])
def test_planning_never_peeks(horizon):
    best = pe.solve(two_doors(), gamma=1, horizon=horizon)
    assert (best.policy if horizon is None else best.policy[0]) == {"hall": 0}
    assert (best.start_value, best.value("hall"), best.optimality_gap) == (0.75, 0.75, 0.5)
    assert "best playable" in str(best) and "optimal" not in str(best)


def test_a_policy_that_peeks_is_refused():
    with pytest.raises(pe.PolicyError, match="all show 'hall'"):
        pe.evaluate(two_doors(), [0, 1], gamma=1)


def test_the_best_playable_policy_may_act_at_random():
    switched = [[go(0, -1), go(1, -1)], [go(2, -1), go(0, -1)], [go(1, -1), go(2, -1, True)]]
    best = pe.solve(pe.Model(switched, start=0).replace(observations=["x"] * 3), gamma=1)
    assert best.start_value == pytest.approx(-11.65685425)
    assert best.policy["x"][1] == pytest.approx(2 - math.sqrt(2), abs=1e-4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, -0.043113), ({"sab": False}, -0.046556), ({"sab": False, "natural": True}, -0.025729)],
)
def test_blackjack_needs_no_peeking(options, expected):
    env = gym.make("Blackjack-v1", **options)
    best = pe.solve(env, gamma=1)
    assert (best.start_value, best.optimality_gap) == (pytest.approx(expected, abs=1e-6), 0)
    assert (best.policy[20, 10, 0], best.policy[12, 10, 0]) == (0, 1)
    assert pe.evaluate(env, best.policy, gamma=1).start_value == pytest.approx(best.start_value)


@pytest.mark.parametrize(("side", "seed"), [(16, 0), (64, 1)])
def test_lakes_on_which_policies_can_dawdle_for_ages(side, seed):
    lake = pe.from_env(gym.make("FrozenLake-v1", desc=generate_random_map(side, 0.9, seed)))
    outcomes = lake.outcomes
    widths = np.diff(outcomes.offsets)
    grippy = np.concatenate([[0.1, 0.8, 0.1] if width == 3 else [1.0] for width in widths])
    model = pe.Model(outcomes._replace(probabilities=grippy), start=0)
    best = pe.solve(model, gamma=1)
    assert best.start_value > 0.5
    assert np.abs(best.q.max(axis=1) - best.values).max() <= 2 * best.error_bound


@pytest.mark.parametrize("method", METHODS[2:])
def test_sweeps_wait_for_values_to_cross_a_long_corridor(method):
    corridor = gym.make("pe_gym/Corridor-v0", length=300)
    assert pe.solve(corridor, gamma=1, method=method).start_value == pytest.approx(-300)


def test_a_loose_tolerance_is_no_harder_to_prove():
    best = pe.solve("FrozenLake8x8-v1", gamma=1, tol=0.1)
    assert abs(best.start_value - 1) <= best.error_bound


def test_an_exit_too_rare_to_show_in_the_values():
    table = [[[(1.0, 0, -1, False), (1e-20, 0, -1, True)], go(0, -1)]]
    assert pe.solve(table, gamma=1).values[0] == pytest.approx(-1e20)


def test_a_gain_too_small_for_a_float_is_still_endless():
    table = [[[(1.0, 0, 0, False), (1e-200, 0, 1e-200, False)]]]
    assert pe.evaluate(table, [0], gamma=1).values[0] == math.inf


def test_on_step_sees_the_iterations_of_the_run_that_answers():
    seen = []
    best = pe.solve("FrozenLake-v1", gamma=0.9, method="value_iteration", on_step=seen.append)
    expected = pe.iterations("FrozenLake-v1", gamma=0.9, method="value_iteration")
    assert [step.delta for step in seen] == [step.delta for step in expected]
    assert len(seen) == best.iterations
