"""BiCGSTAB preconditioned by a relaxed incomplete factorisation, for chains that mix fast.

With Eisenstat's trick a preconditioned product costs one pass over the moves: for
``A = D - L - U``, ``(I-L)⁻¹ A (I-U)⁻¹ y = t + (I-L)⁻¹ (y + (D - 2) t)`` where ``t = (I-U)⁻¹ y``.
"""

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.linear.krylov import SHADOW, bicgstab
from pe_gym.solvers.linear.method import Method
from pe_gym.solvers.linear.triangles import triangles
from pe_gym.solvers.tolerance import Tolerance


def incomplete_lu(chain: Chain, patience: int, compensation: float) -> Method:
    """Compensating for dropped fill is several times faster on maps, and unstable elsewhere."""
    earlier, later, pivots, diagonal = triangles(chain.moves, compensation)
    scratch = np.empty(chain.n_states)

    def product(given: Floats, lifted: Floats, image: Floats) -> tuple[float, float, float]:
        _backward(*later, given, lifted)
        return _forward(*earlier, diagonal, given, lifted, scratch, image, SHADOW)

    def solve(rewards: Floats, goal: Tolerance) -> Floats:
        residual, nothing = np.empty_like(rewards), np.zeros(len(rewards))
        _forward(*earlier, diagonal, rewards / pivots, nothing, scratch, residual, SHADOW)
        return bicgstab(product, residual, goal, patience)

    return Method("bicgstab", solve, patient=patience > 500)


@Kernel
def _forward(
    adjacent: Floats,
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
    along = overlap = length = latest = 0.0
    for s in range(len(given)):
        total = given[s] + (diagonal[s] - 2) * lifted[s]
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * scratch[targets[entry]]
        scratch[s] = latest = total + adjacent[s] * latest
        image[s] = total = latest + lifted[s]
        along += total * shadow[s & (len(shadow) - 1)]
        overlap += total * given[s]
        length += total * total
    return along, overlap, length


@Kernel
def _backward(
    adjacent: Floats, offsets: Ints, targets: Ints, shares: Floats, given: Floats, lifted: Floats
) -> None:
    latest = 0.0
    for turn in range(len(given)):
        s = np.uint32(len(given) - 1 - turn)
        total = given[s]
        for entry in range(offsets[s], offsets[s + 1]):
            total += shares[entry] * lifted[targets[entry]]
        lifted[s] = latest = total + adjacent[s] * latest
