"""Gymnasium's own envs, plain and wrapped, against known values."""

import functools
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gym_ids import CLIFF, SLIPPERY_CLIFF, TAXI
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from scripted_envs import Walk

import pe_gym as pe
from pe_gym.envs import TableEnv

B = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
B_WINS = 0.7401648978
ENVS = Path(__file__).parents[2] / "envs"


def lake(**options):
    return gym.make("FrozenLake-v1", **options)


def episode_value(env, policy=B):
    model = pe.from_env(env)
    return pe.evaluate(model, policy, gamma=1, horizon=model.time_limit).start_value


def made(env_id, **options):
    try:
        return gym.make(env_id, **options)
    except TypeError:
        pytest.skip("this Gymnasium lacks the option")


@pytest.mark.parametrize(
    ("env_id", "value", "terminal", "limit"),
    [
        ("FrozenLake-v1", 0.01235613733, 5, 100),
        ("FrozenLake8x8-v1", 0.00109961481, 11, 200),
        (CLIFF, -1072.236027, 1, None),
        (TAXI, -384.8040368, 4, 200),
    ],
)
def test_toy_text_is_read_with_its_endings_and_limit(env_id, value, terminal, limit):
    model = pe.from_env(env_id)
    assert pe.evaluate(model, "uniform", gamma=0.99).start_value == pytest.approx(value, rel=1e-7)
    assert (model.terminal.sum(), model.time_limit, model.name) == (terminal, limit, env_id)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake8x8-v1", {"is_slippery": False}),
        (SLIPPERY_CLIFF or CLIFF, {}),
        (TAXI, {"is_rainy": True}),
    ],
)
def test_discovery_equals_the_table(env_id, options):
    env = made(env_id, **options)
    table, found = pe.from_env(env), pe.discover(env)
    np.testing.assert_allclose(found.start, table.start, rtol=1e-11)
    assert np.array_equal(found.reachable(), table.reachable())
    assert (found.time_limit, found.action_names) == (table.time_limit, table.action_names)
    for state in np.flatnonzero(table.reachable()):
        for action, outcomes in table.P[state].items():
            real = {outcome[1:]: outcome[0] for outcome in found.P[state][action]}
            assert real == pytest.approx({o[1:]: o[0] for o in outcomes}, rel=1e-14)


def test_taxi_panels_show_each_errand():
    env = gym.make(TAXI)
    layout = pe.from_env(env).layout
    panel = layout.panel_titles.index("at green, to blue")
    assert tuple(env.unwrapped.decode(layout.cells[panel, 2, 3])) == (2, 3, 1, 3)
    assert (layout.tiles[panel, 0, 4], layout.tiles[panel, 4, 3]) == ("S", "G")


@pytest.mark.parametrize(
    ("wrap", "value"),
    [
        (lambda env: env, B_WINS),
        (lambda env: wrappers.TimeLimit(env, 20), 0.1953709644),
        (lambda env: wrappers.TimeLimit(env, 500), B_WINS),
        (lambda env: wrappers.TransformReward(env, lambda r: r - 0.01), 0.2945077791),
        (
            lambda env: wrappers.ClipReward(wrappers.RecordEpisodeStatistics(env), 0, 0.5),
            B_WINS / 2,
        ),
        (lambda env: wrappers.StickyAction(env, 0.25), 0.2856304365),
        (wrappers.Autoreset, B_WINS),
    ],
)
def test_the_env_is_read_as_wrapped(wrap, value):
    assert episode_value(wrap(lake())) == pytest.approx(value, rel=1e-8)


def test_names_and_maps_apply_only_where_wrappers_keep_their_meaning():
    env = lake()
    turned = wrappers.TransformAction(env, lambda a: 3 - a, env.action_space)
    mirrored = wrappers.TransformObservation(env, lambda s: 15 - s, env.observation_space)
    assert episode_value(turned, [3 - a for a in B]) == pytest.approx(B_WINS)
    assert episode_value(mirrored, B[::-1]) == pytest.approx(B_WINS)
    assert (pe.from_env(turned).action_names, pe.from_env(turned).layout.moves) == (None, ())
    assert pe.from_env(mirrored).layout is None
    assert pe.from_env(wrappers.StickyAction(env, 0.25)).action_names[0] == "left"
    assert pe.from_env(wrappers.TransformReward(env, lambda r: r - 1)).reward_threshold is None


def doubled(step):
    @functools.wraps(step)
    def doubling(*arguments):
        observation, reward, *rest = step(*arguments)
        return observation, 2 * reward, *rest

    return doubling


