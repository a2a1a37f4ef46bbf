"""An approximate interval for an estimated start value."""

import math

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.sampling.prediction.samples import StartFit

LEVEL = 0.95


def effective_size(weights: Floats) -> float:
    """(Σ w)² / Σ w²: how many equally weighted episodes would be as informative."""
    if not 0 < weights.max() < math.inf:
        return 0.0
    shares = weights / weights.max()
    return float(shares.sum() ** 2 / (shares @ shares))


def radius_of(start: StartFit, spread: float) -> float:
    """Student's interval from the episodes' influence, widened for what they have yet to show.

    The sample's own variance is too small until it holds the rare episodes that have a large
    weight. So allow for one more effective episode, whose return is off by ``spread``.
    """
    from scipy.special import stdtrit

    count = len(start.influence)
    size = count if start.weights is None else effective_size(start.weights)
    with np.errstate(over="ignore"):
        variance = float(start.influence @ start.influence) / max(count * (count - 1), 1)
    if count < 2 or not size or not math.isfinite(variance):
        return math.inf
    quantile = float(stdtrit(max(size - 1, 1), (1 + LEVEL) / 2))
    return quantile * math.hypot(math.sqrt(variance), spread / (size + 1))
