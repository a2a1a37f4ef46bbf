"""Values of Gymnasium's envs, each computed by a dense or rational solve."""

import math

import gymnasium as gym
import numpy as np
import oracle
import pytest
from gym_ids import CLIFF, SLIPPERY_CLIFF, TAXI

import pe_gym as pe

LAKE_POLICY = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
PLANNERS = ["auto", "policy_iteration", "value_iteration", "modified_policy_iteration"]

# uniform at 0.99 and at 1, then optimal at 0.99 and at 1
START_VALUES = {
    "FrozenLake-v1": (0.01235613733, 483 / 34649, 0.542025932, 14 / 17),
    "FrozenLake8x8-v1": (0.00109961481, 0.001903713349, 0.4146403618, 1),
    CLIFF: (-1072.236027, -65375.1304, -12.2478977, -13),
    SLIPPERY_CLIFF: (-1072.236027, -65375.1304, -46.35267218, -64.70917591),
    TAXI: (-384.8040368, -9681.792972, 6.327464315, 7.93),
}
ENV_IDS = [env_id for env_id in START_VALUES if env_id]
needs_slippery_cliff = pytest.mark.skipif(not SLIPPERY_CLIFF, reason="not in this Gymnasium")


def assert_start_value(result, expected):
    assert abs(result.start_value - expected) <= result.error_bound + 2e-9 * abs(expected)


@pytest.mark.parametrize("method", ["auto", "direct", "in_place", "two_array"])
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_uniform_policy(env_id, method):
    for gamma, expected in zip((0.99, 1), START_VALUES[env_id][:2], strict=True):
        assert_start_value(pe.evaluate(env_id, "uniform", gamma=gamma, method=method), expected)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_optimal_policy_is_the_same_by_every_method_and_earns_its_values(env_id):
    model = pe.from_env(env_id)
    for gamma, expected in zip((0.99, 1), START_VALUES[env_id][2:], strict=True):
        results = [pe.solve(model, gamma=gamma, method=method) for method in PLANNERS]
        for result in results:
            assert_start_value(result, expected)
            assert result.policy.tolist() == results[0].policy.tolist()
        earned = pe.evaluate(model, results[0].policy, gamma=gamma)
        np.testing.assert_allclose(earned.values, results[0].values, rtol=0, atol=1e-9)
        assert_start_value(pe.evaluate(model, "optimal", gamma=gamma), expected)


def test_values_under_a_time_limit():
    assert pe.evaluate("FrozenLake-v1", LAKE_POLICY, gamma=1).time_limited_value == pytest.approx(
        0.7401648978, abs=1e-10
    )
    limited = pe.evaluate("FrozenLake-v1", LAKE_POLICY, gamma=0.99, horizon=100)
    assert limited.start_value == pytest.approx(0.52026039, abs=1e-8)
    taxi = pe.evaluate(TAXI, "uniform", gamma=1, horizon=200)
    assert taxi.start_value == pytest.approx(-771.091, abs=1e-3)


@pytest.mark.parametrize(
    ("env_id", "steps", "expected"),
    [("FrozenLake-v1", 100, 0.74419029), ("FrozenLake8x8-v1", 200, 0.91322015)],
)
def test_best_time_dependent_policy(env_id, steps, expected):
    best = pe.solve(env_id, gamma=1, horizon=steps)
    assert best.start_value == pytest.approx(expected, abs=1e-8)
    assert pe.evaluate(env_id, best.policy, gamma=1).start_value == best.start_value
    stationary = pe.solve(env_id, gamma=1)
    assert stationary.best_time_limited_value == pytest.approx(expected, abs=1e-8)
    assert stationary.threshold_reachable is True


def test_taxi_cannot_meet_its_threshold():
    best = pe.solve(TAXI, gamma=0.99)
    assert best.threshold_reachable is False
    assert "8 cannot be met: the best mean return is 7.93" in str(best)


def test_rewards_are_weighted_by_their_probability():
    result = pe.evaluate(gym.make("FrozenLake-v1", desc=["SFG"]), [2, 2, 2], gamma=0.9)
    np.testing.assert_allclose(result.values, [5 / 8, 5 / 6, 0])