def test_a_step_that_is_not_the_tables_is_noticed(monkeypatch):
    class Generous(FrozenLakeEnv):
        step = doubled(FrozenLakeEnv.step)

    class GenerousTable(TableEnv):
        step = doubled(TableEnv.step)

    inner, outer = lake(), lake()
    inner.unwrapped.step, outer.step = doubled(inner.unwrapped.step), doubled(outer.step)
    for env in (
        inner,
        outer,
        wrappers.TimeLimit(Generous(), 100),
        GenerousTable(pe.from_env(lake())),
    ):
        value = pe.evaluate(env, B, gamma=1, horizon=100).start_value
        assert value == pytest.approx(2 * B_WINS)
    monkeypatch.setattr(FrozenLakeEnv, "step", doubled(FrozenLakeEnv.step))
    assert episode_value(lake()) == pytest.approx(2 * B_WINS)


def test_only_the_actions_that_a_wrapper_offers_are_modelled():
    env = gym.Wrapper(lake(is_slippery=False, desc=["SG"]))
    env.action_space = gym.spaces.Discrete(2, start=1)  # down and right
    assert pe.evaluate(env, "uniform", gamma=0.5).start_value == pytest.approx(2 / 3)


def test_a_placeholder_for_a_table_is_no_table():
    class Unfinished(Walk):
        @property
        def P(self):
            raise NotImplementedError

    assert pe.from_env(Unfinished()).P == pe.from_env(Walk()).P


def test_an_edited_table_is_read_as_edited():
    env = lake()
    env.unwrapped.P[0][0] = [(1.0, 15, 3.0, True)]
    assert episode_value(env) == pytest.approx(3)


def test_a_table_that_changes_during_an_episode_is_state():
    class Thawing(gym.Wrapper):
        """The first step opens a way from the start to the goal."""

        def reset(self, **options):
            self.unwrapped.P[0][0] = [(1.0, 0, 0.0, False)]
            return self.env.reset(**options)

        def step(self, action):
            result = self.env.step(action)
            self.unwrapped.P[0][0] = [(1.0, 15, 1.0, True)]
            return result

    assert pe.evaluate(Thawing(lake()), B, gamma=0.5).start_value == pytest.approx(0.5)


def test_an_unfamiliar_table_is_used_only_if_step_follows_it():
    table = {
        s: {a: [(1.0, min(max(s + 2 * a - 1, 0), 3), -1, s + a == 3)] for a in (0, 1)}
        for s in range(4)
    }
    del table[0][0]
    holder = gym.Wrapper(Walk())
    holder.P = table
    for honest in (Walk(P=table), holder):
        model = pe.from_env(honest)
        assert (model.notes, list(model.P[0]), model.terminal[3]) == ((), [1], True)
    lying = pe.from_env(Walk(lambda env: -1 - (env.np_random.random() < 1e-9), P=table))
    assert lying.expected_rewards[1, 1] == pytest.approx(-1 - 1e-9, rel=1e-14)
    assert "follows step()" in lying.notes[0]
    assert lying.available.all()
    with pytest.raises(pe.ModelError, match="on trust"):
        pe.from_env(Walk(lambda env: env.np_random.standard_cauchy(), P=table))


