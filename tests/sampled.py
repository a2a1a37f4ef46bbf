"""Problems and a brute-force reference for the tests of forecasts and sampling."""

import gymnasium as gym
import numpy as np

import pe_gym as pe
from pe_gym.model import Clock

BEST = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
"""An optimal policy for FrozenLake-v1."""


def lake():
    return pe.from_env("FrozenLake-v1")


def lake_table(intended):
    """FrozenLake's table, with this chance of going the way intended."""
    table, slip = gym.make("FrozenLake-v1").unwrapped.P, (1 - intended) / 2
    return {
        state: {
            action: [(p, *rest) for p, (_, *rest) in zip((slip, intended, slip), row, strict=True)]
            if len(row) == 3
            else row
            for action, row in actions.items()
        }
        for state, actions in table.items()
    }


def lottery(chance, prize=1.0):
    return pe.Model({0: {0: [(chance, 0, prize, True), (1 - chance, 0, 0.0, True)]}}, start=0)


def aliased(sticking=0.8):
    """States 1 and 2 look alike and pay differently. Rewards hint at which one it is."""
    table = {
        0: {
            0: [(0.7, 1, 1.0, False), (0.3, 2, 0.0, False)],
            1: [(0.6, 2, 0.0, False), (0.4, 0, 2.0, True)],
        },
        1: {
            0: [(sticking, 1, 1.0, False), (1 - sticking, 2, 0.0, False)],
            1: [(0.5, 0, 3.0, False), (0.5, 1, 0.0, True)],
        },
        2: {
            0: [(0.1, 1, 1.0, False), (0.9, 2, 0.0, False)],
            1: [(0.2, 0, -2.0, False), (0.8, 2, -1.0, True)],
        },
    }
    return pe.Model(table, start=0).replace(observations=["door", "room", "room"])


def every_episode(model, probabilities, horizon):
    """Each possible episode, as its chance and its list of (state, reward, successor, done)."""

    def extend(chance, state, steps):
        if len(steps) == horizon or (steps and steps[-1][3]):
            yield chance, steps
            return
        for action in np.flatnonzero(probabilities[state]):
            for p, successor, reward, done in model.P[state][action]:
                longer = [*steps, (state, reward, successor, done)]
                yield from extend(chance * probabilities[state, action] * p, successor, longer)

    return [path for s in np.flatnonzero(model.start) for path in extend(model.start[s], s, [])]


def discounted(steps, gamma):
    return sum(gamma**t * step[1] for t, step in enumerate(steps))


def ticking():
    """Each of three steps is the last with chance 1/2, and then pays 1.5, 1 or 0.5."""
    model = pe.Model([[[(0.5, 0, 1.5, True), (0.5, 0, 0.0, False)]]], start=0)
    return model.replace(time_limit=3, clock=Clock(np.array([0]), np.array([[1.5], [1], [0.5]])))
