"""Finds the values and the policy in whatever a function returns.

One reading must fit every case. The cases differ in size, so that leaves no room for doubt.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pe_gym.coursework.cases import Case
from pe_gym.coursework.signatures import EVALUATION, IMPROVEMENT

_Read = TypeVar("_Read")
_Part = Mapping[Case, list[Any]]


@dataclass(frozen=True)
class Answer:
    values: Sequence[float] | None = None
    actions: Sequence[set[int]] | None = None
    """For each state, the actions taken (by a student) or allowed (by an imitation)."""

    def fits(self, other: "Answer", tolerance: float) -> bool:
        return self.values_fit(other, tolerance) and self.actions_fit(other)

    def values_fit(self, other: "Answer", tolerance: float) -> bool:
        if self.values is None or other.values is None:
            return True
        allowed = tolerance * max(1.0, *map(abs, other.values))
        pairs = zip(self.values, other.values, strict=True)
        return all(abs(own - theirs) <= allowed < math.inf for own, theirs in pairs)

    def actions_fit(self, other: "Answer") -> bool:
        if self.actions is None or other.actions is None:
            return True
        return all(own <= theirs for own, theirs in zip(self.actions, other.actions, strict=True))


def read_answers(results: Mapping[Case, Any], kind: str) -> dict[Case, Answer]:
    """Empty if the results do not hold what this kind of function should return."""
    if not results or not all(isinstance(result, list) for result in results.values()):
        return {}
    positions = range(min(map(len, results.values())))
    members = [{case: result[i] for case, result in results.items()} for i in positions]
    return _read([results], kind) or _read(members, kind)


def _read(candidates: Sequence[Mapping[Case, Any]], kind: str) -> dict[Case, Answer]:
    parts = list(filter(_is_per_state, candidates))
    policy = values = None
    if kind != EVALUATION:
        # Actions held as floats come last, because wrong values can look like them.
        policy = _take_policy(parts, _integer_action, _likely, _listed, _one_action)
    if kind != IMPROVEMENT:
        values = _take(parts, _values)
    if kind not in (EVALUATION, IMPROVEMENT) and values and policy is None and parts:
        policy = _take_policy(parts, _highest)
        if policy is None:  # what was meant as the policy must not go unchecked
            return {}
    values, policy = values or {}, policy or {}
    return {case: Answer(values.get(case), policy.get(case)) for case in values or policy}


def _is_per_state(part: Mapping[Case, Any]) -> bool:
    return all(isinstance(part[case], list) and len(part[case]) == len(case.P) for case in part)


def _take(
    parts: list[_Part], read: Callable[[list[Any], Case], _Read | None]
) -> dict[Case, _Read] | None:
    """Removes and reads the first part that ``read`` understands in every case."""
    for position, part in enumerate(parts):
        readings = {case: r for case in part if (r := read(part[case], case)) is not None}
        if len(readings) == len(part):
            del parts[position]
            return readings
    return None


def _values(entries: list[Any], case: Case) -> list[float] | None:
    values = []
    for entry, terminal in zip(entries, case.terminal, strict=True):
        match entry:
            case None if terminal:
                values.append(0.0)
            case int(number) | float(number) | [int(number) | float(number)]:
                values.append(float(number))
            case _:
                return None
    return values


def _take_policy(
    parts: list[_Part], *readers: Callable[[Any, int], set[int]]
) -> dict[Case, list[set[int]]] | None:
    for reader in readers:
        if policy := _take(parts, partial(_actions, reader)):
            return policy
    return None


def _actions(
    reader: Callable[[Any, int], set[int]], entries: list[Any], case: Case
) -> list[set[int]] | None:
    # Nothing is chosen in a terminal state, so whatever stands there is set aside.
    chosen = {s: reader(entries[s], len(case.P[s])) for s in case.P if not case.terminal[s]}
    return [chosen.get(s, set()) for s in case.P] if all(chosen.values()) else None


def _one_action(entry: Any, n_actions: int) -> set[int]:
    return {int(entry)} if entry in range(n_actions) else set()


def _integer_action(entry: Any, n_actions: int) -> set[int]:
    return _one_action(entry, n_actions) if isinstance(entry, int) else set()


def _likely(entry: Any, n_actions: int) -> set[int]:
    row = _row(entry, n_actions)
    proper = row and min(row) >= 0 and abs(sum(row) - 1) < 1e-6
    return {action for action, chance in enumerate(row) if chance > 0} if proper else set()


def _listed(entry: Any, n_actions: int) -> set[int]:
    if not isinstance(entry, list) or not all(type(action) is int for action in entry):
        return set()
    return set(entry) if len(set(entry) & set(range(n_actions))) == len(entry) else set()


def _highest(entry: Any, n_actions: int) -> set[int]:
    """A row of a Q-table, or of a mask of the best actions."""
    row = _row(entry, n_actions)
    return {action for action, worth in enumerate(row) if worth == max(row)}


def _row(entry: Any, n_actions: int) -> list[float]:
    if not isinstance(entry, list) or any(extra is not None for extra in entry[n_actions:]):
        return []
    numeric = all(isinstance(number, int | float | None) for number in entry)
    return [number or 0.0 for number in entry[:n_actions]] if numeric else []
