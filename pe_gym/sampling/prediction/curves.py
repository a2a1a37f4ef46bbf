"""Each method's error as episodes accumulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Ints, read_only
from pe_gym.errors import ConvergenceError
from pe_gym.exact.summary import aligned
from pe_gym.limits import checked_count
from pe_gym.notebook import Displayable
from pe_gym.progress import Progress
from pe_gym.sampling.columns import columns
from pe_gym.sampling.play.episodes import Episodes
from pe_gym.sampling.prediction.estimation import Estimate, estimate_with, rms_error
from pe_gym.sampling.prediction.estimators import estimators_for

_MOST_POINTS = 1_000
_COLUMNS_SHOWN = 5
_FEW_REWARDS = 30


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurves(Displayable):
    """``errors[method][i]`` is the RMS error after the first ``episodes[i]`` episodes.

    A curve covers the same states throughout: those that have an estimate at its end. Until a
    state has one, it counts as a guess of 0.
    """

    episodes: Ints
    errors: dict[str, Floats]
    """Each method is measured against its own limit, ``estimates[method].target``."""
    estimates: dict[str, Estimate]
    """From all the episodes."""
    unmeasured: dict[str, str]
    """Methods whose errors are NaN because their limit could not be computed, and why."""

    def summary_rows(self) -> list[tuple[str, str]]:
        table = [(label, ", ".join(cells)) for label, *cells in self._table()]
        return [*table, *self._targets(), *(("note", text) for text in self._notes())]

    def __str__(self) -> str:
        notes = "\n".join(fill(text, 80, subsequent_indent="  ") for text in self._notes())
        return "\n\n".join((columns(self._table()), aligned(self._targets()), notes))

    def _notes(self) -> list[str]:
        first = next(iter(self.estimates.values()))
        sizes = sorted({int((~np.isnan(found.values)).sum()) for found in self.estimates.values()})
        covered = " to ".join(f"{size:,}" for size in dict.fromkeys((sizes[0], sizes[-1])))
        notes = [
            f"Every column covers the {covered} states that have an estimate after the last "
            "episode. Until a state has one, it counts as 0."
        ]
        steps = first.episodes.steps
        paid = np.logical_or.reduceat(steps.rewards != 0, steps.offsets[:-1])
        if paid.sum() < min(_FEW_REWARDS, len(paid) / 2):
            notes.append(
                f"Only {paid.sum():,} of the {len(paid):,} episodes met a reward. Estimates stay "
                "at 0 until one does and then jump, so an error can rise; play more episodes."
            )
        return notes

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
            guess = np.where(np.isnan(final.values), np.nan, 0.0)
            curve = [
                rms_error(np.where(np.isnan(values) | np.isnan(guess), guess, values), target)
                for values in (*earlier, final.values)
            ]
            errors[estimator.method] = read_only(np.array(curve))
    return LearningCurves(read_only(counts), errors, estimates, unmeasured)
