"""Two-array sweeps with a common shift, for chains that forget their start within a few steps.

There the only slow error is the same in every state, and one shift a sweep removes it.
"""

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.method import Method
from pe_gym.solvers.mdp import scatters
from pe_gym.solvers.tolerance import Tolerance

_SLOWEST_RATE = 0.88
_BURST = 3
_SHORT_ROW = 12


def shifted_sweeps(chain: Chain) -> Method | None:
    if not scatters(chain.offsets, chain.targets):
        return None
    n = chain.n_states
    moves = *chain.moves[:3], chain.stay
    moving = chain.offsets[:-1] < chain.offsets[1:]
    slope = chain.exit_probability  # what a shift of 1 takes from the residual
    if not moving.all():
        carried = np.empty(n)
        _step.spread(n, *moves, moving.astype(float), carried, np.zeros(n))
        slope = moving - carried
    total_slope = float(slope.sum())
    # Short rows converge slowly enough that shifting and checking can wait.
    burst = _BURST if len(chain.targets) < _SHORT_ROW * n else 1

    def solve(rewards: Floats, goal: Tolerance) -> Floats:
        values, residual, spare = np.zeros(n), rewards.copy(), np.empty(n)
        total, misses = float(residual.sum()), []
        while total_slope:
            miss, size = _shift(total / total_slope, moving, slope, residual, values)
            misses.append(miss)
            stalled = len(misses) > 3 and not miss < misses[-4] * _SLOWEST_RATE ** (3 * burst)
            if stalled or not miss > goal.allowed(size):
                break
            for _ in range(burst):
                total = sum(_step.spread(n, *moves, residual, spare, values))
                residual, spare = spare, residual
        values += residual
        return values

    return Method("shifted_two_array", solve, patient=False)


@Kernel
def _step(
    first: int,
    last: int,
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    stay: Floats,
    residual: Floats,
    remaining: Floats,
    values: Floats,
) -> float:
    total = 0.0
    for s in range(first, last):
        carried = stay[s] * residual[s]
        for entry in range(offsets[s], offsets[s + 1]):
            carried += chances[entry] * residual[targets[entry]]
        values[s] += residual[s]
        remaining[s] = carried
        total += carried
    return total


@Kernel
def _shift(
    shift: float, moving: Mask, slope: Floats, residual: Floats, values: Floats
) -> tuple[float, float]:
    miss = size = 0.0
    for s in range(len(values)):
        residual[s] -= shift * slope[s]
        values[s] += shift * moving[s]
        miss, size = max(miss, abs(residual[s])), max(size, abs(values[s]))
    return miss, size
