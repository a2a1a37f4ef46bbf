"""Rewards that depend on the step."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pe_gym.adapters.discovery.search.outputs import NoisyReward
from pe_gym.arrays import Floats


@dataclass(frozen=True, eq=False)
class TimedReward:
    by_step: Floats
    variance: float

    @property
    def first(self) -> float:
        mean = float(self.by_step[0])
        return NoisyReward(mean, self.variance) if self.variance else mean


class TimedRewards:
    """Makes equal rewards one object, so that they are quick to compare."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def of_means(self, by_step: Floats, variances: set[float]) -> Any:
        """A number if it never changes. None if a clock cannot hold it."""
        variance, *others = variances
        if others or not np.isfinite(by_step).all():
            return None
        timed = TimedReward(by_step, variance)
        reward = timed.first if (by_step == by_step[0]).all() else timed
        return self._known.setdefault((by_step.tobytes(), variance), reward)

    def of_steps(self, rewards: Sequence[Any]) -> Any:
        """From the reward that was read at each step, which may itself be timed."""
        means = [x.by_step[t] if type(x) is TimedReward else x for t, x in enumerate(rewards)]
        return self.of_means(np.array(means, np.float64), set(map(variance_of, rewards)))


def at_first_step(reward: Any) -> float:
    first: float = reward.first if type(reward) is TimedReward else reward
    return first


def variance_of(reward: Any) -> float:
    return float(getattr(reward, "variance", 0.0))
