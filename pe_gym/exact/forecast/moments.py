"""The mean and the central moments of an episode's return.

With δ = r + γV(s') - V(s), the return less its mean is δ + γ(G' - V(s')). Expanding its k-th power
gives a Bellman equation for the k-th central moment (for k = 2, Sobel's equation for the variance).
Working about the mean avoids the cancellation in E[G²] - E[G]².
"""

import math
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel
from pe_gym.errors import ConvergenceError
from pe_gym.exact.evaluation import evaluate
from pe_gym.exact.forecast.flows import Flows
from pe_gym.exact.process import Process
from pe_gym.model import Model
from pe_gym.model.outcomes import Outcomes, validated
from pe_gym.progress import Progress

_STEPS_BETWEEN_CHECKS = 64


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
    if flows.ended is None:
        return unlimited_moments(process, gamma, order, process.moves.rewards)
    # In a large model, episodes that are cut short come near only a few of the states.
    visited = (np.bincount(process.origins, flows.counts, len(process.start)) + process.start) > 0
    states, numbers = np.flatnonzero(visited), np.maximum(np.cumsum(visited, dtype=np.int32) - 1, 0)
    moves, unit = _in_units(process.moves, process.moves.rewards)
    moves = moves._replace(successors=numbers[moves.successors])
    work = int(np.count_nonzero(flows.counts)) * (order + 1)
    means, central = np.zeros(len(states)), _certain(len(states), order)
    with Progress("forecasting", len(flows.ended)) as progress:
        for step in reversed(range(len(flows.ended))):
            later = means, central
            means, central = _backed_up(moves, process.rows(step)[states], gamma, *later, work)
            if step % _STEPS_BETWEEN_CHECKS == 0:
                progress.update(len(flows.ended) - step)
                if process.schedule is None and all(map(np.array_equal, later, (means, central))):
                    break  # more steps would change no bit
    return Moments(*_mixed(process.start[states], means, central, unit), np.zeros(order + 1))


def length_moments(process: Process, flows: Flows, order: int) -> Moments:
    if flows.ended is None:
        return unlimited_moments(process, 1.0, order, np.ones(len(process.moves.done)))
    chances = flows.ended.copy()
    chances[-1] += flows.truncated
    lengths = np.arange(1.0, len(chances) + 1)
    mean = float(chances @ lengths)
    central = np.array([chances @ (lengths - mean) ** k for k in range(order + 1)])
    central[:2] = 1, 0
    return Moments(mean, central, 1.0, np.zeros(order + 1))


def unlimited_moments(process: Process, gamma: float, order: int, rewards: Floats) -> Moments:
    """With no horizon, when each of ``process.moves`` pays its entry of ``rewards``."""
    moves, unit = _in_units(process.moves, rewards)
    means, central, errors = _solve_each_order(process, moves, gamma, order)
    return Moments(*_mixed(process.start, means, central, unit), errors)


def _in_units(moves: Outcomes, rewards: Floats) -> tuple[Outcomes, float]:
    unit = 2.0 ** (math.frexp(np.abs(rewards).max(initial=0))[1] - 1)
    return moves._replace(rewards=rewards / unit), unit


def _mixed(
    start: Floats, means: Floats, central: Floats, unit: float
) -> tuple[float, Floats, float]:
    """Drawing the start is one more step, which pays nothing and is not discounted."""
    states = np.flatnonzero(start).astype(np.int32)
    nothing, offsets = np.zeros(len(states)), np.array([0, len(states)], np.int32)
    draw = Outcomes(1, offsets, start[states], states, nothing, nothing > 0)
    mean, overall = _backed_up(draw, np.zeros(1, np.int32), 1.0, means, central)
    return unit * float(mean[0]), overall[0], unit


def _solve_each_order(
    process: Process, moves: Outcomes, gamma: float, order: int
) -> tuple[Floats, Floats, Floats]:
    def solved(rewards: Floats, discount: float) -> tuple[Floats, float]:
        paying = moves._replace(probabilities=moves.probabilities.copy(), rewards=rewards)
        result = evaluate(Model(validated(paying)), "uniform", gamma=discount)
        return np.array(result.values), result.error_bound

    central, errors = _certain(moves.n_states, order), np.zeros(order + 1)
    means, errors[1] = solved(moves.rewards, gamma)
    for k in range(2, order + 1):
        # While column k is still zero, a backup gives the equation's constant term.
        constant = _backed_up(moves, process.rows(0), gamma, means, central)[1][:, k]
        if not np.isfinite(constant).all():
            central[:, k:] = np.nan
            break
        try:
            central[:, k], errors[k] = solved(constant[process.origins], gamma**k)
        except ConvergenceError:
            if k == 2:
                raise
            central[:, k:] = np.nan  # the lower moments still stand
            break
    return means, central, errors


def _certain(n_states: int, order: int) -> Floats:
    """The central moments of a constant."""
    central = np.zeros((n_states, order + 1))
    central[:, 0] = 1
    return central


def _backed_up(
    moves: Outcomes, rows: Ints, gamma: float, means: Floats, central: Floats, work: int = 0
) -> tuple[Floats, Floats]:
    width = central.shape[1]
    earlier = np.empty(len(rows)), np.zeros((len(rows), width))
    back_up = _back_up.for_work(work or len(moves.done) * width)
    back_up(rows, *moves[1:], gamma, means, central, *earlier, np.empty(width))
    return earlier


@Kernel
def _back_up(
    rows: Ints,
    offsets: Ints,
    chances: Floats,
    successors: Ints,
    rewards: Floats,
    done: Mask,
    gamma: float,
    later_means: Floats,
    later_central: Floats,
    means: Floats,
    central: Floats,
    terms: Floats,
) -> None:
    order = len(terms) - 1
    for state in range(len(rows)):
        first, last = offsets[rows[state]], offsets[rows[state] + 1]
        mean = 0.0
        for move in range(first, last):
            future = 0.0 if done[move] else gamma * later_means[successors[move]]
            mean += chances[move] * (rewards[move] + future)
        means[state], central[state, 0] = mean, 1.0
        for move in range(first, last):
            future = 0.0 if done[move] else gamma * later_means[successors[move]]
            delta = rewards[move] + future - mean
            terms[0], discount = 1.0, 1.0
            for k in range(1, order + 1):
                discount *= gamma
                terms[k] = 0.0 if done[move] else discount * later_central[successors[move], k]
            # Pascal's triangle turns the moments of X into those of δ + X.
            for lowest in range(order):
                for k in range(order, lowest, -1):
                    terms[k] += delta * terms[k - 1]
            for k in range(2, order + 1):
                central[state, k] += chances[move] * terms[k]
