"""Planning for a player who cannot tell some states apart.

The best policy on observations alone is NP-hard to find, and may need to act at random. This is a
local search from the all-seeing optimum; the result says how far below that optimum it ends.
"""

from dataclasses import fields, replace
from itertools import islice
from typing import Any

import numpy as np

from pe_gym.arrays import Floats, Ints, Mask
from pe_gym.errors import ConvergenceError, ModelError
from pe_gym.exact.evaluation import evaluate
from pe_gym.exact.problem import by_action, by_row, mdp_of, rows_of
from pe_gym.exact.result import Evaluation
from pe_gym.exact.solution import Solution, playable_policy
from pe_gym.exact.timed_planning import plan_backward
from pe_gym.exact.visits import step_forward
from pe_gym.model import Model
from pe_gym.progress import Progress
from pe_gym.solvers.chain import chain_of

_ROUNDS = 200
_SINGLE_CHANGES = 40
_MIXING_ROUNDS = 12
_TIMED_ROUNDS = 10


def all_seeing(model: Model) -> Model:
    return model.replace(observations=range(model.n_states), observation_space=None, layout=None)


def best_playable(model: Model, seeing: Solution, tol: float) -> Solution:
    model.required_start("planning with hidden state")
    if seeing.horizon is not None:
        return _with_gap(_best_timed(model, seeing), seeing)
    search = _Search(model, seeing.gamma, tol)
    agreed = _everywhere(model, seeing.optimal_actions)
    preferred = _summed(model, seeing.probabilities)
    hint = _summed(model, np.nan_to_num(seeing.q, nan=-1e30, posinf=1e30, neginf=-1e30))
    best = search.tried(np.where(agreed.any(axis=1, keepdims=True), agreed * (1 + preferred), hint))
    if _gap(best, seeing):
        best = search.improved(best, seeing)
    rule = best.observation_probabilities
    policy: Any = playable_policy(model, best.probabilities.argmax(axis=1))
    if not np.isin(best.probabilities[~model.terminal], (0, 1)).all():
        rule = np.where(np.isnan(rule), 1 / model.n_actions, rule)
        keys = model.distinct_observations
        policy = rule if isinstance(keys, range) else dict(zip(keys, rule, strict=True))
    solution = Solution(
        **{field.name: getattr(best, field.name) for field in fields(Evaluation)},
        policy=policy,
        optimal_actions=agreed[model.observation_index] & model.available,
        iterations=seeing.iterations,
    )
    return _with_gap(replace(solution, method=seeing.method), seeing)


def _gap(found: Evaluation, seeing: Solution) -> float:
    best, earned = _score(seeing), _score(found)
    return 0.0 if earned >= best - found.error_bound - seeing.error_bound else best - earned


def _with_gap(found: Solution, seeing: Solution) -> Solution:
    if gap := _gap(found, seeing):
        return replace(found, optimality_gap=gap, optimal_actions=found.probabilities > 0)
    taken = found.optimal_actions | (found.probabilities > 0)
    return replace(found, optimal_actions=taken, error_bound=found.error_bound + seeing.error_bound)


def _score(result: Evaluation) -> float:
    value = result.start_value
    return -np.inf if value is None or np.isnan(value) else value


def _summed(model: Model, table: Floats) -> Floats:
    """``(S, A)`` added up over the acting states of each observation."""
    totals = np.zeros((len(model.distinct_observations), model.n_actions))
    np.add.at(totals, model.observation_index[~model.terminal], table[~model.terminal])
    return totals


def _everywhere(model: Model, actions: Mask) -> Mask:
    mask: Mask = _summed(model, (~actions).astype(float)) == 0
    return mask


def _usable(model: Model) -> Mask:
    usable = _everywhere(model, model.available)
    if not usable.any(axis=1).all():
        observation = model.distinct_observations[int(usable.any(axis=1).argmin())]
        raise ModelError(f"the states that show {observation!r} have no action in common")
    return usable


