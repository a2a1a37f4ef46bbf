"""One state's backup and choice of action, with chosen mistakes built in."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pe_gym.coursework.answers import NO_ACTION
from pe_gym.coursework.cases import Case
from pe_gym.model.tables import Outcome

Mistakes = Mapping[str, Any]
"""For each bug made, which of its variants."""

_TIE = 1e-4


class _Term(NamedTuple):
    """An outcome's share of a backup: ``paid + weight * values[successor]``."""

    paid: float
    weight: float
    successor: int


class Backups:
    def __init__(self, case: Case, mistakes: Mistakes) -> None:
        self._mistakes = mistakes
        self._floor = mistakes.get("max_from_zero") or mistakes.get("max_from_constant")
        self._maximises_outcomes = "outcomes" in mistakes.get("max_for_expectation", "")
        gamma = mistakes.get("gamma_ignored", case.gamma)
        self._terms = [
            [_terms(s, outcomes, gamma, mistakes) for outcomes in actions.values()]
            for s, actions in case.P.items()
        ]
        self._last_action = len(self._terms[0]) - 1
        skipped = {len(case.P) - 1} if "last_state_skipped" in mistakes else set()
        if "done_as_terminal" in mistakes:
            skipped |= {successor for _, successor, _, done in case.outcomes if done}
        if "self_loop_as_terminal" in mistakes:
            skipped |= {s for s in case.P if case.only_repeats(s)}
        self._skipped = skipped
        for s in skipped:
            self._terms[s] = [[_Term(0, 0, s)] for _ in self._terms[s]]
        if "last_action_skipped" in mistakes:
            self._terms = [rows[:-1] for rows in self._terms]

    def expectation(self, s: int, chances: Sequence[float], values: list[float]) -> float:
        mistakes = self._mistakes
        if mistakes.get("policy_ignored") == "likeliest":
            likeliest = chances.index(max(chances))
            chances = [float(a == likeliest) for a in range(len(chances))]
        if "value_cleared_early" in mistakes:
            return self._added_up_in_place(s, chances, values)
        if mistakes.get("successor_overwritten") == "across actions":
            terms = [(c, t) for c, row in zip(chances, self._terms[s], strict=False) for t in row]
            later = {to: c * w * values[to] for c, (_, w, to) in terms}
            return sum(c * term.paid for c, term in terms) + sum(later.values())
        q = self._q(s, values)
        weighted = [chance * worth for chance, worth in zip(chances, q, strict=False)]
        match mistakes.get("policy_ignored") or mistakes.get("max_for_expectation"):
            case "actions":
                return max(q)
            case "weighted actions":
                return max(weighted)
            case "sum":
                return sum(q)
            case "mean":
                return sum(q) / len(q)
            case "last":
                return weighted[-1]
        return sum(weighted)

    def best_value(self, s: int, values: Sequence[float]) -> float:
        q = self._q(s, values)
        match self._mistakes.get("best_not_taken"):
            case "min":
                return min(q)
            case "mean":
                return sum(q) / len(q)
            case "sum":
                return sum(q)
        return float(max(*q, self._floor[0])) if self._floor else max(q)

    def best_actions(self, s: int, chances: Sequence[float], values: Sequence[float]) -> set[int]:
        """The actions that could be chosen. ``chances`` is the policy being improved."""
        if s in self._skipped:
            return {0, NO_ACTION}
        q = self._q(s, values)
        if "choice_weighted_by_policy" in self._mistakes:
            q = [chance * worth for chance, worth in zip(chances, q, strict=False)]
        best = min(q) if self._mistakes.get("best_not_taken") == "min" else max(q)
        tied = {a for a, worth in enumerate(q) if not abs(worth - best) > _TIE}
        if self._floor is None or best > self._floor[0] + _TIE:
            return tied
        kept = chances.index(max(chances))
        left = {"first": 0, "last": self._last_action, "none": NO_ACTION, "kept": kept}
        return {left[self._floor[1]]} | (tied if best > self._floor[0] - _TIE else set())

    def _q(self, s: int, values: Sequence[float]) -> list[float]:
        combine = max if self._maximises_outcomes else sum
        return [combine([r + w * values[to] for r, w, to in terms]) for terms in self._terms[s]]

    def _added_up_in_place(self, s: int, chances: Sequence[float], values: list[float]) -> float:
        """``V[s] = 0``, and then ``V[s] += ...``: a loop back to ``s`` reads the partial sum."""
        values[s] = 0.0
        for chance, terms in zip(chances, self._terms[s], strict=False):
            by_action = self._mistakes["value_cleared_early"] == "by action"
            for group in [terms] if by_action else [[term] for term in terms]:
                values[s] += chance * sum(r + w * values[to] for r, w, to in group)
        return values[s]


def _terms(s: int, outcomes: list[Outcome], gamma: float, mistakes: Mistakes) -> list[_Term]:
    terms = []
    for p, successor, reward, done in _as_misread(outcomes, mistakes):
        if "reward_ignored" in mistakes or (done and "final_reward_dropped" in mistakes):
            reward = 0
        if "reward_discounted" in mistakes and (
            not done or mistakes["reward_discounted"] == "always"
        ):
            reward *= gamma
        shares = {"sum": 1, "mean": 1 / len(outcomes)}
        paid = shares.get(mistakes.get("rewards_unweighted", ""), p) * reward
        weight = gamma if "next_values_unweighted" in mistakes else p * gamma
        if "next_value_ignored" in mistakes or (done and "done_ignored" not in mistakes):
            weight = 0
        terms.append(_Term(paid, weight, s if "own_value_for_next" in mistakes else successor))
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
        case "first reward" | "last reward" as which:
            reward = outcomes[0 if which == "first reward" else -1][2]
            return [(p, to, reward, done) for p, to, _, done in outcomes]
    match mistakes.get("probabilities_ignored") or mistakes.get("max_for_expectation"):
        case "sum" | "outcomes":
            return [(1, *outcome[1:]) for outcome in outcomes]
        case "mean":
            return [(1 / len(outcomes), *outcome[1:]) for outcome in outcomes]
    return outcomes
