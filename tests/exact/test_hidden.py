"""Planning for a player who cannot see the state."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gym_ids import TAXI
from pytest import approx

import pe_gym as pe


def guessing(last):
    """A fair coin is hidden, and the player is paid for naming it."""
    table = {0: {0: [(0.5, 1, 0, False), (0.5, 2, 0, False)]}}
    table |= {s: {a: [(1, 0, float(a == s - 1), last)] for a in (0, 1)} for s in (1, 2)}
    return pe.Model(table, start=0).replace(observations=["toss", "guess", "guess"])


@pytest.mark.parametrize("horizon", [None, 2])
def test_the_summary_gives_the_playable_and_the_all_seeing(horizon):
    best = pe.solve(guessing(last=True), gamma=1, horizon=horizon)
    assert (best.start_value, best.all_seeing.start_value) == approx((0.5, 1))
    assert best.optimality_gap == approx(0.5)
    rows = dict(best.summary_rows())
    assert rows["start value"].startswith("0.5 ") and rows["all-seeing optimum"].startswith("1 ")
    assert "would earn 0.5 more" in rows["policy"]


def test_endless_totals_are_compared_by_their_gain():
    best = pe.solve(guessing(last=False), gamma=1)
    assert (best.start_gain, best.all_seeing.start_gain) == approx((0.25, 0.5))
    assert best.optimality_gap == math.inf
    assert "0.25 a step more" in str(best)


def test_a_blind_player_heads_for_an_exit_that_rounding_hides():
    n = 80
    table = {s: {0: [(1, s, -1, False)], 1: [(1, (s + 1) % n, -1, s == n - 1)]} for s in range(n)}
    blind = pe.Model(table, start=0).replace(observations=["dark"] * n)
    assert pe.forecast(blind, pe.solve(blind, gamma=0.5, horizon=200), gamma=1).length == n


def test_a_taxi_that_cannot_see_the_destination_tries_each_one():
    taxi = pe.from_env(TAXI)
    unsure = taxi.replace(
        observations=[f"{s // 4}" for s in range(500)], observation_space=None, layout=None
    )
    assert pe.solve(unsure, gamma=1).start_value > -100


def test_counting_steps_makes_up_for_seeing_nothing():
    firm = pe.from_env(gym.make("FrozenLake8x8-v1", is_slippery=False))
    blind = firm.replace(observations=[0] * 64, observation_space=None, layout=None)
    best = pe.solve(blind, gamma=0.01, horizon=20)
    assert best.start_value == approx(0.01**13, rel=1e-12, abs=0) and best.optimality_gap == 0
    assert pe.forecast(blind, best.policy, gamma=1).mean == 1
    assert np.shape(best.policy) == (20, 1)
