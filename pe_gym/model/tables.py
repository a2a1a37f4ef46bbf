"""Tables ``P[s][a] = [(p, s', r, done)]``, in plain Python numbers."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from pe_gym.model.outcomes import Outcomes

Outcome: TypeAlias = tuple[float, int, float, bool]
Table: TypeAlias = dict[int, dict[int, list[Outcome]]]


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
