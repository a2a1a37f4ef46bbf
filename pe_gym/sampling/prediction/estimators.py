"""Each method of estimation, with its settings checked."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.errors import PolicyError
from pe_gym.exact.process import Process
from pe_gym.limits import MAX_HORIZON, MAX_UPDATES, checked_count, checked_gamma
from pe_gym.sampling.play.episodes import Episodes
from pe_gym.sampling.play.steps import Steps
from pe_gym.sampling.prediction.certainty_equivalence import certainty_equivalent
from pe_gym.sampling.prediction.monte_carlo import averaged_returns
from pe_gym.sampling.prediction.off_policy import importance_ratios, other_policy
from pe_gym.sampling.prediction.temporal_difference import n_step_td, step_sizes, td0, td_lambda

METHODS = {
    "first_visit": "first-visit Monte Carlo",
    "every_visit": "every-visit Monte Carlo",
    "td0": "TD(0)",
    "n_step": "{n}-step TD",
    "td_lambda": "TD({lam:g})",
    "ordinary_is": "ordinary importance sampling",
    "weighted_is": "weighted importance sampling",
    "certainty_equivalence": "certainty equivalence",
}
TD_METHODS = ("td0", "n_step", "td_lambda")
IMPORTANCE_METHODS = ("ordinary_is", "weighted_is")
OFF_POLICY_METHODS = (*IMPORTANCE_METHODS, "certainty_equivalence")
_SNAPSHOTS = 32
_SHORT_NAMES = {"mc": "first_visit", "monte_carlo": "first_visit", "td": "td0"}
_USED_BY = {
    "policy": OFF_POLICY_METHODS,
    "alpha": TD_METHODS,
    "n": ("n_step",),
    "lam": ("td_lambda",),
}


@dataclass(frozen=True, eq=False)
class Estimator:
    method: str
    gamma: float
    alpha: float | None
    n: int
    lam: float
    other: Process | None = None
    """The exact process of the policy to estimate, if that is not the one that played."""
    other_probabilities: Floats | None = None
    """That policy, by observation."""
    ratios: Floats | None = None

    @property
    def title(self) -> str:
        return METHODS[self.method].format(n=self.n, lam=self.lam)

    def run(self, steps: Steps, size: int) -> tuple[Floats, Floats, Ints]:
        """Values, standard errors and visits, for ``size`` observations."""
        if self.method in ("first_visit", "every_visit", *IMPORTANCE_METHODS):
            return averaged_returns(
                steps,
                size,
                self.gamma,
                every_visit=self.method == "every_visit",
                ratios=None if self.ratios is None else self.ratios[: len(steps.done)],
                weighted=self.method == "weighted_is",
            )
        if self.method in TD_METHODS:
            values = self._learn(steps, size)
        else:
            values = certainty_equivalent(steps, size, self.gamma, self.other_probabilities)
        visits = np.bincount(steps.states, minlength=size)
        return np.where(visits > 0, values, np.nan), np.full(size, np.nan), visits

    def _learn(self, steps: Steps, size: int) -> Floats:
        values, alpha = np.zeros(size), step_sizes(steps.states, size, self.alpha)
        if self.alpha is not None:
            self._update(values, steps, alpha)
            return values
        # Large steps forget the first guess quickly. Averaging over the second half of the run
        # then removes their noise (Polyak and Ruppert).
        episodes, totals, weights = len(steps.offsets) - 1, np.zeros(size), np.zeros(size)
        marks = np.unique(np.linspace(episodes // 2, episodes, _SNAPSHOTS + 1).astype(int))
        for first, last in pairwise(np.union1d(0, marks).tolist()):
            part = steps.between(first, last)
            self._update(values, part, alpha[steps.offsets[first] : steps.offsets[last]])
            if last > episodes // 2:
                visits = np.bincount(part.states, minlength=size)
                totals, weights = totals + visits * values, weights + visits
        np.divide(totals, weights, out=values, where=weights > 0)
        return values

    def _update(self, values: Floats, steps: Steps, alpha: Floats) -> None:
        data = (steps.states, steps.rewards, steps.successors, steps.done, self.gamma, alpha)
        reach = self.n if self.method == "n_step" else len(values)
        work = len(alpha) * min(reach, int(np.diff(steps.offsets).max()))
        if self.method == "td0":
            td0(*data, values)
        elif self.method == "n_step":
            if work > MAX_UPDATES // 10:
                raise ValueError(f"n is {self.n:,}, too many for episodes this long; lower it")
            n_step_td.for_work(work)(steps.offsets, *data, self.n, values)
        else:
            scratch = np.zeros(len(values)), np.empty(len(values), np.int32)
            td_lambda.for_work(work)(steps.offsets, *data, self.lam, values, *scratch)


def checked_methods(methods: Sequence[str] | None, given: dict[str, Any]) -> list[str]:
    """The methods' proper names: by default, of all that apply.

    ``given`` holds ``policy``, ``alpha``, ``n`` and ``lam``, or None for those left out.
    """
    if methods is None:
        on_policy = [method for method in METHODS if method not in IMPORTANCE_METHODS]
        methods = on_policy if given["policy"] is None else OFF_POLICY_METHODS
    names = list(dict.fromkeys(map(_checked_name, methods or [""])))
    for option, users in _USED_BY.items():
        suited = all if option == "policy" else any
        if given[option] is not None and not suited(name in users for name in names):
            raise ValueError(f"{option} applies only to {', '.join(users)}; leave it out")
    if given["policy"] is None and set(names) & set(IMPORTANCE_METHODS):
        raise PolicyError(
            "importance sampling estimates another policy than the one that played; "
            "give it as policy= (or --target-policy)"
        )
    alpha, lam = given["alpha"], given["lam"]
    if alpha is not None and not (isinstance(alpha, Real) and 0 < float(alpha) <= 1):
        raise ValueError(f"alpha is {alpha!r}; it must be above 0 and at most 1")
    if lam is not None and not (isinstance(lam, Real) and 0 <= float(lam) <= 1):
        raise ValueError(f"lam is {lam!r}; it must be a number from 0 to 1")
    if given["n"] is not None:
        checked_count("n", given["n"], most=MAX_HORIZON)
    return names


def _checked_name(method: object) -> str:
    name = str(method).lower().replace("-", "_")
    name = _SHORT_NAMES.get(name, name)
    if name not in METHODS:
        raise ValueError(
            f"method is {reprlib.repr(method)}; it must be one of {', '.join(METHODS)}"
        )
    return name


def estimators_for(
    episodes: Episodes, gamma: float, methods: Sequence[str] | None, **given: Any
) -> list[Estimator]:
    if not isinstance(episodes, Episodes):
        raise TypeError(f"episodes is {reprlib.repr(episodes)}; it must be what rollout() returns")
    gamma, methods = checked_gamma(gamma), checked_methods(methods, given)
    alpha, n, lam, policy = (given[option] for option in ("alpha", "n", "lam", "policy"))
    settings = (
        gamma,
        None if alpha is None else float(alpha),
        4 if n is None else int(n),
        0.8 if lam is None else float(lam),
    )
    weighing = any(method in IMPORTANCE_METHODS for method in methods)
    if policy is None:
        return [Estimator(method, *settings) for method in methods]
    other, probabilities = other_policy(episodes, policy, gamma)
    if probabilities is None and "certainty_equivalence" in methods:
        raise PolicyError(
            "certainty equivalence needs a policy that ignores the step; "
            "use importance sampling for a timed one"
        )
    ratios = importance_ratios(episodes, other, probabilities) if weighing else None
    return [Estimator(method, *settings, other, probabilities, ratios) for method in methods]
