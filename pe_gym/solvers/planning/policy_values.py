"""A policy's values for the next improvement: unproven, but accurate in each state's own terms."""

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.compiling import Kernel
from pe_gym.solvers.certificate import Iterate
from pe_gym.solvers.chain import Chain, Moves
from pe_gym.solvers.graph.chains import cannot_reach
from pe_gym.solvers.linear.sequence import MethodSequence
from pe_gym.solvers.linear.solving import solve_chain
from pe_gym.solvers.tolerance import Tolerance

_FEW_MOVES = 10_000  # a guess saves nothing on so few, and a fresh solve keeps more digits
_CUT_PER_ROUND = 1e-11


def policy_values(chain: Chain, precision: Tolerance, guess: Floats | None = None) -> Floats:
    """Until each state's residual is within ``precision`` of the terms of its own backup.

    A solver cuts the largest residual, so each round leaves out the states that are accurate
    already. The next round then works at the scale of smaller values.
    """
    sequence = MethodSequence(chain)
    if guess is None or len(chain.targets) + chain.n_states < _FEW_MOVES:
        values = solve_chain(chain, Tolerance(1e-6)).values
    else:
        iterate = Iterate(chain)
        iterate.add(guess)
        sequence.reduce(iterate, precision.times(1 / 4))
        values = iterate.values
        values[cannot_reach(chain, chain.magnitudes > 0)] = 0
    residuals, before = np.empty_like(values), np.inf
    while True:
        worst, goal = _inaccurate(chain.moves, chain.rewards, precision, values, residuals)
        if not 0 < worst < before / 2:
            return values
        correction, before = Iterate(chain.paying(residuals)), worst
        sequence.reduce(correction, Tolerance(0.0, max(goal / 2, _CUT_PER_ROUND * worst)))
        values = values + correction.values


@Kernel
def _inaccurate(
    moves: Moves, rewards: Floats, precision: Tolerance, values: Floats, residuals: Floats
) -> tuple[float, float]:
    """Writes the residuals that matter. Gives the largest of them, and their least limit."""
    offsets, targets, chances, exit_probability = moves
    worst, least_allowed = 0.0, np.inf
    for s in range(len(values)):
        own = values[s]
        residual, size = rewards[s] - exit_probability[s] * own, 0.0
        for entry in range(offsets[s], offsets[s + 1]):
            residual += chances[entry] * (values[targets[entry]] - own)
            size += chances[entry] * abs(values[targets[entry]])
        allowed = max(precision.floor, precision.tol * max(size, abs(own)))
        residuals[s] = residual if abs(residual) > allowed / 4 else 0.0
        if abs(residual) > allowed:
            worst, least_allowed = max(worst, abs(residual)), min(least_allowed, allowed)
    return worst, least_allowed
