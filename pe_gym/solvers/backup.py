"""The Bellman backup of single actions, shared by evaluation and by every planning method."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints, Mask
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.mdp import Mdp

_FORWARD = np.empty(0, np.int32)


@helper
def _expected(
    offsets: Ints, probabilities: Floats, successors: Ints, done: Mask, row: int, values: Floats
) -> float:
    """Σ p(s'|s, a) v(s'), where nothing counts after ``done``."""
    total = 0.0
    for entry in range(offsets[row], offsets[row + 1]):
        value = values[successors[entry]]
        total += probabilities[entry] * (0.0 if done[entry] else value)
    return total


def action_values(mdp: Mdp, gamma: float, values: Floats) -> Floats:
    """q for each row."""
    q = np.empty(len(mdp.rewards))
    _action_values.spread(len(q), *mdp.arrays[1:], gamma, values, q)
    return q


@Kernel
def _action_values(
    first: int,
    last: int,
    offsets: Ints,
    probabilities: Floats,
    successors: Ints,
    done: Mask,
    rewards: Floats,
    gamma: float,
    values: Floats,
    q: Floats,
) -> None:
    for row in range(first, last):
        future = _expected(offsets, probabilities, successors, done, row, values)
        q[row] = rewards[row] + gamma * future


class Margin(NamedTuple):
    """A difference in q counts above ``absolute`` plus ``local`` times the numbers compared."""

    absolute: float
    local: float = 0.0


class Change(NamedTuple):
    delta: float
    size: float
    switched: int


def improve(
    mdp: Mdp,
    gamma: float,
    old: Floats,
    new: Floats,
    policy: Ints,
    margin: Margin,
    order: Ints = _FORWARD,
) -> Change:
    """v(s) ← max q(s, a) for each state, in place when ``new`` is ``old``.

    ``policy`` keeps its row unless another is better by the margin, so ties cannot cycle.
    """
    ceiling = np.inf if new is old else mdp.future_ceiling(gamma, old)
    arguments = *mdp.arrays, gamma, ceiling, *margin, order, old, new, policy
    parts = _improve.spread(mdp.n_states, *arguments, threads=1 if new is old else None)
    deltas, sizes, switched = zip(*parts, strict=True)
    return Change(max(deltas), max(sizes), sum(switched))


@Kernel
def _improve(
    first: int,
    last: int,
    rows: Ints,
    offsets: Ints,
    probabilities: Floats,
    successors: Ints,
    done: Mask,
    rewards: Floats,
    gamma: float,
    ceiling: float,
    absolute: float,
    local: float,
    order: Ints,
    old: Floats,
    new: Floats,
    policy: Ints,
) -> tuple[float, float, int]:
    delta = size = 0.0
    switched = 0
    for turn in range(first, last):
        s = order[turn] if len(order) else turn
        best, choice, current = -np.inf, rows[s], -np.inf
        floor = -np.inf
        if ceiling < np.inf:
            future = _expected(offsets, probabilities, successors, done, policy[s], old)
            floor = rewards[policy[s]] + gamma * future - ceiling
        for row in range(rows[s], rows[s + 1]):
            if rewards[row] < floor:  # no future could make up for this reward
                continue
            future = _expected(offsets, probabilities, successors, done, row, old)
            q = rewards[row] + gamma * future
            current = q if row == policy[s] else current
            choice = row if q > best else choice
            best = max(best, q)
        noise = absolute + local * (abs(best) + abs(rewards[choice]))
        if best - current > noise:
            policy[s] = choice
            switched += 1
        delta, size = max(delta, abs(best - old[s])), max(size, abs(best))
        new[s] = best
    return delta, size, switched


class Advantages(NamedTuple):
    gains: Floats
    """For each row, an upper bound on q - v."""
    tied: Mask
    first_tied: Ints
    most_gain: float
    most_loss: float
    """How far q can lie below v for ``first_tied`` rows."""


def advantages(
    mdp: Mdp, gamma: float, values: Floats, margin: Margin, hopeless: float = np.inf
) -> Advantages:
    """q - v, from differences of values so that it stays accurate where values are large.

    A row that is sure to lie more than ``hopeless`` below v gets ``-inf``, unread.
    """
    ceiling = hopeless + mdp.future_ceiling(gamma, values)
    gains, tied = np.empty(len(mdp.rewards)), np.empty(len(mdp.rewards), bool)
    first_tied = np.empty(mdp.n_states, np.int32)
    arguments = *mdp.arrays, mdp.magnitudes, gamma, ceiling, *margin, values
    parts = _advantages.spread(mdp.n_states, *arguments, gains, tied, first_tied)
    most_gain, most_loss = (max(column) for column in zip(*parts, strict=True))
    return Advantages(gains, tied, first_tied, most_gain, most_loss)


@Kernel
def _advantages(
    first: int,
    last: int,
    rows: Ints,
    offsets: Ints,
    probabilities: Floats,
    successors: Ints,
    done: Mask,
    rewards: Floats,
    magnitudes: Floats,
    gamma: float,
    ceiling: float,
    absolute: float,
    local: float,
    values: Floats,
    gains: Floats,
    tied: Mask,
    first_tied: Ints,
) -> tuple[float, float]:
    most_gain = most_loss = 0.0
    for s in range(first, last):
        own = values[s]
        discounted = (1 - gamma) * own
        best, blur = -np.inf, 0.0
        for row in range(rows[s], rows[s + 1]):
            total, terms = rewards[row], magnitudes[row]
            rounding = (5.0 * (offsets[row + 1] - offsets[row]) + 10) * EPSILON
            if total + rounding * terms + ceiling < own:
                gains[row] = -np.inf
                continue
            for entry in range(offsets[row], offsets[row + 1]):
                step = gamma * (values[successors[entry]] - own)
                total += probabilities[entry] * (-own if done[entry] else step - discounted)
                size = abs(own) if done[entry] else abs(step) + abs(discounted)
                terms += probabilities[entry] * size
            slack = rounding * terms
            gains[row] = total + slack
            best, blur = max(best, total - slack), max(blur, slack)
            most_gain = max(most_gain, total + slack)
        choice = rows[s] + 0
        for row in range(rows[s + 1] - 1, rows[s] - 1, -1):
            tied[row] = gains[row] >= best - absolute - local * abs(own)
            choice = row if tied[row] else choice
        first_tied[s] = choice
        most_loss = max(most_loss, 2 * blur - gains[choice])
    return most_gain, most_loss
