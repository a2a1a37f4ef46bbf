"""The mean and the central moments of an episode's return.

With δ = r + γV(s') - V(s), the return less its mean is δ + γ(G' - V(s')). Expanding its k-th power
gives a Bellman equation for the k-th central moment (for k = 2, Sobel's equation for the variance).
Working about the mean avoids the cancellation in E[G²] - E[G]².
"""

import math
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel, helper
from pe_gym.errors import ConvergenceError
from pe_gym.exact.process import Flows, Process
from pe_gym.model.outcomes import Outcomes
from pe_gym.progress import Progress
from pe_gym.solvers.tolerance import Tolerance

TOLERANCE = Tolerance(1e-8)
_NO_NOISE = np.empty(0)


class Moments(NamedTuple):
    mean: float
    central: Floats
    """``central[k]`` is E[((G - mean) / unit)^k]. The unit keeps high powers from overflowing."""
    unit: float
    errors: Floats
    """What linear solves may have cost ``central[k]``; ``errors[1]`` is that of the mean."""

    @property
    def std(self) -> float:
        return self.unit * math.sqrt(max(self.central[2], 0.0))


def return_moments(process: Process, flows: Flows, gamma: float, order: int) -> Moments:
    """Where rewards are noisy only the noise's variance is known, so higher moments are NaN."""
    variances, made = process.model.reward_variances, flows.counts > 0
    noise = _NO_NOISE if variances is None else variances[process.entries] * made
    if flows.ended is None:
        moments = unlimited_moments(process, gamma, order, process.moves.rewards, noise)
    else:
        moments = _limited_moments(process, flows, gamma, order, noise)
    if noise.any():
        moments.central[3:] = np.nan
    return moments


def length_moments(process: Process, flows: Flows, order: int) -> Moments:
    if flows.ended is None:
        return unlimited_moments(process, 1.0, order, np.ones(len(process.entries)))
    chances = flows.ended.copy()
    chances[-1] += flows.truncated
    lengths = np.arange(1.0, len(chances) + 1)
    mean = float(chances @ lengths)
    central = np.array([chances @ (lengths - mean) ** k for k in range(order + 1)])
    central[:2] = 1, 0
    return Moments(mean, central, 1.0, np.zeros(order + 1))


def unlimited_moments(
    process: Process, gamma: float, order: int, rewards: Floats, noise: Floats = _NO_NOISE
) -> Moments:
    """With no horizon, when each of ``process.moves`` pays its entry of ``rewards``."""
    unit, start = _unit(np.abs(rewards), noise), process.start
    moves, noise = process.moves._replace(rewards=rewards / unit), noise / unit / unit
    table, errors = np.zeros((len(start), order + 1)), np.zeros(order + 1)
    states = np.flatnonzero(process.reached)
    for k in range(1, order + 1):
        paid = moves.rewards
        if k > 1:  # while column k is still zero, a backup gives the equation's constant term
            tables = np.stack([table, table])
            _back_up(moves, noise, states, gamma, 1, tables)
            paid = tables[0, process.origins, k]
        if not np.isfinite(paid).all():
            table[:, k:] = np.nan
            break
        found = process.solve(gamma**k, TOLERANCE, paid)
        if not found.proven and k <= 2:
            raise ConvergenceError(
                "episodes are too long for their return to be forecast accurately; give a horizon"
            )
        if not found.proven:
            table[:, k:] = np.nan  # the lower moments still stand
            break
        table[:, k], errors[k] = found.values, process.over_start(found.bounds)
    return _over_start(start, table, unit, errors)


def _limited_moments(
    process: Process, flows: Flows, gamma: float, order: int, noise: Floats
) -> Moments:
    assert flows.ended is not None
    model, made, steps = process.model, flows.counts > 0, len(flows.ended)
    # In a large model, episodes that are cut short come near only a few of the states.
    states = np.flatnonzero(np.bincount(process.origins, flows.counts, model.n_states))
    unit = _unit(process.reward_sizes[made], noise)
    tables, noise, done = np.zeros((2, model.n_states, order + 1)), noise / unit / unit, 0
    with Progress("forecasting", steps) as progress:
        for count, moves in process.stretches(steps, backwards=True):
            moves = moves._replace(rewards=moves.rewards * made / unit)
            back_up = _back_up.for_work(min(steps, 1000) * int(made.sum()) * order)
            changed = back_up(moves, noise, states, gamma, count, tables)
            if not changed and process.is_steady:
                break  # more steps would change no bit
            progress.update(done := done + count)
    return _over_start(process.start, tables[0], unit, np.zeros(order + 1))


