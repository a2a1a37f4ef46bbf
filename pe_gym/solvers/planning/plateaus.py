"""Ties that only rounding makes.

Far from a goal, its effect on a value underflows, or is lost beside the rewards of each step, and
actions tie that should not. There, only the actions that head for the goal count as best.

Usually such a state is worth what repeating one reward for ever is worth: it is on a plateau, and
heads for higher values. Under shaped rewards it is not, and heads for where actions differ.
"""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Mask
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.graph.chains import acyclic_order
from pe_gym.solvers.graph.reach import Reach
from pe_gym.solvers.mdp import Dynamics, Mdp
from pe_gym.solvers.planning.advantages import SMALLEST_SIZE, advantage_ceilings

_WIDTH = 16  # in ties: where a plateau ends, a step in the wrong direction no longer ties
_WIDEST = 1e5
_AGREEMENT = 1e-12


class _Terrain(NamedTuple):
    rises: Floats
    """For each tied row on a plateau, how far above it the row is expected to lead, if at all."""
    edges: Mask
    """The states with a row that rises."""
    undecided: Mask
    """The states whose actions all tie, though they are on no plateau."""


def leaving_plateaus(
    mdp: Mdp, gamma: float, values: Floats, tied: Mask, tie: float
) -> tuple[Mask, Mask | None]:
    """The ``tied`` rows, less those that do not head for higher values when others do.

    If no row does, also gives any states whose actions all tie though they are on no plateau.
    """
    if gamma == 0 or np.count_nonzero(tied) == mdp.n_states:
        return tied, None
    terrain = _Terrain(np.zeros(len(tied)), *np.zeros((2, len(values)), bool))
    rises, edges, undecided = terrain
    if not _survey(mdp.dynamics, gamma, values, tied, _WIDTH * tie, terrain):
        return tied, undecided if _can_circle(mdp, undecided) else None
    merits = np.where(rises > 0, rises, Reach(mdp).nearness(tied, edges, or_end=False))
    return _best_of(mdp, tied, merits, tie * np.abs(values) * edges), None


def nearing_differences(mdp: Mdp, gamma: float, values: Floats, allowed: Mask, blur: float) -> Mask:
    """The ``allowed`` rows that best near a state whose q differ by just over ``blur``."""
    losses = -advantage_ceilings(mdp, gamma, values)
    differing = mdp.any_row(
        (losses > 4 * blur) & (losses < 4 * blur * min(_WIDTH / gamma, _WIDEST))
    )
    nearness = Reach(mdp).nearness(allowed, differing, or_end=False)
    return _best_of(mdp, nearness > -np.inf, nearness, 0.0)


def _can_circle(mdp: Mdp, states: Mask) -> bool:
    """Whether a policy could go round and round among these states."""
    if np.count_nonzero(states) < 2:
        return False
    chain = chain_of(mdp, states[mdp.owner].astype(np.float64), 1.0)
    return acyclic_order(chain.offsets, chain.targets) is None


def _best_of(mdp: Mdp, tied: Mask, merits: Floats, margin: Floats | float) -> Mask:
    best = mdp.best(merits)
    return tied & (merits >= (best - _AGREEMENT * np.abs(best) - margin)[mdp.owner])


@Kernel
def _survey(
    dynamics: Dynamics, gamma: float, values: Floats, tied: Mask, width: float, terrain: _Terrain
) -> bool:
    """Tells whether a plateau has both an edge and a tie. An end counts as a state of value 0."""
    actions, outcomes, p, successor, done, expected_reward = dynamics
    rises, edges, undecided = terrain
    any_edge = any_tie = False
    for s in range(len(values)):
        own, count, on_plateau, goes_on = values[s], 0, False, False
        # Without a discount, a value is lost only by underflow.
        blur = width * max(abs(own), SMALLEST_SIZE) / (1 - gamma) if gamma < 1 else 1e-302
        for a in range(actions[s], actions[s + 1]):
            if not tied[a]:
                continue
            count += 1
            level = expected_reward[a] / (1 - gamma) if gamma < 1 else 0.0
            if abs(own - level) > blur or (gamma == 1 and expected_reward[a] != 0):
                continue
            rise = spread = 0.0
            for o in range(outcomes[a], outcomes[a + 1]):
                height = (0.0 if done[o] else values[successor[o]]) - level
                moves = done[o] or successor[o] != s
                on_plateau, goes_on = on_plateau or moves, goes_on or not done[o]
                if abs(height) > blur / 2 and moves:
                    rise, spread = rise + p[o] * height, spread + p[o] * abs(height)
            if rise > 1e-6 * spread:  # a fair gamble is a true tie
                rises[a], edges[s], any_edge = rise, True, True
        any_tie |= goes_on and count > 1
        undecided[s] = count > 1 and count == actions[s + 1] - actions[s] and not on_plateau
    return any_edge and any_tie
