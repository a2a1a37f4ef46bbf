"""Carries the chances of being in each state forwards, step by step."""

from typing import NamedTuple

from pe_gym.arrays import Floats
from pe_gym.compiling import Kernel
from pe_gym.model.outcomes import Outcomes

# Smaller chances are dropped: they would soon underflow, and arithmetic on them is slow.
_NEGLIGIBLE = 1e-300


class FlowTally(NamedTuple):
    """What ``advance`` updates in place."""

    presence: Floats
    """The chance of being in each state."""
    spare: Floats
    """Zeros, one for each state."""
    counts: Floats
    """The discounted number of times that each move has been made."""


@Kernel
def advance(moves: Outcomes, gamma: float, tally: FlowTally, ended: Floats) -> int:
    """Takes a step for each entry of ``ended``, where it puts the chance of ending on that step.

    ``moves`` has one row for each state. Gives the number of steps taken before nothing was left.
    """
    _, offsets, chances, successors, _, done = moves
    presence, spare, counts = tally
    for step in range(len(ended)):
        moved, ending = False, 0.0
        for state in range(len(presence)):
            if presence[state] > _NEGLIGIBLE:
                moved = True
                for move in range(offsets[state], offsets[state + 1]):
                    flow = presence[state] * chances[move]
                    counts[move] += flow
                    if done[move]:
                        ending += flow
                    else:
                        spare[successors[move]] += gamma * flow
        for state in range(len(presence)):
            presence[state], spare[state] = spare[state], 0.0
        if not moved:
            return step
        ended[step] = ending
    return len(ended)
