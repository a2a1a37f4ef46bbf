"""Discounted planning that opens with whatever suits the model's shape.

Policy iteration finishes the job unless the opening already has.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.solvers.backup import Change, Margin, improve
from pe_gym.solvers.chain import chain_of
from pe_gym.solvers.graph.chains import acyclic_order
from pe_gym.solvers.graph.reach import Reach
from pe_gym.solvers.linear.method import Goal
from pe_gym.solvers.linear.two_array import shifted_sweeps
from pe_gym.solvers.mdp import SMALL, Mdp
from pe_gym.solvers.planning.policy_iteration import (
    Resolution,
    Step,
    policy_iteration,
    sweep_both_ways,
    sweep_order,
)

_OPENING_SWEEPS = 6


def eager_planning(mdp: Mdp, gamma: float, resolution: Resolution) -> Iterator[Step]:
    policy = np.empty(mdp.n_states, np.int32)
    _best_paid(mdp.rows, mdp.rewards, policy)
    values = np.full(mdp.n_states, _floor(mdp, gamma))
    order = acyclic_order(mdp.state_offsets, mdp.successors)
    opening = _by_sweeps(mdp, gamma, values, policy)
    if order is not None:
        opening = _in_order(mdp, gamma, values, policy, order)
    elif mdp.scatters:
        opening = chain(_by_shifts(mdp, gamma, resolution, values, policy), opening)
    for change in opening:
        yield Step(values, policy, change.delta)
        # A small model is owed every digit, which only a fixed point or a factorisation gives.
        if change.delta <= resolution.margin(change.size, 1 / 8).absolute * (mdp.n_states > SMALL):
            return
    yield from policy_iteration(mdp, gamma, resolution, policy, values, eager=True)


def _in_order(
    mdp: Mdp, gamma: float, values: Floats, policy: Ints, order: Ints
) -> Iterator[Change]:
    """With successors first, one sweep is exact, unless states can stay where they are."""
    for _ in range(2):
        yield improve(mdp, gamma, values, values, policy, Margin(0.0), order)


def _floor(mdp: Mdp, gamma: float) -> float:
    """No value is lower. From here, in-place sweeps spread outwards from the rewards."""
    return max(min(float(mdp.rewards.min()), 0.0) / (1 - gamma), -1e300)


def _by_sweeps(mdp: Mdp, gamma: float, values: Floats, policy: Ints) -> Iterator[Change]:
    """Where moves are certain, a few sweeps find the shortest paths."""
    floor, order = _floor(mdp, gamma), sweep_order(mdp)
    values.fill(floor)
    for _ in range(_OPENING_SWEEPS if len(mdp.done) == len(mdp.rewards) else 1):
        yield sweep_both_ways(mdp, gamma, values, policy, order)
    # Far off, the news is lost in rounding and all actions look alike: head for where it is not.
    informed = values > floor * (1 - 1e-9)
    if floor and mdp.n_states > SMALL and 0 < informed.mean() < 0.9:
        far, rows = Reach(mdp).heading(np.ones(len(mdp.rewards), bool), informed, or_end=False)
        policy[far] = rows[far]


def _by_shifts(
    mdp: Mdp, gamma: float, resolution: Resolution, values: Floats, policy: Ints
) -> Iterator[Change]:
    """Modified policy iteration with shifted sweeps, for as long as it converges fast."""
    ahead, deltas = np.empty_like(values), [np.inf] * 3
    residual, share = mdp.rewards[policy], 0.2
    values.fill(0)
    goal = Goal(share * float(np.ptp(residual)) + 1e-300)
    while method := shifted_sweeps(chain_of(mdp, policy, gamma)):
        with np.errstate(all="ignore"):
            step = method.solve(residual, goal)
        if not np.isfinite(step).all():
            return
        values += step
        change = improve(mdp, gamma, values, ahead, policy, Margin(0.0))
        yield change
        if not change.delta < deltas[-3] / 2:
            return
        deltas.append(change.delta)
        residual = ahead - values
        # The fewer actions have just changed, the fewer will, and the further it pays to go.
        share = min(0.2, 30 * change.switched / mdp.n_states)
        goal = Goal(max(share * change.delta, resolution.margin(change.size, 1 / 8).absolute))


@Kernel
def _best_paid(rows: Ints, rewards: Floats, policy: Ints) -> None:
    for s in range(len(policy)):
        choice = rows[s]
        for row in range(rows[s], rows[s + 1]):
            choice = row if rewards[row] > rewards[choice] else choice
        policy[s] = choice
