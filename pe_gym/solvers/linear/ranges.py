"""Keeps values inside the range that the rewards allow."""

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.compiling import Kernel, helper
from pe_gym.solvers.certificate import ROUND_UP, UNDERFLOW
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.graph.chains import cannot_reach


def within_range(chain: Chain, values: Floats, bounds: Floats) -> Floats:
    """A copy of ``values`` with none impossible. ``bounds`` are kept true, in place."""
    kept = np.empty_like(values)
    columns = chain.rewards, chain.magnitudes, chain.exit_probability
    if _clip(*columns, chain.rounding, values, kept, bounds):
        for sign in (-1, 1):
            states = cannot_reach(chain, sign * chain.rewards > 0)
            wrong = states[sign * kept[states] > 0]
            bounds[wrong] = (bounds[wrong] + np.abs(kept[wrong])) * ROUND_UP
            kept[wrong] = 0
    return kept


@helper
def clip(
    rewards: Floats,
    magnitudes: Floats,
    exit_probability: Floats,
    rounding: float,
    values: Floats,
    kept: Floats,
    bounds: Floats,
) -> bool:
    """Each value is an average of reward / exit probability, weighted by where episodes exit.

    Gives whether the range has both signs, and some value's own sign is in doubt.
    """
    lowest, highest = np.inf, -np.inf
    doubt = 0.0  # how far rounding can have moved those two
    for s in range(len(rewards)):
        if exit_probability[s]:
            ratio = rewards[s] / exit_probability[s]
            lowest, highest = min(lowest, ratio), max(highest, ratio)
            doubt = max(doubt, 3 * rounding * magnitudes[s] / exit_probability[s] + UNDERFLOW)
        elif magnitudes[s]:
            lowest = -np.inf if rewards[s] < 0 else lowest
            highest = np.inf if rewards[s] > 0 else highest
            doubt = np.inf if abs(rewards[s]) <= rounding * magnitudes[s] else doubt
    unsigned = 0
    for s in range(len(values)):
        kept[s] = value = min(max(values[s], lowest), highest)
        if value != values[s]:
            bounds[s] = max(bounds[s], min(doubt, (bounds[s] + abs(value - values[s])) * ROUND_UP))
        unsigned += 0 < abs(value) <= bounds[s]
    return unsigned > 0 and lowest < 0 < highest


_clip = Kernel(clip)
