"""Envs that other people wrote: the discovered model must agree with their real episodes."""

import gymnasium as gym
import numpy as np
import pytest

import pe_gym as pe

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def agrees(env):
    return pe.compare(env, "uniform", gamma=0.95, episodes=300, seed=0).agrees


@pytest.mark.parametrize("name", ["5Walk", "ClassicGridworld", "WindyGridworldKingsStochastic"])
def test_gym_classics(name):
    pytest.importorskip("gym_classics").register("gymnasium")
    env = gym.make(f"{name}-v0", max_episode_steps=40)
    model = pe.from_env(env)
    assert agrees(env)
    for state, action in np.ndindex(model.n_states, model.n_actions):
        successors, _, _, chances = env.unwrapped.model(state, action)
        ours = np.array(model.P[state][action])
        totals = np.bincount(ours[:, 1].astype(int), ours[:, 0])
        np.testing.assert_allclose(totals[successors], chances)


def test_gym_simplegrid():
    pytest.importorskip("gym_simplegrid")
    env = gym.make("SimpleGrid-v0", obstacle_map=["000", "010"], max_steps=30)
    assert pe.from_env(env).has_hidden_state  # the goal is drawn, and not shown
    assert agrees(env)
    fixed = pe.discover(env, reset_options={"start_loc": 3, "goal_loc": 5})
    assert (fixed.n_states, fixed.time_limit) == (6, 30)
    assert pe.solve(fixed, gamma=1).start_value == pytest.approx(0.7)


def test_matrix_mdp_gym():
    pytest.importorskip("matrix_mdp")
    rng = np.random.default_rng(0)
    p, r = rng.dirichlet(np.ones(4), (2, 4)).T, rng.normal(size=(4, 4, 2))
    p[:, 3] = 0
    env = gym.make("matrix_mdp/MatrixMDP-v0", p_0=np.array([0.5, 0.5, 0, 0]), p=p, r=r)
    np.testing.assert_allclose(pe.from_env(env).expected_rewards, (p * r).sum(axis=0))
    assert agrees(env)


@pytest.mark.parametrize("name", ["deep-sea-treasure-v0", "resource-gathering-v0"])
def test_mo_gymnasium(name):
    mo = pytest.importorskip("mo_gymnasium")
    with pytest.raises(pe.ModelError, match="vector"):
        pe.from_env(mo.make(name))
    assert agrees(mo.wrappers.LinearReward(mo.make(name)))


def test_minigrid():
    pytest.importorskip("minigrid")
    env = gym.make("MiniGrid-Empty-5x5-v0", max_steps=8)
    model = pe.from_env(env)
    # Two steps, a turn and two steps; the reward falls with the time taken.
    assert pe.solve(model, gamma=1).start_value == pytest.approx(1 - 0.9 * 5 / 8)
    assert pe.compare(env, "uniform", gamma=1, episodes=300, seed=0, model=model).agrees


def test_icu_sepsis():
    pytest.importorskip("icu_sepsis")
    env = gym.make("Sepsis/ICU-Sepsis-v2")
    model = pe.from_env(env)
    assert pe.solve(model, gamma=1).start_value == pytest.approx(0.875142, abs=1e-6)
    state, _ = env.reset(seed=0)
    assert env.step(7)[0] in [to for _, to, _, _ in model.outcomes_of(state, 7)]
    assert pe.from_env(env.unwrapped).actions[7] == env.get_wrapper_attr("action")(7)
