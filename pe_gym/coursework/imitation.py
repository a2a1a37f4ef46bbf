"""Dynamic programming with chosen mistakes built in. With none, it gives the right answers."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pe_gym.coursework.answers import CaseAnswer
from pe_gym.coursework.backups import Backups
from pe_gym.coursework.cases import THETA, Case
from pe_gym.coursework.mistakes import EARLY_STOP_BUGS, Mistake
from pe_gym.coursework.names import EVALUATION, IMPROVEMENT, POLICY_ITERATION

_Policy = list[list[float]]

_DELTAS: dict[str | None, Callable[[list[float]], float]] = {
    None: lambda changes: max(map(abs, changes)),
    "rise": max,
    "fall": lambda changes: -min(changes),
    "abs of max": lambda changes: abs(max(changes)),
    "abs of sum": lambda changes: abs(sum(changes)),
    "sum": sum,
    "negated sum": lambda changes: -sum(changes),
}
_MOST_IMPROVEMENTS = 10


class NeverSettles(Exception):
    """What such code returns, if it does, depends on its own limits."""


class Imitation:
    def __init__(self, case: Case, mistakes: Iterable[Mistake]) -> None:
        self._case, self._states = case, range(len(case.P))
        in_values, in_policy, self._style = {}, {}, "forward"
        for bug, variant, place, style in mistakes:
            if place != "policy":
                in_values[bug] = variant
            if place != "values":
                in_policy[bug] = variant
            if style != "forward":
                self._style = style
        self._mistakes: dict[str, Any] = in_values
        self._for_values = Backups(case, in_values)
        self._for_policy = self._for_values if in_policy == in_values else Backups(case, in_policy)
        self.backups = 0
        """The work done so far."""

    def answer(self, algorithm: str, found: CaseAnswer) -> CaseAnswer:
        """``found``, the student's answer, only tells policy iteration where to start."""
        given = self._case.policy.tolist()
        if algorithm == EVALUATION:
            return CaseAnswer(self._evaluate(given))
        if "policy_unchanged" in self._mistakes:
            return CaseAnswer(actions=[{row.index(max(row))} for row in given])
        if "policy_not_returned" in self._mistakes:
            return self._with_first_actions(algorithm)
        if algorithm == IMPROVEMENT:
            return CaseAnswer(actions=self._greedy(given, self._case.policy_values.tolist()))
        if algorithm == POLICY_ITERATION:
            values, actions = self._policy_iteration(found)
        else:
            values = self._sweep(self._for_values.best_value)
            actions = self._greedy(given, values)
        if "values_not_returned" in self._mistakes:
            values = [0.0] * len(values)
        return CaseAnswer(values, actions)

    def _with_first_actions(self, algorithm: str) -> CaseAnswer:
        actions = [{0} for _ in self._states]
        if algorithm == IMPROVEMENT:
            return CaseAnswer(actions=actions)
        if self._mistakes["policy_not_returned"] == "its values":
            return CaseAnswer(self._evaluate(self._one_hot([0] * len(actions))), actions)
        return CaseAnswer(self._sweep(self._for_values.best_value), actions)

    def _evaluate(self, policy: _Policy) -> list[float]:
        return self._sweep(lambda s, values: self._for_values.expectation(s, policy[s], values))

    def _greedy(self, policy: _Policy, values: Sequence[float]) -> list[set[int]]:
        self.backups += len(values)
        return [self._for_policy.best_actions(s, policy[s], values) for s in self._states]

    def _policy_iteration(self, found: CaseAnswer) -> tuple[list[float], list[set[int]]]:
        """Starts where the student's ended, so that its own start and tie-breaks do not matter."""
        for bug in EARLY_STOP_BUGS:
            if self._mistakes.get(bug) in EARLY_STOP_BUGS[bug]:
                return self._from_a_start(bug, *self._mistakes[bug])
        if start := self._mistakes.get("choice_weighted_by_policy"):  # any policy is stable then
            return self._from_a_start("", start, "old values")
        actions = [min(taken, default=0) for taken in found.actions or [{0}] * len(self._states)]
        for _ in range(_MOST_IMPROVEMENTS):
            policy = self._one_hot(actions)
            values = self._evaluate(policy)
            choices = self._greedy(policy, values)
            if all(a in best for a, best in zip(actions, choices, strict=True)):
                return values, choices
            actions = [a if a in b else min(b) for a, b in zip(actions, choices, strict=True)]
        raise NeverSettles

    def _from_a_start(
        self, bug: str, start: str, returned: str
    ) -> tuple[list[float], list[set[int]]]:
        n_states, n_actions = self._case.policy.shape
        policy = {
            "first": self._one_hot([0] * n_states),
            "uniform": [[1 / n_actions] * n_actions] * n_states,
            "given": self._case.policy.tolist(),
        }[start]
        for _ in range(_MOST_IMPROVEMENTS):
            values = self._evaluate(policy)
            choices = self._greedy(policy, values)
            old, policy = policy, self._one_hot([min(best) for best in choices])
            same = [row == old_row for row, old_row in zip(policy, old, strict=True)]
            stops = {
                "single_improvement": True,
                "any_for_all": any(same),
                "stable_last_state": same[-1],
            }
            if stops.get(bug, all(same)):
                break
        else:
            raise NeverSettles
        if returned == "both old":
            choices = [{a for a, chance in enumerate(row) if chance} for row in old]
        return self._evaluate(policy) if returned == "both new" else values, choices

    def _one_hot(self, actions: Sequence[int]) -> _Policy:
        """A state left with no action gets a row of zeros."""
        choices = range(self._case.policy.shape[1])
        return [[float(a == taken) for a in choices] for taken in actions]

    def _sweep(self, backup: Callable[[int, list[float]], float]) -> list[float]:
        mistakes, style = self._mistakes, self._style
        states = self._states[:: -1 if style == "backward" else 1]
        aliased, accumulates = mistakes.get("arrays_aliased"), "values_accumulated" in mistakes
        cap = aliased or mistakes.get("sweeps_capped")
        values = [0.0] * len(states)
        for sweep in range(cap or self._case.enough_sweeps):
            old = values.copy()
            # After V = new, with no copy, the second sweep is in place.
            read = old if style.startswith("two") and not (aliased and sweep) else values
            for s in states:
                worth = backup(s, read) + (old[s] if accumulates else 0)
                values[s] = math.modf(worth)[1] if "integer_array" in mistakes else worth
            self.backups += len(states)
            if self._stops([values[s] - old[s] for s in states]):
                return old if style.endswith("older") else values
        if cap or accumulates:
            return values
        raise NeverSettles

    def _stops(self, changes: list[float]) -> bool:
        mistakes = self._mistakes
        if "delta_last_state" in mistakes:
            changes = changes[-1:]
        if mistakes.get("any_for_all") == "values":
            changes = [min(changes, key=abs)]
        delta = _DELTAS[mistakes.get("delta_without_abs")](changes)
        return not delta >= mistakes.get("theta_ignored", THETA)