class _Search:
    """Policies here are ``(observations, A)``."""

    def __init__(self, model: Model, gamma: float, tol: float) -> None:
        self._model, self._gamma, self._tol = model, gamma, tol
        self._usable = _usable(model)

    def tried(self, merits: Floats) -> Evaluation:
        return self._evaluate(self._greedy(merits))

    def improved(self, first: Evaluation, seeing: Solution) -> Evaluation:
        uniform = self._evaluate(self._usable / self._usable.sum(axis=1, keepdims=True))
        best = max(map(self._climb, (first, self.tried(uniform.observation_q))), key=_score)
        if not _gap(best, seeing):
            return best
        mixed = self._mix(best if _score(best) > -np.inf else uniform)
        return mixed if _better(mixed, best) else best

    def _climb(self, best: Evaluation) -> Evaluation:
        """Greedy everywhere if that helps, or else at one observation, most promising first."""
        with Progress("searching playable policies") as progress:
            for _ in range(_ROUNDS):
                rule, q = self._rule(best), self._finite(best.observation_q)
                greedy = self._greedy(q)
                promise = ((greedy - rule) * q).sum(axis=1)
                changes = [
                    o for o in np.argsort(-promise, kind="stable") if promise[o] > best.error_bound
                ]
                subsets = (changes, *([o] for o in changes)) if changes else ()
                for subset in islice(subsets, _SINGLE_CHANGES):
                    trial = rule.copy()
                    trial[subset] = greedy[subset]
                    if _better(result := self._evaluate(trial), best):
                        best = result
                        break
                else:
                    break
                progress.update(note=f"start value {_score(best):.6g}")
        return best

    def _mix(self, best: Evaluation) -> Evaluation:
        """Moves part of the way to the greedy policy, as far as pays."""
        from scipy.optimize import minimize_scalar

        for _ in range(_MIXING_ROUNDS):
            rule, greedy = self._rule(best), self._greedy(best.observation_q)

            def mixture(share: float, rule: Floats = rule, greedy: Floats = greedy) -> Evaluation:
                return self._evaluate((1 - share) * rule + share * greedy)

            found = minimize_scalar(
                lambda x: np.clip(-_score(mixture(x)), -1e100, 1e100), bounds=(0, 1)
            )
            if not _better(result := mixture(float(found.x)), best):
                break
            best = result
        return best

    def _rule(self, result: Evaluation) -> Floats:
        rule = result.observation_probabilities
        return np.where(np.isnan(rule), self._greedy(rule), rule)

    def _finite(self, merits: Floats) -> Floats:
        return np.nan_to_num(merits, nan=-1e100, posinf=1e100, neginf=-1e100)

    def _greedy(self, merits: Floats) -> Floats:
        choices = np.where(self._usable, self._finite(merits), -np.inf).argmax(axis=1)
        rule = np.zeros(merits.shape)
        rule[np.arange(len(rule)), choices] = 1
        return rule

    def _evaluate(self, rule: Floats) -> Evaluation:
        by_observation = isinstance(self._model.distinct_observations, range)
        policy = rule if by_observation else rule[self._model.observation_index]
        try:
            return evaluate(self._model, policy, gamma=self._gamma, tol=self._tol / 2)
        except ConvergenceError as error:
            if error.result is None:
                raise
            unproven: Evaluation = error.result  # its bound keeps it from being preferred
            return unproven


def _better(trial: Evaluation, best: Evaluation) -> bool:
    return _score(trial) - trial.error_bound > _score(best) + min(best.error_bound, 1e300)


def _best_timed(model: Model, seeing: Solution) -> Solution:
    """Alternates finding where episodes go and choosing, backwards, what is best for them."""
    usable, best = _usable(model), None
    actions: Ints | None = seeing.timed_actions
    for _ in range(_TIMED_ROUNDS):
        assert actions is not None
        presence = [model.required_start("planning with hidden state")]
        for chosen in actions:
            presence.append(
                step_forward(chain_of(mdp_of(model), rows_of(model, chosen), 1.0), presence[-1])
            )

        def merit(step: int, q: Floats, presence: list[Floats] = presence) -> Floats:
            weights = presence[step] + 1e-12  # states not reached yet still break ties
            totals = _summed(model, by_action(model, q, 0.0) * weights[:, None])
            rows: Floats = by_row(model, np.where(usable, totals, -1e300)[model.observation_index])
            return rows

        trial = plan_backward(model, seeing.gamma, len(actions), merit)
        if best is not None and not _better(trial, best):
            break
        best, actions = trial, trial.timed_actions
    assert best is not None
    return best
