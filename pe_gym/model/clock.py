"""Rewards that depend on the step at which they are paid."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints, read_only
from pe_gym.errors import ModelError
from pe_gym.model.outcomes import Outcomes


class Clock(NamedTuple):
    """At step ``t``, from 0, the outcome ``entries[i]`` pays ``rewards[t, i]``.

    The model's own ``outcomes.rewards`` hold what is paid at step 0.
    """

    entries: Ints
    rewards: Floats


def checked_clock(clock: Clock, outcomes: Outcomes, time_limit: int | None) -> Clock:
    entries, rewards = np.asarray(clock[0]), np.ascontiguousarray(clock[1], np.float64)
    listed = entries.ndim == 1 and entries.dtype.kind in "iu" and len(entries) > 0
    if not listed or entries.min() < 0 or entries.max() >= len(outcomes.done):
        raise ModelError(f"the clock must list outcomes from 0 to {len(outcomes.done) - 1}")
    if rewards.shape[1:] != entries.shape or not np.isfinite(rewards).all():
        raise ModelError(f"the clock needs finite rewards of shape (steps, {len(entries)})")
    if time_limit is None or time_limit > len(rewards):
        raise ModelError(
            f"this model's rewards depend on the step and are known for {len(rewards):,} steps, "
            f"so its time_limit must be at most that, and cannot be {time_limit}"
        )
    return Clock(read_only(entries), read_only(rewards))
