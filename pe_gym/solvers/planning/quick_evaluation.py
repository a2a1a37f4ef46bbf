"""A few passes over a policy's rows, for chains that soon forget where they started.

There the only slow error is the same in every state, and one common shift removes it. The rows
are kept from one policy to the next, so that there is almost nothing to set up.
"""

import math
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.chain import row_sum
from pe_gym.solvers.linear.minimal_residual import conjugate_residuals
from pe_gym.solvers.mdp import Dynamics, Mdp, unsigned
from pe_gym.solvers.tolerance import Tolerance

_LONG_ROW = 24
_BATCH = 4
_TRIAL_PASSES = 16  # a chain may take so many steps to begin mixing
_SPREAD_WORK = 400_000


class _Rows(NamedTuple):
    """State ``s`` goes on to ``targets[begins[s]:ends[s]]``, with those ``chances``."""

    begins: Ints
    ends: Ints
    targets: Ints
    chances: Floats


class QuickEvaluation:
    def __init__(self, mdp: Mdp, gamma: float) -> None:
        n = mdp.n_states
        self._mdp, self._gamma = mdp, gamma
        self.work = len(mdp.done) * n / len(mdp.rewards) + 2 * n
        """About how many outcomes one pass reads."""
        self._long = len(mdp.done) >= _LONG_ROW * len(mdp.rewards)
        # Long rows are read where they lie. Short ones are quicker to read side by side.
        self._copied = np.full(n * (mdp.ends or not self._long), len(mdp.rewards), np.uint32)
        if len(self._copied):
            begins = np.zeros(n + 1, np.uint32)
            _make_room(mdp.dynamics, begins)
            room = np.empty(begins[-1], np.uint32), np.empty(begins[-1])
            self._rows = _Rows(begins, np.empty(n, np.uint32), *room)

    def correction(self, policy: Ints, residuals: Floats, goal: float, rival: float) -> Floats:
        """What to add to values to cut the policy's ``residuals`` to ``goal``.

        It stops short once that looks set to take more than ``rival`` passes.
        """
        mdp = self._mdp
        if len(self._copied):
            _copy_rows(mdp.dynamics, unsigned(policy), self._copied, self._rows)
        else:
            limits = mdp.offsets[policy], mdp.offsets[policy + 1]
            self._rows = _Rows(*limits, mdp.successors, mdp.probabilities)
        if not self._long:
            return self._by_shifted_sweeps(residuals.copy(), goal, rival)
        alike = np.ones(len(policy))
        if mdp.ends:  # a state that only ends has no part in the common error
            self._multiply(alike.copy(), alike)
            alike[:] = alike < 1
        with np.errstate(all="ignore"):
            return conjugate_residuals(
                self._multiply, alike, residuals, Tolerance(0.0, goal), rival
            )

    def _multiply(self, given: Floats, image: Floats) -> None:
        _multiply.spread(len(given), self._rows, self._gamma, given, image, work=self.work)

    def _by_shifted_sweeps(self, residuals: Floats, goal: float, rival: float) -> Floats:
        n, gamma, shifting = len(residuals), self._gamma, not self._mdp.ends
        correction, spare = np.zeros(n), np.empty(n)
        low, high = float(residuals.min()), float(residuals.max())
        spreads: list[float] = []
        while True:
            shift = (low + high) / 2 * shifting
            spreads.append(left := max(high - shift, shift - low))
            passes = _BATCH * (len(spreads) - 1)
            if not left > goal or (passes >= _TRIAL_PASSES and _too_slow(spreads, goal, rival)):
                return correction + residuals + shift * gamma / (1 - gamma)
            if self.work < _SPREAD_WORK:
                low, high = _sweeps.for_work(_BATCH * self.work)(
                    self._rows, gamma, shift, residuals, spare, correction
                )
                continue
            for _ in range(_BATCH):
                given = self._rows, gamma, shift, residuals, spare, correction
                lows, highs = zip(*_one_sweep.spread(n, *given, work=self.work), strict=True)
                residuals, spare, shift = spare, residuals, 0.0
            low, high = min(lows), max(highs)


def _too_slow(spreads: list[float], goal: float, rival: float) -> bool:
    gain_per_pass = math.log(spreads[-3] / spreads[-1]) / (2 * _BATCH)
    return gain_per_pass * rival < math.log(spreads[-1] / goal) or len(spreads) > rival


@Kernel
def _make_room(dynamics: Dynamics, begins: Ints) -> None:
    actions, outcomes = dynamics.actions, dynamics.outcomes
    for s in range(len(begins) - 1):
        longest = outcomes[0]  # 0, of the type of a length
        for a in range(actions[s], actions[s + 1]):
            longest = max(longest, outcomes[a + 1] - outcomes[a])
        begins[s + 1] = begins[s] + longest


@Kernel
def _copy_rows(dynamics: Dynamics, policy: Ints, copied: Ints, rows: _Rows) -> None:
    _, outcomes, p, successor, done, _ = dynamics
    begins, ends, targets, chances = rows
    for s in range(len(policy)):
        if policy[s] != copied[s]:
            a, place = policy[s], begins[s] + 0
            for o in range(outcomes[a], outcomes[a + 1]):
                targets[place], chances[place] = successor[o], 0.0 if done[o] else p[o]
                place += 1
            copied[s], ends[s] = a, place


@Kernel
def _multiply(
    first: int, last: int, rows: _Rows, gamma: float, given: Floats, image: Floats
) -> None:
    """``image = (I - γP) given``."""
    begins, ends, targets, chances = rows
    for s in range(first, last):
        image[s] = given[s] - gamma * row_sum(0.0, begins[s], ends[s], targets, chances, given)


@helper
def _sweep(
    first: int,
    last: int,
    rows: _Rows,
    gamma: float,
    shift: float,
    residuals: Floats,
    remaining: Floats,
    correction: Floats,
) -> tuple[float, float]:
    """Corrects by the residuals, and by ``shift`` for every step to come. Gives what remains."""
    begins, ends, targets, chances = rows
    low, high, added = np.inf, -np.inf, shift * gamma / (1 - gamma)
    for s in range(np.uint32(first), np.uint32(last)):
        left = gamma * row_sum(-shift, begins[s], ends[s], targets, chances, residuals)
        correction[s] += residuals[s] + added
        remaining[s], low, high = left, left if left < low else low, left if left > high else high
    return low, high


_one_sweep = Kernel(_sweep)


@Kernel
def _sweeps(
    rows: _Rows, gamma: float, shift: float, residuals: Floats, spare: Floats, correction: Floats
) -> tuple[float, float]:
    n, low, high = len(residuals), 0.0, 0.0
    for _ in range(_BATCH // 2):
        _sweep(0, n, rows, gamma, shift, residuals, spare, correction)
        low, high = _sweep(0, n, rows, gamma, 0.0, spare, residuals, correction)
        shift = 0.0
    return low, high
