"""At γ = 1, equal values do not make equal policies: among tied actions, end soonest."""

import numpy as np

from pe_gym.arrays import Ints, Mask
from pe_gym.solvers.backup import Margin, advantages
from pe_gym.solvers.graph.reach import ending_policy
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.planning.policy_iteration import Resolution, last, made_to_end, policy_iteration
from pe_gym.solvers.planning.undiscounted import Reduction

_TIME_TIE = 1e-9


def soonest_policy(reduction: Reduction, tied: Mask, may_rest: Mask) -> Ints:
    """A row for every state. In states that ``may_rest``, looping for nothing is optimal too."""
    reach, mdp = reduction.reach, reduction.reach.mdp
    finite = reduction.totals == 0
    can_end, ending_rows = reach.certain(tied, np.zeros(mdp.n_states, bool))
    resting = may_rest & ~can_end
    rows = np.where(can_end[mdp.owner], ending_rows, tied & ~resting[mdp.owner])
    stop = np.where(resting | ~finite, 0.0, np.nan)
    timing, origin = mdp.regrouped(rows, np.arange(mdp.n_states), stop)
    timing = timing.paying(np.full(len(origin), -1.0))
    resolution = Resolution(overall=_TIME_TIE)
    step, _ = last(policy_iteration(timing, 1.0, resolution, ending_policy(timing), eager=True))
    margin = Margin(min(_TIME_TIE * largest(step.values), 0.01))
    first = advantages(timing, 1.0, step.values, margin).first_tied
    made_to_end(timing, 1.0, first, step.policy)
    policy = np.where(resting, mdp.first_row(reduction.idle), origin[first])
    return np.where(finite, policy, reduction.endless_policy).astype(np.int32)
