"""The same case, written for a function that expects a certain size or has no ``done``."""

from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pe_gym.coursework.cases import Case
from pe_gym.coursework.student.interfaces import BERKELEY, GYMNASIUM
from pe_gym.model.tables import Outcome


class ModelSize(NamedTuple):
    """None leaves a case as it is."""

    n_actions: int | None = None
    n_states: int | None = None


@lru_cache(maxsize=4096)
def reshaped(case: Case, interface: str, shape: ModelSize) -> Case | None:
    """None if the case is larger than the shape."""
    if interface != GYMNASIUM:
        case = _with_absorbing_ends(case)
    if interface not in (GYMNASIUM, BERKELEY):
        table = {s: {a: _merged(row) for a, row in rows.items()} for s, rows in case.P.items()}
        case = replace(case, P=table)
    if case.is_env:
        return case
    n_states, n_actions = case.policy.shape
    more_states = (shape.n_states or n_states) - n_states
    more_actions = (shape.n_actions or n_actions) - n_actions
    if min(more_states, more_actions) < 0:
        return None
    return _with_terminals(_with_repeated_action(case, more_actions), more_states)


def _with_absorbing_ends(case: Case) -> Case:
    """Sends each ``done`` transition to a terminal state, so that the flag adds nothing."""
    if case.has_absorbing_ends:
        return case
    case = _with_terminals(case, 0 if any(case.terminal) else 1)
    end = case.terminal.index(True)

    def redirected(row: list[Outcome]) -> list[Outcome]:
        return [(p, end if d and not case.terminal[to] else to, r, d) for p, to, r, d in row]

    table = {s: {a: redirected(row) for a, row in rows.items()} for s, rows in case.P.items()}
    return replace(case, P=table)


def _merged(row: list[Outcome]) -> list[Outcome]:
    """One outcome for each successor, with its mean reward."""
    groups = defaultdict(list)
    for outcome in row:
        groups[outcome[1]].append(outcome)
    merged = []
    for successor, group in groups.items():
        chance = sum(p for p, _, _, _ in group)
        reward = sum(p / chance * r for p, _, r, _ in group)
        merged.append((chance, successor, reward, group[0][3]))
    return merged


def _with_repeated_action(case: Case, count: int) -> Case:
    """Copies of action 0 go in the middle, so the first and last actions still differ."""
    if not count:
        return case
    table = {s: dict(enumerate([rows[0]] * count + [*rows.values()])) for s, rows in case.P.items()}
    return replace(case, P=table, policy=np.insert(case.policy, [1] * count, 0.0, axis=1))


def _with_terminals(case: Case, count: int) -> Case:
    if not count:
        return case
    n_states, n_actions = case.policy.shape
    added = range(n_states, n_states + count)
    table = case.P | {s: {a: [(1.0, s, 0.0, True)] for a in range(n_actions)} for s in added}
    return replace(case, P=table, policy=np.vstack([case.policy, np.eye(n_actions)[[0] * count]]))
