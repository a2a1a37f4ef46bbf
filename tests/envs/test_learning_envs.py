import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import pe_gym as pe


def test_four_rooms():
    model = pe.from_env("pe_gym/FourRooms-v0")
    assert model.interface.reached.sum() == 103  # and the goal
    middle = 3 * 13 + 3
    chances = {successor - middle: p for p, successor, *_ in model.P[middle][2]}
    assert chances == approx({1: 2 / 3, -1: 1 / 9, 13: 1 / 9, -13: 1 / 9})
    sure = pe.solve(gym.make("pe_gym/FourRooms-v0", slip=0), gamma=0.9)
    assert sure.start_value == approx(0.9**13)


@pytest.mark.parametrize("shuffle_seed", [None, 0, 1])
def test_deep_sea_pays_on_one_path(shuffle_seed):
    env = gym.make("pe_gym/DeepSea-v0", size=6, shuffle_seed=shuffle_seed)
    assert pe.solve(env, gamma=1).start_value == approx(0.99)
    uniform = pe.forecast(env, "uniform", gamma=1)
    assert (uniform.mean, uniform.length) == approx((2**-6 - 0.005, 6))
    always = pe.evaluate(env, [1] * 36, gamma=1).start_value
    assert (always > 0) == (shuffle_seed is None)


def test_maximization_bias_pays_noise():
    env = gym.make("pe_gym/MaximizationBias-v0", deviation=2)
    left = pe.forecast(env, [0, 3, 0], gamma=1)
    assert (left.mean, left.std) == approx((-0.1, 2))
    for source in (env, pe.from_env(env)):
        assert np.std(pe.rollout(source, [0, 3, 0], episodes=500, seed=0).returns(1)) == approx(
            2, rel=0.12
        )
