"""Error bounds from one backup, for γ below 1.

If no action's q exceeds v by more than ρ, no policy earns more than v + ρ / (1 - γ). If the
policy's q falls short by no more than ρ, it earns at least v - ρ / (1 - γ). For each state, only
the ρ of the states that the policy can reach count.
"""

import numpy as np

from pe_gym.arrays import Floats
from pe_gym.solvers.backup import action_values
from pe_gym.solvers.certificate import ROUND_UP
from pe_gym.solvers.graph.reach import reachable_maximum
from pe_gym.solvers.mdp import Mdp
from pe_gym.solvers.planning.advantages import SMALLEST_SIZE, Advantages, advantage_ceilings
from pe_gym.solvers.tolerance import Tolerance

_SHARED_BOUND = 1e-5  # one bound serves all states while it is below this fraction of each


def is_accurate(found: Advantages, gamma: float, tolerance: Tolerance) -> bool:
    """Whether every ρ is so small, for its own state, that all errors are within the tolerance."""
    residuals = np.maximum(found.excess, found.shortfall)
    allowed = tolerance.tol * (1 - gamma) / 2 / ROUND_UP**2
    return bool((residuals <= allowed * found.sizes).all() and found.sizes.max() < np.inf)


def error_bounds(mdp: Mdp, gamma: float, values: Floats, found: Advantages) -> Floats:
    """Each covers the distance of the value from v*, and the loss of any policy of tied rows."""
    shared = (found.excess.max() + found.shortfall.max()) / (1 - gamma) * ROUND_UP
    if shared <= _SHARED_BOUND * found.sizes.min(where=found.sizes > SMALLEST_SIZE, initial=np.inf):
        return np.full(len(values), shared)
    residuals = np.maximum(found.excess, found.shortfall)
    own = _relative_bounds(mdp, gamma, values, residuals)
    if own is None:
        own = _reached_bounds(mdp, gamma, values, found, residuals)
    bounds: Floats = np.minimum(shared, 2 * ROUND_UP * own)
    return bounds


def _relative_bounds(mdp: Mdp, gamma: float, values: Floats, residuals: Floats) -> Floats | None:
    """Where no reward is negative, bounds in proportion to the values, however small those are.

    Let each ρ be at most ``c v``. Under any policy, the discounted value t steps ahead is at most
    ``(1 + c)^t v``, and at most ``γ^t max v``. The error is at most ``c`` times the sum of those.
    """
    if mdp.rewards.min() < 0 or values.min() < 0:
        return None
    sizes = values + SMALLEST_SIZE
    share = float((residuals / sizes).max()) / (1 - gamma)
    spans = np.log(sizes.max()) - np.log(sizes)
    if not share * spans.max() < 0.01:
        return None
    bounds: Floats = 1.02 * share * (2 + spans) * sizes
    return bounds


def _reached_bounds(
    mdp: Mdp, gamma: float, values: Floats, found: Advantages, residuals: Floats
) -> Floats:
    """From the largest ρ that tied rows can reach, and any other rows that could then be best."""
    rows, advantages = found.tied, mdp.paying(advantage_ceilings(mdp, gamma, values))
    while True:
        bounds = reachable_maximum(mdp, rows, residuals) / (1 - gamma)
        doubtful = ~rows & (action_values(advantages, gamma, 2 * bounds) > bounds[mdp.owner])
        if not doubtful.any():
            return bounds
        rows = rows | doubtful
