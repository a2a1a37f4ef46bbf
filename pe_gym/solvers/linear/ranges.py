"""Keeps values inside the range that the rewards allow."""

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.compiling import Kernel
from pe_gym.solvers.certificate import ROUND_UP
from pe_gym.solvers.chain import Chain
from pe_gym.solvers.graph.chains import cannot_reach


def within_range(chain: Chain, values: Floats, bounds: Floats) -> Floats:
    """A copy of ``values`` with none impossible. ``bounds`` grow, in place, to cover the change."""
    kept = np.empty_like(values)
    lowest, highest = _range(chain.rewards, chain.exit_probability)
    doubtful_signs = _clip(values, lowest, highest, kept, bounds)
    if doubtful_signs and lowest < 0 < highest:
        for sign in (-1, 1):
            states = cannot_reach(chain, sign * chain.rewards > 0)
            wrong = states[sign * kept[states] > 0]
            bounds[wrong] = (bounds[wrong] + np.abs(kept[wrong])) * ROUND_UP
            kept[wrong] = 0
    return kept


@Kernel
def _range(rewards: Floats, exit_probability: Floats) -> tuple[float, float]:
    """Each value is an average of reward / exit probability, weighted by where episodes exit."""
    lowest, highest = np.inf, -np.inf
    for s in range(len(rewards)):
        if exit_probability[s]:
            ratio = rewards[s] / exit_probability[s]
            lowest, highest = min(lowest, ratio), max(highest, ratio)
        elif rewards[s] > 0:
            highest = np.inf
        elif rewards[s] < 0:
            lowest = -np.inf
    return lowest, highest


@Kernel
def _clip(values: Floats, lowest: float, highest: float, kept: Floats, bounds: Floats) -> int:
    """Gives the number of values, other than 0, that are no larger than their bounds."""
    doubtful = 0
    for s in range(len(values)):
        kept[s] = value = min(max(values[s], lowest), highest)
        if value != values[s]:
            bounds[s] = (bounds[s] + abs(value - values[s])) * ROUND_UP
        doubtful += 0 < abs(value) <= bounds[s]
    return doubtful