def _unit(sizes: Floats, noise: Floats) -> float:
    largest = max(sizes.max(initial=0), math.sqrt(noise.max(initial=0)))
    return math.ldexp(0.5, math.frexp(largest)[1])


def _over_start(start: Floats, table: Floats, unit: float, errors: Floats) -> Moments:
    """Drawing the start is one more step, which pays nothing and is not discounted."""
    states = np.flatnonzero(start)
    targets, nothing = np.arange(len(states), dtype=np.int32), np.zeros(len(states))
    draw = Outcomes(
        1, np.array([0, len(states)], np.int32), start[states], targets, nothing, nothing > 0
    )
    tables = np.stack([table[states]] * 2)
    _back_up(draw, _NO_NOISE, np.zeros(1, np.int64), 1.0, 1, tables)
    mean, central = unit * float(tables[0, 0, 1]), tables[0, 0].copy()
    if math.isinf(mean) and math.isfinite(central[1]):
        raise ConvergenceError("the return is too large for floating point; scale the rewards down")
    central[:2] = 1, 0
    return Moments(mean, central, unit, errors)


@Kernel
def _back_up(
    moves: Outcomes, noise: Floats, states: Ints, gamma: float, steps: int, tables: Floats
) -> bool:
    """Takes ``tables[0]`` so many steps earlier. Tells whether the last step changed anything.

    Column 1 holds each state's mean, and column k above that its k-th central moment.
    """
    _, offsets, chances, successors, rewards, done = moves
    order = tables.shape[2] - 1
    terms, noisy = np.empty(order + 1), len(noise) > 0
    for _ in range(steps):
        for state in states:
            mean = 0.0
            for move in range(offsets[state], offsets[state + 1]):
                future = 0.0 if done[move] else gamma * tables[0, successors[move], 1]
                mean += chances[move] * (rewards[move] + future)
            variance = 0.0
            for move in range(offsets[state], offsets[state + 1]):
                future = 0.0 if done[move] else gamma * tables[0, successors[move], 1]
                later = 0.0 if done[move] else gamma * gamma * tables[0, successors[move], 2]
                delta = rewards[move] + future - mean
                variance += chances[move] * (
                    delta * delta + later + (noise[move] if noisy else 0.0)
                )
            tables[1, state, 1], tables[1, state, 2] = mean, variance
            if order > 2:
                _higher_moments(moves, state, gamma, tables, terms)
        changed = False
        for state in states:
            for k in range(1, order + 1):
                changed |= tables[0, state, k] != tables[1, state, k]
                tables[0, state, k] = tables[1, state, k]
        if not changed:
            return False
    return True


@helper
def _higher_moments(
    moves: Outcomes, state: int, gamma: float, tables: Floats, terms: Floats
) -> None:
    order = len(terms) - 1
    for k in range(3, order + 1):
        tables[1, state, k] = 0.0
    for move in range(moves.offsets[state], moves.offsets[state + 1]):
        successor, ends = moves.successors[move], moves.done[move]
        future = 0.0 if ends else gamma * tables[0, successor, 1]
        delta = moves.rewards[move] + future - tables[1, state, 1]
        terms[0], terms[1], discount = 1.0, 0.0, gamma
        for k in range(2, order + 1):
            discount *= gamma
            terms[k] = 0.0 if ends else discount * tables[0, successor, k]
        # Pascal's triangle turns the moments of X into those of δ + X.
        for lowest in range(order):
            for k in range(order, lowest, -1):
                terms[k] += delta * terms[k - 1]
        for k in range(3, order + 1):
            tables[1, state, k] += moves.probabilities[move] * terms[k]
