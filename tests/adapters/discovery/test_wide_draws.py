"""A wide `choice` is replayed once for all the outcomes that the env treats alike."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

from pe_gym import discover

SIZE = 24
CHANCES = np.random.default_rng(0).dirichlet(np.ones(SIZE), (SIZE, 2))
PRIZES = np.random.default_rng(1).integers(3, size=(SIZE, 2, SIZE)) * 1.0
NAMES = [[cell] for cell in range(SIZE)]
PARITY = [cell % 2 for cell in range(SIZE)]
ENDS = frozenset({3, 20})


class Wide(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(SIZE), gym.spaces.Discrete(2)

    def __init__(self, pay):
        self.pay, self.visits = pay, np.zeros(SIZE)
        self.calls = itertools.count().__next__  # counts outside of what discovery puts back

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.calls()
        before = self.cell
        self.cell = int(self.np_random.choice(SIZE, p=CHANCES[before, action]))
        reward = self.pay(self, before, action)
        return self.cell, reward, self.cell in ENDS, False, {"name": NAMES[self.cell]}


def from_array(env, before, action):
    return PRIZES[before, action, env.cell]


def from_list(env, before, action):
    return PARITY[env.cell]


def by_comparing(env, before, action):
    return 5 * (env.cell == before) + (env.cell > 10.5) + 2 * (env.cell in (1, 2))


def by_arithmetic(env, before, action):
    return env.cell - before


def by_counting(env, before, action):
    env.visits[env.cell] += 1
    return 0


def through_a_list(env, before, action):
    return NAMES[env.cell][0]


@pytest.mark.parametrize(
    "pay", [from_array, from_list, by_comparing, by_arithmetic, by_counting, through_a_list]
)
def test_each_outcome_gets_its_own_chance_reward_and_ending(pay):
    env = Wide(pay)
    model = discover(env)
    assert model.n_states == SIZE
    for before, action in itertools.product(set(range(SIZE)) - ENDS, range(2)):
        chances, cells, rewards, ends = np.array(
            sorted(model.P[before][action], key=lambda x: x[1])
        ).T
        np.testing.assert_allclose(chances, CHANCES[before, action], rtol=1e-14)
        for env.cell in range(SIZE):
            found = cells[env.cell], rewards[env.cell], ends[env.cell]
            assert found == (env.cell, pay(env, before, action), env.cell in ENDS)


def test_outcomes_that_pass_through_share_a_replay():
    passing, using = Wide(from_list), Wide(by_arithmetic)
    discover(passing), discover(using)
    assert using.calls() - passing.calls() > 0.7 * CHANCES.size
