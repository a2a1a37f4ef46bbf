"""Dynamic programming with chosen mistakes built in. With none, it gives the right answers.

A bug is named only when its imitation gives the student's own wrong answers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pe_gym.coursework.cases import Case
from pe_gym.model.tables import Outcome

THETA = 1e-6
"""Small enough for every case, and large enough for float32 to reach."""

Mistakes = Mapping[str, str]
"""For each bug made, which of its variants."""

BACKUP_BUGS = {
    "done_ignored": [""],
    "done_as_terminal": [""],
    "final_reward_dropped": [""],
    "rewards_unweighted": [""],
    "probabilities_ignored": ["sum", "mean"],
    "reward_discounted": ["always", "unless done"],
    "gamma_ignored": ["1", "0.9", "0.95", "0.99"],
    "successor_overwritten": ["outcome", "chance", "reward", "across actions"],
    "one_outcome": ["first", "last", "first as certain"],
    "max_for_expectation": ["actions", "weighted actions", "outcomes", "weighted outcomes"],
}
EVALUATION_BUGS = {"policy_ignored": ["sum", "mean", "likeliest", "last"]}
CHOICE_BUGS = {"best_not_taken": ["min", "mean", "sum"], "max_from_zero": [""]}
SWEEP_BUGS = {
    "arrays_aliased": ["1", "2"],
    "delta_without_abs": ["rise", "fall", "abs of max", "abs of sum", "sum", "negated sum"],
    "delta_last_state": [""],
    "sweeps_capped": ["10", "20", "50", "100", "200"],
    "integer_array": [""],
}
SWEEP_STYLES = ("forward", "two arrays", "two arrays, returning the older", "backward")

_DELTAS: dict[str | None, Callable[[list[float]], float]] = {
    None: lambda changes: max(map(abs, changes)),
    "rise": max,
    "fall": lambda changes: -min(changes),
    "abs of max": lambda changes: abs(max(changes)),
    "abs of sum": lambda changes: abs(sum(changes)),
    "sum": sum,
    "negated sum": lambda changes: -sum(changes),
}
_MOST_SWEEPS = 1000
_MOST_IMPROVEMENTS = 10
_TIE = 1e-4


class _Term(NamedTuple):
    """An outcome's share of a backup: ``paid + weight * values[successor]``."""

    paid: float
    weight: float
    successor: int


