"""Each problem against its book's figures, or against a count made another way."""

import math
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import pe_gym as pe


def make(name, **arguments):
    return gym.make(f"pe_gym/{name}-v0", **arguments)


def test_corridor():
    assert pe.evaluate(make("Corridor"), [1] * 4, gamma=0.9).values == approx([-2.71, -1.9, -1, 0])


def test_corridor_with_two_exits_is_the_gamblers_ruin():
    env = make("Corridor", length=4, exits=2, slip=0.4, step_reward=0, exit_reward=1, start=0)
    result = pe.evaluate(env, [1] * 6, gamma=1)
    ruin = [(1 - (2 / 3) ** cell) / (1 - (2 / 3) ** 5) for cell in range(1, 5)]
    assert result.values == approx([0, *ruin, 0])
    assert result.start_value == approx(ruin[0])


def test_random_walks():
    assert pe.evaluate(make("RandomWalk"), "uniform", gamma=1).values[1:6] * 6 == approx(
        range(1, 6)
    )
    long = pe.evaluate(make("RandomWalk", length=19, left_exit_reward=-1), "uniform", gamma=1)
    assert long.values[1:20] == approx(np.arange(-9, 10) / 10, abs=1e-8)


def test_slippery_walk():
    assert pe.evaluate(make("SlipperyWalk"), [0] * 7, gamma=1).start_value == approx(1 / 28)
    assert pe.solve(make("SlipperyWalk"), gamma=1).start_value == approx(27 / 28)


def test_short_corridor():
    right = 2 - math.sqrt(2)
    mixed = pe.evaluate(make("ShortCorridor"), {0: [1 - right, right]}, gamma=1)
    assert mixed.start_value == approx(-11.65685425)
    assert pe.evaluate(make("ShortCorridor"), {0: "right"}, gamma=1).start_value == -math.inf
    assert pe.solve(make("ShortCorridor", aliased=False), gamma=1).start_value == approx(-3)


def test_grid_5x5():
    uniform = [3.308996, 8.789292, 4.427619, 5.322368, 1.492179]
    optimal = [21.977485, 24.419428, 21.977485, 19.419428, 17.477485]
    assert pe.evaluate(make("Grid5x5"), "uniform", gamma=0.9).values[:5] == approx(uniform)
    assert pe.solve(make("Grid5x5"), gamma=0.9).values[:5] == approx(optimal)


def test_grid_4x4():
    assert pe.evaluate(make("Grid4x4"), "uniform", gamma=1).values[:4] == approx([0, -14, -20, -22])
    sweeps = pe.sweeps(make("Grid4x4"), "uniform", gamma=1, method="two_array")
    tenth = next(islice(sweeps, 9, None))
    assert tenth.values[:4] == approx([0, -6.137970, -8.352356, -8.967316])


def test_windy_grid():
    assert pe.solve(make("WindyGrid"), gamma=1).start_value == approx(-15)


def test_grid_4x3():
    best = pe.solve(make("Grid4x3"), gamma=1)
    assert best.start_value == approx(0.705, abs=5e-4)
    assert best.values[0] == approx(0.8115582192)


@pytest.mark.parametrize("min_stake", [0, 1])
def test_gambler(min_stake):
    env = make("Gambler", min_stake=min_stake)
    best = pe.solve(env, gamma=1)
    assert best.values[[25, 50, 75]] == approx([0.16, 0.4, 0.64])
    assert pe.evaluate(env, best.policy, gamma=1).start_value == approx(0.4)


def test_car_rental():
    best = pe.solve(make("CarRental"), gamma=0.9)
    assert best.values[[0, -1]] == approx([421.4140634, 636.9896068])


def test_forest():
    assert pe.solve(make("Forest"), gamma=0.9).values == approx([26.244, 29.484, 33.484])


def test_two_states():
    assert pe.evaluate(make("TwoState"), "uniform", gamma=0.5).values == approx([1.25, 1.75])
    assert pe.solve(make("TwoState"), gamma=0.9).values == approx([18, 20])


def test_river_swim():
    P = make("RiverSwim").unwrapped.P
    assert P[0] == {0: [(1, 0, 5, False)], 1: [(0.3, 1, 0, False), (approx(0.7), 0, 0, False)]}
    assert P[2][1] == [(0.3, 3, 0, False), (0.6, 2, 0, False), (0.1, 1, 0, False)]
    assert P[5][1] == [(0.3, 5, 10_000, False), (approx(0.7), 4, 0, False)]
    assert pe.solve(make("RiverSwim"), gamma=0.95).policy.tolist() == [1] * 6


def test_inventory_keeps_the_tail_of_demand():
    P = make("Inventory", capacity=2, demand=1).unwrapped.P
    assert [list(P[stock]) for stock in P] == [[0, 1, 2], [0, 1], [0]]
    # One in stock and one ordered, for 4 + 2; then 0, 1 or 2 are sold at 8, and the rest held at 1.
    chance = math.exp(-1)
    assert P[1][1] == [
        (approx(chance), 2, -8, False),
        (approx(chance), 1, 1, False),
        (approx(1 - 2 * chance), 0, 10, False),
    ]


def test_queue():
    P = make("Queue", capacity=2).unwrapped.P
    assert P[0][0] == [(0.5, 0, 0, False), (0.5, 1, 0, False)]
    # Full, and serving fast: an arrival is lost only if no job finishes first.
    by_outcome = {(successor, reward): p for p, successor, reward, _ in P[2][1]}
    assert by_outcome == approx({(2, -4): 0.1 + 0.4, (2, -14): 0.1, (1, -4): 0.4})
