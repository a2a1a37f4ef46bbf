"""BiCGSTAB (van der Vorst), around any preconditioner."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.compiling import Kernel
from pe_gym.progress import Progress
from pe_gym.solvers.method import Goal, largest

Product: TypeAlias = Callable[[Floats, Floats, Floats, Floats], tuple[float, float, float]]
"""``(given, lifted, image, shadow)``: writes the preconditioned step and the matrix times it.

Returns the dot products of ``image`` with ``shadow``, with ``given`` and with itself.
"""

_TRIAL_SHARE = 8
# A fixed positive vector with no pattern that a model could share. The usual shadow, the first
# residual, breaks down when only a few states pay.
_SHADOW = 1 + np.sin(np.arange(4099) ** 2.0) / 2


def bicgstab(product: Product, residual: Floats, goal: Goal, patience: int) -> Floats:
    """Uses up ``residual``. Stops once it looks set to need over ``patience`` iterations."""
    n = len(residual)
    values, direction, image = np.zeros(n), np.zeros(n), np.zeros(n)
    bent, lifted, lifted_again = np.empty((3, n))
    shadow = np.resize(_SHADOW, n)
    rho, beta, omega = float(np.einsum("i,i", shadow, residual)), 0.0, 0.0
    peak = best = largest(residual)
    with Progress("BiCGSTAB") as progress:
        for iteration in range(1, 2 * patience):
            _turn(residual, image, beta, omega, direction)
            along, _, _ = product(direction, lifted, image, shadow)
            if not along:
                break
            alpha = rho / along
            _shorten(residual, alpha, image)
            _, overlap, length = product(residual, lifted_again, bent, shadow)
            omega = overlap / length if length else 0.0
            previous = rho
            rho, miss, size = _advance(
                alpha, lifted, omega, lifted_again, bent, shadow, residual, values
            )
            target = max(goal.at(size), 1e-300, 1e-16 * peak)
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
def _shorten(residual: Floats, alpha: float, image: Floats) -> None:
    for s in range(len(residual)):
        residual[s] -= alpha * image[s]


@Kernel
def _advance(
    alpha: float,
    lifted: Floats,
    omega: float,
    lifted_again: Floats,
    bent: Floats,
    shadow: Floats,
    residual: Floats,
    values: Floats,
) -> tuple[float, float, float]:
    rho = miss = size = 0.0
    for s in range(len(residual)):
        values[s] += alpha * lifted[s] + omega * lifted_again[s]
        residual[s] -= omega * bent[s]
        rho += shadow[s] * residual[s]
        miss, size = max(miss, abs(residual[s])), max(size, abs(values[s]))
    return rho, miss, size
