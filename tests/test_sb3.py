import csv

import gymnasium as gym
import numpy as np
import pytest
from pytest import approx

import pe_gym as pe

sb3 = pytest.importorskip("stable_baselines3")

from stable_baselines3.common.logger import configure  # noqa: E402

from pe_gym.sb3 import ExactEvalCallback  # noqa: E402

SMALL = {"seed": 0, "gamma": 0.9, "policy_kwargs": {"net_arch": [8]}}


def ppo():
    return sb3.PPO("MlpPolicy", "FrozenLake-v1", n_steps=64, n_epochs=1, **SMALL)


def test_the_callback_scores_both_policies_and_logs_them(tmp_path):
    agent, env = ppo(), gym.make("FrozenLake-v1")
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    callback = ExactEvalCallback(env, every=64)
    agent.learn(128, callback=callback)
    assert callback.tracker.steps.tolist() == [0, 64, 128]
    for tracker, deterministic in ((callback.tracker, False), (callback.greedy_tracker, True)):
        policy = pe.as_policy(agent, env, deterministic=deterministic)
        assert tracker.values[-1] == approx(pe.evaluate(env, policy, gamma=0.9).start_value)
    assert np.isfinite(callback.tracker.critic_errors).all()
    with open(tmp_path / "progress.csv") as log:
        logged = [row["exact/value"] for row in csv.DictReader(log) if row["exact/value"]]
    assert float(logged[-1]) == approx(callback.tracker.values[-1])


def test_the_callback_does_not_change_the_training():
    watched = ppo().learn(128, callback=ExactEvalCallback("FrozenLake-v1", every=50))
    plain = ppo().learn(128)
    assert (watched.policy.parameters_to_vector() == plain.policy.parameters_to_vector()).all()


def test_a_q_network_is_measured_against_its_greedy_policy():
    agent = sb3.DQN("MlpPolicy", "FrozenLake-v1", buffer_size=100, learning_starts=20, **SMALL)
    callback = ExactEvalCallback("FrozenLake-v1", every=1000)
    agent.learn(40, callback=callback)
    assert np.isfinite(callback.greedy_tracker.critic_errors).all()
    assert np.isnan(callback.tracker.critic_errors).all()
