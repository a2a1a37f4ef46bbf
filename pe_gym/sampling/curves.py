"""Each method's error as episodes accumulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Ints, read_only
from pe_gym.errors import ConvergenceError
from pe_gym.exact.summary import aligned
from pe_gym.limits import checked_count
from pe_gym.notebook import Displayable
from pe_gym.progress import Progress
from pe_gym.sampling.columns import columns
from pe_gym.sampling.episodes import Episodes
from pe_gym.sampling.estimation import Estimate, estimate_with, rms_error
from pe_gym.sampling.estimators import (
    estimators_for,
)

_MOST_POINTS = 1_000
_COLUMNS_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurves(Displayable):
    """``errors[method][i]`` is the RMS error after the first ``episodes[i]`` episodes."""

    episodes: Ints
    errors: dict[str, Floats]
    """Each method is measured against its own limit, ``estimates[method].target``."""
    estimates: dict[str, Estimate]
    """From all the episodes."""
    unmeasured: dict[str, str]
    """Methods whose errors are NaN because their limit could not be computed, and why."""

    def summary_rows(self) -> list[tuple[str, str]]:
        return [(label, ", ".join(cells)) for label, *cells in self._table()] + self._targets()

    def __str__(self) -> str:
        return f"{columns(self._table())}\n\n{aligned(self._targets())}"

    def _table(self) -> list[tuple[str, ...]]:
        shown = np.unique(np.linspace(0, len(self.episodes) - 1, _COLUMNS_SHOWN).round()).astype(
            int
        )
        rows = [("RMS error after episodes", *(f"{count:,}" for count in self.episodes[shown]))]
        for method, errors in self.errors.items():
            title = self.estimates[method].estimator.title
            rows.append((title, *(f"{error:.3g}" for error in errors[shown])))
        return rows

    def _targets(self) -> list[tuple[str, str]]:
        return [
            (
                found.estimator.title,
                self.unmeasured.get(name) or f"converges to {found.target_name}",
            )
            for name, found in self.estimates.items()
        ]


def learning_curves(
    episodes: Episodes,
    *,
    gamma: float,
    methods: Sequence[str] | None = None,
    points: int = 17,
    policy: Any = None,
    alpha: float | None = None,
    n: int | None = None,
    lam: float | None = None,
) -> LearningCurves:
    """Runs ``estimate`` on ever more of the episodes, at ``points`` counts on a log scale.

    By default it uses every method that applies: with ``policy``, the off-policy ones.
    """
    points = checked_count("points", points, most=_MOST_POINTS)
    names = [methods] if isinstance(methods, str) else methods
    estimators = estimators_for(episodes, gamma, names, policy=policy, alpha=alpha, n=n, lam=lam)
    counts = np.unique(np.geomspace(len(episodes), 1, points).round()).astype(np.int64)
    errors, estimates, unmeasured = {}, {}, {}
    with Progress("learning", len(estimators)) as progress:
        for done, estimator in enumerate(estimators):
            progress.update(done, estimator.title)
            final = estimates[estimator.method] = estimate_with(estimator, episodes)
            try:
                target = final.target
            except ConvergenceError as error:
                unmeasured[estimator.method] = str(error)
                errors[estimator.method] = read_only(np.full(len(counts), np.nan))
                continue
            earlier = (
                estimator.run(episodes.steps.between(0, k), len(target))[0] for k in counts[:-1]
            )
            curve = [rms_error(values, target) for values in (*earlier, final.values)]
            errors[estimator.method] = read_only(np.array(curve))
    return LearningCurves(read_only(counts), errors, estimates, unmeasured)
