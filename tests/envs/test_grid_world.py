from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gym_ids import CLIFF
from gymnasium.envs.toy_text.frozen_lake import MAPS

import pe_gym as pe
from pe_gym.envs import GridWorld

LEFT, DOWN, RIGHT, UP = range(4)


def uniform_values(env):
    return pe.evaluate(env, "uniform", gamma=0.9).values


def test_a_frozen_lake_map_gives_frozen_lake():
    ours, theirs = GridWorld(MAPS["8x8"], slip=2 / 3), gym.make("FrozenLake8x8-v1")
    assert pe.solve(ours, gamma=0.99).q == pytest.approx(pe.solve(theirs, gamma=0.99).q, abs=1e-7)


def test_a_cliff_map_gives_cliff_walking():
    rows = ["." * 12] * 3 + ["S" + "C" * 10 + "G"]
    ours = GridWorld(rows, step_reward=-1, rewards={"G": 0, "C": -99})
    assert uniform_values(ours)[:37] == pytest.approx(uniform_values(CLIFF)[:37])


def test_wind_shifts_a_move_and_walls_stop_it():
    P = GridWorld(["...", ".#.", "...", "S.G"], wind=[2, 2, 0], bump_reward=-1).P
    assert P[9][UP] == [(1, 0, 0, False)]
    assert P[9][DOWN] == [(1, 6, 0, False)]
    assert P[9][RIGHT] == [(1, 7, -1, False)]
    assert P[10][RIGHT] == [(1, 5, 0, False)]  # blown past the goal


def test_keywords_override_the_settings_in_the_text():
    text = "step_reward = -2\nexits = 'x'  # not G\nrewards = { x = 5, G = 3 }\n\nxSG\n"
    P = GridWorld(text, rewards={"x": 7}).P
    assert P[1][LEFT] == [(1, 0, 5, True)]
    assert P[1][RIGHT] == [(1, 2, 1, False)]


def test_without_an_s_episodes_start_on_any_open_cell():
    assert GridWorld([".#.G"]).model.start.tolist() == [0.5, 0, 0.5, 0]


def test_a_large_map_from_an_array():
    tiles = np.full((300, 200), ".")
    tiles[0, 0], tiles[-1, -1] = "S", "G"
    model = GridWorld(tiles).model
    assert model.outcomes_of(59_799, DOWN) == [(1, 59_999, 1, True)]


@pytest.mark.parametrize("name", ["maze", "bridge", "windy_cliff"])
def test_the_maps_to_copy_can_be_finished(name):
    text = (Path(__file__).parents[2] / "envs" / f"{name}.txt").read_text(encoding="utf-8")
    env = GridWorld(text)
    best = pe.solve(env, gamma=1)
    assert pe.forecast(env, best.policy, gamma=1).terminated == pytest.approx(1)


@pytest.mark.parametrize(
    ("desc", "settings", "message"),
    [
        ("", {}, "no rows"),
        (7, {}, "text or a list of rows"),
        ("S.\n.", {}, "row 2 of the map has 1 cells"),
        ("S.\n.?", {}, "row 2, column 2 of the map is '\\?'"),
        ("#G", {}, "no cell to start on"),
        ("SG\nslip = a lot", {}, "line 2"),
        ("slop = 1\nSG", {}, "no setting 'slop'"),
        ("SG", {"wind": [1]}, "must list 2 whole numbers"),
        ("SG", {"rewards": {"goal": 1}}, "single letters"),
        ("SG", {"rewards": {"g": 5}}, "no cell 'g'"),
        ("SG", {"exits": "S"}, "not S or #"),
        ("SAG", {"jumps": {"A": ("a", 1)}}, "exactly one cell"),
    ],
)
def test_a_bad_map_is_explained(desc, settings, message):
    with pytest.raises(pe.ModelError, match=message):
        GridWorld(desc, **settings)
