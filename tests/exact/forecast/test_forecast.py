import math

import gymnasium as gym
import numpy as np
import oracle
import pytest
from gym_ids import CLIFF, TAXI
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sampled import BEST, aliased, discounted, every_episode, lake, lottery

import pe_gym as pe
from pe_gym.exact.forecast.forecasting import forecast_of
from pe_gym.exact.forecast.moments import length_moments
from pe_gym.exact.policies import episode_process
from pe_gym.model import Clock


def test_frozen_lake_under_its_time_limit():
    found = pe.forecast("FrozenLake-v1", BEST, gamma=1)
    assert found.mean == approx(0.7401648978)
    assert found.std == approx(math.sqrt(found.mean * (1 - found.mean)))
    assert found.length == approx(44.56571186) == found.visits.sum()
    assert found.truncated == approx(0.1004916855) == 1 - found.terminated
    assert found.endings[15] == approx(found.mean) == found.named_endings["ends at the goal"]
    assert found.named_endings["ends in a hole"] == approx(found.terminated - found.mean)
    assert found.textbook_value == approx(14 / 17)
    assert "0.823529" in str(found) and "0.740165" in str(found)
    assert pe.forecast(lake(), BEST, gamma=0.99).mean == approx(0.52026039)


@pytest.mark.parametrize(("limit", "mean"), [(20, 0.1953709644), (500, 0.7401648978)])
def test_the_smallest_limit_counts(limit, mean):
    env = gym.wrappers.TimeLimit(gym.make("FrozenLake-v1"), limit)
    assert pe.forecast(env, BEST, gamma=1).mean == approx(mean)
    assert pe.forecast(lake(), BEST, gamma=1, horizon=limit).mean == approx(mean)


def test_taxi_spread():
    found = pe.forecast(TAXI, "optimal", gamma=1)
    assert (found.mean, found.std) == approx((7.93, 2.589420785))


@given(oracle.tables(max_states=3, max_actions=2), st.sampled_from([0, 0.5, 1]), st.integers(0, 3))
def test_matches_a_list_of_every_episode(table, gamma, horizon):
    model = pe.Model(table, start=np.full(len(table), 1 / len(table)))
    paths = every_episode(model, pe.as_policy("uniform", model).probabilities, horizon)
    chances = np.array([chance for chance, _ in paths])
    returns = np.array([discounted(steps, gamma) for _, steps in paths])
    found = forecast_of(episode_process(model, "uniform", gamma, horizon), gamma, order=6)

    assert found.mean == approx(chances @ returns, abs=1e-12)
    for k in range(2, 7):
        moment = found.moments.central[k] * found.moments.unit**k
        assert moment == approx(chances @ (returns - found.mean) ** k, abs=1e-9)
    visits, endings = np.zeros(model.n_states), {}
    for chance, steps in paths:
        for state, *_ in steps:
            visits[state] += chance
        if steps and steps[-1][3]:
            endings[steps[-1][2]] = endings.get(steps[-1][2], 0) + chance
    assert found.visits == approx(visits)
    assert found.endings == approx(endings)
    assert found.truncated == approx(1 - sum(endings.values()), abs=1e-12)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_no_limit_is_the_limit_of_long_horizons(gamma):
    free, long = (
        forecast_of(episode_process(aliased(), "uniform", gamma, horizon), gamma, order=8)
        for horizon in (None, 10_000_000)
    )
    assert free.moments.central == approx(long.moments.central)
    assert (free.mean, free.length, free.terminated) == approx((long.mean, long.length, 1))
    lengths = [length_moments(found.process, found.flows, 8) for found in (free, long)]
    assert lengths[0].central == approx(lengths[1].central)
    assert free.endings == approx(long.endings)


def test_spread_survives_a_large_offset_and_huge_rewards():
    model = pe.Model({0: {0: [(0.5, 0, 1e9, True), (0.5, 0, 1e9 + 2, True)]}}, start=0)
    for horizon in (None, 5):
        assert pe.forecast(model, "uniform", gamma=1, horizon=horizon).std == approx(1)
    assert pe.forecast(lottery(0.5, 1e300), "uniform", gamma=1).std == approx(5e299)


def test_a_policy_that_never_ends():
    found = pe.forecast(CLIFF, [0] * 48, gamma=1)
    assert (found.mean, found.length, found.endless) == (-math.inf, math.inf, 1)
    assert math.isnan(found.std)
    assert pe.forecast(CLIFF, [0] * 48, gamma=0.9).mean == approx(-10)


def test_a_free_loop_keeps_the_rest_finite():
    table = {0: {0: [(0.25, 1, 0, False), (0.75, 0, 1, True)]}, 1: {0: [(1, 1, 0, False)]}}
    found = pe.forecast(pe.Model(table, start=0), "uniform", gamma=1)
    assert (found.mean, found.terminated, found.endless) == approx((0.75, 0.75, 0.25))
    assert found.std == approx(math.sqrt(0.75 * 0.25))
    assert found.visits.tolist() == [1, math.inf]


