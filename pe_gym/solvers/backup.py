"""The Bellman backup of single actions, shared by evaluation and by every planning method."""

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.mdp import Mdp


@helper
def _expected(
    offsets: Ints, probabilities: Floats, successors: Ints, done: Mask, row: int, values: Floats
) -> float:
    """Σ p(s'|s, a) v(s'), where nothing counts after ``done``."""
    total = 0.0
    for entry in range(offsets[row], offsets[row + 1]):
        value = values[successors[entry]]
        total += probabilities[entry] * (0.0 if done[entry] else value)
    return total


def action_values(mdp: Mdp, gamma: float, values: Floats) -> Floats:
    """q for each row."""
    q = np.empty(len(mdp.rewards))
    _action_values.spread(len(q), *mdp.arrays[1:], gamma, np.require(values, requirements="CW"), q)
    return q


@Kernel
def _action_values(
    first: int,
    last: int,
    offsets: Ints,
    probabilities: Floats,
    successors: Ints,
    done: Mask,
    rewards: Floats,
    gamma: float,
    values: Floats,
    q: Floats,
) -> None:
    for row in range(first, last):
        future = _expected(offsets, probabilities, successors, done, row, values)
        q[row] = rewards[row] + gamma * future
