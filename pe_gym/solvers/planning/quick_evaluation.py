"""A few passes over a policy's rows, for chains that soon forget where they started.

There the only slow error is the same in every state, and one common shift removes it. The rows
are kept from one policy to the next, so that there is almost nothing to set up.
"""

import math
from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.backup import short_row_sum
from pe_gym.solvers.chain import row_sum
from pe_gym.solvers.linear.method import largest
from pe_gym.solvers.linear.minimal_residual import conjugate_residuals
from pe_gym.solvers.mdp import Dynamics, Mdp, unsigned
from pe_gym.solvers.tolerance import Tolerance

_LONG_ROW = 24
_DENSE = 0.3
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
        self.gain_per_pass = math.inf
        """The logarithm of the factor by which the latest passes cut the residuals."""
        self._long = len(mdp.done) >= _LONG_ROW * len(mdp.rewards)
        self._copied = np.full(n, len(mdp.rewards), np.uint32)
        self.passes = 0
        self._dense: Floats | None = None
        # Short rows are quicker to read side by side. Long ones are read where they lie.
        self._copying = mdp.ends or not self._long
        if self._long and self.work > _DENSE * n * n:
            self._dense, self._copying = np.empty((n, n)), False
        elif self._copying:
            begins = np.zeros(n + 1, np.uint32)
            _make_room(mdp.dynamics, begins)
            room = np.empty(begins[-1], np.uint32), np.empty(begins[-1])
            self._rows = _Rows(begins, np.empty(n, np.uint32), *room)

    def correction(self, policy: Ints, residuals: Floats, goal: float, rival: float) -> Floats:
        """What to add to values to cut the policy's ``residuals`` to ``goal``.

        It stops short once that looks set to take more than ``rival`` passes.
        """
        mdp = self._mdp
        if self._dense is not None:
            given = mdp.dynamics, self._gamma, unsigned(policy), self._copied, self._dense
            _fill_dense.spread(len(policy), *given, work=self.work)
        elif self._copying:
            _copy_rows(mdp.dynamics, unsigned(policy), self._copied, self._rows)
        else:
            limits = mdp.offsets[policy], mdp.offsets[policy + 1]
            self._rows = _Rows(*limits, mdp.successors, mdp.probabilities)
        if not self._long:
            return self._by_shifted_sweeps(residuals, goal, rival)
        alike = np.ones(len(policy))
        if mdp.ends:  # a state that only ends has no part in the common error
            self._multiply(alike.copy(), alike)
            alike[:] = alike < 1
        before = self.passes
        with np.errstate(all="ignore"):
            correction = conjugate_residuals(
                self._multiply, alike, residuals, Tolerance(0.0, goal), rival
            )

        if (passes := self.passes - before) >= _TRIAL_PASSES:
            self._multiply(correction, alike)
            self._measure(largest(residuals), largest(residuals - alike), passes)
        return correction

    def _measure(self, before: float, after: float, passes: int) -> None:
        self.gain_per_pass = math.log(before / after) / passes if after > 0 else math.inf

    def _multiply(self, given: Floats, image: Floats) -> None:
        """``image = (I - γP) given``."""
        self.passes += 1
        if self._dense is None:
            _multiply.spread(len(given), self._rows, self._gamma, given, image, work=self.work)
        else:
            np.dot(self._dense, given, out=image)

    def _by_shifted_sweeps(self, residuals: Floats, goal: float, rival: float) -> Floats:
        n, gamma, shifting = len(residuals), self._gamma, not self._mdp.ends
        low, high = float(residuals.min()), float(residuals.max())
        correction, spare = residuals.copy(), np.empty(n)
        shift = (low + high) / 2 * shifting
        left, passes, batch = max(high - shift, shift - low), 0, 2
        while left > goal and passes < 4 * rival:
            if passes >= _TRIAL_PASSES and self.gain_per_pass * rival < math.log(left / goal):
                break
            if self.work < _SPREAD_WORK:
                run = _sweep_pairs.for_work(batch * self.work)
                low, high = run(self._rows, gamma, residuals, batch // 2, correction, spare)
            else:
                for _ in range(batch):
                    given = self._rows, gamma, residuals, correction, spare
                    _sweep_part.spread(n, *given, work=self.work)
                    correction, spare = spare, correction
                low, high = _range_of_change(spare, correction)
            before, passes, shift = left, passes + batch, (low + high) / 2 * shifting
            left = max(high - shift, shift - low)
            self._measure(before, left, batch)
            needed = math.log(max(left / goal, 1)) / max(self.gain_per_pass, 1e-9)
            batch = 2 * math.ceil(min(max(needed, 1), passes) / 2)
        self.passes += passes
        if passes < _TRIAL_PASSES:
            self.gain_per_pass = math.inf
        return correction + shift * gamma / (1 - gamma)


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
def _fill_dense(
    first: int, last: int, dynamics: Dynamics, gamma: float, policy: Ints, copied: Ints, out: Floats
) -> None:
    _, outcomes, p, successor, done, _ = dynamics
    for s in range(first, last):
        if policy[s] != copied[s]:
            for t in range(len(policy)):
                out[s, t] = 0.0
            out[s, s], copied[s] = 1.0, policy[s]
            for o in range(outcomes[policy[s]], outcomes[policy[s] + 1]):
                out[s, successor[o]] -= 0.0 if done[o] else gamma * p[o]


@Kernel
def _multiply(
    first: int, last: int, rows: _Rows, gamma: float, given: Floats, image: Floats
) -> None:
    begins, ends, targets, chances = rows
    for s in range(first, last):
        image[s] = given[s] - gamma * row_sum(0.0, begins[s], ends[s], targets, chances, given)


@helper
def _sweep(
    first: int, last: int, rows: _Rows, gamma: float, rewards: Floats, old: Floats, new: Floats
) -> None:
    begins, ends, targets, chances = rows
    for s in range(np.uint32(first), np.uint32(last)):
        new[s] = rewards[s] + gamma * short_row_sum(0.0, begins[s], ends[s], targets, chances, old)


@helper
def _change(old: Floats, new: Floats) -> tuple[float, float]:
    """The least and the largest."""
    low, high = np.inf, -np.inf
    for s in range(len(old)):
        change = new[s] - old[s]
        if change < low:
            low = change
        if change > high:
            high = change
    return low, high


_sweep_part, _range_of_change = Kernel(_sweep), Kernel(_change)


@Kernel
def _sweep_pairs(
    rows: _Rows, gamma: float, rewards: Floats, pairs: int, values: Floats, spare: Floats
) -> tuple[float, float]:
    for _ in range(pairs):
        _sweep(0, len(values), rows, gamma, rewards, values, spare)
        _sweep(0, len(values), rows, gamma, rewards, spare, values)
    return _change(spare, values)
