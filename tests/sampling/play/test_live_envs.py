"""Envs that have no table: what a rollout does without their model, and when it reads that."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx
from sampled import BEST

import pe_gym as pe
from pe_gym.adapters.discovery import reading
from pe_gym.cli import main


@pytest.fixture
def discoveries(monkeypatch):
    calls, read_model = [], reading.read_model

    def counted(*arguments, **options):
        calls.append(arguments)
        return read_model(*arguments, **options)

    monkeypatch.setattr(reading, "read_model", counted)
    return calls


class Ladder(gym.Env):
    """Action 1 climbs one of three rungs with chance 0.8. The top pays ``prize``."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def __init__(self, show=lambda rung: rung):
        self.show, self.prize = show, 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = int(self.np_random.integers(2))
        return self.show(self.rung), {}

    def step(self, action):
        self.rung += int(self.climbs(action) and self.np_random.random() < 0.8)
        return self.show(self.rung), self.prize * (self.rung == 3), self.rung == 3, False, {}

    def climbs(self, action):
        return action == 1


class Masked(Ladder):
    def action_masks(self):
        return np.array([self.rung == 0, True])

    def climbs(self, action):
        if not self.action_masks()[action]:
            raise RuntimeError("illegal move")
        return action == 1


class TwoHanded(Ladder):
    action_space = spaces.MultiDiscrete([2, 3])

    def climbs(self, action):
        assert self.action_space.contains(action) and isinstance(action, np.ndarray)
        return action.tolist() == [1, 2]


gym.register("tests/Ladder-v0", Ladder, disable_env_checker=True)


@pytest.mark.parametrize(
    "policy",
    ["uniform", [1] * 3, {0: 1, 1: 1, 2: [0.5, 0.5]}, lambda _: 1, pe.TimedPolicy([[1] * 3] * 9)],
)
def test_a_rollout_does_not_discover_and_an_error_does_so_once(discoveries, policy):
    played = pe.rollout(Ladder(), policy, episodes=20, seed=0)
    found = pe.estimate(played, gamma=0.9, method="first_visit")
    assert "episodes" in str(played) and found.value(1) > 0 and not discoveries
    assert found.target[1] == approx(
        pe.forecast(played.model.replace(start=1), policy, gamma=0.9).mean, rel=0.01
    )
    assert pe.estimate(played, gamma=0.9, method="td0").error > 0 and len(discoveries) == 1


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("rollout --policy 1", 0),
        ("rollout --policy optimal", 1),
        ("compare --policy optimal", 1),
        ("estimate --policy uniform --target-policy optimal", 1),
        ("estimate --policy 1 --simulate", 1),
    ],
)
def test_no_command_discovers_twice(discoveries, line, count):
    with pytest.raises(SystemExit) as stop:
        main([*line.split(), "tests/Ladder-v0", "--gamma=0.9", "--episodes=20", "--seed=0"])
    assert (stop.value.code, len(discoveries)) == (0, count)


def test_what_changes_after_the_rollout_gives_no_wrong_target():
    env, table = Ladder(), np.array([[0.5, 0.5]] * 3)
    kept, asked, spoilt = (
        pe.rollout(env, policy, episodes=20, seed=0) for policy in (table, table.__getitem__, table)
    )
    exact = pe.evaluate(env, table, gamma=0.9).values
    table[:] = [0.1, 0.9]
    assert pe.estimate(kept, gamma=0.9, method="td0").target == approx(exact[:3])
    with pytest.raises(pe.PolicyError, match="no longer gives"):
        pe.estimate(asked, gamma=0.9, method="ordinary_is", policy="uniform")
    env.prize = 2.0
    assert spoilt.model is None
    assert "rules out" in str(pe.estimate(spoilt, gamma=0.9, method="td0"))


def test_a_copy_keeps_the_model_in_place_of_the_env_and_the_function():
    played = pe.rollout(Ladder(), lambda _: 1, episodes=5, seed=0)
    copy = pickle.loads(pickle.dumps(played))
    assert pe.estimate(copy, gamma=0.5, method="td0").target[2] == approx(0.8 / 0.9)


def test_a_policy_may_roll_dice_or_have_memory():
    turns = iter(range(10**6))
    played = pe.rollout("FrozenLake-v1", lambda _: next(turns) % 4, episodes=9, seed=0)
    assert (played.actions == np.arange(len(played.actions)) % 4).all()


