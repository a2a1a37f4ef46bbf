"""A chain split into moves to earlier and to later states, for methods that relax it in order."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.compiling import Kernel


class Triangle(NamedTuple):
    offsets: Ints
    targets: Ints
    shares: Floats


class Triangles(NamedTuple):
    """``I - γP = pivots · (diagonal - earlier - later)``."""

    earlier: Triangle
    later: Triangle
    pivots: Floats
    diagonal: Floats


def triangles(moves: tuple[Ints, Ints, Floats, Floats], compensation: float) -> Triangles:
    """With ``compensation`` 0 the pivots are Gauss-Seidel's; with 1, those of modified ILU."""
    n, room = len(moves[3]), len(moves[1]) + 1
    earlier, later = (
        Triangle(np.zeros(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room))
        for _ in range(2)
    )
    pivots, diagonal, onward = np.empty((3, n))
    _split(*moves, compensation, *earlier, *later, pivots, diagonal, onward)
    return Triangles(earlier, later, pivots, diagonal)


@Kernel
def _split(
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    leak: Floats,
    compensation: float,
    earlier_offsets: Ints,
    earlier_targets: Ints,
    earlier_shares: Floats,
    later_offsets: Ints,
    later_targets: Ints,
    later_shares: Floats,
    pivots: Floats,
    diagonal: Floats,
    onward: Floats,
) -> None:
    n_earlier = n_later = 0
    for s in range(len(leak)):
        first_earlier, first_later = n_earlier, n_later
        leaving, ahead, returning = leak[s], 0.0, 0.0
        for entry in range(offsets[s], offsets[s + 1]):
            # Both sides are written and one kept: a branch here would be mispredicted.
            target, chance = targets[entry], chances[entry]
            earlier_targets[n_earlier], earlier_shares[n_earlier] = target, chance
            later_targets[n_later], later_shares[n_later] = target, chance
            n_earlier += target < s
            n_later += target > s
            leaving += chance
            ahead += chance * (target > s)
        if compensation:
            for entry in range(first_earlier, n_earlier):
                returning += earlier_shares[entry] * onward[earlier_targets[entry]]
        pivot = max(leaving - compensation * returning, 1e-300)
        inverse = 1 / pivot
        for entry in range(first_earlier, n_earlier):
            earlier_shares[entry] *= inverse
        for entry in range(first_later, n_later):
            later_shares[entry] *= inverse
        earlier_offsets[s + 1], later_offsets[s + 1] = n_earlier, n_later
        pivots[s], diagonal[s], onward[s] = pivot, leaving * inverse, ahead * inverse
