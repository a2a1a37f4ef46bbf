"""The accelerated planner's passes over all actions: the greedy backup, and the sweep in place."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.mdp import Dynamics, Mdp
from pe_gym.solvers.planning.advantages import SMALLEST_SIZE, Ceilings
from pe_gym.solvers.tolerance import Tolerance

CEILING_SLACK = 1e-7
"""The share by which ceilings are raised. It is more than any rounding, and than any tie."""

_CLOSE_CALL = 1e-7
_FLUSH = 1e-318  # smaller values become 0: they have no digits left, and slow the arithmetic


class Improvement(NamedTuple):
    """What a greedy backup found. A state's residual is its largest q minus its value."""

    policy: Ints
    residuals: Floats
    delta: float
    """The largest residual in magnitude."""
    relative_delta: float
    """The same, with each as a fraction of the terms of its own backup."""
    switches: int
    largest_switch: float
    """The most that a switch of action gained, as such a fraction."""
    close_calls: int
    """The states in which two different q are too close to rank until values are sharp."""


def improve(
    mdp: Mdp,
    gamma: float,
    values: Floats,
    policy: Ints,
    margin: Tolerance,
    ceilings: Ceilings | None = None,
) -> Improvement:
    """A state keeps its row unless another is better by ``margin``, so ties cannot cycle.

    The ``ceilings`` of the rows that are read are lowered to their q.
    """
    policy, residuals = policy.copy(), np.empty_like(values)
    arguments = mdp.dynamics, mdp.magnitudes, gamma, values, margin, ceilings or Ceilings()
    parts = _improve.spread(len(values), *arguments, policy, residuals)
    delta, relative, switches, largest_switch, close_calls = zip(*parts, strict=True)
    return Improvement(
        policy,
        residuals,
        max(delta),
        max(relative),
        sum(switches),
        max(largest_switch),
        sum(close_calls),
    )


@helper
def _future(
    outcomes: Ints, p: Floats, successor: Ints, done: Mask, a: int, values: Floats
) -> tuple[float, float]:
    """Σ p v(s') and Σ p |v(s')|."""
    total = size = 0.0
    for o in range(outcomes[a], outcomes[a + 1]):
        value = values[successor[o]]
        term = p[o] * (0.0 if done[o] else value)
        total, size = total + term, size + abs(term)
    return total, size


@Kernel
def _improve(
    first: int,
    last: int,
    dynamics: Dynamics,
    magnitudes: Floats,
    gamma: float,
    values: Floats,
    margin: Tolerance,
    ceilings: Ceilings,
    policy: Ints,
    residuals: Floats,
) -> tuple[float, float, int, float, int]:
    actions, outcomes, p, successor, done, expected_reward = dynamics
    by_row, rise = ceilings
    delta = relative_delta = largest_switch = 0.0
    switches = close_calls = 0
    for s in range(first, last):
        choice = kept = policy[s]
        future, size = _future(outcomes, p, successor, done, kept, values)
        best = current = expected_reward[kept] + gamma * future
        size, runner_up = max(gamma * size, abs(values[s]), SMALLEST_SIZE), -np.inf
        if len(by_row):
            by_row[kept] = current + CEILING_SLACK * magnitudes[kept] - rise
        for a in range(actions[s], actions[s + 1]):
            if a == kept or (len(by_row) and by_row[a] + rise < best):
                continue
            q = expected_reward[a] + gamma * _future(outcomes, p, successor, done, a, values)[0]
            if len(by_row):
                by_row[a] = q + CEILING_SLACK * magnitudes[a] - rise
            runner_up = max(runner_up, min(q, best) if q != best else -np.inf)
            choice = a if q > best else choice
            best = max(best, q)
        if best - current > max(margin.floor, margin.tol * size):
            policy[s], switches = choice, switches + 1
            largest_switch = max(largest_switch, (best - current) / size)
        close_calls += best - runner_up < _CLOSE_CALL * size
        residuals[s] = best - values[s]
        delta = max(delta, abs(residuals[s]))
        relative_delta = max(relative_delta, abs(residuals[s]) / size)
    return delta, relative_delta, switches, largest_switch, close_calls


@Kernel
def sweep(
    dynamics: Dynamics, gamma: float, margin: float, order: Ints, values: Floats, policy: Ints
) -> float:
    """v(s) ← max q(s, a) in place, with an action repeated for as long as it stays in ``s``.

    Gives the largest change, as a fraction of the value.
    """
    actions, outcomes, p, successor, done, expected_reward = dynamics
    relative_delta = 0.0
    for s in order:
        best = current = -np.inf
        choice = kept = policy[s]
        for a in range(actions[s], actions[s + 1]):
            future = leaving = 0.0
            stays = False
            for o in range(outcomes[a], outcomes[a + 1]):
                if successor[o] == s and not done[o]:
                    stays = True
                else:
                    value = values[successor[o]]
                    future, leaving = future + p[o] * (0.0 if done[o] else value), leaving + p[o]
            q = expected_reward[a] + gamma * future
            if stays:
                leaving = (1 - gamma) + gamma * leaving
                q = q / leaving if leaving else -np.inf
            current = q if a == kept else current
            choice = a if q > best else choice
            best = max(best, q)
        if best - current > margin * abs(best):
            policy[s] = choice
        size = max(abs(best), SMALLEST_SIZE)
        relative_delta = max(relative_delta, abs(best - values[s]) / size)
        values[s] = best if abs(best) > _FLUSH else 0.0
    return relative_delta
