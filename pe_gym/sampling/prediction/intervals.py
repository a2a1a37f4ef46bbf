"""An approximate interval for an estimated start value."""

import math

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.sampling.prediction.samples import StartFit

LEVEL = 0.95
FEW_EPISODES = 30


def effective_size(weights: Floats) -> float:
    """(Σ w)² / Σ w²: how many equally weighted episodes would be as informative."""
    if not 0 < weights.max() < math.inf:
        return 0.0
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares @ shares))


def radius_of(start: StartFit, returns: Floats, possible_spread: float) -> float:
    """Student's interval from the episodes' influence, widened for what they have yet to show.

    A sample's own variance is too small until it holds the rare episodes that matter. So allow
    for one more effective episode with an extreme return. Weights average 1 in the long run, so
    also allow for as much weight as is missing beyond chance, on episodes with any return.
    """
    from scipy.special import stdtrit

    count, weights = len(start.influence), start.weights
    size = count if weights is None else effective_size(weights)
    with np.errstate(over="ignore"):
        variance = float(start.influence @ start.influence) / max(count * (count - 1), 1)
    if count < 2 or not size or not math.isfinite(variance):
        return math.inf
    spread = usual_spread = float(np.ptp(returns)) or possible_spread
    missing = 0.0
    if weights is not None:
        missing = max(1 - weights.mean() - 2 * weights.std() / math.sqrt(count), 0.0)
        if size >= FEW_EPISODES:
            usual_spread = (
                float(np.ptp(returns[weights >= min(weights.mean(), weights.max())])) or spread
            )
    quantile = float(stdtrit(max(size - 1, 1), (1 + LEVEL) / 2))
    return quantile * math.hypot(math.sqrt(variance), usual_spread / (size + 1)) + missing * spread
