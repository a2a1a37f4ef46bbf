"""Policy iteration: evaluate, improve, and stop when no action is better by a margin."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.progress import Progress
from pe_gym.solvers.backup import Change, Margin, improve
from pe_gym.solvers.certificate import Ledger
from pe_gym.solvers.chain import Chain, chain_of
from pe_gym.solvers.graph.reach import Reach
from pe_gym.solvers.linear.choosing import automatic_methods
from pe_gym.solvers.linear.method import Goal, largest
from pe_gym.solvers.linear.solving import Accuracy, Ladder, solve_chain
from pe_gym.solvers.long_run.loops import settle_loops
from pe_gym.solvers.mdp import SMALL, Mdp

TIE = 1e-12
"""The finest difference in q, as a fraction, that counts as more than a tie."""

_ROUGHNESS = 0.03
_ROUGH_GAMMA = 1 - 1e-5
_ROUGH_ROUNDS = 60
_STALE_ROUNDS = 50
_SCATTERED_ROUNDS = 8


class Resolution(NamedTuple):
    """Two q tie within ``absolute``, a fraction of the largest value, or one of their own size."""

    absolute: float = 0.0
    overall: float = 0.0
    local: float = 0.0

    def margin(self, largest_value: float, share: float = 1.0) -> Margin:
        absolute = max(self.absolute, self.overall * largest_value, 1e-300)
        return Margin(share * absolute, share * self.local)


def resolution_for(mdp: Mdp, gamma: float, accuracy: Accuracy) -> Resolution:
    small = mdp.n_states <= SMALL
    if small and (mdp.rewards.min() >= 0 or mdp.rewards.max() <= 0):
        return Resolution(local=TIE)  # nothing cancels, so even tiny values have all their digits
    fraction = TIE if small else max(TIE, accuracy.tol * (1 - gamma) / 2)
    return Resolution(fraction * accuracy.largest_reward, fraction)


class Step(NamedTuple):
    """``delta`` is the largest change that a backup makes, or made, to ``values``."""

    values: Floats
    policy: Ints
    delta: float


class EndlessGain(Exception):
    """Improvement has found a ``policy`` under which these ``states`` gain for ever."""

    def __init__(self, policy: Ints, states: Mask) -> None:
        self.policy, self.states = policy, states


def policy_iteration(
    mdp: Mdp,
    gamma: float,
    resolution: Resolution,
    policy: Ints,
    values: Floats | None = None,
    *,
    eager: bool = False,
) -> Iterator[Step]:
    """From a policy that ends. The last step has a stable policy and that policy's values.

    ``eager`` adds two in-place sweeps to each improvement, which carry it across the whole model,
    and on large models evaluates only as far as the last improvement warrants.
    """
    chain = chain_of(mdp, policy, gamma)
    # Over long episodes a small residual is a large error, which sends improvement astray.
    rough = eager and mdp.n_states > SMALL and gamma <= _ROUGH_GAMMA
    seen, stale, best, rounds = set(), 0, -np.inf, 0
    order: Ints | None = None
    while True:
        rounds += 1
        rough = rough and rounds < _ROUGH_ROUNDS
        values, exact = _evaluate(chain, resolution, values, rough and values is not None)
        margin = resolution.margin(largest(values), 1 / 8)
        ahead, better = np.empty_like(values), policy.copy()
        delta, _, switched = improve(mdp, gamma, values, ahead, better, margin)
        yield Step(values, policy, delta)
        if rough and delta <= margin.absolute:
            return
        if exact:
            # Only rounding can bring a policy back or stop the values from rising.
            key, total = (crc32(policy.data), int(policy.sum())), values.sum()
            stale = 0 if total > best else stale + 1
            if not switched or key in seen or stale > _STALE_ROUNDS:
                return
            seen.add(key)
            best = max(best, total)
        if eager:
            values = ahead
            # Scattered moves usually settle in a few rounds. If not, the numbering hides a map.
            if order is None and (not mdp.scatters or rounds == _SCATTERED_ROUNDS):
                order = sweep_order(mdp)
            if order is not None:
                sweep_both_ways(mdp, gamma, values, better, order)
        chain = made_to_end(mdp, gamma, better, policy, watch_gains=True)
        if exact and np.array_equal(better, policy):
            return
        policy = better


def sweep_order(mdp: Mdp) -> Ints:
    """Last state first; or where numbers mean nothing, outwards from the best rewards and ends."""
    if not mdp.scatters:
        return np.arange(mdp.n_states - 1, -1, -1, dtype=np.int32)
    best, everything = (
        mdp.any_row(mdp.rewards == mdp.rewards.max()),
        np.ones(len(mdp.rewards), bool),
    )
    steps = Reach(mdp).distances(everything, best, or_end=True)
    return np.argsort(steps, kind="stable").astype(np.int32)


def sweep_both_ways(mdp: Mdp, gamma: float, values: Floats, policy: Ints, order: Ints) -> Change:
    # Differences far too small to matter still show which way is better. But where nothing is
    # discounted, following mere noise leads to policies that dawdle for ever.
    margin = Margin(0.0, 1e-14 if gamma <= _ROUGH_GAMMA else 1e-10)
    improve(mdp, gamma, values, values, policy, margin, order)
    return improve(mdp, gamma, values, values, policy, margin, order[::-1].copy())


def made_to_end(
    mdp: Mdp, gamma: float, policy: Ints, fallback: Ints, *, watch_gains: bool = False
) -> Chain:
    """Where ``policy`` would loop, gives it the rows of one that ends. Returns its chain."""
    while True:
        chain = chain_of(mdp, policy, gamma)
        settled = settle_loops(chain)
        if not settled.n_loops:
            return chain
        if watch_gains and (settled.totals == np.inf).any():
            raise EndlessGain(policy, settled.totals == np.inf)
        policy[settled.known] = fallback[settled.known]


def last(steps: Iterator[Step], task: str = "policy iteration") -> tuple[Step, int]:
    """Runs to the end. Gives the last step and the number of steps."""
    count = 0
    with Progress(task) as progress:
        for count, step in enumerate(steps, 1):
            progress.update(note=f"iteration {count:,}, change {step.delta:.1e}")
    return step, count


def _evaluate(
    chain: Chain, resolution: Resolution, guess: Floats | None, rough: bool
) -> tuple[Floats, bool]:
    if chain.n_states <= SMALL:
        return solve_chain(chain, Accuracy(1e-6, largest(chain.magnitudes))).values, True
    ledger = Ledger(chain)
    if guess is not None:
        ledger.add(guess)
    fine = Goal(
        max(resolution.absolute / 16, 1e-300), max(resolution.overall, resolution.local) / 16
    )
    exact = not rough or _ROUGHNESS * ledger.miss <= fine.at(ledger.size)
    Ladder(chain, partial(automatic_methods, greedy=rough)).reduce(
        ledger, fine if exact else Goal(_ROUGHNESS * ledger.miss)
    )
    return ledger.values, exact
