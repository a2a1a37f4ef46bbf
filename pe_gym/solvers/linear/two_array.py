"""Two-array sweeps with a common shift, for chains that forget their start within a few steps.

There the only slow error is the same in every state, and one shift a sweep removes it.
"""

import math

import numpy as np

from pe_gym.arrays import Floats, Mask
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import Chain, Moves
from pe_gym.solvers.linear.method import Method
from pe_gym.solvers.tolerance import Tolerance

_SLOWEST_RATE = 0.8  # beyond this, BiCGSTAB repays its set-up
_FEW_PASSES = 40
_BURST = 3  # shifting and checking cost as much as a sweep, and so are done less often


def shifted_sweeps(chain: Chain, rival_passes: float) -> Method:
    n, moves, work = chain.n_states, chain.moves, len(chain.targets) + chain.n_states
    moving = chain.moving
    slope = chain.exit_probability  # what a shift of 1 takes from the residual
    if not moving.all():
        carried = np.empty(n)
        _sweep.spread(n, moves, chain.stay, moving.astype(float), carried, np.zeros(n))
        slope = moving - carried
    total_slope = float(slope.sum())

    def solve(rewards: Floats, goal: Tolerance) -> Floats:
        values, residual, spare = np.zeros(n), rewards.copy(), np.empty(n)
        total, history = float(residual.sum()), []
        while total_slope:
            left, size = _shift(total / total_slope, moving, slope, residual, values)
            if not left > goal.allowed(size):
                break
            history.append(left)
            if len(history) > 2:
                rate = (left / history[-2]) ** (1 / _BURST)
                most = rival_passes if rate < _SLOWEST_RATE else min(rival_passes, _FEW_PASSES)
                if not (rate < 1 and math.log(left / goal.allowed(size)) < -most * math.log(rate)):
                    break
            for _ in range(_BURST):
                total = sum(_sweep.spread(n, moves, chain.stay, residual, spare, values, work=work))
                residual, spare = spare, residual
        values += residual
        return values

    return Method("shifted_two_array", solve, patient=False)


@Kernel
def _sweep(
    first: int,
    last: int,
    moves: Moves,
    stay: Floats,
    residual: Floats,
    remaining: Floats,
    values: Floats,
) -> float:
    """Adds the residual to the values, and gives the total of what then remains."""
    offsets, targets, chances, _ = moves
    total = 0.0
    for s in range(np.uint32(first), np.uint32(last)):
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
    largest_residual = largest_value = 0.0
    for s in range(len(values)):
        residual[s] -= shift * slope[s]
        values[s] += shift * moving[s]
        largest_residual = max(largest_residual, abs(residual[s]))
        largest_value = max(largest_value, abs(values[s]))
    return largest_residual, largest_value
