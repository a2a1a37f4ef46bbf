"""``estimate``: values learned from episodes, the sampled counterpart of ``evaluate``."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Ints, read_only
from pe_gym.errors import ConvergenceError, ModelError
from pe_gym.exact.summary import aligned, number, value_range
from pe_gym.model import Model, observation_key
from pe_gym.notebook import Displayable
from pe_gym.sampling.play.actors import Positions
from pe_gym.sampling.play.episodes import Episodes
from pe_gym.sampling.prediction.estimators import IMPORTANCE_METHODS, Estimator, estimators_for
from pe_gym.sampling.prediction.targets import target_of


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Displayable):
    """Each array has an entry for each of ``observations``: for most envs, each state."""

    values: Floats
    """NaN where no episode acted."""
    stderr: Floats
    """NaN with fewer than two episodes to go on, and for methods that bootstrap."""
    visits: Ints
    """The visits that the method used: first-visit methods count one an episode."""
    method: str
    gamma: float
    episodes: Episodes
    estimator: Estimator

    @property
    def model(self) -> Model | None:
        return self.episodes.model

    @property
    def observations(self) -> Sequence[Hashable]:
        return self.episodes.distinct_observations

    def value(self, observation: Any) -> float:
        """NaN if no episode acted there."""
        position = self._positions[observation_key(observation)]
        return float(self.values[position]) if position < len(self.values) else np.nan

    @property
    def start_value(self) -> float:
        """The mean estimate at the first observations; for importance sampling, over episodes."""
        steps, ratios = self.episodes.steps, self.estimator.ratios
        if ratios is not None and self.method in IMPORTANCE_METHODS:
            weights = np.multiply.reduceat(ratios, steps.offsets[:-1])
            total = weights.sum() if self.method == "weighted_is" else len(weights)
            return float(weights @ steps.returns(self.gamma) / total) if total else np.nan
        return float(self.values[steps.states[steps.offsets[:-1]]].mean())

    @property
    def target(self) -> Floats:
        """The exact values that this method converges to on such episodes."""
        return self._target[0]

    @property
    def target_name(self) -> str:
        return self._target[1]

    @property
    def error(self) -> float:
        """The root mean square of ``values - target``, over the states that have an estimate."""
        return rms_error(self.values, self.target)

    def summary_rows(self) -> list[tuple[str, str]]:
        known = ~np.isnan(self.values)
        rows = [
            *self.episodes.setting_rows(),
            ("gamma", f"{self.gamma:.15g}"),
            ("method", self.estimator.title),
            ("estimated", f"{known.sum():,} of {len(known):,} states"),
            ("values", value_range(self.values[known]) or "none"),
            ("start value", number(self.start_value)),
        ]
        try:
            return [*rows, ("converges to", self.target_name), ("RMS error", f"{self.error:.3g}")]
        except (ModelError, ConvergenceError) as reason:
            return [*rows, ("RMS error", f"not known: {reason}")]

    def __str__(self) -> str:
        return aligned(self.summary_rows())

    @cached_property
    def _positions(self) -> Positions:
        return Positions(self.observations)

    @cached_property
    def _target(self) -> tuple[Floats, str]:
        if self.episodes.process is None:
            raise ModelError("this env has no exact model to measure an estimate against")
        target, name = target_of(self.episodes.process, self.estimator)
        unmodelled = len(self.values) - len(target)
        return read_only(np.pad(target, (0, unmodelled), constant_values=np.nan)), name


def estimate(
    episodes: Episodes,
    *,
    gamma: float,
    method: str,
    policy: Any = None,
    alpha: float | None = None,
    n: int | None = None,
    lam: float | None = None,
) -> Estimate:
    """Learns values from the result of ``rollout``.

    ``method`` is ``"first_visit"``, ``"every_visit"``, ``"td0"``, ``"n_step"`` (``n``, default 4),
    ``"td_lambda"`` (``lam``, default 0.8), ``"certainty_equivalence"``, ``"ordinary_is"`` or
    ``"weighted_is"``. The last three can estimate another ``policy`` than the one that played.
    TD shrinks its step size with each visit and averages its later values, unless ``alpha`` is set.
    """
    (estimator,) = estimators_for(
        episodes, gamma, [method], policy=policy, alpha=alpha, n=n, lam=lam
    )
    return estimate_with(estimator, episodes)


def estimate_with(estimator: Estimator, episodes: Episodes) -> Estimate:
    values, stderr, visits = estimator.run(episodes.steps, len(episodes.distinct_observations))
    arrays = read_only(values), read_only(stderr), read_only(visits)
    return Estimate(*arrays, estimator.method, estimator.gamma, episodes, estimator)


def rms_error(values: Floats, target: Floats) -> float:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):  # an infinite estimate of an infinite value is right
        errors = np.where(values == target, 0.0, values - target)[known]
    return float(np.sqrt(np.mean(errors**2))) if known.any() else np.nan