def test_a_timed_policy():
    best = pe.solve(lake(), gamma=1, horizon=100)
    assert pe.forecast(lake(), best, gamma=1).mean == approx(0.74419029)
    short = pe.solve(lake(), gamma=1, horizon=20)
    assert pe.forecast(lake(), short.policy, gamma=1).mean == approx(short.start_value)
    with pytest.raises(pe.PolicyError, match="covers 20 steps"):
        pe.forecast(lake(), short.policy, gamma=1, horizon=50)


def test_blackjack_endings_are_named_by_their_reward():
    found = pe.forecast("Blackjack-v1", lambda hand: int(hand[0] < 20), gamma=1)
    won, lost = (found.named_endings[f"ends with reward {reward}"] for reward in (1, -1))
    assert won - lost == approx(-0.350111, abs=1e-6) == found.mean


def test_bad_input():
    with pytest.raises(pe.ModelError, match="needs a start"):
        pe.forecast(lake().P, "uniform", gamma=1)
    with pytest.raises(ValueError, match="horizon is"):
        pe.forecast(lake(), "uniform", gamma=1, horizon=10**12)


@pytest.mark.parametrize("horizon", [None, 3])
def test_a_rare_prize_is_not_lost(horizon):
    found = pe.forecast(lottery(1 / 292e6, 292e6), [0], gamma=1, horizon=horizon)
    assert (found.mean, found.std) == approx((1, math.sqrt(292e6 - 1)))


def test_a_long_random_walk():
    found = pe.forecast(gym.make("pe_gym/RandomWalk-v0", length=7000), "uniform", gamma=1)
    assert found.length == approx(3500 * 3501, rel=1e-10)
    assert found.std == approx(math.sqrt(found.mean * (1 - found.mean)))


def test_a_tiny_mean_keeps_its_digits():
    n = 3000
    table = {s: {0: [(0.9, s + 1, 0, False), (0.1, s, 0, True)]} for s in range(n)}
    found = pe.forecast(pe.Model(table | {n: {0: [(1, n, 1, True)]}}, start=0), "uniform", gamma=1)
    assert (found.mean, found.std) == approx((0.9**n, 0.9 ** (n / 2)), rel=1e-8, abs=0)
    assert f"{0.9**n:.6g}" in dict(found.summary_rows())["mean return"]


def test_rewards_that_cancel_print_no_noise():
    table = {s: {0: [(1.0, (s + 1) % 3, r, s == 2)]} for s, r in enumerate((0.1, 0.2, -0.3))}
    model = pe.Model(table, start=0)
    for horizon in (None, 5):
        outlook = pe.forecast(model, "uniform", gamma=1, horizon=horizon)
        assert dict(outlook.summary_rows())["mean return"] in ("0", "~0")
        result = pe.evaluate(model, "uniform", gamma=1, horizon=horizon)
        assert dict(result.summary_rows())["start value"].split()[0] in ("0", "~0")


@pytest.mark.parametrize("horizon", [None, 2000])
def test_noise_in_rewards_adds_to_the_spread(horizon):
    model = pe.Model({0: {0: [(1.0, 0, 1.0, False)], 1: [(1.0, 0, 3.0, False)]}}, start=0)
    process = episode_process(model.replace(reward_variances=[4, 16]), "uniform", 0.9, horizon)
    found = forecast_of(process, 0.9, order=4)
    assert (found.mean, found.std) == approx((20, math.sqrt((1 + 10) / (1 - 0.81))))
    assert np.isnan(found.moments.central[3:]).all()


def test_endings_are_not_named_by_a_reward_that_varies():
    model = pe.Model({0: {0: [(0.5, 0, 0.0, False), (0.3, 0, 0.9, True), (0.2, 0, 0.0, True)]}})
    model = model.replace(start=0, observations=["a name that is too long to show"], time_limit=2)
    fading = pe.forecast(model.replace(clock=Clock([1], [[0.9], [0.1]])), "uniform", gamma=1)
    assert fading.named_endings == approx(
        {"ends with a positive reward": 0.45, "ends with reward 0": 0.3}
    )
    noisy = pe.forecast(model.replace(reward_variances=[0, 1, 0]), "uniform", gamma=1)
    assert noisy.named_endings == approx({"terminated": 0.75})
    assert [label for label, _ in noisy.summary_rows()].count("terminated") == 1


def test_summaries_say_which_policy_was_scored():
    class Agent:
        def predict(self, observation, deterministic=True):
            return np.asarray(BEST)[observation], None

    for verb in (pe.forecast, pe.evaluate):
        assert "greedy" in dict(verb(lake(), Agent(), gamma=1).summary_rows())["policy"]


def test_rounding_is_not_shown_as_the_effect_of_a_time_limit():
    fair = [[[(0.3, 0, 0.7, False), (0.6, 0, -0.3, False), (0.1, 0, -0.3, True)]]]
    outlook = pe.forecast(pe.Model(fair, start=0), [0], gamma=1, horizon=5)
    assert outlook.truncated > 0.5 and outlook.gap() is None