def test_a_table_needs_no_entry_where_no_episode_acts():
    env = gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 2 * reward)
    acting = sorted(set(range(16)) - {5, 7, 11, 12, 15})
    rows = np.zeros((16, 4))
    rows[acting] = np.eye(4)[BEST][acting]
    for policy in (rows, {state: BEST[state] for state in acting}):
        played = pe.rollout(env, policy, episodes=5, seed=0)
        assert (played.actions == np.array(BEST)[played.observations]).all()
    with pytest.raises(pe.PolicyError, match="observation 4"):
        pe.rollout(env, {0: 0}, episodes=5, seed=0)


def test_masks(discoveries):
    played = pe.rollout(Masked(), lambda _, mask: mask / mask.sum(), episodes=50, seed=0)
    assert set(played.observations[played.actions == 0]) == {0} and not discoveries
    played = pe.rollout(Masked(), "uniform", episodes=50, seed=0)
    assert set(played.observations[played.actions == 0]) == {0}


@pytest.mark.parametrize("copies", [None, 2])
def test_actions_with_several_parts(copies):
    env = gym.vector.SyncVectorEnv([TwoHanded] * copies) if copies else TwoHanded()
    if copies:
        for copy in env.envs:
            copy.show = lambda rung: min(rung, 2)
    played = pe.rollout(env, lambda _: np.array([1, 2]), episodes=5, seed=0)
    assert (played.actions == [1, 2]).all() and played.terminated.all()
    assert pe.compare(env, "uniform", gamma=0.9, episodes=50, seed=0).agrees


@pytest.mark.parametrize(
    "show", [int, float, lambda rung: np.array([rung]), lambda rung: rung if rung < 3 else None]
)
def test_loose_observations_are_read_as_the_model_reads_them(show):
    found = pe.compare(Ladder(show), "uniform", gamma=0.9, episodes=50, seed=0)
    assert found.agrees and set(found.episodes.final_observations) == {2}


def test_a_reset_seed_fixes_the_start_but_not_the_steps():
    starts = set()
    for reset_seed in range(4):
        played = pe.rollout(Ladder(), [1] * 3, episodes=40, seed=0, reset_seed=reset_seed)
        (start,) = set(played.observations[played.offsets[:-1]])
        assert start == Ladder().reset(seed=reset_seed)[0] and len(set(played.lengths)) > 1
        starts.add(start)
    assert starts == {0, 1}
    found = pe.compare(Ladder(), [1] * 3, gamma=0.9, episodes=300, seed=0, reset_seed=1)
    assert found.agrees and found.forecast.model.start.max() == 1
    with pytest.raises(pe.ModelError, match="single env"):
        pe.rollout(found.forecast.model, "uniform", episodes=1, reset_seed=0)


def test_stable_baselines_vector_envs_and_agents():
    sb3 = pytest.importorskip("stable_baselines3")
    env = sb3.common.env_util.make_vec_env("FrozenLake-v1", 3)
    agent = sb3.A2C("MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [8]})
    assert pe.compare(env, agent, gamma=0.9, episodes=60, seed=0).agrees
    played = pe.rollout(env, agent, episodes=9, seed=0)
    assert (
        played.actions == agent.predict(played.observations.copy(), deterministic=True)[0]
    ).all()


def test_an_old_gym_env():
    old = pytest.importorskip("gym")

    class Coin(old.Env):
        observation_space = action_space = old.spaces.Discrete(2)

        def reset(self):
            return 0

        def step(self, action):
            return action, float(action), bool(action), {}

    assert pe.rollout(Coin(), "uniform", episodes=9, seed=0).returns(1).tolist() == [1] * 9


def test_a_rollout_under_vec_normalize_scales_observations_once():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    env = VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")]), training=False)
    env.obs_rms.mean[:], env.obs_rms.var[:] = 0.02, 0.01
    agent = sb3.A2C("MlpPolicy", env, seed=0)
    played = pe.rollout(env, agent, episodes=5, seed=0)
    seen = np.array(played.observations.tolist(), np.float32)
    assert played.actions.tolist() == agent.predict(seen, deterministic=True)[0].tolist()
