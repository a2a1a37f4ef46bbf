"""Q-tables with one number for each pair of observation and action."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from pe_gym.files.policies.entries import Entries
from pe_gym.files.words import action_in, actions_of, observation_in, with_names_marked
from pe_gym.model import Model


def pair_entries(
    pairs: Sequence[tuple[Any, Any]],
    numbers: Sequence[float],
    place: Callable[[int], str],
    model: Model | None,
) -> Entries:
    """Gathers the numbers of each observation into a row. None may be missing."""
    rows: dict[Hashable, dict[int | str, int]] = {}
    marked = with_names_marked([written for _, written in pairs], model, place)
    for entry, (observation, written) in enumerate(pairs):
        action = action_in(marked[entry], model)
        if action is None:
            rule = actions_of(model) if model else "actions are whole numbers or names"
            raise ValueError(f"{place(entry)}: {written!r} names no single action; {rule}")
        earlier = rows.setdefault(observation_in(observation), {}).setdefault(action, entry)
        if earlier != entry:
            raise ValueError(f"{place(entry)}: this pair was already given at {place(earlier)}")
    columns = list(dict.fromkeys(action for row in rows.values() for action in row))
    firsts = [min(row.values()) for row in rows.values()]
    for first, row in zip(firsts, rows.values(), strict=True):
        if len(row) < len(columns):
            missing = next(action for action in columns if action not in row)
            raise ValueError(
                f"{place(first)}: this observation has no value for action {missing}; "
                "add one, or -inf if it is never taken"
            )
    table = np.array([[numbers[row[a]] for a in columns] for row in rows.values()], np.float64)
    return Entries(table, lambda row: place(firsts[row]), list(rows), columns)
