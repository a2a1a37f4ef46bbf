"""Iterative policy evaluation, as in section 4.1 of Sutton and Barto.

    Loop:
        Δ ← 0
        For each state s:
            v ← V(s)
            V(s) ← Σ_a π(a|s) Σ_{s', r} p(s', r | s, a) [r + γ V(s')]
            Δ ← max(Δ, |v - V(s)|)
    until Δ < θ

This is the code that runs for ``method="in_place"`` and ``method="two_array"``.
"""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.certificate import UNDERFLOW
from pe_gym.solvers.chain import Chain


class Dynamics(NamedTuple):
    """p(s', r | s, a), in flat arrays. Each action of each state has a number of its own."""

    actions: Ints
    """State ``s`` offers the actions from ``actions[s]`` up to ``actions[s + 1]``."""
    outcomes: Ints
    """Action ``a`` has the outcomes from ``outcomes[a]`` up to ``outcomes[a + 1]``."""
    p: Floats
    successor: Ints
    done: Mask
    expected_reward: Floats
    """Σ p · r for each action."""


@Kernel
def policy_evaluation(
    dynamics: Dynamics,
    pi: Floats,
    gamma: float,
    theta: float,
    most_sweeps: int,
    in_place: bool,
    states: Ints,
    values: Floats,
    previous: Floats,
) -> tuple[int, float]:
    """Sweeps ``values``. Gives the number of sweeps and the last Δ.

    A backup in place reads the newest values; with two arrays, it reads the ``previous`` sweep's.
    """
    actions, outcomes, p, successor, done, expected_reward = dynamics
    v = values if in_place else previous
    sweeps = 0
    while True:
        for s in range(len(values)):
            previous[s] = values[s]
        delta = 0.0
        for s in states:
            value = 0.0
            for a in range(actions[s], actions[s + 1]):
                if pi[a] > 0:
                    future = 0.0
                    for o in range(outcomes[a], outcomes[a + 1]):
                        if not done[o]:
                            future += p[o] * v[successor[o]]
                    value += pi[a] * (expected_reward[a] + gamma * future)
            values[s] = value
            delta = max(delta, abs(value - previous[s]))
        sweeps += 1
        if delta < theta or sweeps == most_sweeps:
            return sweeps, delta


_UPDATES_PER_BATCH = 20_000_000  # short enough that Ctrl-C is felt at once


@helper
def _sweep(
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    stay: Floats,
    rewards: Floats,
    order: Ints,
    old: Floats,
    new: Floats,
) -> tuple[float, float]:
    """v(s) ← r(s) + γ Σ p(s'|s) v(s') for each state. It is in place when ``new`` is ``old``."""
    delta = size = 0.0
    for s in order:
        value = rewards[s] + stay[s] * old[s]
        for entry in range(offsets[s], offsets[s + 1]):
            value += chances[entry] * old[targets[entry]]
        delta = max(delta, abs(value - old[s]))
        size = max(size, abs(value))
        new[s] = value
    return delta, size


@Kernel
def _repeat(
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    stay: Floats,
    rewards: Floats,
    order: Ints,
    old: Floats,
    new: Floats,
    most: int,
    theta: float,
) -> tuple[int, float, float, float]:
    count, peak = 0, 0.0
    while True:
        delta, size = _sweep(offsets, targets, chances, stay, rewards, order, old, new)
        old, new = new, old
        count, peak = count + 1, max(peak, size)
        if count == most or delta < theta:
            return count, delta, size, peak


class Sweeper:
    """Sweeps ``values``, which it takes over, with one array or with two."""

    def __init__(self, chain: Chain, values: Floats, in_place: bool, order: Ints | None) -> None:
        self.chain, self.values = chain, values
        self.spare = values if in_place else values.copy()
        self._order = np.arange(len(values), dtype=np.uint32) if order is None else order
        self._largest_reward = float(chain.magnitudes.max())
        self.updates = len(chain.targets) + len(values)
        self.count = 0
        self.delta = self.size = self.peak = 0.0

    def run(self, most: int, theta: float) -> None:
        """Up to ``most`` sweeps, stopping after one whose Δ is below ``theta``."""
        most = max(1, min(most, _UPDATES_PER_BATCH // self.updates))
        chain = self.chain
        count, self.delta, self.size, peak = _repeat.for_work(most * self.updates / 8)(
            *chain.moves[:3],
            chain.stay,
            chain.rewards,
            self._order,
            self.values,
            self.spare,
            most,
            theta,
        )
        self.count, self.peak = self.count + count, max(self.peak, peak)
        if count % 2:
            self.values, self.spare = self.spare, self.values

    def rounding(self, size: float) -> float:
        """The most that rounding moves one backup of values no larger than ``size``."""
        terms = self._largest_reward + size
        return self.chain.rounding * terms + UNDERFLOW * (terms > 0)