class Imitation:
    def __init__(self, case: Case, mistakes: Mistakes, style: str = "forward") -> None:
        self._mistakes, self._style = mistakes, style
        gamma = float(mistakes.get("gamma_ignored", case.gamma))
        self._terms = [
            [_terms(outcomes, gamma, mistakes) for outcomes in actions.values()]
            for actions in case.P.values()
        ]
        if "done_as_terminal" in mistakes:
            rows = [row for actions in case.P.values() for row in actions.values()]
            for s in {successor for row in rows for _, successor, _, done in row if done}:
                self._terms[s] = [[_Term(0, 0, s)] for _ in self._terms[s]]

    def evaluate(self, policy: Sequence[Sequence[float]]) -> list[float]:
        return self._sweep(lambda s, values: self._expectation(s, policy[s], values))

    def value_iteration(self) -> list[float]:
        return self._sweep(lambda s, values: self._best(self._q(s, values)))

    def policy_iteration(self, improver: "Imitation") -> list[float]:
        """The last values, starting from action 0 everywhere."""
        one_hot = np.eye(len(self._terms[0]))
        actions = [0] * len(self._terms)
        for _ in range(_MOST_IMPROVEMENTS):
            values = self.evaluate(one_hot[actions].tolist())
            previous, actions = actions, [min(best) for best in improver.greedy(values)]
            if actions == previous:
                break
        return values

    def greedy(self, values: Sequence[float]) -> list[set[int]]:
        """The actions that could be chosen in each state."""
        choices = []
        for s in range(len(values)):
            q = self._q(s, values)
            best = min(q) if self._mistakes.get("best_not_taken") == "min" else max(q)
            stuck = "max_from_zero" in self._mistakes and best < 0
            tied = {a for a, worth in enumerate(q) if not abs(worth - best) > _TIE}
            choices.append({0} if stuck else tied)
        return choices

    def _q(self, s: int, values: Sequence[float]) -> list[float]:
        shares = [[r + w * values[to] for r, w, to in terms] for terms in self._terms[s]]
        if "outcomes" in self._mistakes.get("max_for_expectation", ""):
            return [max(row) for row in shares]
        return [sum(row) for row in shares]

    def _expectation(self, s: int, chances: Sequence[float], values: Sequence[float]) -> float:
        if self._mistakes.get("successor_overwritten") == "across actions":
            terms = [(c, t) for c, row in zip(chances, self._terms[s], strict=True) for t in row]
            later = {to: c * w * values[to] for c, (_, w, to) in terms}
            return sum(c * term.paid for c, term in terms) + sum(later.values())
        q = self._q(s, values)
        weighted = [chance * worth for chance, worth in zip(chances, q, strict=True)]
        match self._mistakes.get("policy_ignored") or self._mistakes.get("max_for_expectation"):
            case "actions":
                return max(q)
            case "weighted actions":
                return max(weighted)
            case "sum":
                return sum(q)
            case "mean":
                return sum(q) / len(q)
            case "likeliest":
                return q[chances.index(max(chances))]
            case "last":
                return weighted[-1]
        return sum(weighted)

    def _best(self, q: list[float]) -> float:
        match self._mistakes.get("best_not_taken"):
            case "min":
                return min(q)
            case "mean":
                return sum(q) / len(q)
            case "sum":
                return sum(q)
        return max(*q, 0.0) if "max_from_zero" in self._mistakes else max(q)

    def _sweep(self, backup: Callable[[int, list[float]], float]) -> list[float]:
        mistakes, style = self._mistakes, self._style
        states = range(len(self._terms))[:: -1 if style == "backward" else 1]
        aliased = int(mistakes.get("arrays_aliased", 0))
        values = [0.0] * len(states)
        for sweep in range(aliased or int(mistakes.get("sweeps_capped", _MOST_SWEEPS))):
            old = values.copy()
            # After V = new, with no copy, the second sweep is in place.
            read = old if style.startswith("two") and not (aliased and sweep) else values
            for s in states:
                worth = backup(s, read)
                values[s] = float(np.trunc(worth)) if "integer_array" in mistakes else worth
            counted = states[-1:] if "delta_last_state" in mistakes else states
            changes = [values[s] - old[s] for s in counted]
            if not _DELTAS[mistakes.get("delta_without_abs")](changes) >= THETA:
                return old if style.endswith("older") else values
        return values


def _terms(outcomes: list[Outcome], gamma: float, mistakes: Mistakes) -> list[_Term]:
    terms = []
    for p, successor, reward, done in _as_misread(outcomes, mistakes):
        if done and "final_reward_dropped" in mistakes:
            reward = 0
        if "reward_discounted" in mistakes and (
            not done or mistakes["reward_discounted"] == "always"
        ):
            reward *= gamma
        paid = reward if "rewards_unweighted" in mistakes else p * reward
        weight = 0 if done and "done_ignored" not in mistakes else p * gamma
        terms.append(_Term(paid, weight, successor))
    if mistakes.get("successor_overwritten") == "chance":
        last = {term.successor: term for term in terms}
        return [t if t is last[t.successor] else t._replace(weight=0) for t in terms]
    return terms


def _as_misread(outcomes: list[Outcome], mistakes: Mistakes) -> list[Outcome]:
    last = {outcome[1]: outcome for outcome in outcomes}
    match mistakes.get("successor_overwritten"):
        case "outcome":
            outcomes = list(last.values())
        case "reward":
            outcomes = [(p, to, last[to][2], done) for p, to, _, done in outcomes]
    match mistakes.get("one_outcome"):
        case "first":
            return outcomes[:1]
        case "last":
            return outcomes[-1:]
        case "first as certain":
            return [(1, *outcomes[0][1:])]
    match mistakes.get("probabilities_ignored") or mistakes.get("max_for_expectation"):
        case "sum" | "outcomes":
            return [(1, *outcome[1:]) for outcome in outcomes]
        case "mean":
            return [(1 / len(outcomes), *outcome[1:]) for outcome in outcomes]
    return outcomes
