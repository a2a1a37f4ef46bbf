"""Planning at γ = 1: set aside the infinite states, and merge the loops that pay nothing.

What is left has an optimal policy that ends, and any method can find it.
"""

from dataclasses import dataclass

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.solvers.backup import Margin, advantages
from pe_gym.solvers.graph.reach import Reach
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.planning.policy_iteration import (
    TIE,
    EndlessGain,
    Resolution,
    last,
    policy_iteration,
)


@dataclass(frozen=True, eq=False)
class Reduction:
    reach: Reach
    core: Mdp
    group: Ints
    """Each state's state in ``core``. Those without a finite value have one that only stops."""
    origin: Ints
    """Each row of ``core`` in the original, or -1 for a stop."""
    totals: Floats
    """0 where the optimum is finite; else ``inf``, ``-inf`` or NaN."""
    safe: Mask
    """The rows of finite states that lead only to finite states."""
    idle: Mask
    """The rows of loops that pay nothing."""
    endless_policy: Ints
    """The row to take in each state whose value is not finite."""
    balanced: bool
    """Whether some loop's gains and losses cancel."""

    def lifted(self, values: Floats) -> Floats:
        return values[self.group]


def reduced(mdp: Mdp) -> Reduction:
    reach = Reach(mdp)
    pays = np.abs(mdp.rewards) > mdp.rounding * mdp.magnitudes
    labels, idle = reach.end_components(~pays)
    policy = mdp.first_row(mdp.rewards == mdp.best(mdp.rewards)[mdp.owner])
    gaining, balanced = _paying_loops(reach, pays, policy)
    everything = np.ones(len(pays), bool)
    hopeful, safe = reach.certain(everything, mdp.any_row(idle) | gaining)

    unbounded = undefined = np.zeros(mdp.n_states, bool)
    if gaining.any():
        unbounded = _lead_to(reach, safe, gaining, policy)
    finite = hopeful & ~unbounded
    if not hopeful.all():
        # Every policy here risks -inf or has no limit. The second is the lesser evil.
        doomed = ~hopeful[mdp.owner]
        undefined = ~hopeful & _lead_to(reach, doomed, unbounded | (balanced & ~hopeful), policy)
    safe &= finite[mdp.owner]
    totals = np.select([finite, unbounded, undefined], [0.0, np.inf, np.nan], -np.inf)

    idle = idle & finite[mdp.owner]
    group = merged_states(labels, mdp.any_row(idle))
    stop = np.full(int(group.max()) + 1, np.nan)
    stop[group[mdp.any_row(idle) | ~finite]] = 0
    core, origin = mdp.regrouped(safe & ~idle, group, stop)
    return Reduction(reach, core, group, origin, totals, safe, idle, policy, bool(balanced.any()))


def merged_states(labels: Ints, merging: Mask) -> Ints:
    """New numbers for the states, in their own order, with one for each label that merges."""
    states = np.arange(len(labels))
    leader = np.empty(int(labels.max()) + 1, np.int64)
    leader[labels[::-1]] = states[::-1]
    stands_for = np.where(merging, leader[labels], states)
    numbers: Ints = (np.cumsum(stands_for == states) - 1)[stands_for]
    return numbers


def _lead_to(reach: Reach, allowed: Mask, targets: Mask, policy: Ints) -> Mask:
    """Points ``policy`` at the targets wherever it can. Gives those states and the targets."""
    states, rows = reach.heading(allowed, targets, or_end=False)
    policy[states] = rows[states]
    return states | targets


def _paying_loops(reach: Reach, pays: Mask, policy: Ints) -> tuple[Mask, Mask]:
    """States of loops that gain, and of loops that balance. ``policy`` is set to follow them."""
    mdp = reach.mdp
    gaining, balanced = np.zeros((2, mdp.n_states), bool)
    earns = pays & (mdp.rewards > 0) & ~mdp.may_end
    if not earns.any():
        return gaining, balanced

    def circle(allowed: Mask, through: Mask) -> Mask:
        """Loops within ``allowed`` that keep taking a row of ``through``."""
        _, rows = reach.end_components(allowed)
        seeds = mdp.any_row(rows & through)
        policy[seeds] = mdp.first_row(rows & through)[seeds]
        return _lead_to(reach, rows, seeds, policy)

    # A loop that never loses is known from the graph alone, however small its gain.
    gaining = circle(earns | ~pays, earns)
    labels, inside = reach.end_components(np.ones(len(pays), bool))
    states, free_stop = np.arange(mdp.n_states), np.zeros(mdp.n_states)
    while True:
        open_labels = np.setdiff1d(labels[mdp.owner[inside & earns]], labels[gaining])
        rows = inside & np.isin(labels, open_labels)[mdp.owner]
        if not rows.any():
            return gaining, balanced
        # Given a free stop, improvement closes a loop only if that loop gains.
        stopping, origin = mdp.regrouped(rows, states, free_stop)
        stops = stopping.rows[:-1].astype(np.int32)
        try:
            step, _ = last(
                policy_iteration(stopping, 1.0, Resolution(local=TIE), stops, eager=True)
            )
        except EndlessGain as found:
            loops = _loop_states(reach, origin[found.policy[found.states]])
            policy[loops] = origin[found.policy[loops]]
            gaining |= loops
            continue
        margin = Margin(TIE * largest(step.values))
        even = advantages(mdp, 1.0, step.values, margin).gains >= -margin.absolute
        return gaining, circle(rows & even, pays)


def _loop_states(reach: Reach, rows: Ints) -> Mask:
    """The states of the loops that these rows, one for each state, close."""
    mdp = reach.mdp
    taken = np.zeros(len(mdp.rewards), bool)
    taken[rows] = True
    return mdp.any_row(reach.end_components(taken)[1])
