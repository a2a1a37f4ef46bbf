"""BiCGSTAB (van der Vorst), around any preconditioner."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.compiling import Kernel
from pe_gym.progress import Progress
from pe_gym.solvers.tolerance import Tolerance

Product: TypeAlias = Callable[[Floats, Floats, Floats], tuple[float, float, float]]
"""``(given, lifted, image)``: writes the preconditioned step and the matrix times it.

Returns the dot products of ``image`` with the repeated ``SHADOW``, with ``given`` and with itself.
"""

_TRIAL_SHARE = 8
# A fixed positive vector with no pattern that a model could share. The usual shadow, the first
# residual, breaks down when only a few states pay.
SHADOW = 1 + np.sin(np.arange(2048) ** 2.0) / 2


def bicgstab(product: Product, residual: Floats, goal: Tolerance, patience: int) -> Floats:
    """Uses up ``residual``. Stops once it looks set to need over ``patience`` iterations."""
    n = len(residual)
    values, direction, image = np.zeros(n), np.zeros(n), np.zeros(n)
    bent, lifted = np.empty((2, n))
    rho, peak, _ = _advance(0.0, direction, image, SHADOW, residual, values)
    best, beta, omega = peak, 0.0, 0.0
    with Progress("BiCGSTAB") as progress:
        for iteration in range(1, 2 * patience):
            _turn(residual, image, beta, omega, direction)
            along, _, _ = product(direction, lifted, image)
            if not along:
                break
            alpha = rho / along
            _move(alpha, lifted, image, residual, values)
            _, overlap, length = product(residual, lifted, bent)
            omega = overlap / length if length else 0.0
            previous = rho
            rho, miss, size = _advance(omega, lifted, bent, SHADOW, residual, values)
            target = max(goal.allowed(size), 1e-300, 1e-16 * peak)
            if not (miss > target and omega and previous and math.isfinite(rho + miss)):
                break
            beta = rho / previous * alpha / omega
            # Where episodes are long the residual leaps at first, and progress counts from there.
            peak, best = (miss, miss) if iteration <= 2 and miss > peak else (peak, min(best, miss))
            gained, needed = math.log(peak / best), math.log(peak) - math.log(target)
            if iteration * _TRIAL_SHARE >= patience and gained * patience < needed * iteration:
                break
            progress.update(note=f"residual {miss:.1e}")
    return values


@Kernel
def _turn(residual: Floats, image: Floats, beta: float, omega: float, direction: Floats) -> None:
    for s in range(len(residual)):
        direction[s] = residual[s] + beta * (direction[s] - omega * image[s])


@Kernel
def _move(share: float, lifted: Floats, image: Floats, residual: Floats, values: Floats) -> None:
    for s in range(len(residual)):
        values[s] += share * lifted[s]
        residual[s] -= share * image[s]


@Kernel
def _advance(
    share: float, lifted: Floats, image: Floats, shadow: Floats, residual: Floats, values: Floats
) -> tuple[float, float, float]:
    """Moves, and measures in the same pass."""
    rho = miss = size = 0.0
    for s in range(len(residual)):
        value, left = values[s] + share * lifted[s], residual[s] - share * image[s]
        values[s], residual[s] = value, left
        rho += shadow[s & (len(shadow) - 1)] * left
        miss, size = max(miss, abs(left)), max(size, abs(value))
    return rho, miss, size
