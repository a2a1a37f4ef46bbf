"""Tables ``P[s][a] = [(p, s', r, done)]``, in and out."""

import operator
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from pe_gym.arrays import Floats, Ints
from pe_gym.errors import ModelError
from pe_gym.limits import check_size
from pe_gym.model.outcomes import Outcomes, grouped, validated

Outcome: TypeAlias = tuple[float, int, float, bool]
Table: TypeAlias = dict[int, dict[int, list[Outcome]]]

_FORM = "P[s][a] must be a list of (p, s', r, done)"


def read_table(table: Any) -> Outcomes:
    states = _states_in_order(table)
    try:
        actions, rows = _actions_and_rows(states)
        lengths = _lengths(rows)
        n_actions = int(actions.max(initial=0)) + 1
        check_size(len(states), n_actions, int(lengths.sum()))
        columns = _columns(rows)
    except ModelError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(_first_malformed(states)) from error
    row_numbers = np.repeat(np.arange(len(states)) * n_actions, _lengths(states)) + actions
    raw = grouped(len(states), n_actions, np.repeat(row_numbers, lengths), *columns)
    offered = np.zeros(len(states) * n_actions, bool)
    offered[row_numbers] = True
    # A state whose lists are all empty is how some envs write a terminal state.
    offered &= np.repeat(np.diff(raw.offsets[::n_actions]) > 0, n_actions)
    return validated(raw, offered)


def merged(entries: Iterable[Outcome]) -> list[Outcome]:
    """Adds up the entries whose successor, reward and ``done`` all agree."""
    chances: dict[tuple[int, float, bool], float] = {}
    for p, successor, reward, done in entries:
        chances[successor, reward, done] = chances.get((successor, reward, done), 0.0) + p
    return [(p, *outcome) for outcome, p in chances.items()]


def entries_between(outcomes: Outcomes, first: int, last: int) -> list[Outcome]:
    return list(zip(*(column[first:last].tolist() for column in outcomes[2:]), strict=True))


def write_table(outcomes: Outcomes) -> Table:
    offsets = outcomes.offsets.tolist()
    entries = entries_between(outcomes, 0, offsets[-1])
    table: Table = {state: {} for state in range(outcomes.n_states)}
    for row in np.flatnonzero(np.diff(outcomes.offsets)).tolist():
        state, action = divmod(row, outcomes.n_actions)
        table[state][action] = merged(entries[offsets[row] : offsets[row + 1]])
    return table


def _is_list(item: object) -> bool:
    if isinstance(item, np.ndarray):
        return item.ndim > 0
    return isinstance(item, Sequence) and not isinstance(item, str | bytes)


def _states_in_order(table: Any) -> list[Any]:
    if not (isinstance(table, Mapping) or _is_list(table)):
        raise ModelError(f"the table is {reprlib.repr(table)}; it must be a dict or list: {_FORM}")
    check_size(len(table), 1)
    if isinstance(table, Mapping) and not all(map(table.__contains__, range(len(table)))):
        stray = next(key for key in table if key not in range(len(table)))
        raise ModelError(
            f"P has the key {reprlib.repr(stray)}; "
            f"its {len(table)} states must be numbered 0 to {len(table) - 1}"
        )
    return list(map(table.__getitem__, range(len(table))))


def _actions_and_rows(states: list[Any]) -> tuple[Ints, list[Any]]:
    if set(map(type, states)) != {dict}:
        states = [dict(s) if isinstance(s, Mapping) else dict(enumerate(s)) for s in states]
    actions = np.fromiter(map(operator.index, chain.from_iterable(states)), np.int64)
    if (actions < 0).any():
        raise ValueError("a negative action")
    return actions, list(chain.from_iterable(map(dict.values, states)))


def _lengths(containers: list[Any]) -> Ints:
    return np.fromiter(map(len, containers), np.int64, len(containers))


def _columns(rows: list[Any]) -> list[Floats]:
    entries = list(chain.from_iterable(rows))
    if not set(map(len, entries)) <= {4}:
        raise ValueError("an entry without four fields")
    fields = np.fromiter(chain.from_iterable(entries), np.float64, 4 * len(entries))
    return [fields[field::4].copy() for field in range(4)]


def _first_malformed(states: list[Any]) -> str:
    """Finds the place that the fast reader tripped on."""
    for s, state in enumerate(states):
        if not (isinstance(state, Mapping) or _is_list(state)):
            return f"P[{s}] is {reprlib.repr(state)}; it must be a dict or list of actions"
        for a, row in state.items() if isinstance(state, Mapping) else enumerate(state):
            if not isinstance(a, int | np.integer) or not 0 <= a < 2**63:
                return f"P[{s}] has the action {reprlib.repr(a)}; actions are numbered from 0"
            try:
                _lengths([row]), _columns([row])
            except (TypeError, ValueError, OverflowError):
                return f"P[{s}][{a}] is {reprlib.repr(row)}; {_FORM}, all numbers"
    return _FORM
