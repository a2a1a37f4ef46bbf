"""Solves and proves a small chain in one call, since there the calls cost more than the work.

It eliminates states, and takes as the certificate's ``w`` the values of the chain that pays the
residual. That gives tiny values their own digits.
"""

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.certificate import ROUND_UP, UNDERFLOW, IterateArrays, correct
from pe_gym.solvers.chain import Chain, Moves
from pe_gym.solvers.linear.elimination import Budget, Factors, factor, substitute
from pe_gym.solvers.linear.method import ChainValues
from pe_gym.solvers.linear.ranges import clip
from pe_gym.solvers.tolerance import Tolerance

_MOST_MOVES = 20_000
_SPARE_STEPS = 100_000.0
_STEPS_PER_STATE = 150.0


def solve_small(chain: Chain, tolerance: Tolerance) -> ChainValues | None:
    """None unless each state's own value or reward shows that its bound is small enough."""
    n, n_moves = len(chain.rewards), len(chain.targets)
    if n + n_moves > _MOST_MOVES:
        return None
    room = min(n * n, 30 * n + 2 * n_moves + 5000) + n
    found, floats, ints = (
        np.empty((2, n)),
        np.empty(10 * n + room),
        np.empty(2 * n + 1 + room, np.uint32),
    )
    values, bounds = found[0], found[1]
    solve = _solve.for_work(8 * n_moves + min(n * n, _SPARE_STEPS) / 10)
    proven = solve(
        chain.moves,
        chain.rewards,
        chain.magnitudes,
        chain.rounding,
        *tolerance,
        values,
        bounds,
        floats,
        ints,
    )
    return ChainValues(values, bounds, "direct", True) if proven else None


@Kernel
def _solve(
    moves: Moves,
    rewards: Floats,
    magnitudes: Floats,
    rounding: float,
    tol: float,
    floor: float,
    values: Floats,
    bounds: Floats,
    floats: Floats,
    ints: Ints,
) -> bool:
    """``floats`` and ``ints`` are scratch, from which the other arrays are cut."""
    n = len(rewards)
    for place in range(5 * n):
        floats[place] = 0.0
    ints[0] = 0
    row, step, pivots = floats[:n], floats[n : 2 * n], floats[2 * n : 3 * n]
    before = IterateArrays(floats[3 * n : 4 * n], floats[4 * n : 5 * n], floats[5 * n : 6 * n])
    after = IterateArrays(floats[6 * n : 7 * n], floats[7 * n : 8 * n], floats[8 * n : 9 * n])
    needed = floats[9 * n : 10 * n]
    factors = Factors(ints[: 2 * n + 1], ints[2 * n + 1 :], floats[10 * n :], pivots)
    budget = Budget(_STEPS_PER_STATE, _SPARE_STEPS, len(factors.shares) - n)
    if not factor(moves, budget, factors, step, row):
        return False

    for s in range(n):
        step[s] = before.residual[s] = rewards[s]
        before.residual_error[s], bounds[s] = rounding * magnitudes[s], magnitudes[s]
    substitute(factors, step)
    substitute(factors, bounds)  # the values if no rewards cancelled
    check = correct(0, n, moves, rounding, floats[:0], step, before, after)[3]

    for s in range(n):
        needed[s] = abs(after.residual[s]) + after.residual_error[s] + UNDERFLOW * (bounds[s] > 0)
        bounds[s] = before.residual[s] = 2 * needed[s] + rounding * bounds[s]
        before.residual_error[s] = 0.0
    substitute(factors, bounds)
    check += correct(0, n, moves, rounding, floats[:0], bounds, before, after)[3]
    for s in range(n):
        margin = before.residual[s] / ROUND_UP - after.residual[s] - after.residual_error[s]
        # Only a state that can reach no reward is free of underflow.
        underflowed = not needed[s] and (bounds[s] > 0 or _leads_to_any(moves, s, bounds))
        if underflowed or not margin >= needed[s]:
            return False

    if clip(rewards, magnitudes, moves.exit_probability, rounding, step, values, bounds):
        return False
    for s in range(n):
        if not bounds[s] <= max(floor, tol * max(abs(values[s]), magnitudes[s])):
            return False
    return check == 0


@helper
def _leads_to_any(moves: Moves, s: int, bounds: Floats) -> bool:
    for entry in range(moves.offsets[s], moves.offsets[s + 1]):
        if bounds[moves.targets[entry]]:
            return True
    return False
