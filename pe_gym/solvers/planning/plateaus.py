"""Ties that only rounding makes.

Far from a goal, its effect on a value underflows, or is lost beside a reward that every step pays.
A state is then worth what repeating that reward for ever is worth, and its actions all tie. Such
states form a plateau. On it, the actions that count as best are those that head for higher values.
"""

import numpy as np

from pe_gym.arrays import Floats, Mask
from pe_gym.compiling import Kernel
from pe_gym.solvers.graph.reach import Reach
from pe_gym.solvers.mdp import Dynamics, Mdp
from pe_gym.solvers.planning.advantages import SMALLEST_SIZE

_WIDTH = 16  # in ties: where a plateau ends, a step in the wrong direction no longer ties
_AGREEMENT = 1e-12


def leaving_plateaus(mdp: Mdp, gamma: float, values: Floats, tied: Mask, tie: float) -> Mask:
    """The ``tied`` rows, less those that do not head for higher values when others do."""
    if gamma == 0 or np.count_nonzero(tied) == mdp.n_states:
        return tied
    rises, edges = np.zeros(len(tied)), np.zeros(mdp.n_states, bool)
    if not _find_edges(mdp.dynamics, gamma, values, tied, _WIDTH * tie, rises, edges):
        return tied
    merits = np.where(rises > 0, rises, Reach(mdp).nearness(tied, edges, or_end=False))
    best = mdp.best(merits)
    good_enough = best - _AGREEMENT * np.abs(best) - tie * np.abs(values) * edges
    return tied & (merits >= good_enough[mdp.owner])


@Kernel
def _find_edges(
    dynamics: Dynamics,
    gamma: float,
    values: Floats,
    tied: Mask,
    width: float,
    rises: Floats,
    edges: Mask,
) -> bool:
    """Marks the states with a row that rises from a plateau. Tells whether a tie is left to break.

    The end of an episode counts as a state of value 0.
    """
    actions, outcomes, p, successor, done, expected_reward = dynamics
    any_edge = any_tie = False
    for s in range(len(values)):
        own, count, can_go_on = values[s], 0, False
        # Without a discount, a value is lost only by underflow.
        blur = width * max(abs(own), SMALLEST_SIZE) / (1 - gamma) if gamma < 1 else 1e-302
        for a in range(actions[s], actions[s + 1]):
            count += tied[a]
            if not tied[a] or (gamma == 1 and expected_reward[a] != 0):
                continue
            level = expected_reward[a] / (1 - gamma) if gamma < 1 else 0.0
            if abs(own - level) > blur:
                continue
            rise = spread = 0.0
            for o in range(outcomes[a], outcomes[a + 1]):
                height = (0.0 if done[o] else values[successor[o]]) - level
                can_go_on |= not done[o]
                if abs(height) > blur / 2:
                    rise, spread = rise + p[o] * height, spread + p[o] * abs(height)
            if rise > 1e-6 * spread:  # a fair gamble is a true tie
                rises[a], edges[s], any_edge = rise, True, True
        any_tie |= can_go_on and count > 1
    return any_edge and any_tie
