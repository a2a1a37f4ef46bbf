"""Generalised conjugate residuals, for chains with long rows.

Each step is the best combination of all the directions so far. That takes the fewest passes, and
beside a pass over long rows, keeping the directions costs little.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import Chain, row_sum
from pe_gym.solvers.linear.banded import dense_matrix
from pe_gym.solvers.linear.method import Method, largest
from pe_gym.solvers.tolerance import Tolerance

_MOST_DIRECTIONS = 48
_DENSE = 0.6  # above this share of entries, BLAS repays a copy of the matrix
_WINDOW = 6  # the steps over which progress is measured


def minimal_residual(chain: Chain, rival_passes: float) -> Method:
    n, n_moves = chain.n_states, len(chain.targets)
    dense = dense_matrix(chain) if n_moves > _DENSE * n * n else None

    def multiply(given: Floats, image: Floats) -> None:
        if dense is None:
            _multiply.spread(n, *chain[:3], chain.stay, given, image, work=n_moves)
        else:
            np.dot(dense, given, out=image)

    # The slowest error is often the same in every state that moves.
    solve = partial(conjugate_residuals, multiply, chain.moving, rival_passes=rival_passes)
    return Method("gcr", solve, patient=False)


def conjugate_residuals(
    multiply: Callable[[Floats, Floats], object],
    first_direction: Floats | Mask,
    rewards: Floats,
    goal: Tolerance,
    rival_passes: float,
) -> Floats:
    """``multiply(direction, image)`` writes ``(I - γP) direction``."""
    n = len(rewards)
    directions, images = np.empty((2, _MOST_DIRECTIONS, n))
    values, residual, history = np.zeros(n), rewards.copy(), []
    for k in range(_MOST_DIRECTIONS):
        direction, image = directions[k], images[k]
        direction[:] = residual if k else first_direction
        multiply(direction, image)
        overlaps = images[:k] @ image
        image -= overlaps @ images[:k]
        direction -= overlaps @ directions[:k]
        if not 0 < (length := math.sqrt(image @ image)) < math.inf:
            break
        image /= length
        direction /= length
        share = image @ residual
        values += share * direction
        residual -= share * image
        history.append(left := largest(residual))
        target = max(goal.allowed(largest(values)), 1e-15 * history[0])
        if not left > target:
            break
        if k >= max(_WINDOW, 0.3 * rival_passes):
            gain_per_pass = math.log(history[-1 - _WINDOW] / left) / _WINDOW
            if math.log(left / target) > rival_passes * gain_per_pass:
                break
    return values


@Kernel
def _multiply(
    first: int,
    last: int,
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    stay: Floats,
    given: Floats,
    image: Floats,
) -> None:
    """``image = (I - γP) given``."""
    for s in range(np.uint32(first), np.uint32(last)):
        onward = row_sum(stay[s] * given[s], offsets[s], offsets[s + 1], targets, chances, given)
        image[s] = given[s] - onward
