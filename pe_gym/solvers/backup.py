"""The Bellman backup of single actions, shared by evaluation and by every planning method."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.mdp import Dynamics, Mdp


class Step(NamedTuple):
    """One iteration of planning: a value and a row for each state.

    ``delta`` is the largest change that a greedy backup makes, or made, to ``values``.
    """

    values: Floats
    policy: Ints
    delta: float


@helper
def short_row_sum(
    total: float, begin: int, end: int, targets: Ints, shares: Floats, x: Floats
) -> float:
    """As ``row_sum``, for at least one entry. Unrolling a ``for`` would cost more than the sum."""
    entry = begin + 0
    while True:
        total += shares[np.uint32(entry)] * x[targets[np.uint32(entry)]]
        entry += 1
        if entry >= end:
            return float(total)


def action_values(mdp: Mdp, gamma: float, values: Floats) -> Floats:
    """q(s, a) = Σ p(s', r | s, a) [r + γ v(s')], for each row."""
    q = np.empty(len(mdp.rewards))
    _action_values.spread(len(q), mdp.dynamics, gamma, values, q)
    return q


@Kernel
def _action_values(
    first: int, last: int, dynamics: Dynamics, gamma: float, values: Floats, q: Floats
) -> None:
    _, outcomes, p, successor, done, expected_reward = dynamics
    for a in range(first, last):
        future = 0.0
        for o in range(outcomes[a], outcomes[a + 1]):
            value = values[successor[o]]
            future += p[o] * (0.0 if done[o] else value)
        q[a] = expected_reward[a] + gamma * future
