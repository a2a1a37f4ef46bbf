"""A good first policy for discounted planning, chosen from the model's shape."""

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.solvers.backup import Margin, improve
from pe_gym.solvers.graph import acyclic_order
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.policy_iteration import sweep_both_ways


def head_start(mdp: Mdp, gamma: float) -> tuple[Ints, Floats]:
    policy = np.empty(mdp.n_states, np.int32)
    _best_paid(mdp.rows, mdp.rewards, policy)
    # From below, in-place sweeps spread outwards from the rewards.
    lowest = max(min(float(mdp.rewards.min()), 0.0) / (1 - gamma), -1e300)
    values = np.full(mdp.n_states, lowest)
    order = acyclic_order(mdp.state_offsets, mdp.successors)
    if order is not None:
        improve(mdp, gamma, values, values, policy, Margin(0.0), order)
    elif not mdp.scatters:
        sweep_both_ways(mdp, gamma, values, policy, guessing=True)
    return policy, values


@Kernel
def _best_paid(rows: Ints, rewards: Floats, policy: Ints) -> None:
    for s in range(len(policy)):
        choice = rows[s]
        for row in range(rows[s], rows[s + 1]):
            choice = row if rewards[row] > rewards[choice] else choice
        policy[s] = choice
