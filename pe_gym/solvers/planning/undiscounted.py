"""Planning at γ = 1: set aside the infinite states, and merge the loops that pay nothing.

What is left has an optimal policy that ends, and any method can find it.
"""

from dataclasses import dataclass

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.solvers.graph.reach import Reach, merged_states
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.planning.advantages import TIE, compare_actions
from pe_gym.solvers.planning.policy_iteration import (
    TIE_MARGIN,
    EndlessGain,
    last,
    sharp_policy_iteration,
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
    idle: Mask
    """The rows of loops that pay nothing."""
    endless_policy: Ints
    """The row to take in each state whose value is not finite."""
    balanced: bool
    """Whether some loop's gains and losses cancel."""

    @property
    def finite(self) -> Mask:
        finite: Mask = self.totals == 0
        return finite

    def original_policy(self, core_policy: Ints) -> Ints:
        """Within a merged loop, states head for the one whose row leaves it."""
        mdp = self.reach.mdp
        taken = mdp.marked(self.origin[core_policy])
        leaves = mdp.any_row(taken)
        inward, towards = self.reach.heading(self.idle, leaves, or_end=False)
        return np.select(
            [~self.finite, leaves, inward],
            [self.endless_policy, mdp.first_row(taken), towards],
            mdp.first_row(self.idle),
        )


def reduced(mdp: Mdp) -> Reduction:
    reach = Reach(mdp)
    pays = np.abs(mdp.rewards) > mdp.rounding * mdp.magnitudes
    labels, idle = reach.end_components(~pays)
    policy = mdp.best_row(mdp.rewards)
    gaining, balanced = _paying_loops(reach, pays, policy)
    everything = np.ones(len(pays), bool)
    hopeful, safe = reach.certain(everything, mdp.any_row(idle) | gaining)

    unbounded = undefined = np.zeros(mdp.n_states, bool)
    if gaining.any():
        unbounded = _lead_to(reach, safe, gaining, policy)
    finite = hopeful & ~unbounded
    if not hopeful.all():
        # Every policy here risks -inf or has a total with no limit, which ranks higher.
        doomed = ~hopeful[mdp.owner]
        undefined = ~hopeful & _lead_to(reach, doomed, unbounded | (balanced & ~hopeful), policy)
    safe &= finite[mdp.owner]
    totals = np.select([finite, unbounded, undefined], [0.0, np.inf, np.nan], -np.inf)

    idle = idle & finite[mdp.owner]
    group = merged_states(labels, mdp.any_row(idle))
    stop = np.full(int(group.max()) + 1, np.nan)
    stop[group[mdp.any_row(idle) | ~finite]] = 0
    core, origin = mdp.regrouped(safe & ~idle, group, stop)
    return Reduction(reach, core, group, origin, totals, idle, policy, bool(balanced.any()))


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
            step, _ = last(sharp_policy_iteration(stopping, 1.0, TIE_MARGIN, stops))
        except EndlessGain as found:
            taken = mdp.marked(origin[found.policy[found.states]])
            loops = mdp.any_row(reach.end_components(taken)[1])
            policy[loops] = origin[found.policy[loops]]
            gaining |= loops
            continue
        even = compare_actions(stopping, 1.0, step.values, step.policy, TIE).tied
        return gaining, circle(mdp.marked(origin[even]), earns)
