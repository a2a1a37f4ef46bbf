"""With get_state and set_state, the env says what its state is, and nothing in it is traced."""

import itertools

import gymnasium as gym
import pytest
from scripted_envs import Walk, rewards_along

from pe_gym import ModelError, discover, from_env


class Windy(gym.Env):
    """Its wind is an iterator, which tracing cannot rewind."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.blow(0)
        return 0, {}

    def blow(self, gust):
        self.gust, self.wind = gust, itertools.islice(itertools.cycle(range(3)), gust + 1, None)

    def step(self, action):
        self.gust = next(self.wind)
        return self.gust, self.gust * action, False, False, {}


class Saving(Windy):
    def get_state(self):
        return {"gust": [self.gust]}

    def set_state(self, state):
        self.blow(*state["gust"])


def test_an_envs_own_methods_read_what_tracing_cannot():
    with pytest.raises(ModelError, match=r"get_state\(\) and set_state\(\)"):
        discover(Windy())
    assert rewards_along(from_env(Saving()), [1, 1, 1, 0, 1]) == [1, 2, 0, 0, 2]


def test_functions_may_take_the_env_or_close_over_it():
    env = Windy()
    env.reset()
    env.step(0)
    taking = discover(env, get_state=lambda env: env.gust, set_state=Windy.blow)
    closing = discover(env, get_state=lambda: env.gust, set_state=env.blow)
    assert taking.P == closing.P == discover(Saving()).P
    assert env.step(0)[0] == 2


def test_wrappers_keep_their_own_state():
    model = discover(gym.wrappers.StickyAction(Saving(), 0.25))
    assert model.has_hidden_state
    assert sorted(set(model.outcomes.probabilities)) == [0.25, 0.75, 1]


def test_the_env_sees_only_real_values():
    def after(env):
        return -(env.steps.__class__ is type(env.steps) and int.__add__(env.steps, 0) >= 0)

    cell = {"get_state": lambda env: env.cell, "set_state": lambda e, s: setattr(e, "cell", s)}
    assert discover(Walk(after), **cell).P == discover(Walk()).P


def pay_once(env):
    is_first = env.cell == 2 and not env.taken
    env.taken |= is_first
    return 5 * is_first


class Forgetful(Walk):
    def __init__(self):
        super().__init__(pay_once, lambda env: setattr(env, "taken", False))

    def get_state(self):
        return self.cell

    def set_state(self, cell):
        self.cell = cell


def test_own_methods_that_leave_something_out_are_passed_over():
    assert rewards_along(discover(Forgetful()), [1, 1, 0, 1]) == [0, 5, 0, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"get_state": Forgetful.get_state, "set_state": Forgetful.set_state}, "leaves out"),
        ({"get_state": Forgetful.get_state}, "go together"),
        ({"get_state": lambda env: env.cel, "set_state": print}, r"get_state\(\) raised Attr"),
        ({"get_state": print, "set_state": print, "state": ["cell"]}, "only one"),
    ],
)
def test_wrong_functions_are_refused(options, cause):
    with pytest.raises(ModelError, match=cause):
        discover(Forgetful(), **options)
