"""The proof that no policy does much better than given values.

If ``u`` satisfies ``u ≥ r + γPu`` for every action, no policy earns more than ``u``. Writing
``u = v + d``, the correction ``d`` solves the same MDP with the advantages of ``v`` as rewards.
"""

import numpy as np

from pe_gym.arrays import Floats, Ints, reduce_rows
from pe_gym.solvers.backup import Margin, advantages
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.linear import Accuracy, solve_chain
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.method import largest
from pe_gym.solvers.policy_iteration import (
    TIE,
    EndlessGain,
    Resolution,
    Step,
    last,
    policy_iteration,
)
from pe_gym.solvers.reach import Reach, ending_policy
from pe_gym.solvers.undiscounted import merged_states

# Headroom lures policies into dawdling, so little is tried first.
_HEADROOMS = (1e-8, 1e-3)


def correction(
    mdp: Mdp, gamma: float, values: Floats, policy: Ints, allowed: float
) -> tuple[Floats, Ints] | None:
    """``d`` with v* ≤ values + d, and a policy at least as good as the one given, if proven."""
    found = advantages(mdp, gamma, values, Margin(0.0))
    if found.most_gain <= 0:
        return np.zeros_like(values), policy
    shifted, group, start = mdp.paying(found.gains), None, policy
    if gamma == 1:
        # Near the most that any policy could earn, so little is left to lose that policies can
        # dawdle for an astronomical time. That ceiling is then the better bound.
        room = _constant_ceiling(mdp) - values
        capped = room <= allowed / 4
        free = ~capped[mdp.owner]
        # Rounded up, a loop that balances would seem to gain. Its states share one correction.
        tight = found.gains >= -TIE * largest(values) - 1e-300
        labels, even = Reach(mdp).end_components(tight & free)
        if even.any() or capped.any():
            group = merged_states(labels, mdp.any_row(even))
            stop = np.full(int(group.max()) + 1, np.nan)
            stop[group[capped]] = room[capped]
            shifted, _ = shifted.regrouped(free & ~even, group, stop)
            start = ending_policy(shifted)
    proof = None
    for share in _HEADROOMS:
        step = _dominating(shifted, gamma, start, share * found.most_gain)
        if step is not None:
            proof = (step.values, step.policy) if group is None else (step.values[group], policy)
            if step.values.max() <= allowed / 2:
                break
    return proof


def _constant_ceiling(mdp: Mdp) -> float:
    """If only rows that may end can pay, no total exceeds the best reward per chance of ending."""
    most = mdp.rewards + mdp.rounding * mdp.magnitudes
    if (most[~mdp.may_end] > 0).any():
        return np.inf
    ending = reduce_rows(np.add, mdp.probabilities * mdp.done, mdp.offsets)
    ceiling = float((most[mdp.may_end] / ending[mdp.may_end]).max())
    return ceiling + 2 * mdp.rounding * abs(ceiling)


def _dominating(mdp: Mdp, gamma: float, policy: Ints, headroom: float) -> Step | None:
    """Solves with every reward raised a little, so that the check survives rounding."""
    generous = mdp.paying(mdp.rewards + headroom)
    try:
        step, _ = last(policy_iteration(generous, gamma, Resolution(headroom), policy, eager=True))
    except EndlessGain:
        return None
    checked = advantages(mdp, gamma, step.values, Margin(0.0))
    return step if checked.most_gain <= 0 and np.isfinite(step.values).all() else None


def clear_winner(
    mdp: Mdp, gamma: float, values: Floats, policy: Ints, accuracy: Accuracy
) -> Floats | None:
    """The correction if every other action is provably worse, however long episodes are."""
    answer = solve_chain(chain_of(mdp, policy, gamma), accuracy._replace(tol=accuracy.tol / 4))
    gains = advantages(mdp, gamma, answer.values, Margin(0.0)).gains
    rivals = gains + 2 * answer.error_bound >= 0
    rivals[policy] = False
    idle_end = ~mdp.any_outcome(~mdp.done) & (mdp.magnitudes == 0)
    if (rivals & ~(idle_end & idle_end[policy][mdp.owner])).any():
        return None
    return answer.values - values + answer.error_bound
