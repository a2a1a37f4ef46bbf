"""Finds the distribution of the return by the most exact method that is affordable."""

import math

import numpy as np

from pe_gym.errors import ConvergenceError, ModelError
from pe_gym.exact.forecast.moments import Moments
from pe_gym.exact.forecast.returns.distribution import ReturnDistribution
from pe_gym.exact.forecast.returns.grid import on_grid
from pe_gym.exact.forecast.returns.levels import by_levels
from pe_gym.exact.forecast.returns.listing import by_listing
from pe_gym.exact.forecast.returns.paying import PayingProcess
from pe_gym.exact.process import Flows, Process


def distribution_of(
    process: Process, flows: Flows, moments: Moments, gamma: float
) -> ReturnDistribution:
    variances = process.model.reward_variances
    if variances is not None and variances[process.entries][flows.counts > 0].any():
        raise ModelError(
            "this model knows only the mean and variance of its rewards' continuous noise, so it "
            "gives the return's mean and std but not its distribution; sample that with rollout"
        )
    if not math.isfinite(moments.mean):
        raise ValueError(
            f"the mean return is {moments.mean}, since some episodes are paid for ever; "
            "for a distribution, give a horizon or a gamma below 1"
        )
    paying = PayingProcess(process, gamma)
    if (found := _from_last_rewards(paying, flows)) is not None:
        return found
    paying = PayingProcess(process.merged, gamma)
    found = by_levels(paying, moments.std)
    if found is None and paying.spacing is None:
        found = by_listing(paying) or on_grid(paying, moments)
    elif found is None:  # on a grid of the rewards' own spacing, nothing is rounded
        found = on_grid(paying, moments)
        found = (by_listing(paying) or found) if found is None or found.error else found
    if found is None or found.error > max(moments.std, 1e-4 * abs(moments.mean)):
        raise ConvergenceError(
            "episodes are too long, for a model of this size, to find the distribution of their "
            "return; give a shorter horizon, or sample it with rollout",
            found,
        )
    return found


def _from_last_rewards(paying: PayingProcess, flows: Flows) -> ReturnDistribution | None:
    """Where only an episode's last reward counts, the chance of each ending tells all."""
    process, paid = paying.process, paying.sizes > 0
    timeless = paying.gamma == 1 and process.model.clock is None
    if paid.any() and not (timeless and paying.done[paid].all()):
        return None
    chances = flows.counts[paid]
    unpaid = flows.counts[process.moves.done & ~paid].sum() + flows.truncated + flows.endless
    if not process.moves.done[paid].all():  # a paid episode may go on, to end or be cut off later
        unpaid = max(1 - chances.sum(), 0.0)
        unpaid *= unpaid > 1e-12
    return ReturnDistribution.of(
        np.append(process.moves.rewards[paid], 0), np.append(chances, unpaid)
    )