@needs_slippery_cliff
@pytest.mark.parametrize("method", ["auto", "direct", "in_place"])
def test_slippery_cliff_at_gamma_one(method):
    assert pe.evaluate(SLIPPERY_CLIFF, [0] * 48, gamma=1, method=method).start_value == -math.inf
    right = pe.evaluate(SLIPPERY_CLIFF, [1] * 48, gamma=1, method=method)
    assert right.start_value == pytest.approx(-2211.112386, abs=1e-4)


def test_taxi_always_south():
    endless = pe.evaluate(TAXI, [0] * 500, gamma=1)
    assert (endless.start_value, endless.time_limited_value) == (-math.inf, pytest.approx(-200))
    assert "loses for ever" in str(endless)
    assert pe.evaluate(TAXI, [0] * 500, gamma=0.99).start_value == pytest.approx(-100)


def test_a_loop_that_pays_nothing_leaves_other_states_finite():
    result = pe.evaluate("FrozenLake-v1", [3] * 16, gamma=1)
    np.testing.assert_allclose(result.values[[0, 13, 14]], [0, 1 / 8, 3 / 8])
    assert "states 0, 1, 2, 3: pays nothing" in str(result)


@pytest.mark.parametrize("method", PLANNERS)
def test_among_equal_values_the_policy_ends_soonest(method):
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    best = pe.solve(lake, gamma=1, method=method)
    assert pe.evaluate(lake, best.policy, gamma=1, horizon=6).start_value == 1
    assert best.optimal_actions[0].all()


def test_a_timed_policy_does_not_dawdle():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    timed = pe.solve(lake, gamma=1, horizon=100).policy
    assert pe.evaluate(lake, timed, gamma=1, horizon=6).start_value == 1


def test_policy_iteration_does_not_cycle_on_ties():
    lake = gym.make("FrozenLake-v1", desc=["SFF", "FFF", "FFG"])
    best = pe.solve(lake, gamma=0.99, method="policy_iteration")
    assert best.start_value == pytest.approx(57499200 / 63501193, abs=1e-12)


def test_tiny_values_still_lead_to_the_goal():
    lake = gym.make("FrozenLake8x8-v1", is_slippery=False)
    best = pe.solve(lake, gamma=0.01)
    assert pe.evaluate(lake, best.policy, gamma=1, horizon=14).start_value == 1


@pytest.mark.parametrize("method", ["auto", "in_place", "two_array"])
def test_sweeps_have_no_silent_cap(method):
    result = pe.evaluate([[[(1.0, 0, 1, False)]]], [0], gamma=0.999, method=method)
    assert result.values[0] == pytest.approx(1000, abs=1e-5)


def test_the_bound_tells_how_wrong_the_textbook_stop_is():
    result = pe.evaluate("FrozenLake8x8-v1", "uniform", gamma=1, theta=1e-4, method="two_array")
    assert 1e-4 < abs(result.start_value - 0.001903713349) <= result.error_bound


@pytest.mark.parametrize("n", [20, 100, 2000])
@pytest.mark.parametrize("method", ["auto", "direct"])
def test_haddad_monmege_chain(n, method):
    """Figures from the Quantitative Verification Benchmark Set (CC-BY 4.0)."""
    result = pe.evaluate(oracle.haddad_monmege(n), "uniform", gamma=1, method=method)
    assert abs(result.values[n] - 0.7) <= result.error_bound + 1e-16 <= 1e-8


def test_haddad_monmege_chain_by_planning_and_by_its_length():
    table = oracle.haddad_monmege(100)
    assert pe.solve(table, gamma=1).values[100] == pytest.approx(0.7, abs=1e-9)
    steps = {s: {0: [(p, t, int(0 < s < 200), d) for p, t, _, d in table[s][0]]} for s in table}
    length = pe.evaluate(steps, "uniform", gamma=1).values[100]
    assert length == pytest.approx(1.901475900342344e30, rel=1e-9)


def test_sweeps_that_cannot_finish_say_so_early():
    with pytest.raises(pe.ConvergenceError, match=r"1.9e\+30 steps") as raised:
        pe.evaluate(oracle.haddad_monmege(100), "uniform", gamma=1, method="in_place")
    assert raised.value.result.sweeps < 5000
    stopped = pe.evaluate(
        oracle.haddad_monmege(20), "uniform", gamma=1, theta=1e-6, method="two_array"
    )
    assert stopped.values[20] < 1e-5 and stopped.error_bound >= 0.7