def test_a_one_way_table_far_longer_than_its_time_limit_is_read_whole():
    class Road(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(6001), gym.spaces.Discrete(1)

        def __init__(self):
            self.P = [[[(1.0, min(cell + 1, 6000), -1, cell >= 5999)]] for cell in range(6001)]

        def reset(self, *, seed=None, options=None):
            self.cell = 0
            return 0, {}

        def step(self, action):
            [(_, self.cell, reward, done)] = self.P[self.cell][action]
            return self.cell, reward, done, False, {}

    result = pe.evaluate(wrappers.TimeLimit(Road(), 10), "uniform", gamma=1)
    assert (result.start_value, result.time_limited_value, result.model.notes) == (-6000, -10, ())


def test_a_reset_seed_fixes_the_start_and_leaves_the_steps_random():
    env = lake(desc=["SFS", "SFG"])
    whole = pe.from_env(env)
    for seed in range(3):
        model = pe.from_env(env, reset_seed=seed)
        assert model.start[env.reset(seed=seed)[0]] == 1
        assert model.P == whole.P
    with pytest.raises(ValueError, match="reset_seed is -1"):
        pe.from_env(env, reset_seed=-1)


def test_fickle_taxi():
    plain = pe.solve(TAXI, gamma=0.99).optimal_actions.argmax(axis=1)
    fickle = made(TAXI, fickle_passenger=True)
    assert pe.evaluate(fickle, plain, gamma=1).start_value == pytest.approx(8.38, abs=5e-3)


def stick_on_20(observation):
    return int(observation[0] < 20)


@pytest.mark.parametrize(
    ("sab", "natural", "optimal", "sticking", "blackjack"),
    [
        (True, False, -0.043113, -0.350111, 12 / 13),
        (True, True, -0.043113, -0.350111, 12 / 13),
        (False, False, -0.046556, -0.353554, 0.888576),
        (False, True, -0.025729, -0.332727, 1.332863),
    ],
)
def test_blackjack(sab, natural, optimal, sticking, blackjack):
    model = pe.from_env("Blackjack-v1", sab=sab, natural=natural)
    result = pe.evaluate(model, stick_on_20, gamma=1)
    assert result.start_value == pytest.approx(sticking, abs=1e-6)
    assert result.value((13, 2, 1)) == pytest.approx(-0.2772041918)
    assert pe.solve(model, gamma=1).start_value == pytest.approx(optimal, abs=1e-6)
    behind = [v for v, o in zip(result.values, model.observations, strict=True) if o == (21, 10, 1)]
    assert (behind[0], behind[-1]) == pytest.approx((0.888576, blackjack), abs=1e-6)
    assert model.distinct_observations[model.layout.cells[0, 8, 1]] == (13, 2, 1)


def test_wrapped_blackjack():
    env = wrappers.TransformReward(gym.make("Blackjack-v1"), lambda r: 10 * r)
    assert pe.evaluate(env, stick_on_20, gamma=1).start_value == pytest.approx(-3.50111, abs=1e-5)


@pytest.mark.parametrize("vector", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_a_vector_env_needs_copies_that_are_one_mdp(vector):
    envs = vector([functools.partial(gym.make, "FrozenLake-v1")] * 2)
    clipped = wrappers.vector.ClipReward(envs, 0, 0.5)
    try:
        assert episode_value(envs) == pytest.approx(B_WINS)
        with pytest.raises(pe.ModelError, match="whole batch"):
            pe.from_env(clipped)
        envs.set_attr("initial_state_distrib", [np.eye(16)[0], np.eye(16)[1]])
        with pytest.raises(pe.ModelError, match="different MDPs"):
            pe.from_env(envs)
    finally:
        envs.close()


def test_a_rendered_env_is_read_without_drawing(monkeypatch):
    env = lake(render_mode="human")
    env.reset(seed=0)
    monkeypatch.setattr(FrozenLakeEnv, "render", lambda _: pytest.fail("drew a frame"))
    assert episode_value(wrappers.TransformReward(env, float)) == pytest.approx(B_WINS)
    assert env.render_mode == "human"
    env.close()


def test_the_windy_corridor():
    model = pe.from_env(runpy.run_path(ENVS / "windy_corridor.py")["WindyCorridor"]())
    # Entering cell c takes 1 / (1 - c / 10) tries.
    steps = sum(1 / (1 - cell / 10) for cell in range(1, 6))
    assert pe.evaluate(model, [1] * 6, gamma=1).start_value == pytest.approx(-steps)
    assert model.layout.moves == ((0, -1), (0, 1))


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: pe.from_env("FrozenLak-v1"), "Did you mean"),
        (lambda: pe.from_env("FrozenLake-v0"), "FrozenLake-v1"),
        (lambda: pe.from_env("FrozenLake-v1", slippy=True), "slippy"),
        (lambda: pe.from_env("FrozenLake-v1", desc=["FF", "FG"]), "no start"),
        (lambda: pe.from_env("FrozenLake-v1", success_rate=1.2), "arguments"),
        (lambda: pe.from_env(lake(), is_slippery=False), "already made"),
        (lambda: pe.from_env(FrozenLakeEnv), "an instance"),
        (lambda: pe.solve(FrozenLakeEnv, gamma=1), "an instance"),
        (lambda: pe.from_env("CartPole-v1"), "continuous draw"),
        (lambda: pe.from_env(wrappers.NormalizeReward(lake())), "across episodes .NormalizeReward"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(read, message):
    with pytest.raises(pe.ModelError, match=message):
        read()


def test_standard_envs_load_nothing_heavy():
    code = (
        f"import sys, pe_gym\nfor name in ('FrozenLake-v1', 'Blackjack-v1', {CLIFF!r}, {TAXI!r}):"
        " pe_gym.from_env(name)\n"
        "sys.exit(bool({'scipy', 'numba', 'pe_gym.adapters.discovery'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
