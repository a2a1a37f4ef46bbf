"""At γ = 1, equal values do not make equal policies: among tied actions, end soonest."""

import numpy as np

from pe_gym.arrays import Ints, Mask
from pe_gym.solvers.graph.reach import ending_policy, made_to_end
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.planning.advantages import compare_actions
from pe_gym.solvers.planning.policy_iteration import last, sharp_policy_iteration
from pe_gym.solvers.planning.undiscounted import Reduction
from pe_gym.solvers.tolerance import Tolerance

_TIME_TIE = 1e-9


def soonest_policy(reduction: Reduction, tied: Mask, may_rest: Mask) -> Ints:
    """A row for every state. In states that ``may_rest``, looping for nothing is optimal too."""
    reach, mdp, finite = reduction.reach, reduction.reach.mdp, reduction.finite
    can_end, ending_rows = reach.certain(tied, np.zeros(mdp.n_states, bool))
    resting = may_rest & ~can_end
    rows = np.where(can_end[mdp.owner], ending_rows, tied & ~resting[mdp.owner])
    stop = np.where(resting | ~finite, 0.0, np.nan)
    timing, origin = mdp.regrouped(rows, np.arange(mdp.n_states), stop)
    first: Ints = timing.rows[:-1].astype(np.int32)
    if len(origin) > mdp.n_states:  # some state has a choice
        timing = timing.paying(np.full(len(origin), -1.0))
        steps = sharp_policy_iteration(timing, 1.0, Tolerance(_TIME_TIE), ending_policy(timing))
        (times, quickest, _), _ = last(steps)
        tie = min(_TIME_TIE, 0.01 / largest(times))
        first = compare_actions(timing, 1.0, times, quickest, tie).first_tied
        first = made_to_end(timing, first, quickest)
    policy = np.where(resting, mdp.first_row(reduction.idle), origin[first])
    return np.where(finite, policy, reduction.endless_policy).astype(np.int32)
