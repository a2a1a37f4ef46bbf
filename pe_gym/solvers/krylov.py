"""BiCGSTAB, preconditioned by a relaxed incomplete factorisation.

With Eisenstat's trick a preconditioned product costs one pass over the moves: for
``A = D - L - U``, ``(I-L)⁻¹ A (I-U)⁻¹ y = t + (I-L)⁻¹ (y + (D - 2) t)`` where ``t = (I-U)⁻¹ y``.
"""

import math

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.progress import Progress
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.method import Goal, Method, largest
from pe_gym.solvers.triangles import Triangles, triangles

_COMPENSATION = 0.8
_TRIAL_SHARE = 8


def krylov(chain: Chain, patience: int) -> Method:
    """Gives up once it looks set to need more than ``patience`` iterations."""
    parts = triangles(chain.moves, _COMPENSATION)
    return Method(
        "bicgstab", lambda rewards, goal: _bicgstab(parts, rewards, goal, patience), patience > 500
    )


def _bicgstab(parts: Triangles, rewards: Floats, goal: Goal, patience: int) -> Floats:
    n = len(rewards)
    values, direction, image, bent, lifted, lifted_again, scratch = np.zeros((7, n))
    residual = rewards / parts.pivots
    _forward(*parts.earlier, parts.diagonal, residual, values, scratch, image, values)
    residual, image = image, residual
    # The usual shadow, the first residual, breaks down when only a few states pay.
    shadow = _shadow(n)
    rho, beta, omega = float(shadow @ residual), 0.0, 0.0
    first = best = largest(residual)
    with Progress("BiCGSTAB") as progress:
        for iteration in range(1, 2 * patience):
            _turn(residual, image, beta, omega, direction)
            _backward(*parts.later, direction, lifted)
            along, _, _ = _forward(
                *parts.earlier, parts.diagonal, direction, lifted, scratch, image, shadow
            )
            if not along:
                break
            alpha = rho / along
            _shorten(residual, alpha, image)
            _backward(*parts.later, residual, lifted_again)
            _, overlap, length = _forward(
                *parts.earlier, parts.diagonal, residual, lifted_again, scratch, bent, shadow
            )
            omega = overlap / length if length else 0.0
            previous = rho
            rho, miss, size = _advance(
                alpha, lifted, omega, lifted_again, bent, shadow, residual, values
            )
            target = goal.at(size)
            if not (miss > target and omega and previous and math.isfinite(rho)):
                break
            beta = rho / previous * alpha / omega
            best = min(best, miss)
            gained, needed = math.log(first / best), math.log(first / max(target, 1e-300))
            if iteration * _TRIAL_SHARE >= patience and gained * patience < needed * iteration:
                break
            progress.update(note=f"residual {miss:.1e}")
    return values


def _shadow(n: int) -> Floats:
    """A fixed positive vector with no pattern that a model could share."""
    return np.resize(1 + np.sin(np.arange(min(n, 4099)) ** 2.0) / 2, n)


@Kernel
def _backward(offsets: Ints, targets: Ints, shares: Floats, given: Floats, lifted: Floats) -> None:
    for s in range(len(given) - 1, -1, -1):
        total = given[s]
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * lifted[targets[entry]]
        lifted[s] = total


@Kernel
def _forward(
    offsets: Ints,
    targets: Ints,
    shares: Floats,
    diagonal: Floats,
    given: Floats,
    lifted: Floats,
    scratch: Floats,
    image: Floats,
    shadow: Floats,
) -> tuple[float, float, float]:
    """Completes the product, and gives its dot products with the shadow, ``given`` and itself."""
    along = overlap = length = 0.0
    for s in range(len(given)):
        total = given[s] + (diagonal[s] - 2) * lifted[s]
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * scratch[targets[entry]]
        scratch[s] = total
        image[s] = total = total + lifted[s]
        along += total * shadow[s]
        overlap += total * given[s]
        length += total * total
    return along, overlap, length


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
