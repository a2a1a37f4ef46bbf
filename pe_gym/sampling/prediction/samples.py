"""What an estimator reads, and what it gives."""

from typing import NamedTuple

import numpy as np

from pe_gym.arrays import Floats, Ints, owners
from pe_gym.sampling.play.steps import Steps


class Sample(NamedTuple):
    """Steps among ``size`` states. To estimate another policy, also its ratios or its rows."""

    steps: Steps
    size: int
    n_actions: int
    ratios: Floats | None = None
    """π(a|s) / b(a|s) at each step."""
    policy: Floats | None = None
    """π, unless it depends on the step."""
    runs: int = 1

    def split(self, runs: int) -> "Sample":
        """Deals the episodes out to runs, each with its own copy of the states.

        One pass of any estimator then makes all the runs, which cannot affect each other.
        """
        if runs == 1:
            return self
        steps = self.steps
        shift = (owners(steps.offsets) % runs * self.size).astype(np.int32)
        return self._replace(
            steps=steps._replace(states=steps.states + shift, successors=steps.successors + shift),
            size=self.size * runs,
            policy=None if self.policy is None else np.tile(self.policy, (runs, 1)),
            runs=runs,
        )

    def first(self, episodes: int) -> "Sample":
        """So many episodes of each run."""
        steps = self.steps.between(0, episodes * self.runs)
        ratios = None if self.ratios is None else self.ratios[: len(steps.done)]
        return self._replace(steps=steps, ratios=ratios)


class Fit(NamedTuple):
    """One entry for each state."""

    values: Floats
    stderr: Floats
    visits: Ints

    @classmethod
    def of_values(cls, values: Floats, visits: Ints) -> "Fit":
        return cls(np.where(visits > 0, values, np.nan), np.full(len(values), np.nan), visits)


class StartFit(NamedTuple):
    """An estimate of the start value."""

    value: float
    influence: Floats
    """For each episode, its part in the error: to first order, the error is their mean."""
    weights: Floats | None = None
    """Each episode's importance weight, if the method has them."""
