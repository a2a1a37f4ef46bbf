"""The proof that no policy does much better than given values.

If ``u`` satisfies ``u ≥ r + γPu`` for every action, no policy earns more than ``u``. Writing
``u = v + d``, the correction ``d`` solves the same MDP with the advantages of ``v`` as rewards.
"""

from collections.abc import Iterator

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints
from pe_gym.solvers.backup import Margin, advantages, improve
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.graph import chains as graph
from pe_gym.solvers.graph.reach import Reach, ending_policy
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.linear.solving import Accuracy, solve_chain
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.planning.policy_iteration import (
    TIE,
    EndlessGain,
    Resolution,
    Step,
    last,
    made_to_end,
    policy_iteration,
)
from pe_gym.solvers.planning.undiscounted import merged_states, reduced

# Headroom lures policies into dawdling, so little is tried first.
_HEADROOMS = (1e-8, 1e-3)
_FLATNESS = (1e-11, 1e-9)


def ceiling(mdp: Mdp, gamma: float, step: Step, accuracy: Accuracy) -> tuple[Floats, Ints]:
    """Values that v* cannot exceed, and a policy at least as good as the step's."""
    lowest, policy = np.full(mdp.n_states, np.inf), step.policy
    allowed = accuracy.allowed(largest(step.values))
    for found, better in _ceilings(mdp, gamma, step, accuracy):
        np.minimum(lowest, found + 2 * EPSILON * np.abs(found), out=lowest)
        policy = policy if better is None else better
        if (lowest - step.values).max() <= allowed / 2:
            break
    return lowest, policy


def _ceilings(
    mdp: Mdp, gamma: float, step: Step, accuracy: Accuracy
) -> Iterator[tuple[Floats, Ints | None]]:
    for flatness in _FLATNESS if gamma == 1 else ():
        for found in _with_plateaus_merged(mdp, step.values, flatness):
            yield found, None
    yield from _corrected(mdp, gamma, step.values, step.policy)
    for found in _clear_winner(mdp, gamma, step.policy, accuracy):
        yield found, None


def _corrected(
    mdp: Mdp, gamma: float, values: Floats, policy: Ints
) -> Iterator[tuple[Floats, Ints | None]]:
    found = advantages(mdp, gamma, values, Margin(0.0))
    if found.most_gain <= 0:
        yield values, None
        return
    shifted, group = mdp.paying(found.gains), None
    if gamma == 1:
        # Rounded up, a loop that balances would seem to gain. Its states share one correction.
        labels, even = Reach(mdp).end_components(found.gains >= -TIE * largest(values) - 1e-300)
        if even.any():
            group = merged_states(labels, mdp.any_row(even))
            shifted, _ = shifted.regrouped(~even, group, np.full(int(group.max()) + 1, np.nan))
            policy = ending_policy(shifted)
    for share in _HEADROOMS:
        if step := _dominating(shifted, gamma, policy, share * found.most_gain):
            yield (
                (values + step.values, step.policy)
                if group is None
                else (values + step.values[group], None)
            )


def _with_plateaus_merged(mdp: Mdp, values: Floats, flatness: float) -> Iterator[Floats]:
    """Where values are flat, policies can dawdle for an astronomical time, and rounding adds up.

    Merging such states lets a policy jump among them for free, which can only raise v*.
    """
    counts = np.diff(mdp.offsets)
    sources = np.repeat(mdp.owner, counts)
    level = np.abs(values[mdp.successors] - values[sources]) <= flatness * np.abs(values[sources])
    free = (mdp.magnitudes == 0) & ~mdp.any_outcome(mdp.done | ~level)
    if not free.any():
        return
    links = np.repeat(free, counts)
    labels = graph.joined(mdp.n_states, sources[links], mdp.successors[links])
    group = merged_states(labels, np.ones(mdp.n_states, bool))
    merged, _ = mdp.regrouped(~free, group, np.full(int(group.max()) + 1, np.nan))
    reduction = reduced(merged)
    if (reduction.totals != 0).any():
        return
    core, group = reduction.core, reduction.group[group]
    guess = np.empty(core.n_states)
    guess[group] = values
    fallback = ending_policy(core)
    policy = fallback.copy()
    improve(core, 1.0, guess, guess.copy(), policy, Margin(0.0, TIE))
    made_to_end(core, 1.0, policy, fallback)
    try:
        step, _ = last(policy_iteration(core, 1.0, Resolution(overall=TIE), policy))
    except EndlessGain:
        return
    for found, _ in _corrected(core, 1.0, step.values, step.policy):
        yield found[group]


def _dominating(mdp: Mdp, gamma: float, policy: Ints, headroom: float) -> Step | None:
    """Solves with every reward raised a little, so that the check survives rounding."""
    generous = mdp.paying(mdp.rewards + headroom)
    try:
        step, _ = last(policy_iteration(generous, gamma, Resolution(headroom), policy, eager=True))
    except EndlessGain:
        return None
    checked = advantages(mdp, gamma, step.values, Margin(0.0))
    return step if checked.most_gain <= 0 and np.isfinite(step.values).all() else None


def _clear_winner(mdp: Mdp, gamma: float, policy: Ints, accuracy: Accuracy) -> Iterator[Floats]:
    """If every other action is provably worse, v* is the policy's value, however long it lasts."""
    answer = solve_chain(chain_of(mdp, policy, gamma), accuracy._replace(tol=accuracy.tol / 4))
    gains = advantages(mdp, gamma, answer.values, Margin(0.0)).gains
    rivals = ~(gains + 2 * answer.error_bound < 0)
    rivals[policy] = False
    idle_end = ~mdp.any_outcome(~mdp.done) & (mdp.magnitudes == 0)
    rivals &= ~(idle_end & idle_end[policy][mdp.owner])
    if gamma == 1:  # staying put at a cost is worse by just that cost
        moving = mdp.done | (mdp.successors != np.repeat(mdp.owner, np.diff(mdp.offsets)))
        rivals &= mdp.any_outcome(moving)
    if not rivals.any():
        yield answer.values + answer.error_bound
