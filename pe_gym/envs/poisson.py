"""Poisson counts that are cut off at a cap, with no probability lost."""

import numpy as np

from pe_gym.arrays import Floats


def capped_poisson(mean: float, most: int) -> Floats:
    """``[cap, k]`` is the chance that ``min(X, cap)`` is ``k``, for caps from 0 to ``most``."""
    from scipy import special

    k = np.arange(most + 1)
    exactly = np.exp(special.xlogy(k, mean) - mean - special.gammaln(k + 1))
    at_least = np.append(1.0, special.pdtrc(k[:-1], mean))
    chances: Floats = np.where(k < k[:, None], exactly, 0.0) + np.diag(at_least)
    return chances
