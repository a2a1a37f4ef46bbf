"""The proof behind every error bound.

The error ``e`` of any values solves ``e = residual + γPe``. So if ``w ≥ 0`` satisfies
``w - γPw ≥ |residual|``, then ``|e| ≤ w``. Everything here finds or checks such a ``w``.
"""

import math

import numpy as np

from pe_gym.arrays import EPSILON, Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.method import largest

ROUND_UP = 1 + 2.0**-30
"""Covers the rounding in a bound's own arithmetic."""

UNDERFLOW = 2.0**-1040
"""Covers, in a residual, the terms too small to keep their relative accuracy."""


class Ledger:
    """Values built from corrections, and the residual of the corrections' exact sum.

    The sum is rounded only once, at the end, so the residual can fall far below one unit in the
    last place of the values. ``slack`` bounds each state's rounding error in ``residual``.
    """

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.values = np.zeros(chain.n_states)
        self.residual = chain.rewards
        uneven = chain.uneven_rounding
        self.slack = (uneven if len(uneven) else chain.rounding) * chain.magnitudes
        self.size = 0.0
        self.miss, self.blur = largest(self.residual), float(self.slack.max())
        self.summing_error = 0.0

    def add(self, step: Floats, *, only_if_better: bool = False) -> bool:
        residual, slack, values = np.empty_like(step), np.empty_like(step), np.empty_like(step)
        before = self.residual, self.slack, self.values
        parts = _subtract.spread(
            len(step),
            *self.chain.moves,
            self.chain.rounding,
            self.chain.uneven_rounding,
            step,
            *before,
            residual,
            slack,
            values,
        )
        miss, blur, size = (max(part[field] for part in parts) for field in range(3))
        finite = math.isfinite(sum(part[3] for part in parts))
        if not finite or (only_if_better and miss >= self.miss):
            return False
        self.summing_error += EPSILON * size * (self.size > 0)
        self.residual, self.slack, self.values = residual, slack, values
        self.miss, self.blur, self.size = miss, blur, size
        return True

    @property
    def worst(self) -> Floats:
        """What each state's true residual cannot exceed."""
        worst: Floats = np.abs(self.residual) + self.slack
        return worst

    def bound_by_time(self, longest_time: float) -> float:
        """With ``w`` the expected discounted time to the end, times the largest residual."""
        return self._total((self.miss + self.blur + UNDERFLOW) * longest_time)

    def bound_by_own_values(self) -> float:
        """Where all rewards share a sign, changing each by a fraction changes v by no more."""
        sizes = np.abs(self.chain.rewards) - self.chain.rounding * self.chain.magnitudes
        fraction = _largest_ratio(self.worst, sizes)
        if not fraction < 1:
            return math.inf
        return self._total(fraction / (1 - fraction) * (self.size + self.summing_error))

    def bound_by_weights(self, weights: "Ledger") -> float:
        """With ``w`` a multiple of ``weights``, a rough solution for some positive rewards."""
        return self._total(weights.dominating(self.worst + UNDERFLOW))

    def dominating(self, rewards: Floats | float) -> float:
        """An upper bound on the values that this chain has under other positive ``rewards``."""
        margin = self.chain.rewards / ROUND_UP - (self.residual + self.slack)
        return _largest_ratio(rewards, margin) * (self.size + self.summing_error) * ROUND_UP

    def _total(self, error: float) -> float:
        return (error + self.summing_error) * ROUND_UP if error >= 0 else math.inf


def _largest_ratio(needed: Floats | float, margin: Floats) -> float:
    if not margin.min() >= 0:
        return math.inf
    with np.errstate(all="ignore"):
        return float(np.fmax.reduce(needed / np.abs(margin), initial=0.0))


@Kernel
def _subtract(
    first: int,
    last: int,
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    leak: Floats,
    rounding: float,
    uneven: Floats,
    step: Floats,
    residual: Floats,
    slack: Floats,
    values: Floats,
    new_residual: Floats,
    new_slack: Floats,
    new_values: Floats,
) -> tuple[float, float, float, float]:
    miss = blur = size = checksum = 0.0
    for s in range(first, last):
        own = step[s]
        total, terms = residual[s] - leak[s] * own, abs(residual[s]) + leak[s] * abs(own)
        for entry in range(offsets[s], offsets[s + 1]):
            term = chances[entry] * (step[targets[entry]] - own)
            total += term
            terms += abs(term)
        new_residual[s], new_slack[s] = (
            total,
            slack[s] + (uneven[s] if len(uneven) else rounding) * terms,
        )
        new_values[s] = values[s] + own
        miss, blur = max(miss, abs(total)), max(blur, new_slack[s])
        size = max(size, abs(new_values[s]))
        checksum += 0 * terms  # max() would pass over a NaN
    return miss, blur, size, checksum
