"""Ways of writing an env that have one meaning, and so are read."""

import math
import random

import gymnasium as gym
import numpy as np
import pytest
from gym_ids import CLIFF, TAXI
from gymnasium import spaces, wrappers
from numpy.random import RandomState, randint
from scripted_envs import Walk, setting

import pe_gym as pe

LAKE = "FrozenLake-v1"


class OneStep(gym.Env):
    """Pays `pay(env, action)`, and ends."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, pay, make_rng=None, **attributes):
        vars(self).update(pay=pay, make_rng=make_rng, **attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rng = self.make_rng(seed) if self.make_rng else self.np_random
        return 0, {}

    def step(self, action):
        return 1, self.pay(self, action), True, False, {}


def best(env, gamma=1):
    return pe.solve(env, gamma=gamma).start_value


def test_a_numpy_function_imported_by_name():
    assert best(OneStep(lambda *_: float(randint(2)))) == 0.5


@pytest.mark.parametrize(
    "make_rng",
    [
        lambda seed: random.Random(seed),
        lambda seed: np.random.RandomState(seed),
        lambda seed: RandomState(seed=seed),
        lambda seed: np.random.default_rng(seed),
    ],
)
def test_a_generator_made_from_the_seed_of_reset(make_rng):
    assert best(OneStep(lambda env, _: env.rng.random() < 0.25, make_rng)) == 0.25


@pytest.mark.parametrize(
    ("noise", "mean", "variance"),
    [
        (lambda g: g.normal(0.7, 2), 0.7, 4),
        (lambda g: float(1 - g.normal(size=1)[0] / 2), 1, 0.25),
        (lambda g: np.random.randn(1) + 3, 3, 1),
        (lambda g: (np.array([5, 6]) + g.normal(size=2))[1], 6, 1),
        (lambda g: g.normal(g.normal(1, 3), 4), 1, 25),
        (lambda g: g.uniform(0, 6) + random.gauss(1, 1), 4, 4),
        (lambda g: (x := g.normal()) + x, 0, 4),
        (lambda g: g.integers(2) * g.normal(2, 1), 1, 1.5),
        (lambda g: max(g.normal(), 0), (2 * math.pi) ** -0.5, 0.5 - 0.5 / math.pi),
        (lambda g: np.clip(g.uniform(-1, 1), 0, None), 1 / 4, 1 / 6 - 1 / 16),
        (lambda g: min(g.exponential(), 1), 1 - 1 / math.e, 1 - 2 / math.e - math.e**-2),
        (lambda g: (x := g.normal()) + (x != 0) + 2 * (np.float64(1) == x) + 4 * (x == x), 5, 1),
        (lambda g: g.gamma(2, 3), 6, 18),
        (lambda g: g.beta(2, 3), 0.4, 0.04),
        (lambda g: g.lognormal(0, 1), math.exp(0.5), math.e**2 - math.e),
        (lambda g: g.laplace(1, 3), 1, 18),
        (lambda g: g.triangular(1, 2, 6), 3, 7 / 6),
    ],
)
def test_noise_in_the_reward_keeps_its_mean_and_variance(noise, mean, variance):
    found = pe.forecast(OneStep(lambda env, _: noise(env.rng)), "uniform", gamma=1)
    assert (found.mean, found.std**2) == pytest.approx((mean, variance), rel=1e-7)


def test_noise_may_be_totalled_but_not_looked_at_later():
    def pay(env):
        reward = env.np_random.normal(-1, 1)
        env.total += reward
        return reward

    env = wrappers.RecordEpisodeStatistics(Walk(pay, setting(total=lambda _: 0.0)))
    assert best(wrappers.TransformReward(env, lambda reward: 2 * reward)) == pytest.approx(-6)
    with pytest.raises(pe.ModelError, match="continuous draw"):
        best(Walk(lambda env: (env.total > 0) + pay(env), setting(total=lambda _: 0.0)))


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (spaces.MultiDiscrete([3, 2]), (2, 1)),
        (spaces.MultiBinary(2), (1, 1)),
        (spaces.Tuple([spaces.Discrete(2, start=4), spaces.Discrete(2)]), (5, 1)),
    ],
)
def test_an_action_with_several_parts(space, action):
    def pay(env, action):
        assert action in env.action_space
        return float(2 * action[0] + action[1])

    result = pe.solve(OneStep(pay, action_space=space), gamma=1)
    assert (result.start_value, tuple(result.policy[0])) == (2 * action[0] + action[1], action)


class Showing(gym.Wrapper):
    def __init__(self, env, show, space):
        super().__init__(env)
        self.show, self.observation_space = show, space

    def reset(self, **options):
        seen, info = self.env.reset(**options)
        return self.show(seen), info

    def step(self, action):
        seen, *rest = self.env.step(action)
        return self.show(seen), *rest


@pytest.mark.parametrize(
    "show",
    [
        lambda cell: cell,
        lambda cell: None if cell == 3 else cell,
        lambda cell: np.array([cell]) if cell else cell,
        float,
    ],
)
def test_loose_forms_of_a_discrete_observation(show):
    """The last one, 3, is outside the space."""
    env = Showing(Walk(), show, spaces.Discrete(3))
    assert pe.evaluate(env, [1, 1, 1], gamma=1).values.tolist() == [-3, -2, -1]
    assert pe.compare(env, "uniform", gamma=1, episodes=100, seed=0).agrees


def test_a_last_observation_outside_the_space_may_be_truncated():
    env = Walk(setting(late=lambda env: env.steps == 2))
    env = Showing(env, lambda _: env.unwrapped.steps, spaces.Discrete(2))
    found = pe.forecast(env, [0, 0], gamma=1)
    assert (found.mean, found.truncated) == (-2, 1)


def test_an_env_that_leaves_its_space_is_read_by_what_it_shows():
    model = pe.from_env(Showing(Walk(), lambda cell: (cell, 0), spaces.Discrete(4)))
    assert (model.observations[1], best(model)) == ((1, 0), -3)


def column_first(env):
    space = spaces.MultiDiscrete([12, 4])
    return Showing(env, lambda state: np.array(divmod(state, 12)[::-1]), space)


def own_one_hot(env):
    """It ignores what it is given."""
    return Showing(env, lambda _: np.eye(48)[env.unwrapped.s], spaces.Box(0, 1, (48,)))


@pytest.mark.parametrize(
    ("env_id", "wrap"),
    [(LAKE, wrappers.FlattenObservation), (CLIFF, column_first), (CLIFF, own_one_hot)],
)
def test_a_reencoded_observation_keeps_its_number(env_id, wrap):
    plain = pe.solve(env_id, gamma=0.99)
    wrapped = pe.evaluate(wrap(gym.make(env_id)), plain.policy, gamma=0.99)
    reached = plain.model.reachable()
    np.testing.assert_allclose(wrapped.values[reached], plain.values[reached], rtol=1e-6)


def test_a_reencoded_observation_keeps_its_cell():
    model = pe.from_env(wrappers.FlattenObservation(gym.make(LAKE)))
    assert model.layout.cells.ravel().tolist() == list(range(16))


class Masked(gym.Wrapper):
    def action_masks(self):
        return np.arange(4) != self.unwrapped.s % 4


def test_masks_reach_the_model_and_leave_every_action_on_offer():
    model = pe.from_env(Masked(gym.make(LAKE)))
    acting = model.reachable()
    assert np.array_equal(
        model.action_masks[acting], ~np.tile(np.eye(4, dtype=bool), (4, 1))[acting]
    )
    assert model.P == pe.from_env(LAKE).P


def test_masks_in_the_info_pass_through_wrappers():
    table = pe.from_env(TAXI)
    found, acting = pe.discover(TAXI), table.reachable()
    assert np.array_equal(found.action_masks[acting], table.action_masks[acting])


def test_masks_of_an_action_with_parts_are_combined():
    masks = {"action_masks": lambda: [1, 0, 1, 0, 1]}
    env = OneStep(lambda *_: 0, action_space=spaces.MultiDiscrete([3, 2]), **masks)
    model = pe.from_env(env)
    assert [model.actions[a] for a in np.flatnonzero(model.action_masks[0])] == [(0, 1), (2, 1)]
